#include "ckpt/store/dataset_folder.h"

#include <fcntl.h>

#include <cstdio>

#include "ckpt/redundancy/erasure.h"
#include "common/text.h"

namespace davit::ckpt {
namespace {

// A checksum rules out damage, but not a record that another program has made up.
bool has_usable_set(const Record& record) {
  const Set& set = record.set;
  if (set.members.empty()) return set.failures == 0;
  return set.members.size() <= 2 * kLargestSetSize + 1 && set.sizes.size() == set.members.size() &&
         set.failures > 0 && set.failures < std::ssize(set.members) &&
         set.failures <= std::ssize(record.parity_sums) && contains(set.members, record.part.index);
}

}  // namespace

std::vector<DatasetKey> DatasetFolder::keys_in(const Path& parent) {
  std::vector<DatasetKey> keys;
  for (const Path& entry : list_folder(parent)) {
    if (const auto key = DatasetKey::of_folder(entry)) keys.push_back(*key);
  }
  std::ranges::sort(keys, std::greater());
  return keys;
}

Path DatasetFolder::record_path(int part) const {
  return path_ / fmt::format("part.{}.record", part);
}

Path DatasetFolder::parity_path(int part, int slot) const {
  return path_ / fmt::format("part.{}.parity.{}", part, slot);
}

Path DatasetFolder::spare_path(int part, int slot) const {
  return path_.parent_path() / fmt::format("spare.{}.{}", part, slot);
}

std::vector<int> DatasetFolder::parts() const {
  std::vector<int> parts;
  for (const Path& entry : list_folder(path_)) {
    const Strings words = split(entry.filename().native(), ".");
    const auto part = words.size() == 3 ? parse_integer<int>(words[1]) : std::nullopt;
    if (part >= 0 && entry == record_path(*part)) parts.push_back(*part);
  }
  return parts;
}

Result<Record> DatasetFolder::read_record(int part) const {
  Record record = TRY(load<Record>(record_path(part)));
  if (record.dataset.key != key_ || record.part.index != part) {
    return fail(ErrorKind::invalid, "{} belongs elsewhere", record_path(part).native());
  }
  if (!has_usable_set(record)) {
    return fail(ErrorKind::invalid, "{} names an impossible set", record_path(part).native());
  }
  TRY(check_names(record.part));
  return record;
}

Result<> DatasetFolder::write_record(const Record& record, Survives survives) const {
  TRY(make_user_folder(path_));
  return save(record_path(record.part.index), record, survives);
}

std::optional<Record> DatasetFolder::any_record() const {
  for (const int part : parts()) {
    if (auto record = read_record(part)) return std::move(*record);
  }
  return std::nullopt;
}

std::vector<Extent> DatasetFolder::extents(const Part& part) const {
  std::vector<Extent> extents;
  extents.reserve(part.files.size());
  for (const File& file : part.files) extents.push_back({files() / file.name, file.size});
  return extents;
}

Extent DatasetFolder::parity_extent(const Record& record, int slot) const {
  const Stripes stripes(record.set);
  return {parity_path(record.part.index, slot),
          stripes.parity(stripes.position_of(record.part.index), slot).output.length};
}

BlockStream DatasetFolder::parity(const Record& record, int slot) const {
  return {{parity_extent(record, slot)}, record.parity_sums[slot]};
}

Result<IncomingFiles> DatasetFolder::expect(std::vector<File> wanted) const {
  return IncomingFiles::expect(path_, files(), std::move(wanted));
}

Result<> DatasetFolder::check_untouched(const Part& part) const {
  TRY(check_sizes(extents(part)));
  if (part.sealed()) return {};
  for (const File& file : part.files) {
    if (TRY(describe_file(files() / file.name, "")).modified_ns != file.modified_ns) {
      return fail(ErrorKind::invalid, "{} was changed after it had been completed",
                  (files() / file.name).native());
    }
  }
  return {};
}

Result<> DatasetFolder::verify_data(Part& part) const {
  // Before room is made for the checksums of whatever size the record claims.
  if (!part.sealed()) TRY(check_sizes(extents(part)));
  BlockStream stream = data(part);
  TRY(stream.read_all());
  TRY(check_untouched(part));
  part.sums = stream.sums();
  return {};
}

Result<> DatasetFolder::verify_parity(const Record& record) const {
  for (int slot = 0; slot < record.set.failures; ++slot) {
    TRY(check_sizes({parity_extent(record, slot)}));
    TRY(parity(record, slot).read_all());
  }
  return {};
}

Result<> DatasetFolder::copy_data(Part& part, const DatasetFolder& to, const Copier& copier) const {
  IncomingFiles incoming = TRY(to.expect(part.files));
  {
    BlockStream source = data(part);
    BlockStream target = incoming.stream(part.sums);
    TRY(copier.copy(source, target));
    TRY(check_untouched(part));
    part.sums = source.sums();
  }
  return incoming.commit();
}

void DatasetFolder::remove_part(int part, Parity parity) const {
  const auto record = read_record(part);
  remove_file(record_path(part));
  for (int slot = 0; parity == Parity::reuse; ++slot) {
    if (std::rename(parity_path(part, slot).c_str(), spare_path(part, slot).c_str()) != 0) break;
  }
  if (!record) return;
  for (const Extent& extent : extents(record->part)) remove_file(extent.path);
}

void DatasetFolder::mark_flushed() const {
  std::ignore = open_file(path_ / "flushed", O_WRONLY | O_CREAT, 0600);
}

Result<> check_names(const Part& part) {
  const auto check = [](const Path& name) -> Result<> {
    if (!name.empty() && name.is_relative() && !contains(name, "..")) return {};
    return fail(ErrorKind::invalid, R"("{}" cannot be a checkpoint's file)", name.native());
  };
  for (const File& file : part.files) TRY(check(file.name));
  for (const Borrowed& file : part.borrowed) TRY(check(file.name));
  return {};
}

}  // namespace davit::ckpt
