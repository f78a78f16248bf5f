#include "ckpt/store/prefix.h"

#include <fcntl.h>
#include <unistd.h>

#include "ckpt/engine/transport.h"

namespace davit::ckpt {
namespace {

struct Finish {
  static constexpr std::string_view kTag = "DVTCKFIN";
  std::uint64_t id = 0;
  static auto fields(auto& self) { return std::tie(self.id); }
};

struct Identity {
  static constexpr std::string_view kTag = "DVTCKIDN";
  std::uint64_t number = 0;
  static auto fields(auto& self) { return std::tie(self.number); }
};

constexpr std::string_view kTaskStem = "task.";
constexpr std::size_t kIndexEntry = 16;  // An offset and a length.

Result<std::string> read_range(const Fd& fd, std::uint64_t offset, std::uint64_t length) {
  if (length > kReadLimit) return fail(ErrorKind::invalid, "its index is damaged");
  std::string bytes(length, '\0');
  if (::pread(fd.get(), bytes.data(), length, static_cast<off_t>(offset)) != std::ssize(bytes)) {
    return fail(ErrorKind::invalid, "it is cut short, or its index is damaged");
  }
  return bytes;
}

Result<StoredPart> read_indexed(const Fd& fd, int rank) {
  const auto end = static_cast<std::uint64_t>(::lseek(fd.get(), 0, SEEK_END));
  const std::string entry = TRY(read_range(fd, end - (rank + 1) * kIndexEntry, kIndexEntry));
  return from_bytes<StoredPart>(TRY(read_range(fd, TRY(unpack<std::uint64_t>(entry)),
                                               TRY(unpack<std::uint64_t>(entry.substr(8))))));
}

// Removes `folder` if there are only folders in it.
void remove_if_hollow(const Path& folder) {
  for (const Path& entry : list_folder(folder)) remove_if_hollow(entry);
  ::rmdir(folder.c_str());
}

// Two scavengers may do this at once, and the slower must not keep what the faster has published.
// So it never replaces `spare`, and leaves `file` where it is.
Result<> set_aside(const Path& file, const Path& spare) {
  TRY(make_user_folder(spare.parent_path()));
  if (::link(file.c_str(), spare.c_str()) == 0 || errno == EEXIST || errno == ENOENT) return {};
  IncomingFiles copy = TRY(IncomingFiles::copy_of(file, spare));
  return path_exists(spare) ? Result<>() : copy.commit();
}

}  // namespace

bool is_published(const Dataset& dataset, const Path& name) {
  return dataset.form == Form::published && *name.begin() != kOwnFolder;
}

void Summary::add(const Part& part) {
  files += part.files.size();
  bytes += part.size();
  // The product keeps the sums of similar names from cancelling out.
  for (const File& file : part.files) names_sum += checksum(file.name) * (checksum(file.name) | 1);
}

Prefix::Prefix(const Path& address) : path_(address) {
  const std::string last = address.filename();
  if (address.parent_path().filename() != kOwnFolder || !last.starts_with(kTaskStem)) return;
  path_ = address.parent_path().parent_path();
  task_ = last.substr(kTaskStem.size());
}

Path Prefix::own() const {
  return task_.empty() ? path_ / kOwnFolder : path_ / kOwnFolder / (std::string(kTaskStem) + task_);
}

std::vector<Prefix> Prefix::tasks() const {
  std::vector<Prefix> tasks;
  for (const Path& entry : list_folder(path_ / kOwnFolder)) {
    if (entry.filename().native().starts_with(kTaskStem)) tasks.emplace_back(entry);
  }
  std::ranges::sort(tasks, {}, [](const Prefix& each) { return parse_integer<int>(each.task_); });
  return tasks;
}

Result<> Prefix::inherit_records() const {
  const Prefix plain = of_plain_runs();
  if (plain.identity() != std::uint64_t{0} || identity() != std::uint64_t{0}) return {};
  for (const Path& entry : list_folder(plain.own())) {
    const std::string name = entry.filename();
    if (name.starts_with("dataset.") || name == "finished") TRY(move_file(entry, own() / name));
  }
  return {};
}

Result<std::uint64_t> Prefix::identity() const {
  const auto found = load<Identity>(own() / "identity");
  if (!found && found.error().kind != ErrorKind::not_found) return fail(found.error());
  return found ? found->number : 0;
}

Result<> Prefix::set_identity(std::uint64_t identity) const {
  TRY(make_user_folder(own()));
  return save(own() / "identity", Identity{identity}, Survives::power_loss);
}

Result<Summary> Prefix::summary(DatasetKey key) const {
  const Path path = folder(key).path() / "summary";
  Summary summary = TRY(load<Summary>(path));
  if (summary.dataset.key != key) {
    return fail(ErrorKind::invalid, "{} belongs elsewhere", path.native());
  }
  return summary;
}

std::vector<Summary> Prefix::summaries() const {
  std::vector<Summary> all;
  for (const DatasetKey key : keys()) {
    if (auto found = summary(key)) all.push_back(std::move(*found));
  }
  return all;
}

Result<StoredPart> Prefix::read_part(DatasetKey key, int rank) const {
  const Path path = folder(key).path() / "parts";
  const auto fd = open_file(path, O_RDONLY);
  if (!fd) return fail(ErrorKind::invalid, "{}", fd.error().message);
  StoredPart stored = TRY(about(path.native(), read_indexed(*fd, rank)));
  if (stored.key != key || stored.part.index != rank) {
    return fail(ErrorKind::invalid, "{}: its index is damaged", path.native());
  }
  TRY(check_names(stored.part));
  return stored;
}

Path Prefix::container(DatasetKey key, int rank) const {
  return folder(key).path() / fmt::format("container.{}", rank / kRanksInContainer);
}

std::vector<Extent> Prefix::extents(const Dataset& dataset, const StoredPart& stored) const {
  const Part& part = stored.part;
  if (dataset.form == Form::packed) {
    return {{container(dataset.key, part.index), part.size(), stored.container_offset}};
  }
  std::vector<Extent> found;
  found.reserve(part.files.size());
  for (const File& file : part.files) found.push_back({locate(dataset, file.name), file.size});
  return found;
}

Path Prefix::locate(const Dataset& dataset, const std::string& name) const {
  // It may have been set aside, or a kill may have come between the commit and the last move.
  const Path at_home = folder(dataset.key).files() / name;
  return is_published(dataset, name) && !path_exists(at_home) ? path_ / name : at_home;
}

Result<> Prefix::verify(const Dataset& dataset, const StoredPart& stored) const {
  const std::vector<Extent> where = extents(dataset, stored);
  if (dataset.form != Form::packed || !stored.part.sealed()) TRY(check_sizes(where));
  return BlockStream(where, stored.part.sums).read_all();
}

Result<> Prefix::commit(const Dataset& dataset,
                        const std::function<Result<StoredPart>(int)>& next) const {
  const Path home = folder(dataset.key).path();
  Result<> outcome = make_user_folder(home);
  auto parts = StagedFile::create(home, 0644);
  keep_first(outcome, outcome_of(parts));

  Summary summary{dataset};
  Strings index;
  std::uint64_t offset = 0;
  for (int rank = 0; rank < dataset.ranks; ++rank) {
    const auto stored = next(rank);
    keep_first(outcome, outcome_of(stored));
    if (!outcome) continue;
    summary.add(stored->part);
    const std::string bytes = to_bytes(*stored);
    index.push_back(pack(offset) + pack(bytes.size()));
    offset += bytes.size();
    outcome = parts->append(bytes);
  }
  TRY(outcome);
  std::ranges::reverse(index);
  TRY(parts->append(join(index, "")));
  TRY(parts->commit(home / "parts", Survives::power_loss));
  TRY(open_file(home / "unfinished", O_WRONLY | O_CREAT, 0644));
  return save(home / "summary", summary, Survives::power_loss);
}

Sums Prefix::contested(const Dataset& dataset, const Part& part) const {
  Sums names;
  for (const File& file : part.files) {
    if (is_published(dataset, file.name) && path_exists(path_ / file.name) &&
        path_exists(folder(dataset.key).files() / file.name)) {
      names.push_back(checksum(file.name));
    }
  }
  return names;
}

bool Prefix::supersedes(const Summary& newer, const Summary& older) const {
  const Dataset& old = older.dataset;
  if (old.key >= newer.dataset.key || older.names_sum != newer.names_sum) return false;
  if (is_imported(old.key)) return false;
  // A run with another number of ranks cannot restart from it, and so does not go on from it.
  if (old.is_checkpoint() && (!newer.dataset.is_checkpoint() || old.ranks != newer.dataset.ranks)) {
    return false;
  }
  const std::size_t replaced = published_names(old).size();
  return replaced > 0 && (replaced == older.files || !old.output);
}

// A published file belongs to the newest dataset that names it and has no copy of its own.
Result<> Prefix::keep_files(const Dataset& dataset, bool superseded,
                            std::set<std::uint64_t>& ownerless) const {
  if (ownerless.empty()) return {};
  const Path home = folder(dataset.key).files();
  const bool holds_files = path_exists(home);
  for (const std::string& name : published_names(dataset)) {
    if (!ownerless.contains(checksum(name))) continue;
    if (holds_files && path_exists(home / name)) continue;
    ownerless.erase(checksum(name));
    if (!superseded) TRY(set_aside(path_ / name, home / name));
  }
  return {};
}

Result<> Prefix::make_way(DatasetKey key, const Sums& contested) const {
  const Summary arriving = TRY(summary(key));
  if (arriving.dataset.form != Form::published) return {};
  std::set<std::uint64_t> ownerless(contested.begin(), contested.end());
  for (const Summary& other : summaries()) {
    if (other.dataset.key == key) continue;
    const bool superseded = supersedes(arriving, other);
    TRY(keep_files(other.dataset, superseded, ownerless));
    if (superseded) drop(other.dataset.key);
  }
  if (task_.empty() || ownerless.empty()) return {};
  const Prefix plain = of_plain_runs();
  for (const Summary& other : plain.summaries()) {
    TRY(plain.keep_files(other.dataset, false, ownerless));
  }
  return {};
}

Result<> Prefix::publish(const Dataset& dataset, const Part& part) const {
  for (const File& file : part.files) {
    if (!is_published(dataset, file.name)) continue;
    Path from = folder(dataset.key).files() / file.name;
    // Another process may be finishing the same dataset.
    if (!path_exists(from)) continue;
    if (is_linked(dataset)) {
      const Path link =
          folder(dataset.key).path() / fmt::format("staged.{:016x}", checksum(file.name));
      TRY(set_aside(std::exchange(from, link), link));
    }
    if (auto moved = move_file(from, path_ / file.name); !moved && path_exists(from)) return moved;
  }
  return {};
}

void Prefix::finish(DatasetKey key) const {
  const DatasetFolder home = folder(key);
  for (const Path& entry : list_folder(home.path())) {
    const std::string name = entry.filename();
    if (name.starts_with("part.") || name.starts_with("staged.") || name.starts_with("claim.")) {
      remove_tree(entry);
    }
  }
  remove_if_hollow(home.files());
  remove_file(home.path() / "unfinished");
}

bool Prefix::is_unfinished(DatasetKey key) const {
  return path_exists(folder(key).path() / "unfinished");
}

bool Prefix::is_imported(DatasetKey key) const {
  return path_exists(folder(key).path() / "imported");
}

Result<> Prefix::mark_imported(DatasetKey key) const {
  TRY(make_user_folder(folder(key).path()));
  return outcome_of(open_file(folder(key).path() / "imported", O_WRONLY | O_CREAT, 0644));
}

void Prefix::drop(DatasetKey key) const {
  remove_file(folder(key).path() / "summary");
  remove_tree(folder(key).path());
}

Strings Prefix::published_names(const Dataset& dataset) const {
  Strings names;
  for (int rank = 0; dataset.form == Form::published && rank < dataset.ranks; ++rank) {
    for (const File& file : read_part(dataset.key, rank).value_or(StoredPart()).part.files) {
      if (is_published(dataset, file.name)) names.push_back(file.name);
    }
  }
  return names;
}

void Prefix::erase(const Dataset& dataset) const {
  Strings names = published_names(dataset);
  if (is_linked(dataset)) {
    std::erase_if(names, [&](const std::string& name) {
      std::error_code ignored;
      return !std::filesystem::equivalent(path_ / name, locate(dataset, name), ignored);
    });
  }
  drop(dataset.key);
  std::set<std::string> doomed(names.begin(), names.end());
  for (const Summary& other : summaries()) {
    if (doomed.empty()) break;
    for (const std::string& name : published_names(other.dataset)) doomed.erase(name);
  }
  for (Path name : doomed) {
    remove_file(path_ / name);
    while (name.has_parent_path() && ::rmdir((path_ / name.parent_path()).c_str()) == 0) {
      name = name.parent_path();
    }
  }
}

// Programs delete their old checkpoints by name, and the task's own links must not keep the room.
bool Prefix::was_unlinked(const Dataset& dataset) const {
  if (!is_linked(dataset) || is_unfinished(dataset.key)) return false;
  const auto is_there = [&](const std::string& name) { return path_exists(path_ / name); };
  const auto first = read_part(dataset.key, 0);
  if (!first || std::ranges::any_of(first->part.files, is_there, &File::name)) return false;
  const Strings names = published_names(dataset);
  return !names.empty() && std::ranges::none_of(names, is_there);
}

void Prefix::prune(DatasetKey newest, int keep) const {
  const auto latest = summary(newest);
  if (!latest) return;
  std::map<int, int> checkpoints_of;  // By their number of ranks.
  for (const DatasetKey key : keys()) {
    const auto older = summary(key);
    if (!older) {
      const bool abandoned = older.error().kind == ErrorKind::not_found && key.id < newest.id;
      if (abandoned && latest->dataset.is_checkpoint()) drop(key);
      continue;
    }
    const Dataset& dataset = older->dataset;
    if (dataset.output || key > newest) continue;
    const int count = ++checkpoints_of[dataset.ranks];
    if (keep > 0 && count > keep && !is_imported(key)) erase(dataset);
    if (count > 1 && was_unlinked(dataset)) drop(key);
  }
}

Path Prefix::verdict_path(DatasetKey key) const { return own() / (key.folder_name() + ".verdict"); }

Verdict Prefix::verdict(DatasetKey key) const {
  return load<Verdict>(verdict_path(key)).value_or(Verdict());
}

Result<> Prefix::set_verdict(DatasetKey key, const Verdict& verdict) const {
  if (verdict.attempts == 0 && !verdict.rejected) {
    remove_file(verdict_path(key));
    return {};
  }
  TRY(make_user_folder(own()));
  return save(verdict_path(key), verdict, Survives::power_loss);
}

std::uint64_t Prefix::finished_id() const {
  return load<Finish>(own() / "finished").value_or(Finish()).id;
}

Result<> Prefix::set_finished_id(std::uint64_t id) const {
  TRY(make_user_folder(own()));
  return save(own() / "finished", Finish{id}, Survives::power_loss);
}

bool Prefix::is_finished(DatasetKey key) const {
  const std::uint64_t finished = finished_id();
  return finished > 0 && key.id <= finished;
}

bool Prefix::was_chosen(const Choice& choice) const {
  return load<Choice>(own() / "chosen") == choice;
}

Result<> Prefix::set_chosen(const Choice& choice) const {
  TRY(make_user_folder(own()));
  return save(own() / "chosen", choice, Survives::power_loss);
}

Result<Halt> Prefix::halt() const { return load<Halt>(path_ / kOwnFolder / "halt"); }

Result<> Prefix::set_halt(const std::optional<Halt>& halt) const {
  const Path path = path_ / kOwnFolder / "halt";
  if (halt) {
    TRY(make_user_folder(path.parent_path()));
    return save(path, *halt, Survives::power_loss);
  }
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) {
    return fail_errno("cannot remove {}", path.native());
  }
  return {};
}

}  // namespace davit::ckpt
