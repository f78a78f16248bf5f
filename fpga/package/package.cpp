#include "fpga/package/package.h"

#include <fcntl.h>

#include <array>
#include <cstring>

#include "common/config.h"
#include "common/sha256.h"
#include "fpga/formats/image_size.h"

namespace davit::fpga {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "firmware.toml";
constexpr std::size_t kMostFilesInAList = 256;

Result<std::string> add_source(Package& package, const Path& file) {
  // However often a manifest names a file, it is read once.
  for (const auto& [digest, source] : package.sources) {
    if (source == file) return digest;
  }
  const Fd fd = TRY(open_file(file, O_RDONLY | O_NONBLOCK));
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return fail("{} is not a file", file.native());
  TRY(about(file.native(), check_image_size(fs::file_size(file, ignored))));
  std::array<char, 32> room{};
  if (TRY(read_some(fd, room)).starts_with("version https://git-lfs")) {
    return fail("{} is only a pointer; run: git lfs pull", file.native());
  }
  std::string digest = TRY(digest_of_file(file));
  package.sources[digest] = file;
  return digest;
}

// A package from somebody else's repository must not publish the files of whoever syncs it.
Result<Path> file_of_package(const Package& package, const Path& top, const std::string& name) {
  std::error_code ignored;
  Path file = package.manifest.parent_path() / name;
  const Path below = fs::weakly_canonical(file, ignored).lexically_relative(top);
  if (below.empty() || *below.begin() == "..") {
    return fail("{} lies outside {}", printable(name), top.native());
  }
  return file;
}

class ManifestReader {
 public:
  ManifestReader(Package& package, Path top) : package_(package), top_(std::move(top)) {}

  void read(ConfigTable& root) {
    int format = 1;
    root.require("format");
    root.read("format", format, 1, 1);
    root.read("name", package_.id.name);
    if (root.require("name")) root.check("name", check_name("firmware name", package_.id.name));
    root.read("version", package_.id.version);
    if (!package_.id.version.empty()) {
      root.check("version", check_name("version", package_.id.version));
    }
    root.read("description", package_.description);
    root.read("stateless", package_.stateless);
    root.read("accounts", package_.limits.accounts);
    root.read("groups", package_.limits.groups);
    root.check("groups", package_.limits.check());

    root.read("platform", package_.platform);
    root.require("images");
    each_file(root, "images", [&](const Path& file) { return package_.add_image(file); });
    each_file(root, "files", [&](const Path& file) -> Result<> {
      const std::string digest = TRY(add_source(package_, file));
      if (package_.contents.files.emplace(file.filename(), digest).second) return {};
      return fail("two files are named {}", file.filename().native());
    });
    ConfigTable slots = root.table("slots");
    for (const std::string_view size : kSlotSizes) {
      int count = 0;
      slots.read(size, count, 0, 64);
      if (count > 0) package_.contents.slots[std::string(size)] = count;
    }
    for (ConfigTable& table : root.tables("module")) read_module(table);
  }

 private:
  void each_file(ConfigTable& table, const char* key, const std::function<Result<>(Path)>& take) {
    Strings names;
    table.read(key, names);
    if (names.size() > kMostFilesInAList) {
      table.check(key, fail("it may name at most {} files", kMostFilesInAList));
      return;
    }
    for (const std::string& name : names) {
      table.check(key, file_of_package(package_, top_, name).and_then(take));
    }
  }

  void read_module(ConfigTable& table) {
    Module& module = package_.contents.modules.emplace_back();
    table.require("name");
    table.read("name", module.name);
    table.read("size", module.size);
    each_file(table, "images", [&](const Path& file) -> Result<> {
      const std::string digest = TRY(add_source(package_, file));
      module.digests.push_back(digest);
      TRY(about(file.native(), read_image(file)));
      return {};
    });
  }

