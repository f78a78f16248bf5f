// A session's beginning and end.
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
    return (name.starts_with("SCR_") && name != "SCR_CACHE_BASE") || name == "SLURM_JOB_ID" ||
           name == "SLURM_ARRAY_TASK_ID";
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
  // Only some ranks may have been given a cache.
  for (LevelSettings& level : settings->levels)
    level.bypass = TRY(broadcast(transport, level.bypass));
  settings->task = TRY(broadcast(transport, settings->task));
  settings->prefix = TRY(broadcast(transport, settings->prefix.native()));
  return settings;
}

Logger logger_of(const Transport& transport, const Surroundings& here, bool debug) {
  const std::function<void(const std::string&)> silent = [](const std::string&) {};
  const auto& say = transport.self() == 0 ? here.say : silent;
  return {say, debug ? say : silent};
}

Result<> take_over_prefix(const Prefix& prefix, const Settings& settings, const Logger& logger) {
  const Instant deadline = now() + std::chrono::seconds(settings.scavenge_seconds);
  const auto await = [&](const Prefix& which) {
    if (await_scavengers(which, now())) return;
    logger.warn("waiting for the last run's caches to be saved");
    if (!await_scavengers(which, deadline)) logger.warn("going on with what has arrived");
  };
  await(prefix);
  if (!settings.named_for_task) return {};
  await(prefix.of_plain_runs());
  return prefix.inherit_records();
}

// The agents' store is faster than the default one. But a job stays with the one that has its data.
Result<> prefer_agents_store(Transport& transport, const Prefix& prefix, NodeAgent* agent,
                             Settings& settings) {
  Path& base = settings.stores[0].base;
  const bool stays =
      !settings.any_store ||
      !DatasetFolder::keys_in(cache_path(resolve_path(base, "/"), settings.job, prefix.address()))
           .empty();
  if (TRY(transport.maximum(stays ? 1 : 0)) == 0 && agent != nullptr)
    base = agent->store().value_or(base);
  return {};
}

}  // namespace

Result<std::unique_ptr<Session>> Session::open(Transport& transport, Surroundings surroundings,
                                               Mode mode) {
  Settings settings = TRY(agree_on_settings(transport, surroundings, mode));
  if (!settings.enabled) return nullptr;
  const Logger logger = logger_of(transport, surroundings, settings.debug);
  for (const std::string& warning : settings.warnings) logger.warn(warning);
  const Prefix prefix(settings.prefix, settings.task);
  const bool first = transport.self() == 0;
  auto lock =
      first ? RunLock::take(prefix, surroundings.host, settings.job) : std::unique_ptr<RunLock>();
  TRY(agree(transport, outcome_of(lock)));
  TRY(agree(transport, first ? take_over_prefix(prefix, settings, logger) : Result<>()));
  TRY(prefer_agents_store(transport, prefix, surroundings.agent, settings));
  RankLayout layout = TRY(find_layout(transport, settings, mode, surroundings.host, logger));
  auto session =
      std::make_unique<Session>(transport, std::move(surroundings), mode, std::move(settings),
                                std::move(layout), std::move(*lock));
  TRY(session->start_up());
  return session;
}

Session::Session(Transport& transport, Surroundings surroundings, Mode mode, Settings settings,
                 RankLayout layout, std::unique_ptr<RunLock> lock)
    : transport_(transport),
      lock_(std::move(lock)),
      surroundings_(std::move(surroundings)),
      mode_(mode),
      settings_(std::move(settings)),
      layout_(std::move(layout)),
      prefix_(settings_.prefix, settings_.task),
      logger_(logger_of(transport, surroundings_, settings_.debug)),
      engine_(transport, layout_.config),
      cache_manager_(engine_, settings_, logger_),
      budget_(transport, layout_, surroundings_.system_root),
      search_(transport, settings_, layout_, engine_, cache_manager_, budget_, logger_),
      pace_(settings_.pace, now()),
      watch_(settings_, pace_, surroundings_.agent),
      cards_(transport, layout_.hosts, surroundings_.agent) {}

Result<> Session::start_up() {
  if (is_first()) remove_tree(staging());
  if (is_first() && settings_.prefix_purge) {
    for (const Summary& summary : prefix_.summaries()) {
      if (!prefix_.is_imported(summary.dataset.key)) prefix_.erase(summary.dataset);
    }
    for (const DatasetKey key : prefix_.keys()) prefix_.drop(key);
  }
  if (is_first() && prefix_.halt()) {
    logger_.warn("a halt is set for this prefix; to lift it: davit ckpt halt --remove");
  }

  last_id_ = TRY(search_.take_stock());
  TRY(cards_.count());
  TRY(find_offer());
  if (is_first() && last_id_ == 0) warn_of_foreign_checkpoints();
  if (layout_.has_caches) start_workers();
  // Without a worker, asking is how the agent learns that this job can be moved.
  if (settings_.halt_exit || !layout_.has_caches) {
    must_exit_ = TRY(look_for_stop()) == Stop::halt && settings_.halt_exit;
    told_to_exit_ = must_exit_;
  }
  if (!settings_.uses_cache()) logger_.debug("datasets are written straight to the prefix");
  return {};
}

void Session::warn_of_foreign_checkpoints() const {
  const auto has_datasets = [](const Prefix& each) { return !each.keys().empty(); };
  const bool plain = prefix_.task().empty();
  if (plain ? std::ranges::none_of(prefix_.tasks(), has_datasets)
            : !has_datasets(prefix_.of_plain_runs()) && !has_scr_index(prefix_.path())) {
    return;
  }
  logger_.warn(fmt::format(
      "this run starts afresh, since the checkpoints in {} are {}. To go on "
      "from them, set SCR_ARRAY_TASK={}",
      prefix_.path().native(), plain ? "those of an array's tasks" : "not known to be this task's",
      plain ? "INDEX" : "none"));
}

void Session::start_workers() {
  auto pool = WorkerPool::start(transport_, layout_, surroundings_.agent);
  if (pool) {
    if (*pool) logger_.debug("workers protect and flush in the background");
    cache_manager_.use(std::move(*pool));
    return;
  }
  do_without_workers(pool.error());
  cache_is_private_ = pool.error().kind == ErrorKind::denied;
  if (cache_is_private_)
    logger_.warn("datasets go to the prefix, since nobody could scavenge the cache");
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

}  // namespace davit::ckpt
