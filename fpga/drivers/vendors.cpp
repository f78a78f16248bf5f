#include "fpga/drivers/vendors.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

namespace davit::fpga {

Result<ImageInfo> read_image_for(const Shell& shell, ImageFormat format, const Path& image) {
  ImageInfo info = TRY(read_image(image));
  if (info.format != format) {
    return fail(ErrorKind::invalid, "this card takes .{} files, not .{}", format_name(format),
                format_name(info.format));
  }
  if (!shell.runs(info.platform)) {
    return fail(ErrorKind::invalid, "the image was built for {}, and the card is {}",
                info.platform.name, shell.name);
  }
  return info;
}

Result<Finished> run_tool(const ToolSettings& tool, Strings arguments, Instant deadline) {
  arguments.insert(arguments.begin(), tool.program);
  return run_command({arguments, tool.environment}, deadline);
}

Failure tool_failure(const std::string& program, const Finished& finished) {
  const std::string name = Path(program).filename();
  const Strings lines =
      split(trim(trim(finished.err).empty() ? finished.out : finished.err), "\r\n");
  if (lines.empty()) return fail("{} failed with status {} and no message", name, finished.status);
  return fail("{} failed: {}", name, printable(trim(lines.back()).substr(0, 300)));
}

Result<> wipe_if_asked(const ToolSettings& tool, const PciAddress& card, Wipe wipe,
                       Instant deadline) {
  if (wipe == Wipe::no || tool.wipe.empty()) return {};
  Strings arguments = tool.wipe;
  arguments.push_back(card.text());
  const Finished finished = TRY(run_command({arguments, tool.environment}, deadline));
  if (finished.status == 0) return {};
  return about("cannot wipe the card's memory", Result<>(tool_failure(tool.wipe[0], finished)));
}

std::vector<DeviceFile> find_devices(const Strings& patterns) {
  std::vector<DeviceFile> devices;
  for (const std::string& pattern : patterns) {
    for (const Path& match : expand_glob(pattern)) {
      std::error_code ignored;
      const Path path = std::filesystem::canonical(match, ignored);
      struct stat status{};
      if (::stat(path.c_str(), &status) != 0 || !S_ISCHR(status.st_mode)) continue;
      const DeviceFile device{path, major(status.st_rdev), minor(status.st_rdev)};
      if (!contains(devices, device)) devices.push_back(device);
    }
  }
  return devices;
}

}  // namespace davit::fpga
