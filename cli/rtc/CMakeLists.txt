davit_program(davit-rtc INTO bin SOURCES loop_commands.cpp main.cpp tool_commands.cpp
              LINK davit_cli davit_rtc)
