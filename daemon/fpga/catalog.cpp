#include "daemon/fpga/catalog.h"

#include <fcntl.h>

#include <set>

#include "common/model/firmware_json.h"
#include "daemon/fpga/catalog_tables.h"
#include "daemon/store/event_log.h"
#include "fpga/formats/image_size.h"
#include "fpga/package/package.h"

namespace davit::manager {
namespace {

constexpr std::size_t kLongestDescription = 200;

bool has_contents(const Firmware& firmware, const Contents& contents) {
  return firmware.contents == with_default_modules(contents, firmware.images);
}

// A version that has just these bits and is current, staged or removed, so that repeating a command
// adds nothing. For a sync a retired one will do too, or it would bring that back. Or else the
// next number that has never been used.
std::string default_version(std::span<const Firmware> catalog,
                            std::map<std::string, std::string> removed,
                            const Catalog::Addition& addition, const std::string& bits) {
  std::uint64_t highest = 0;
  const auto note_used = [&](const std::string& version) {
    highest = std::max<std::uint64_t>(highest, parse_integer<std::uint32_t>(version).value_or(0));
  };
  std::string same;
  for (const Firmware& firmware : catalog) {
    if (firmware.id.name != addition.id.name) continue;
    note_used(firmware.id.version);
    removed.erase(firmware.id.version);
    if (bits_of(firmware.images, firmware.contents) != bits) continue;
    if (firmware.current) return firmware.id.version;
    if (firmware.staged || (addition.synced && firmware.retired)) same = firmware.id.version;
  }
  for (const auto& [version, earlier] : removed) {
    note_used(version);
    if (same.empty() && earlier == bits) same = version;
  }
  return same.empty() ? std::to_string(highest + 1) : same;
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

void record_promotion(Sql& sql, const FirmwareId& id, const std::string& actor) {
  record_event(sql, {.kind = "firmware_promoted",
                     .actor = actor,
                     .message = fmt::format("made {} current", id.text())});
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
        "INSERT INTO images SELECT id, ?1, ?2, ?3, ?4, ?5, ?6, "
        "EXISTS (SELECT 1 FROM images WHERE digest = ?1 AND proven), '' FROM firmware "
        "WHERE name = ?7 AND version = ?8",
        image.digest, image.size, image.uuid, image.platform.name, image.platform.interface_uuid,
        join(image.kernels, "\n"), id.name, id.version);
    record_event(sql, {.kind = "firmware_added",
                       .actor = addition.actor,
                       .message = fmt::format("added {} for {}", id.text(), image.platform.name)});
  }
}

void set_stateless(Sql& sql, const FirmwareId& id, bool stateless, const std::string& actor) {
  sql.run("UPDATE firmware SET stateless = ? WHERE name = ? AND version = ?", stateless, id.name,
          id.version);
  record_event(sql, {.kind = "firmware_described",
                     .actor = actor,
                     .message = fmt::format("marked {} as {}stateless", id.text(),
                                            stateless ? "" : "not ")});
}

Result<> check_same_bits(const std::map<std::string, std::string>& removed, const FirmwareId& id,
                         const std::string& bits) {
  const auto earlier = removed.find(id.version);
  if (earlier == removed.end() || earlier->second == bits) return {};
  return fail(ErrorKind::conflict,
              "{} was removed, and may never mean other files; add these as another version",
              id.text());
}

Result<Catalog::Added> store_addition(Sql& sql, const Catalog::Addition& addition,
                                      std::span<const Image> images) {
  const std::vector<Firmware> catalog = read_catalog(sql, addition.id.name);
  const auto removed = removed_versions(sql, addition.id.name);
  const std::string bits = bits_of(images, addition.contents);
  FirmwareId id = addition.id;
  if (id.version.empty()) id.version = default_version(catalog, removed, addition, bits);
  const Firmware present = find_firmware(catalog, id).value_or(Firmware());
  const bool is_new = present.images.empty();
  const std::vector<Image> fresh = TRY(new_images(id, present.images, images));
  if (is_new) TRY(check_same_bits(removed, id, bits));
  if (!is_new && !has_contents(present, addition.contents)) {
    return fail(ErrorKind::conflict, "{} has other modules or files; add this as another version",
                id.text());
  }
  if (!addition.contents.slots.empty() && present.images.size() + fresh.size() > 1) {
    return fail(ErrorKind::invalid,
                "a firmware with slots has one image, which its modules were built against");
  }
  insert_firmware(sql, id, addition, fresh);
  const bool added_again = present.staged && fresh.empty() && !addition.synced;
  const bool promotes = !addition.staged && (is_new || added_again);
  if (promotes) make_current(sql, id);
  if (promotes && !is_new) record_promotion(sql, id, addition.actor);

  const bool marked = addition.stateless.value_or(present.stateless) != present.stateless;
  if (marked) set_stateless(sql, id, !present.stateless, addition.actor);

  bool limited = false;
  if (addition.limits) {
    const Limits before = read_limits(sql, id.name);
    limited = store_limits(sql, id.name,
                           addition.synced ? narrowed(before, *addition.limits) : *addition.limits,
                           addition.actor);
  }
  Firmware stored = TRY(find_firmware(read_catalog(sql, id.name), id));
  const bool described = stored.description != present.description;
  if (described && !is_new) {
    record_event(sql,
                 {.kind = "firmware_described",
                  .actor = addition.actor,
                  .message = fmt::format("described {} as: {}", id.text(), stored.description)});
  }
  return Catalog::Added{std::move(stored),
                        !fresh.empty() || promotes || limited || described || marked};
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

Result<std::map<std::string, Limits>> Catalog::limits() const {
  return database_.transact(
      [](Sql& sql) -> Result<std::map<std::string, Limits>> { return read_limits(sql); });
}

Result<RemovedVersions> Catalog::removed() const {
  return database_.transact([](Sql& sql) -> Result<RemovedVersions> {
    RemovedVersions versions;
    for (auto row = sql.query("SELECT name, version, bits FROM removed_firmware ORDER BY 1, 2");
         row.executeStep();) {
      versions.emplace_back(FirmwareId{row.getColumn(0).getString(), row.getColumn(1).getString()},
                            row.getColumn(2).getString());
    }
    return versions;
  });
}

Result<std::vector<Firmware>> Catalog::list() const {
  std::vector<Firmware> catalog = TRY(database_.transact(
      [](Sql& sql) { return Result<std::vector<Firmware>>(read_catalog(sql)); }));
  const MutexLock lock(losses_);
  if (lost_.empty()) return catalog;
  for (Firmware& firmware : catalog) {
    std::ranges::set_intersection(digests_of(firmware), lost_, std::back_inserter(firmware.lost));
  }
  return catalog;
}

bool Catalog::is_lost(const std::string& digest) const {
  const MutexLock lock(losses_);
  return lost_.contains(digest);
}

bool Catalog::set_lost(const std::string& digest, bool lost) {
  const MutexLock lock(losses_);
  return lost ? lost_.insert(digest).second : lost_.erase(digest) > 0;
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
  return database_.transact([&](Sql& sql) { return store_addition(sql, addition, images); });
}

Result<> Catalog::limit(const std::string& name, const Limits& limits, const std::string& actor) {
  TRY(limits.check());
  return database_.transact([&](Sql& sql) -> Result<> {
    // Limits outlive the last version.
    if (read_limits(sql, name).open()) TRY(versions_of(read_catalog(sql), name));
    store_limits(sql, name, limits, actor);
    return {};
  });
}

Result<> Catalog::promote(const FirmwareId& id, const std::string& actor) {
  return database_.transact([&](Sql& sql) -> Result<> {
    const Firmware firmware = TRY(find_firmware(read_catalog(sql), id));
    make_current(sql, firmware.id);
    if (!firmware.current) record_promotion(sql, firmware.id, actor);
    return {};
  });
}

Result<> Catalog::retire(const FirmwareId& id, const std::string& actor) {
  return database_.transact([&](Sql& sql) -> Result<> {
    const Firmware firmware = TRY(find_firmware(read_catalog(sql), id));
    if (firmware.retired) return {};
    sql.run("UPDATE firmware SET promoted = 0, retired = 1 WHERE name = ? AND version = ?",
            firmware.id.name, firmware.id.version);
    record_event(
        sql,
        {.kind = "firmware_retired", .actor = actor, .message = "retired " + firmware.id.text()});
    return {};
  });
}

Result<> Catalog::remove(const FirmwareId& id, const std::string& actor) {
  const MutexLock lock(files_);
  const auto unused = TRY(database_.transact([&](Sql& sql) -> Result<std::set<std::string>> {
    const Firmware removed = TRY(find_firmware(read_catalog(sql), id));
    sql.run("DELETE FROM firmware WHERE name = ? AND version = ?", removed.id.name,
            removed.id.version);
    remember_removed(sql, removed);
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
