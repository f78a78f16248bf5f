davit_package(davit-rtc)
davit_program(davit-rtc INTO bin
  SOURCES calibration_commands.cpp loop_commands.cpp main.cpp tool_commands.cpp
  LINK davit_cli davit_rtc)
davit_manual(davit-rtc 1 $<TARGET_FILE:davit-rtc> __manual)
