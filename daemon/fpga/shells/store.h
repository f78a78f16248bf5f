// Shell changes in the database. Each is an operation too.
#pragma once

#include <span>

#include "daemon/fpga/shells/change.h"
#include "daemon/store/database.h"

namespace davit::manager {

// Oldest first.
std::vector<ShellChange> read_shell_changes(Sql& sql);
// Returns its id.
std::int64_t insert_shell_change(Sql& sql, const ShellChange& change, const std::string& actor);
// Does nothing if the stored one is no longer in the stage of `before`. On entering `flashing`,
// orders the flash of each of the board's `cards`.
void update_shell_change(Sql& sql, const ShellChange& before, const ShellChange& after,
                         std::span<const Card> cards = {});
// Nothing while a card has not answered.
std::optional<Result<>> outcome_of_flash(Sql& sql, std::int64_t id);

}  // namespace davit::manager
