davit_library(davit_cli
  SOURCES card_commands.cpp client.cpp event_commands.cpp firmware_commands.cpp node_commands.cpp
          operation.cpp output.cpp pki_commands.cpp selection.cpp slurm_config.cpp
          status_command.cpp
  LINK davit_fpga davit_rpc)
davit_program(davit INTO bin SOURCES main.cpp LINK davit_cli CLI11::CLI11)

davit_domain_folders()
