// A session's beginning and end, and restarts.
#include "ckpt/scr/session.h"

#include <array>

#include "ckpt/store/cache.h"
#include "ckpt/store/pending_scavenge.h"

namespace davit::ckpt {
namespace {

// Ranks that disagreed on a setting would wait for each other for ever, so rank 0's count. Only the
// cache may be elsewhere for each.
Result<Settings> agree_on_settings(Transport& transport, Surroundings& here, Mode mode) {
  const auto is_shared = [](std::string_view name) {
    return (name.starts_with("SCR_") && name != "SCR_CACHE_BASE") || name == "SLURM_JOB_ID";
  };
  std::vector<Strings> shared;
  for (const auto& [name, value] : here.environment) {
    if (is_shared(name)) shared.push_back({name, value});
  }
  std::erase_if(here.environment, [&](const auto& pair) { return is_shared(pair.first); });
  for (const Strings& pair : TRY(broadcast(transport, shared))) here.environment[pair[0]] = pair[1];
  const Strings program = TRY(broadcast(transport, here.program_settings));
  const Path cwd = TRY(broadcast(transport, here.cwd.native()));

  const auto read =
      transport.self() == 0 ? read_config_files(program, here.environment, cwd) : ConfigFiles();
  TRY(agree(transport, outcome_of(read)));
  auto settings = make_config(TRY(broadcast(transport, *read)), program, here.environment)
                      .and_then([&](const Config& config) {
                        return make_settings(config, here.environment, mode, cwd);
                      });
  TRY(agree(transport, outcome_of(settings)));
  const std::size_t stores = settings->stores.size();
  const bool alike = TRY(broadcast(transport, stores)) == stores;
  TRY(agree(transport, alike ? Result<>() : fail("the ranks' stores differ in number")));
  settings->prefix = TRY(broadcast(transport, settings->prefix.native()));
  return settings;
}

Logger logger_of(const Transport& transport, const Surroundings& here, bool debug) {
  const std::function<void(const std::string&)> silent = [](const std::string&) {};
  const auto& say = transport.self() == 0 ? here.say : silent;
  return {say, debug ? say : silent};
}

}  // namespace

Result<std::unique_ptr<Session>> Session::open(Transport& transport, Surroundings surroundings,
                                               Mode mode) {
  Settings settings = TRY(agree_on_settings(transport, surroundings, mode));
  if (!settings.enabled) return nullptr;
  const Logger logger = logger_of(transport, surroundings, settings.debug);
  for (const std::string& warning : settings.warnings) logger.warn(warning);
  const Instant deadline = now() + std::chrono::seconds(settings.scavenge_seconds);
  if (transport.self() == 0 && !await_scavengers(Prefix(settings.prefix), deadline)) {
    logger.warn("the last run's caches are still being saved; going on with what has arrived");
  }
  RankLayout layout = TRY(find_layout(transport, settings, mode, surroundings.host));
  auto session = std::make_unique<Session>(transport, std::move(surroundings), mode,
                                           std::move(settings), std::move(layout));
  TRY(session->start_up());
  return session;
}

Session::Session(Transport& transport, Surroundings surroundings, Mode mode, Settings settings,
                 RankLayout layout)
    : transport_(transport),
      surroundings_(std::move(surroundings)),
      mode_(mode),
      settings_(std::move(settings)),
      layout_(std::move(layout)),
      prefix_(settings_.prefix),
      logger_(logger_of(transport, surroundings_, settings_.debug)),
      engine_(transport, layout_.config),
      cache_manager_(engine_, settings_, logger_),
      search_(transport, settings_, layout_, engine_, cache_manager_, logger_),
      pace_(settings_.pace, now()),
      watch_(settings_, pace_, surroundings_.agent),
      cards_(transport, layout_.hosts, surroundings_.agent) {}

Result<> Session::start_up() {
  for (const std::string& warning : layout_.warnings) logger_.warn(warning);
  foreign_prefix_ = TRY(broadcast(transport_, is_first() && prefix_.written_by_llnl_scr()));
  if (foreign_prefix_) {
    logger_.warn(fmt::format(
        "{} was written by LLNL's SCR, whose checkpoints this library cannot read. They are left "
        "as they are, and new files stay under {}. To go on from one, let the application read it "
        "itself, with another SCR_PREFIX",
        prefix_.path().native(), prefix_.own().native()));
  }
  if (is_first() && settings_.prefix_purge) {
    for (const Summary& summary : prefix_.summaries()) prefix_.erase(summary.dataset);
    for (const DatasetKey key : prefix_.keys()) prefix_.drop(key);
  }
  if (is_first() && prefix_.halt()) {
    logger_.warn("a halt is set for this prefix; to lift it: davit ckpt halt --remove");
  }

  last_id_ = TRY(search_.take_stock());
  TRY(cards_.count());
  TRY(find_offer());

  auto pool = WorkerPool::start(transport_, layout_, surroundings_.agent);
  if (!pool) {
    do_without_workers(pool.error());
    return {};
  }
  if (*pool) logger_.debug("workers protect and flush in the background");
  cache_manager_.use(std::move(*pool));
  return {};
}

void Session::do_without_workers(const Error& cause) {
  logger_.warn("the ranks will do without workers: " + cause.message);
  Result<> noted;
  for (const EngineConfig::Store& store : layout_.config.stores) {
    if (store.keeper && surroundings_.agent != nullptr) {
      keep_first(noted, surroundings_.agent->leave_note(store.cache));
    }
  }
  if (noted = agree(transport_, noted); !noted) {
    logger_.warn("the caches will not be scavenged: " + noted.error().message);
  }
}

Result<> Session::find_offer() {
  readable_.reset();
  on_offer_ = false;
  readable_ = TRY(search_.next());
  on_offer_ = readable_.has_value();
  last_number_ = readable_ ? readable_->dataset.number : 0;
  // A program for the paper's calls never says when it restarts, so its cards get their state now.
  return on_offer_ && mode_.paper ? cards_.restore(readable_->routes) : Result<>();
}

Result<> Session::expect(Phase phase, std::string_view call) const {
  if (phase_ == phase) return {};
  constexpr std::array<std::string_view, 3> kStarts{"", "SCR_Start_restart", "SCR_Start_output"};
  constexpr std::array<std::string_view, 3> kEnds{"", "SCR_Complete_restart",
                                                  "SCR_Complete_output"};
  return fail(ErrorKind::conflict, "{} must be called before {}",
              phase_ == Phase::idle ? kStarts.at(static_cast<int>(phase))
                                    : kEnds.at(static_cast<int>(phase_)),
              call);
}

Result<> Session::flush_newest() {
  Result<> outcome = cache_manager_.drain();
  if (!newest_) return outcome;
  Result<> flushed = engine_.flush(*newest_);
  if (!flushed && flushed.error().kind == ErrorKind::invalid && search_.mend(*newest_)) {
    flushed = engine_.flush(*newest_);
  }
  keep_first(outcome, about("cannot flush " + newest_->dataset.name, flushed));
  return outcome;
}

Result<> Session::close() {
  TRY(expect(Phase::idle, "SCR_Finalize"));
  note_survival();
  if (told_to_exit_ && stop_ == Stop::move) move();
  Result<> outcome = settings_.flush > 0 ? flush_newest() : cache_manager_.drain();
  for (const EngineConfig::Store& store : layout_.config.stores) {
    if (store.keeper) remove_spares(store.cache);
  }
  if (is_first() && mode_.paper && !told_to_exit_ && last_id_ > 0) {
    keep_first(outcome, prefix_.set_finished_id(last_id_));
  }
  return agree(transport_, outcome);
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
  if (!reading) return name;
  // Other ranks' files are within reach only in the prefix.
  if (readable_ && readable_->in_prefix && routed.in_prefix) {
    Path path = prefix_.locate(readable_->dataset, routed.name);
    if (path_exists(path)) return path;
  }
  return fail(ErrorKind::not_found, "this rank has no {} in a checkpoint", name.native());
}

Result<std::optional<std::string>> Session::have_restart() {
  TRY(expect(Phase::idle, "SCR_Have_restart"));
  uses_restart_calls_ = true;
  return on_offer_ ? std::optional(readable_->dataset.name) : std::nullopt;
}

Result<std::string> Session::start_restart() {
  TRY(expect(Phase::idle, "SCR_Start_restart"));
  if (!on_offer_) {
    return fail(ErrorKind::conflict,
                "there is nothing to restart from; ask SCR_Have_restart first");
  }
  uses_restart_calls_ = true;
  phase_ = Phase::restarting;
  if (!mode_.paper) {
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
    TRY(find_offer());
    return fail("this run goes on without {}", dataset.name);
  }
  const auto& cached = cache_manager_.datasets();
  const auto copy =
      std::ranges::find(cached, dataset.key, [](auto& each) { return each.dataset.key; });
  Result<> outcome =
      agree(transport_, valid ? Result<>()
                              : fail("rank {} could not read {}", transport_.self(), dataset.name));
  if (outcome) {
    note_survival();
    if (copy != cached.end()) newest_ = *copy;
    return barrier(transport_);
  }
  attempt_.reset();
  if (is_first()) std::ignore = prefix_.set_verdict(dataset.key, {.rejected = true});
  if (copy != cached.end()) TRY(cache_manager_.remove(*copy));
  TRY(find_offer());
  return outcome;
}

Result<> Session::set_current(const std::string& name) {
  TRY(expect(Phase::idle, "SCR_Current"));
  std::ignore = cache_manager_.drain();
  Dataset current;
  for (const Summary& summary : is_first() ? prefix_.summaries() : std::vector<Summary>()) {
    if (summary.dataset.name != name || !summary.dataset.is_checkpoint()) continue;
    current = summary.dataset;
    break;
  }
  current = TRY(broadcast(transport_, current));
  // The application may have read a checkpoint that this library has never seen.
  if (!current.is_checkpoint()) return {};

  for (const DatasetKey key : is_first() ? prefix_.keys() : std::vector<DatasetKey>()) {
    if (key >= current.key) std::ignore = prefix_.set_verdict(key, {.rejected = key > current.key});
  }
  for (const Cached& cached : std::vector(cache_manager_.datasets())) {
    if (cached.dataset.key > current.key && !TRY(engine_.is_owed(cached)))
      TRY(cache_manager_.remove(cached));
  }
  last_number_ = current.number;
  on_offer_ = false;
  readable_.reset();
  newest_.reset();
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
    if (on_offer_) TRY(find_offer());
  }
  return {};
}

}  // namespace davit::ckpt
