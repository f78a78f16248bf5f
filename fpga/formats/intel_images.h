// Intel's two containers: .gbs for cards under Linux DFL, and .aocx for OpenCL and oneAPI boards.
#pragma once

#include "fpga/formats/image_file.h"
#include "fpga/formats/image_info.h"

namespace davit::fpga {

bool is_gbs(std::string_view first_bytes);
Result<ImageInfo> read_gbs(const ImageFile& file);

// Whether it is an ELF file. Only `read_aocx` can tell more.
bool may_be_aocx(std::string_view first_bytes);
Result<ImageInfo> read_aocx(const ImageFile& file);
// The name of both platform and shell for a board variant such as p385a_sch_ax115.
std::string aocl_platform(std::string board);

}  // namespace davit::fpga
