#pragma once

#include "cli/command_spec.h"
#include "cli/doctor/doctor.h"

namespace davit::cli {

// `opensm` is null in a build without InfiniBand.
void add_doctor_command(CommandSpec root, doctor::Check opensm);

}  // namespace davit::cli
