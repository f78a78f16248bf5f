// Parts of files that may be larger than memory.
#pragma once

#include <functional>

#include "ckpt/program/model.h"

namespace davit::ckpt::program {

std::uint64_t size_of(const Fd& file);
// Shorter if the file ends first.
Result<std::string> read_part(const Fd& file, std::uint64_t start, std::uint64_t length);
// Fails if the file ends before `end`.
Result<> for_each_piece(const Fd& file, std::uint64_t start, std::uint64_t end,
                        const std::function<Result<>(std::string_view)>& use);
// To the position that `to` has.
Result<> copy_part(const Fd& from, std::uint64_t start, std::uint64_t end, const Fd& to);
Result<> cut_at(const Fd& file, std::uint64_t size);

Result<Tail> tail_of(const Fd& file);
bool still_has(const Fd& file, const Tail& tail);

}  // namespace davit::ckpt::program
