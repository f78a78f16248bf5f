#include "daemon/fpga/catalog.h"

#include <fcntl.h>

#include <set>

#include "common/model/firmware_json.h"
#include "daemon/store/event_log.h"
#include "fpga/formats/image_size.h"
#include "fpga/package/package.h"

namespace davit::manager {
namespace {

constexpr std::size_t kLongestDescription = 200;

// Only the kernels that every platform's image has.
Contents with_default_modules(Contents contents, std::span<const Image> images) {
  if (!contents.modules.empty() || images.empty()) return contents;
  Strings kernels = images[0].kernels;
  for (const Image& image : images) {
    std::erase_if(kernels, [&](const std::string& name) { return !contains(image.kernels, name); });
  }
  std::ranges::sort(kernels);
  contents.modules = fpga::modules_of_kernels(kernels);
  return contents;
}

std::vector<Firmware> read_catalog(Sql& sql) {
  std::vector<Firmware> catalog;
  auto row = sql.query(
      "SELECT * FROM firmware JOIN images ON images.firmware = firmware.id LEFT JOIN "
      "firmware_limits USING (name) "
      "ORDER BY name, firmware.id, platform");
  const auto text = [&](const char* name) { return row.getColumn(name).getString(); };
  while (row.executeStep()) {
    const FirmwareId id{text("name"), text("version")};
    if (catalog.empty() || catalog.back().id != id) {
      if (!catalog.empty() && catalog.back().id.name == id.name) catalog.back().current = false;
      catalog.push_back(
          {.id = id,
           .description = text("description"),
           .added_by = text("added_by"),
           .added_at = from_unix_ms(row.getColumn("added_at").getInt64()),
           .current = true,
           .contents =
               parse_json_object(text("contents")).and_then(decode<Contents>).value_or(Contents()),
           .limits = {split(text("accounts"), "\n"), split(text("user_groups"), "\n")}});
    }
    catalog.back().images.push_back(
        {.digest = text("digest"),
         .size = static_cast<std::uint64_t>(row.getColumn("size").getInt64()),
         .uuid = text("uuid"),
         .platform = {text("platform"), text("interface_uuid")},
         .kernels = split(text("kernels"), "\n")});
  }
  for (Firmware& firmware : catalog)
    firmware.contents = with_default_modules(firmware.contents, firmware.images);
  return catalog;
}

std::set<std::string> digests_of(std::span<const Image> images) {
  std::set<std::string> digests;
  for (const Image& image : images) digests.insert(image.digest);
  return digests;
}

std::set<std::string> digests_of(const Firmware& firmware) {
  std::set<std::string> digests = digests_of(firmware.images);
  for (const std::string& digest : firmware.contents.digests()) digests.insert(digest);
  return digests;
}

bool has_contents(const Firmware& firmware, const Contents& contents) {
  return firmware.contents == with_default_modules(contents, firmware.images);
}

// Returns whether they were others before.
bool store_limits(Sql& sql, const Firmware& firmware, const Limits& limits,
                  const std::string& actor) {
  if (firmware.limits == limits) return false;
  sql.run("REPLACE INTO firmware_limits VALUES (?, ?, ?)", firmware.id.name,
          join(limits.accounts, "\n"), join(limits.groups, "\n"));
  record_event(sql, {.kind = "firmware_limited",
                     .actor = actor,
                     .message = fmt::format("{} is for {}", firmware.id.name,
                                            limits.open() ? "everybody" : limits.text())});
  return true;
}

// The current version if it has just these images and contents, so that repeating a command adds
// nothing.
std::string default_version(std::span<const Firmware> catalog, const std::string& name,
                            std::span<const Image> images, const Contents& contents) {
  std::uint64_t highest = 0;
  for (const Firmware& firmware : catalog) {
    if (firmware.id.name != name) continue;
    if (firmware.current && digests_of(firmware.images) == digests_of(images) &&
        has_contents(firmware, contents)) {
      return firmware.id.version;
    }
    highest = std::max<std::uint64_t>(
        highest, parse_integer<std::uint32_t>(firmware.id.version).value_or(0));
  }
  return std::to_string(highest + 1);
}

bool same_platform(const fpga::Platform& a, const fpga::Platform& b) {
  const bool by_interface = !a.interface_uuid.empty() && !b.interface_uuid.empty();
  return by_interface ? a.interface_uuid == b.interface_uuid : a.name == b.name;
}

// Those of `images` that `present` does not have yet.
Result<std::vector<Image>> new_images(const FirmwareId& id, std::vector<Image> present,
                                      std::span<const Image> images) {
  const auto old_count = std::ssize(present);
  for (const Image& image : images) {
    const auto rival = std::ranges::find_if(
        present, [&](const Image& other) { return same_platform(other.platform, image.platform); });
    const auto twin = std::ranges::find(present, image.digest, &Image::digest);
    if (twin != present.end() && twin != rival) {
      return fail(ErrorKind::conflict,
                  "{} has this image for {} already; add it as another version", id.text(),
                  twin->platform.name);
    }
    if (rival == present.end()) {
      present.push_back(image);
    } else if (rival->digest != image.digest) {
      return fail(ErrorKind::conflict,
                  "{} would have two images for {}; add this one as another version", id.text(),
                  image.platform.name);
    }
  }
  return std::vector(present.begin() + old_count, present.end());
}

void insert_firmware(Sql& sql, const FirmwareId& id, const Catalog::Addition& addition,
                     std::span<const Image> images) {
  sql.run(
      "INSERT OR IGNORE INTO firmware (name, version, description, added_by, added_at, contents) "
      "VALUES (?, ?, '', ?, ?, ?)",
      id.name, id.version, addition.actor, unix_ms(wall_now()), to_text(addition.contents));
  if (!addition.description.empty()) {
    sql.run("UPDATE firmware SET description = ? WHERE name = ? AND version = ?",
            printable(addition.description), id.name, id.version);
  }
  for (const Image& image : images) {
    sql.run(
        "INSERT INTO images SELECT id, ?, ?, ?, ?, ?, ? FROM firmware "
        "WHERE name = ? AND version = ?",
        image.digest, image.size, image.uuid, image.platform.name, image.platform.interface_uuid,
        join(image.kernels, "\n"), id.name, id.version);
    record_event(sql, {.kind = "firmware_added",
                       .actor = addition.actor,
                       .message = fmt::format("added {} for {}", id.text(), image.platform.name)});
  }
}

Result<Image> describe_file(const Path& path, const std::string& digest,
                            const std::string& platform = "") {
  const fpga::ImageInfo image = TRY(fpga::read_image_named(path, platform));
  TRY(fpga::check_whole_image(image));
  return Image{digest, image.size, image.uuid, image.platform, image.kernels};
}

}  // namespace

Result<> Upload::append(std::string_view bytes) {
  size_ += bytes.size();
  TRY(fpga::check_image_size(size_));
  hash_.add(bytes);
  return file_.append(bytes);
}

Catalog::Catalog(Database& database, Path folder)
    : database_(database), folder_(std::move(folder)) {
  StagedFile::sweep(folder_);
}

Result<Upload> Catalog::begin_upload() const {
  return Upload(TRY(StagedFile::create(folder_, 0600)));
}

Result<Image> Catalog::finish_upload(Upload upload, const std::string& digest, bool plain) {
  if (upload.hash_.finish() != digest) {
    return fail(ErrorKind::invalid, "the upload is incomplete: it does not match its digest");
  }
  Image image =
      plain ? Image{digest, upload.size_} : TRY(describe_file(upload.file_.path(), digest));
  const MutexLock lock(files_);
  TRY(upload.file_.commit(path_of(digest), Survives::power_loss));
  return image;
}

Result<Fd> Catalog::open_image(const std::string& digest) const {
  TRY(check_digest(digest));
  auto fd = open_file(path_of(digest), O_RDONLY);
  if (!fd && fd.error().kind == ErrorKind::not_found) {
    return fail(ErrorKind::not_found, "image {} is not in the catalog", digest.substr(0, 12));
  }
  return fd;
}

Result<std::map<std::string, Fd>> Catalog::open_all(const std::function<Result<>()>& meanwhile) {
  const MutexLock lock(files_);
  if (meanwhile) TRY(meanwhile());
  std::map<std::string, Fd> files;
  for (const Firmware& firmware : TRY(list())) {
    for (const std::string& digest : digests_of(firmware)) {
      TRY(check_digest(digest));
      Fd file = TRY(about(firmware.id.text(), open_file(path_of(digest), O_RDONLY)));
      files[digest] = std::move(file);
    }
  }
  return files;
}

Result<Image> Catalog::describe(const std::string& digest, const std::string& platform) const {
  TRY(open_image(digest));
  return describe_file(path_of(digest), digest, platform);
}

Result<std::vector<Firmware>> Catalog::list() const {
  return database_.transact(
      [](Sql& sql) { return Result<std::vector<Firmware>>(read_catalog(sql)); });
}

Result<Catalog::Added> Catalog::add(const Addition& addition) {
  TRY(check_name("firmware name", addition.id.name));
  if (!addition.id.version.empty()) TRY(check_name("firmware version", addition.id.version));
  if (addition.digests.empty()) return fail(ErrorKind::invalid, "a firmware needs an image");
  if (addition.description.size() > kLongestDescription) {
    return fail(ErrorKind::invalid, "a description may have at most {} bytes", kLongestDescription);
  }
  TRY(addition.contents.check());
  if (addition.limits) TRY(addition.limits->check());
  const MutexLock lock(files_);
  for (const std::string& digest : addition.contents.digests()) TRY(open_image(digest));
  std::vector<Image> images;
  for (const std::string& digest : addition.digests) {
    Image image = TRY(describe(digest, addition.platform));
    images.push_back(std::move(image));
  }
  return database_.transact([&](Sql& sql) -> Result<Added> {
    const std::vector<Firmware> catalog = read_catalog(sql);
    FirmwareId id = addition.id;
    if (id.version.empty())
      id.version = default_version(catalog, id.name, images, addition.contents);
    const Firmware present = find_firmware(catalog, id).value_or(Firmware());
    const std::vector<Image> fresh = TRY(new_images(id, present.images, images));
    if (!present.images.empty() && !has_contents(present, addition.contents)) {
      return fail(ErrorKind::conflict, "{} has other modules or files; add this as another version",
                  id.text());
    }
    if (!addition.contents.slots.empty() && present.images.size() + fresh.size() > 1) {
      return fail(ErrorKind::invalid,
                  "a firmware with slots has one image, which its modules were built against");
    }
    insert_firmware(sql, id, addition, fresh);
    const Firmware inserted = TRY(find_firmware(read_catalog(sql), id));
    const bool limited =
        addition.limits && store_limits(sql, inserted, *addition.limits, addition.actor);
    Firmware stored = TRY(find_firmware(read_catalog(sql), id));
    const bool described = stored.description != present.description;
    if (described && !present.images.empty()) {
      record_event(sql,
                   {.kind = "firmware_described",
                    .actor = addition.actor,
                    .message = fmt::format("described {} as: {}", id.text(), stored.description)});
    }
    return Added{std::move(stored), !fresh.empty() || limited || described};
  });
}

Result<> Catalog::limit(const std::string& name, const Limits& limits, const std::string& actor) {
  TRY(limits.check());
  return database_.transact([&](Sql& sql) {
    return find_firmware(read_catalog(sql), {name}).map([&](const Firmware& firmware) {
      store_limits(sql, firmware, limits, actor);
    });
  });
}

Result<> Catalog::remove(const FirmwareId& id, const std::string& actor) {
  const MutexLock lock(files_);
  const auto unused = TRY(database_.transact([&](Sql& sql) -> Result<std::set<std::string>> {
    const Firmware removed = TRY(find_firmware(read_catalog(sql), id));
    sql.run("DELETE FROM firmware WHERE name = ? AND version = ?", removed.id.name,
            removed.id.version);
    sql.run("DELETE FROM firmware_limits WHERE name NOT IN (SELECT name FROM firmware)");
    record_event(
        sql,
        {.kind = "firmware_removed", .actor = actor, .message = "removed " + removed.id.text()});
    std::set<std::string> digests = digests_of(removed);
    for (const Firmware& other : read_catalog(sql)) {
      for (const std::string& digest : digests_of(other)) digests.erase(digest);
    }
    return digests;
  }));
  for (const std::string& digest : unused) remove_file(path_of(digest));
  return {};
}

Result<> Catalog::collect_garbage() {
  const MutexLock lock(files_);
  std::set<std::string> used;
  for (const Firmware& firmware : TRY(list())) used.merge(digests_of(firmware));
  // An empty catalog beside images may be a lost database, and those files are the way back.
  if (used.empty()) return {};
  const auto stale = std::filesystem::file_time_type::clock::now() - 24h;
  for (const Path& path : list_folder(folder_)) {
    std::error_code error;
    const auto written = std::filesystem::last_write_time(path, error);
    if (!error && written < stale && check_digest(path.stem().native()) &&
        !used.contains(path.stem())) {
      remove_file(path);
    }
  }
  return {};
}

}  // namespace davit::manager
