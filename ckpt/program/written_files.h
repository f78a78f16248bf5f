// The files that the program has open for writing go back to how they were at the checkpoint.
#pragma once

#include "ckpt/program/open_files.h"

namespace davit::ckpt::program {

// Copies them into the checkpoint, but for large ones that only grow.
Result<std::vector<WrittenFile>> save_files(const std::vector<OpenForWriting>& files,
                                            const Path& checkpoint);
// Makes those durable that the checkpoint has no copy of.
Result<> sync_uncopied(const std::vector<WrittenFile>& files);
// What is cut from the end of a file that only grows may be another writer's, so it goes to
// `undone`.
Result<> put_back(const WrittenFile& file, const Path& checkpoint, const Path& undone);

}  // namespace davit::ckpt::program
