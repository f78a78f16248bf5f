#pragma once

#include <memory>

#include "common/os/files.h"

namespace davit::rtc {

// Part of a file as read-only memory, which stays as it is whatever is done to the file later.
//
// It is mapped under a lease. A process that wants to write or cut the file then waits until a
// private copy has taken the mapping's place. Where there is no lease to be had, as for another
// user's file or on NFS, it is a copy from the start. `file` must be open only for reading.
Result<std::shared_ptr<std::byte>> hold_file(Fd file, std::size_t offset, std::size_t bytes);

}  // namespace davit::rtc