  Package& package_;
  const Path top_;
};

Result<Package> read_package(const Path& manifest, const Path& top) {
  std::error_code ignored;
  if (!fs::is_regular_file(manifest, ignored)) return fail("{} is not a file", manifest.native());
  Package package{.manifest = manifest};
  TRY(ConfigTable::load(manifest,
                        [&](ConfigTable& root) { ManifestReader(package, top).read(root); }));
  if (package.images.empty()) return fail("{}: a firmware needs an image", manifest.native());
  TRY(about(manifest.native(), package.contents.check()));
  return package;
}

void find_manifests(const Path& folder, std::vector<Path>& found) {
  std::error_code ignored;
  for (const Path& entry : list_folder(folder)) {
    if (entry.filename() == kManifest) found.push_back(entry);
    const bool hidden = entry.filename().native().starts_with('.');
    if (!hidden && fs::is_directory(fs::symlink_status(entry, ignored))) {
      find_manifests(entry, found);
    }
  }
}

bool comes_before(const Package& a, const Package& b) {
  if (a.id.name != b.id.name) return a.id.name < b.id.name;
  return ::strverscmp(a.id.version.c_str(), b.id.version.c_str()) < 0;
}

}  // namespace

Result<> Package::add_image(const Path& file) {
  const std::string digest = TRY(add_source(*this, file));
  const ImageInfo info = TRY(about(
      file.native(), platform.empty() ? read_any_image(file) : read_image_named(file, platform)));
  TRY(about(file.native(), check_whole_image(info)));
  images.push_back({digest, info});
  return {};
}

Result<> check_whole_image(const ImageInfo& image) {
  if (image.format == ImageFormat::opaque && image.platform.name.empty()) {
    return fail(ErrorKind::invalid,
                "not an xclbin, bit, gbs or aocx file; if a site's command can load it, name its "
                "platform with --platform, or in firmware.toml");
  }
  if (image.xclbin && image.xclbin->for_emulation) {
    return fail(ErrorKind::invalid, "the image is for an emulator; build it with v++ --target hw");
  }
  if (image.xclbin && image.xclbin->lacks_bitstream) {
    return fail(ErrorKind::invalid,
                "the image has no bitstream, so loading it would program nothing; link it with "
                "v++ --link --target hw");
  }
  if (image.platform == Platform()) {
    return fail(ErrorKind::invalid, "the image names no platform, so no card can be chosen for it");
  }
  if (image.partial) {
    return fail(ErrorKind::invalid, "the image is partial; list it as a module of a package");
  }
  return {};
}

Result<> check_own_image(const ImageInfo& image) {
  TRY(check_whole_image(image));
  if (!image.xclbin || !image.xclbin->programs_nothing) return {};
  return fail(
      ErrorKind::invalid,
      "loading the image would program nothing: it has no bitstream, or is for a flat shell");
}

std::vector<Module> modules_of_kernels(const Strings& kernels) {
  std::vector<Module> modules;
  for (const std::string& kernel : kernels) {
    if (check_name("module name", kernel) &&
        std::ranges::count(modules, kernel, &Module::name) == 0)
      modules.push_back({kernel});
  }
  return modules;
}

Result<std::vector<Package>> read_packages(const Path& folder) {
  std::error_code error;
  const Path top = fs::canonical(folder, error);
  if (error) return fail("cannot read {}: {}", folder.native(), error.message());
  std::vector<Path> manifests;
  find_manifests(folder, manifests);
  std::vector<Package> packages;
  Strings mistakes;
  for (const Path& manifest : manifests) {
    auto package = read_package(manifest, top);
    package ? packages.push_back(std::move(*package)) : mistakes.push_back(package.error().message);
  }
  std::ranges::sort(packages, comes_before);
  for (std::size_t i = 1; i < packages.size(); ++i) {
    const Package& earlier = packages[i - 1];
    if (earlier.id.name != packages[i].id.name) continue;
    if (earlier.id.version.empty() || earlier.id == packages[i].id) {
      mistakes.push_back(fmt::format("{} and {} are both {}; give each a version of its own",
                                     earlier.manifest.native(), packages[i].manifest.native(),
                                     earlier.id.name));
    }
  }
  if (!mistakes.empty()) return fail(ErrorKind::invalid, "{}", join(mistakes, "\n"));
  return packages;
}

}  // namespace davit::fpga
