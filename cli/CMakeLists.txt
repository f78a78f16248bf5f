davit_library(davit_command_line
  SOURCES framework/command_spec.cpp framework/output.cpp framework/self_description.cpp
  LINK davit_common CLI11::CLI11)
davit_library(davit_cli
  SOURCES commands/backup.cpp commands/card.cpp commands/events.cpp commands/fw_change.cpp
          commands/fw_show.cpp commands/job.cpp commands/node.cpp commands/op.cpp commands/pki.cpp
          commands/status.cpp commands/usage.cpp commands/why.cpp commands/zone.cpp
          doctor/command.cpp doctor/daemon_checks.cpp doctor/host.cpp doctor/node_checks.cpp
          doctor/plugin_check.cpp doctor/slurm_checks.cpp framework/client.cpp
          framework/selection.cpp framework/time_argument.cpp slurm/config_command.cpp
          slurm/config_edits.cpp slurm/config_reader.cpp slurm/lua_script.cpp
  LINK davit_backup davit_command_line davit_package davit_rpc)
davit_program(davit INTO bin SOURCES main.cpp LINK davit_cli)
set_target_properties(davit PROPERTIES DAVIT_STATIC_GRPC ON)
# Clang's sanitizers are archives too, and their allocator must be exported.
if(NOT DAVIT_SANITIZE)
  target_link_options(davit PRIVATE LINKER:--gc-sections LINKER:--exclude-libs,ALL)
endif()

davit_domain_folders()
