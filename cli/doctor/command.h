#pragma once

#include "cli/doctor/doctor.h"
#include "cli/framework/command_spec.h"

namespace davit::cli {

// `opensm` is null in a build without InfiniBand.
void add_doctor_command(CommandSpec root, doctor::Check opensm);

}  // namespace davit::cli
