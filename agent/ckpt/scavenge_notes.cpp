#include "agent/ckpt/scavenge_notes.h"

#include <sys/stat.h>

#include <map>

namespace davit::agent::checkpoints {

std::vector<ScavengeNotes> read_notes(const Path& folder) {
  constexpr std::size_t kMostNotedCaches = 64;
  std::map<std::pair<std::uint32_t, uid_t>, ScavengeNotes> found;
  for (const Path& file : list_folder(folder)) {
    Strings words = split(file.filename().native(), ".");
    words.resize(3);
    const auto job = parse_integer<std::uint32_t>(words[0]);
    const auto umask = parse_integer<mode_t>(words[2]);
    std::error_code ignored;
    const Path cache = std::filesystem::read_symlink(file, ignored);
    struct stat status{};
    // The name must agree, or a chown of the whole folder would turn users' notes into root's.
    if (!job || !umask || !cache.is_absolute() || ::lstat(file.c_str(), &status) != 0 ||
        parse_integer<uid_t>(words[1]) != status.st_uid) {
      std::filesystem::remove(file, ignored);
      continue;
    }
    ScavengeNotes& notes = found[{*job, status.st_uid}];
    if (!contains(notes.caches, cache.native())) {
      if (notes.caches.size() == kMostNotedCaches) continue;
      notes.caches.push_back(cache);
    }
    notes.job = *job;
    notes.account = {status.st_uid, {status.st_gid}, *umask & 0777};
    notes.files.push_back(file);
  }
  std::vector<ScavengeNotes> all;
  all.reserve(found.size());
  for (auto& [key, notes] : found) all.push_back(std::move(notes));
  return all;
}

}  // namespace davit::agent::checkpoints
