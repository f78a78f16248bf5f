davit_domain(davit
  SOURCES commands.cpp inspect.cpp state_commands.cpp
  LINK davit_cli davit_fpga_state)
