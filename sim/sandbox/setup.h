#pragma once

#include "sim/sandbox/config_files.h"

namespace davit::sim {

// Checks the folder, and empties it of an earlier sandbox that is down. Returns its real path.
Result<Path> prepare_folder(const Path& dir);
// Gives the sandbox a slot, which is its own for as long as some process has the result open.
Result<Fd> claim_slot(Sandbox& sandbox);
// Writes all that the sandbox's processes need: configuration, keys, cards, images and programs.
Result<> populate(const Sandbox& sandbox, const Layout& layout, const Tuning& tuning);

Result<> draw_boot_id(const Sandbox& sandbox, const std::string& node);

}  // namespace davit::sim
