// The drivers that route_drivers chooses among, and what they share.
#pragma once

#include "common/os/subprocess.h"
#include "fpga/drivers/drivers.h"
#include "fpga/formats/image_info.h"

namespace davit::fpga {

std::unique_ptr<Driver> aocl_driver(const AoclSettings& settings, const DriverPlaces& places);
std::unique_ptr<Driver> dfl_driver(const ToolSettings& settings, const DriverPlaces& places);
std::unique_ptr<Driver> jtag_driver(const JtagSettings& settings);
std::unique_ptr<Driver> command_driver(const CommandSettings& settings);
// What a site's command prints for `read`.
Result<Reading> parse_site_reading(std::string_view answer);

// For a tool that only looks at a card.
inline constexpr Duration kReadPatience = 30s;

// Fails with `invalid` on another format, and on an image that `shell` does not run.
Result<ImageInfo> read_image_for(const Shell& shell, ImageFormat format, const Path& image);

Result<Finished> run_tool(const ToolSettings& tool, Strings arguments, Instant deadline);
// "PROGRAM failed: " and the last thing that it said.
Failure tool_failure(const std::string& program, const Finished& finished);
Result<> wipe_if_asked(const ToolSettings& tool, const PciAddress& card, Wipe wipe,
                       Instant deadline);

// The character devices that match, with links followed.
std::vector<DeviceFile> find_devices(const Strings& patterns);

}  // namespace davit::fpga
