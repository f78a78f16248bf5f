// A card's buffers and contexts, through a file that this process shares with the program.
#pragma once

#include "ckpt/program/spool.h"
#include "ckpt/program/tracker_link.h"

namespace davit::ckpt::program {

struct SharedFile {
  CardFile* record;
  TrackerLink* owner;
  Fd file;
};

// Also notes where each buffer lies on the card.
Result<> save_buffers(const SharedFile& shared, Spool& to);
Result<> load_buffers(const SharedFile& shared, const Fd& from);

// The card must hold that image already.
Result<> make_contexts(const SharedFile& shared, const Path& image);
// For all the newly opened files of one card. Every buffer gets the handle and the address that it
// had, since the program has both in its memory, and may have addresses in its buffers too.
Result<> make_buffers(std::span<const SharedFile* const> files, const Path& device);
Result<> map_buffers(const SharedFile& shared);

}  // namespace davit::ckpt::program
