davit_library(davit_command_line SOURCES command_spec.cpp output.cpp self_description.cpp
              LINK davit_common CLI11::CLI11)
davit_library(davit_cli
  SOURCES card_commands.cpp catalog_commands.cpp client.cpp event_commands.cpp firmware_commands.cpp
          job_commands.cpp moment.cpp node_commands.cpp operation_commands.cpp pki_commands.cpp
          selection.cpp status_command.cpp backup_command.cpp usage_command.cpp
          slurm/config_command.cpp slurm/files.cpp slurm/lua_script.cpp slurm/needs.cpp
          doctor/command.cpp doctor/daemon_checks.cpp doctor/host.cpp doctor/node_checks.cpp
          doctor/plugin_check.cpp doctor/slurm_checks.cpp
  LINK davit_command_line davit_package davit_rpc)
davit_program(davit INTO bin SOURCES main.cpp LINK davit_cli)
set_target_properties(davit PROPERTIES DAVIT_STATIC_GRPC ON)
# Clang's sanitizers are archives too, and their allocator must be exported.
if(NOT DAVIT_SANITIZE)
  target_link_options(davit PRIVATE LINKER:--gc-sections LINKER:--exclude-libs,ALL)
endif()

davit_domain_folders()
