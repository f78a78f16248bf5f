#pragma once

#include "cli/doctor/doctor.h"
#include "cli/framework/command_spec.h"

namespace davit::cli {

// `domain_checks` are those of the domains that this build has.
void add_doctor_command(CommandSpec root, const doctor::Checks& domain_checks);

}  // namespace davit::cli
