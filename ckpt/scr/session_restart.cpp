// A session's restarts, and its choice among datasets.
#include "ckpt/scr/session.h"

namespace davit::ckpt {

Result<> Session::find_offer() {
  readable_.reset();
  on_offer_ = false;
  const bool midway = std::exchange(offer_is_stale_, false);
  readable_ = TRY(search_.next());
  on_offer_ = readable_.has_value();
  if (readable_ || !midway) last_number_ = readable_ ? readable_->dataset.number : 0;
  // A program for the paper's calls never says when it restarts, so its cards get their state now.
  cards_restored_ = on_offer_ && mode_.paper && !midway;
  return cards_restored_ ? cards_.restore(readable_->routes) : Result<>();
}

Result<> Session::renew_offer() {
  TRY(search_.rewind());
  return find_offer();
}

// A restart that crashes the application cannot say so, so it is counted before it begins.
void Session::count_attempt() {
  if (!is_first() || attempt_ || !on_offer_ || cards_refused_) return;
  attempt_ = readable_->dataset.key;
  Verdict verdict = prefix_.verdict(*attempt_);
  ++verdict.attempts;
  std::ignore = prefix_.set_verdict(*attempt_, verdict);
}

void Session::note_survival() {
  if (attempt_) std::ignore = prefix_.set_verdict(*std::exchange(attempt_, std::nullopt), {});
}

Result<Path> Session::route(const Path& name, const Path& cwd) {
  const bool reading = phase_ == Phase::restarting || mode_.paper;
  auto named = name_in_dataset(name, prefix_.path(), cwd);
  if (!named && phase_ == Phase::idle && !reading) return name;
  const RoutedName routed = TRY(std::move(named));
  if (phase_ == Phase::writing) return route_output(routed, name);

  // Programs for SCR 1.1 restart by routing a name. Later ones expect to get it back unchanged.
  if (readable_ && (reading || (on_offer_ && !uses_restart_calls_))) {
    if (auto path = readable_->routes.find(routed, name)) {
      count_attempt();
      return std::move(*path);
    }
  }
  return reading ? route_restart(routed, name) : name;
}

// For a file that this rank did not write. Other ranks' files are within reach only in the prefix.
Result<Path> Session::route_restart(const RoutedName& routed, const Path& given) {
  const Failure unknown =
      fail(ErrorKind::not_found, "this rank has no {} in a checkpoint", given.native());
  if (!readable_) return unknown;
  if (readable_->in_prefix) {
    Path path = prefix_.locate(readable_->dataset, routed.name);
    if (path_exists(path)) return path;
  }
  const auto& names = readable_->all_names;
  const bool peers =
      names.contains(checksum(routed.name)) || names.contains(checksum(given.native()));
  if (!peers || phase_ != Phase::restarting || readable_->dataset.form == Form::packed)
    return unknown;
  // Should the program give up now, that says nothing against the checkpoint.
  if (!std::exchange(wanted_peers_file_, true)) {
    std::ignore = prefix_.set_verdict(readable_->dataset.key, {});
  }
  return fail(
      ErrorKind::unavailable,
      "{} is another rank's file, in that rank's cache; set SCR_GLOBAL_RESTART=1 to read it",
      given.native());
}

Result<std::optional<std::string>> Session::have_restart() {
  TRY(expect(Phase::idle, "SCR_Have_restart"));
  uses_restart_calls_ = true;
  if (offer_is_stale_) TRY(renew_offer());
  return on_offer_ ? std::optional(readable_->dataset.name) : std::nullopt;
}

Result<std::string> Session::start_restart() {
  TRY(expect(Phase::idle, "SCR_Start_restart"));
  if (offer_is_stale_) TRY(renew_offer());
  if (!on_offer_) {
    return fail(ErrorKind::conflict,
                "there is nothing to restart from; ask SCR_Have_restart first");
  }
  uses_restart_calls_ = true;
  phase_ = Phase::restarting;
  if (!cards_restored_) {
    const Result<> cards = cards_.restore(readable_->routes);
    cards_refused_ = !cards;
    TRY(cards);
  }
  count_attempt();
  // No rank may crash before the attempt is counted.
  TRY(barrier(transport_));
  return readable_->dataset.name;
}

Result<> Session::complete_restart(bool valid) {
  TRY(expect(Phase::restarting, "SCR_Complete_restart"));
  phase_ = Phase::idle;
  on_offer_ = false;
  const Dataset dataset = readable_->dataset;
  // A card that fails says nothing against the checkpoint, so the next run may try that again.
  if (std::exchange(cards_refused_, false)) {
    search_.give_up(dataset.key);
    TRY(find_offer());
    return fail("this run goes on without {}", dataset.name);
  }
  const bool curable =
      TRY(transport_.maximum(std::exchange(wanted_peers_file_, false) ? 1 : 0)) != 0;
  const Result<> outcome =
      agree(transport_, valid ? Result<>()
                              : fail("rank {} could not read {}", transport_.self(), dataset.name));
  if (!outcome && !curable) return reject_restart(dataset, outcome.error());
  note_survival();
  offer_is_stale_ = true;
  if (!outcome) {
    search_.read_in_prefix();
    return fail("{} is offered again, in the prefix, where each rank can read all files",
                dataset.name);
  }
  newest_ = cache_manager_.find(dataset.key);
  return barrier(transport_);
}

Result<> Session::reject_restart(const Dataset& dataset, const Error& cause) {
  attempt_.reset();
  search_.give_up(dataset.key);
  if (is_first()) std::ignore = prefix_.set_verdict(dataset.key, {.rejected = true});
  if (newest_ && newest_->dataset.key == dataset.key) newest_.reset();
  if (const auto copy = cache_manager_.find(dataset.key)) TRY(cache_manager_.remove(*copy));
  TRY(find_offer());
  return fail(cause);
}

Result<> Session::set_current(const std::string& name) {
  TRY(expect(Phase::idle, "SCR_Current"));
  std::ignore = cache_manager_.drain();
  const std::optional<Dataset> current = TRY(search_.make_current(name));
  // The application may have read a checkpoint that this library has never seen.
  if (!current) return {};
  last_number_ = current->number;
  newest_ = cache_manager_.find(current->key);
  if (!on_offer_ || readable_->dataset.key != current->key) {
    attempt_.reset();
    on_offer_ = false;
    readable_.reset();
    offer_is_stale_ = true;
  }
  return barrier(transport_);
}

Result<> Session::forget(const std::string& name, bool with_files) {
  TRY(expect(Phase::idle, with_files ? "SCR_Delete" : "SCR_Drop"));
  std::ignore = cache_manager_.drain();
  for (const Cached& cached : std::vector(cache_manager_.datasets())) {
    if (cached.dataset.name == name) TRY(cache_manager_.remove(cached));
  }
  for (const Summary& summary : is_first() ? prefix_.summaries() : std::vector<Summary>()) {
    if (summary.dataset.name != name) continue;
    with_files ? prefix_.erase(summary.dataset) : prefix_.drop(summary.dataset.key);
  }
  TRY(barrier(transport_));
  if (newest_ && newest_->dataset.name == name) newest_.reset();
  if (readable_ && readable_->dataset.name == name) {
    readable_.reset();
    if (on_offer_) return renew_offer();
  }
  // What is left to fall back on has changed.
  return on_offer_ ? search_.rewind() : Result<>();
}

}  // namespace davit::ckpt
