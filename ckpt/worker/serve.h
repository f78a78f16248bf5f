#pragma once

#include "common/os/files.h"

namespace davit::ckpt {

// Serves the library at the other end of `socket`. Once that hangs up, it finishes what it was
// given, and returns. It listens for the other workers on `host`.
Result<> serve_library(const Fd& socket, const std::string& host);

}  // namespace davit::ckpt
