// As much of Lua's syntax as it takes to add a call to a site's job_submit.lua.
#pragma once

#include <optional>
#include <string>

namespace davit::cli {

// With blanks for its comments, so that all else keeps its place.
std::string lua_code(std::string_view script);

// Where the `return` of the file itself begins, if it has one. Lua allows nothing after it.
std::optional<std::size_t> closing_return(std::string_view script);

}  // namespace davit::cli
