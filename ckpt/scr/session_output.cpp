// A session's writing, and its answers on when to write and when to stop.
#include <fcntl.h>
#include <unistd.h>

#include "ckpt/scr/session.h"

namespace davit::ckpt {

Result<Stop> Session::look_for_stop() {
  const Stop seen = is_first() ? watch_.look() : Stop::none;
  return static_cast<Stop>(TRY(transport_.maximum(static_cast<std::uint64_t>(seen))));
}

Result<bool> Session::need_checkpoint() {
  TRY(expect(Phase::idle, "SCR_Need_checkpoint"));
  asked_need_ = true;
  // Both answers travel in one number, since this is called in every step.
  const int mine =
      is_first() ? 2 * static_cast<int>(watch_.look()) + (pace_.is_due(now()) ? 1 : 0) : 0;
  const std::uint64_t answer = TRY(transport_.maximum(mine));
  note_survival();
  stop_ = static_cast<Stop>(answer / 2);
  return answer != 0;
}

Result<bool> Session::should_exit() {
  TRY(expect(Phase::idle, "SCR_Should_exit"));
  const Stop before = std::exchange(stop_, TRY(look_for_stop()));
  // A reason that has come up since SCR_Need_checkpoint was asked waits one round, so that the
  // application checkpoints before it leaves.
  const bool too_new = std::exchange(asked_need_, false) && before == Stop::none;
  const bool leave = stop_ != Stop::none && !too_new;
  told_to_exit_ = told_to_exit_ || leave;
  return leave;
}

void Session::tell_of_diversion(const Dataset& dataset, const Error& cause) {
  const auto& tell = std::exchange(told_of_diversion_, true) ? logger_.debug : logger_.warn;
  tell(fmt::format("{} goes to the prefix instead of the cache: {}", dataset.name, cause.message));
}

Result<bool> Session::must_bypass(const Dataset& dataset, int level) {
  if (settings_.levels[level].bypass) return true;
  if (!cache_is_private_) {
    const Result<> room = budget_.admit_next(dataset, level);
    if (room) return false;
    tell_of_diversion(dataset, room.error());
  }
  // No older flush may land after it.
  std::ignore = cache_manager_.drain();
  return true;
}

Result<> Session::start_output(const std::string& name, bool checkpoint, bool output) {
  TRY(expect(Phase::idle, "SCR_Start_output"));
  const Instant began = now();
  TRY(cache_manager_.await_protection());

  Dataset dataset{.key = {++last_id_, random_token()},
                  .name = name.empty() ? fmt::format("scr.dataset.{}", last_id_) : name,
                  .number = checkpoint ? last_number_ + 1 : 0,
                  .output = output || !checkpoint,
                  .ranks = transport_.size(),
                  .created_ms = unix_ms(wall_now())};
  const int level = settings_.level_for(dataset);
  const bool bypass = TRY(must_bypass(dataset, level));
  // If the records were deleted under this run, what it writes from now on still counts.
  if (is_first() && layout_.identity != 0 && prefix_.identity() == std::uint64_t{0}) {
    std::ignore = prefix_.set_identity(layout_.identity);
  }
  if (mode_.paper && !dataset.output) dataset.form = Form::kept;
  if (mode_.containers && !dataset.output && !bypass) dataset.form = Form::packed;
  writing_ = {.cached = {TRY(broadcast(transport_, dataset)), settings_.levels[level].store, level},
              .named = !name.empty(),
              .bypass = bypass,
              .began = began};
  note_survival();
  on_offer_ = false;
  offer_is_stale_ = true;
  phase_ = Phase::writing;
  return {};
}

Path Session::own_root() const {
  const Cached& cached = writing_.cached;
  return (writing_.bypass ? prefix_.folder(cached.dataset.key) : engine_.folder(cached)).files();
}

Path Session::output_path(const std::string& name) const {
  if (writing_.staged.contains(name)) return staging() / "files" / name;
  return (writing_.in_place.contains(name) ? prefix_.path() : own_root()) / name;
}

Path Session::claim_path(const std::string& name) const {
  return own_root().parent_path() / fmt::format("claim.in-place.{:016x}", checksum(name));
}

// Programs that bypass the cache may count on getting the name that they gave. But a file that is
// there already may be the last good checkpoint's, so the new one waits until it is committed.
Result<bool> Session::may_write_in_place(const std::string& name) const {
  const Dataset& dataset = writing_.cached.dataset;
  if (!writing_.bypass || !is_published(dataset, name)) return false;
  if (!dataset.is_checkpoint()) return true;
  // Another task of the array may be about to write the same name.
  if (!prefix_.task().empty()) return false;
  // Ranks that share a file must agree, so a claim tells one that another has only just created.
  if (path_exists(prefix_.path() / name)) return path_exists(claim_path(name));
  TRY(make_user_folder(claim_path(name).parent_path()));
  TRY(open_file(claim_path(name), O_WRONLY | O_CREAT, 0600));
  return true;
}

// For a name that may be shared with other nodes, which the cache cannot serve.
Result<> Session::prepare_shared(const std::string& name) {
  const std::vector<int>& keeper_of = layout_.keeper_of[writing_.cached.store];
  const bool one_cache = std::ranges::max(keeper_of) == 0;
  if (writing_.bypass || one_cache || history_.is_local(name)) return {};
  if (mode_.containers) {
    writing_.staged.insert(name);
    return {};
  }
  // It must be told now, since MPI_File_open hangs if only some ranks find the file. If the prefix
  // cannot tell, SCR_Complete_output still does.
  const std::string keeper = std::to_string(keeper_of[transport_.self()]);
  const Path claim = staging() / fmt::format("{:016x}", checksum(name));
  if (!make_user_folder(staging()) || ::symlink(keeper.c_str(), claim.c_str()) == 0) return {};
  std::error_code error;
  if (std::filesystem::read_symlink(claim, error) == keeper || error) return {};
  return refuse_shared_file(name);
}

Result<Path> Session::route_output(const RoutedName& routed, const Path& given) {
  // In SCR 1.1 and in the paper a checkpoint has no name, and its files' names say nothing of
  // where they go.
  if (!routed.in_prefix && writing_.named) {
    return fail(ErrorKind::conflict, "{} is outside SCR_PREFIX, which is {}", given.native(),
                prefix_.path().native());
  }
  // It counts even if the rest fails, so that the dataset cannot be completed without it.
  writing_.names.insert(routed.name);
  if (TRY(may_write_in_place(routed.name))) writing_.in_place.insert(routed.name);
  TRY(prepare_shared(routed.name));
  Path path = output_path(routed.name);
  TRY(make_user_folder(path.parent_path()));
  // In this mode, ranks may open a file without creating it.
  if (mode_.containers) TRY(open_file(path, O_RDONLY | O_CREAT, 0666));
  return path;
}

Result<> Session::commit_in_prefix(Part part) {
  const Dataset& dataset = writing_.cached.dataset;
  for (const std::string& name : writing_.in_place) remove_file(claim_path(name));
  std::vector<Extent> extents;
  for (const File& file : part.files) {
    extents.push_back({output_path(file.name), file.size});
    start_writeback(extents.back().path);
  }
  BlockStream piece(extents, {});
  Result<> outcome = piece.read_all();
  for (const Extent& extent : extents) keep_first(outcome, sync_file(extent.path));
  TRY(agree(transport_, outcome));
  part.sums = piece.sums();
  CopyGroup copiers;
  for (int rank = 0; rank < dataset.ranks; ++rank) copiers.process_of.push_back(rank);
  TRY(commit_parts(transport_, copiers, prefix_, dataset, {{dataset.key, std::move(part)}}));
  if (is_first()) prefix_.prune(dataset.key, settings_.prefix_size);
  return {};
}

Result<> Session::commit_in_cache(Part& part) {
  const Cached& cached = writing_.cached;
  const Dataset& dataset = cached.dataset;
  const DatasetFolder folder = engine_.folder(cached);
  const auto bring_in = [&]() -> Result<> {
    for (File& file : part.files) {
      if (!writing_.staged.contains(file.name)) continue;
      TRY(move_file(output_path(file.name), folder.files() / file.name));
      file = TRY(describe_file(folder.files() / file.name, file.name));
    }
    return folder.write_record({dataset, part}, Survives::kill);
  };
  TRY(agree(transport_, bring_in()));
  writing_.staged.clear();
  if (const Result<> room = budget_.admit_parity(cached.level, part.size());
      !room && dataset.form != Form::packed) {
    tell_of_diversion(dataset, room.error());
    TRY(cache_manager_.pass_through(cached));
    writing_.bypass = true;
    return {};
  }
  // The paper lets a run read its last checkpoint at any time.
  if (mode_.paper && dataset.is_checkpoint()) {
    TRY(lend_files(transport_, layout_.keeper_of[cached.store], folder, part));
  }
  const bool due = settings_.flush > 0 && dataset.number % settings_.flush == 0;
  return cache_manager_.take(cached, dataset.output || due);
}

Result<> Session::store_output(bool valid) {
  const Cached& cached = writing_.cached;
  const Dataset& dataset = cached.dataset;
  TRY(agree(transport_,
            valid ? Result<>() : fail("rank {} could not write it", transport_.self())));
  if (dataset.is_checkpoint() && cards_.any()) {
    const Instant began = now();
    TRY(cards_.save(own_root(), writing_.names));
    logger_.debug(fmt::format("saving the cards' state took {} ms",
                              std::chrono::duration_cast<Duration>(now() - began).count()));
  }
  Part part = TRY(claim_files(
      transport_, layout_.keeper_of[cached.store],
      [this](const std::string& name) { return output_path(name); }, writing_.names,
      writing_.bypass ? writing_.names : writing_.staged, history_));
  budget_.note_size(dataset, part.size());
  TRY(writing_.bypass ? commit_in_prefix(part) : commit_in_cache(part));
  if (!dataset.is_checkpoint()) return {};

  // Otherwise only a newer cached checkpoint would free the caches.
  const bool diverted = writing_.bypass && !settings_.levels[cached.level].bypass;
  if (diverted || !settings_.uses_cache()) TRY(cache_manager_.clear());
  last_number_ = dataset.number;
  newest_ = writing_.bypass ? std::nullopt : std::optional(cached);
  readable_.reset();
  if (!mode_.paper) return {};
  const auto locate = [&](const std::string& name) {
    return writing_.bypass ? prefix_.locate(dataset, name) : output_path(name);
  };
  readable_ = RestartPoint{dataset, routes_to(part, locate)};
  return {};
}

Result<> Session::complete_output(bool valid) {
  TRY(expect(Phase::writing, "SCR_Complete_output"));
  phase_ = Phase::idle;
  const Dataset& dataset = writing_.cached.dataset;
  const Result<> stored = store_output(valid);
  if (is_first() && layout_.has_caches) remove_tree(staging());
  if (!stored) {
    if (writing_.bypass && is_first() && !prefix_.summary(dataset.key)) prefix_.drop(dataset.key);
    TRY(cache_manager_.discard(writing_.cached));
    return fail("{} is discarded: {}", dataset.name, stored.error().message);
  }
  if (dataset.is_checkpoint()) {
    pace_.note_checkpoint(writing_.began, now());
    if (is_first()) watch_.note_checkpoint();
    stop_ = TRY(look_for_stop());
  }
  cache_manager_.hand_over();
  if (!dataset.is_checkpoint()) return {};
  if (stop_ == Stop::move) move();
  must_exit_ = stop_ == Stop::halt && settings_.halt_exit;
  told_to_exit_ = told_to_exit_ || must_exit_;
  return {};
}

void Session::move() {
  Result<> outcome = flush_newest();
  if (outcome && is_first()) {
    logger_.warn("the job has checkpointed, and is being moved to other nodes");
    outcome = watch_.move();
  }
  if (outcome = agree(transport_, outcome); !outcome) {
    logger_.warn("the job stays where it is: " + outcome.error().message);
  }
  stop_ = Stop::none;
}

}  // namespace davit::ckpt
