#include "agent/fpga/images/firmware_folder.h"

#include <fcntl.h>

#include "fpga/package/package.h"

namespace davit::agent {

Result<> FirmwareFolder::read() {
  std::vector<fpga::Package> packages;
  if (path_exists(folder_)) packages = TRY(fpga::read_packages(folder_));
  std::vector<CatalogEntry> entries;
  std::map<std::string, Path> sources;
  for (fpga::Package& package : packages) {
    if (package.id.version.empty()) package.id.version = "1";
    if (package.contents.modules.empty()) {
      package.contents.modules = fpga::modules_of_kernels(package.images[0].info.kernels);
    }
    for (CatalogEntry& older : entries) {
      if (older.firmware.name != package.id.name) continue;
      older.current = false;
      // Limits belong to the name, and a version that names none lifts none.
      if (package.limits.open()) package.limits = older.limits;
      older.limits = package.limits;
    }
    for (const auto& [digest, info] : package.images) {
      entries.push_back(
          {package.id, digest, info.platform, true, package.contents, package.limits});
    }
    sources.merge(package.sources);
  }
  sources_.set(std::move(sources));
  catalog_.replace({entries});
  return {};
}

Result<> FirmwareFolder::fetch(const std::string& digest, StagedFile& into,
                               Instant /*deadline*/) const {
  const auto sources = sources_.get();
  if (!sources.contains(digest))
    return fail(ErrorKind::invalid, "it is not in {}", folder_.native());
  const auto file = open_file(sources.at(digest), O_RDONLY);
  if (!file) return fail(ErrorKind::invalid, "{}", file.error().message);
  std::vector<char> buffer(1 << 20);
  while (true) {
    const std::string_view bytes = TRY(read_some(*file, buffer));
    if (bytes.empty()) return {};
    TRY(into.append(bytes));
  }
}

}  // namespace davit::agent
