davit_domain(davit SOURCES check_command.cpp commands.cpp fabric_commands.cpp ports_command.cpp
                         opensm_check.cpp printing.cpp probe_command.cpp
           LINK davit_cli davit_ib_qos)
