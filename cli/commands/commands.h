// Each adds its commands, with their options, below the group that it is given.
#pragma once

#include "cli/framework/command_spec.h"

namespace davit::cli {

void add_status_command(const CommandSpec& root);
void add_node_commands(const CommandSpec& node);
void add_card_commands(const CommandSpec& card);
void add_firmware_commands(const CommandSpec& fw);
void add_catalog_commands(const CommandSpec& fw);
void add_operation_commands(const CommandSpec& op);
void add_job_commands(const CommandSpec& root);
void add_event_command(const CommandSpec& root);
void add_why_command(const CommandSpec& root);
void add_zone_commands(const CommandSpec& root);
void add_usage_command(const CommandSpec& root);
void add_pki_commands(const CommandSpec& pki);
void add_backup_command(const CommandSpec& root);

// These are in the folders beside this one.
void add_slurm_config_command(CommandSpec root);
void add_fpga_commands(CommandSpec root);
void add_ib_qos_commands(CommandSpec root);
void add_ckpt_commands(CommandSpec root);

}  // namespace davit::cli
