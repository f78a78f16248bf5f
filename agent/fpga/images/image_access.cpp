#include "agent/fpga/images/image_access.h"

#include <unistd.h>

#include "common/sha256.h"

namespace davit::agent {

Result<> ImageAccess::share() {
  const MutexLock lock(mutex_);
  ImageCache::Readers readers;
  std::set<Path> folders;
  for (const fpga::Card& card : store_.cards()) {
    if (!card.in_use() || !card.lease->image) continue;
    const fpga::Lease& lease = *card.lease;
    readers[lease.image->digest].insert(lease.user);
    for (const auto& [name, digest] : lease.contents.files) readers[digest].insert(lease.user);
    if (!lease.contents.files.empty() && folders.insert(folder_for(lease.contents)).second) {
      TRY(link_files(lease.contents));
    }
  }
  std::error_code ignored;
  for (const Path& folder : list_folder(packages_)) {
    if (!folders.contains(folder)) std::filesystem::remove_all(folder, ignored);
  }
  return cache_.share(catalog_.public_digests(), readers);
}

Path ImageAccess::folder_for(const Contents& contents) const {
  Sha256 hash;
  for (const auto& [name, digest] : contents.files) hash.add(fmt::format("{} {}\n", name, digest));
  return packages_ / hash.finish().substr(0, 32);
}

Result<> ImageAccess::link_files(const Contents& contents) const {
  const Path folder = folder_for(contents);
  TRY(make_folder(folder));
  for (const auto& [name, digest] : contents.files) {
    if (::symlink(cache_.path_of(digest).c_str(), (folder / name).c_str()) != 0 &&
        errno != EEXIST) {
      return fail_errno("cannot create {}", (folder / name).native());
    }
  }
  return {};
}

void ImageAccess::describe(std::span<const fpga::Card> cards, JobFile& job) const {
  Strings slots;
  bool any_slot = false;
  const std::vector<CatalogEntry> catalog = catalog_.entries();
  job.stateless.clear();
  for (const fpga::Card& card : cards) {
    const fpga::Lease& lease = card.lease.value();
    job.cards.push_back(card.address.text());
    Strings places;
    for (const auto& [name, slot] : card.slots) {
      if (contains(lease.modules, slot.module)) places.push_back(slot.module + "=" + name);
    }
    any_slot = any_slot || !places.empty();
    slots.push_back(join(places, ","));
    if (!lease.image) continue;
    if (!lease.image->firmware.name.empty()) job.firmware = lease.image->firmware;
    job.image = lease.image->path;
    job.files = lease.contents.files.empty() ? Path() : folder_for(lease.contents);
    job.mixed.push_back({job.firmware, job.image, job.files});
    const auto entry = std::ranges::find(catalog, lease.image->firmware, &CatalogEntry::firmware);
    if (entry != catalog.end() && entry->stateless) job.stateless.push_back(job.cards.back());
  }
  if (job.mixed.size() != cards.size() ||
      std::ranges::adjacent_find(job.mixed, std::not_equal_to()) == job.mixed.end()) {
    job.mixed.clear();
  }
  if (any_slot) job.slots = join(slots, ";");
}

}  // namespace davit::agent
