#pragma once

#include "common/os/files.h"

namespace davit::cli {

// davit fw inspect
Result<> inspect_image_file(const Path& file, bool as_json);

}  // namespace davit::cli
