#include "ckpt/config/settings.h"

#include "ckpt/config/setting_reader.h"
#include "ckpt/redundancy/erasure.h"

namespace davit::ckpt {
namespace {

std::string scalar_or(const Config& config, const std::string& key, const std::string& fallback) {
  const auto found = config.scalars().find(key);
  return found == config.scalars().end() ? fallback : found->second.value;
}

// Whether one of the path's last two components ends a word with that number, as run_007 does.
bool is_named_for(const Path& prefix, int task) {
  const Path tail = prefix.parent_path().filename() / prefix.filename();
  return std::ranges::any_of(split(tail.native(), "/._-"), [&](std::string_view word) {
    return parse_integer<int>(word.substr(word.find_last_not_of("0123456789") + 1)) == task;
  });
}

class SettingsMaker {
 public:
  SettingsMaker(const Config& config, Mode mode, Path cwd)
      : config_(config), mode_(mode), cwd_(std::move(cwd)), scalars_(config.scalars(), outcome_) {
    default_store_ = {mode.paper ? "/tmp" : "/dev/shm", mode.paper ? 2 : 1};
  }

  Result<Settings> make(const Environment& environment) {
    const auto slurm_job = environment.find("SLURM_JOB_ID");
    settings_.job = slurm_job == environment.end() ? std::string(kNoJob) : slurm_job->second;
    read_scalars();
    read_task(environment);
    read_pace();
    read_groups();
    read_stores();
    read_levels();
    TRY(std::move(outcome_));

    scalars_.warn_of_the_rest(unused_);
    for (const char* key : {"CNTLDIR", "CACHEDIR"}) {
      for (const Entry* entry : entries({key})) {
        unused_.try_emplace(key, fmt::format("{}: {} has no effect here", entry->name.origin, key));
      }
    }
    settings_.warnings = config_.warnings();
    for (const auto& [key, warning] : unused_) settings_.warnings.push_back(warning);
    return std::move(settings_);
  }

 private:
  std::vector<const Entry*> entries(const Strings& keys) const {
    std::vector<const Entry*> found;
    for (const auto& [key, named] : config_.entries()) {
      if (!contains(keys, key)) continue;
      for (const auto& [name, entry] : named) found.push_back(&entry);
    }
    std::ranges::sort(found, {}, [](const Entry* entry) {
      return std::tie(entry->name.source, entry->name.value);
    });
    return found;
  }

  void read_scalars() {
    Settings& s = settings_;
    std::string prefix = ".";
    scalars_.read("SCR_PREFIX", prefix);
    s.prefix = resolve_path(prefix, cwd_);
    scalars_.read("SCR_JOB_ID", s.job);
    std::ranges::replace(s.job, '/', '_');
    scalars_.find("SCR_CONF_FILE");
    scalars_.find("SCR_SYSTEM_CONF_FILE");
    scalars_.read("SCR_ENABLE", s.enabled);
    scalars_.read("SCR_DEBUG", s.debug);
    scalars_.read("SCR_FLUSH", s.flush);
    scalars_.read("SCR_FLUSH_WIDTH", s.flush_width, 1);
    scalars_.read("SCR_FETCH_WIDTH", s.fetch_width, 1);
    scalars_.read("SCR_PREFIX_SIZE", s.prefix_size);
    scalars_.read("SCR_FETCH", s.fetch);
    scalars_.read("SCR_FETCH_BYPASS", s.fetch_bypass);
    scalars_.read("SCR_DISTRIBUTE", s.distribute);
    scalars_.read("SCR_FLUSH_ON_RESTART", s.flush_on_restart);
    scalars_.read("SCR_GLOBAL_RESTART", s.global_restart);
    scalars_.read("SCR_CACHE_PURGE", s.cache_purge);
    scalars_.read("SCR_PREFIX_PURGE", s.prefix_purge);
    scalars_.read("SCR_CURRENT", s.current);
    scalars_.read("SCR_RESTART_ATTEMPTS", s.restart_attempts, 1);
    scalars_.read("SCR_SCAVENGE_SECONDS", s.scavenge_seconds);
    scalars_.read("SCR_HALT_EXIT", s.halt_exit);
  }

  void read_task(const Environment& environment) {
    std::string& task = settings_.task;
    if (const auto index = environment.find("SLURM_ARRAY_TASK_ID"); index != environment.end()) {
      const auto number = parse_integer<int>(index->second);
      if (number) task = index->second;
      settings_.named_for_task = number && is_named_for(settings_.prefix, *number);
    }
    const Setting* chosen = scalars_.find("SCR_ARRAY_TASK");
    if (chosen == nullptr) return;
    settings_.named_for_task = settings_.named_for_task && chosen->value == task;
    task = uppercase(chosen->value) == "NONE" ? "" : chosen->value;
    if (!task.empty() && !parse_integer<std::uint32_t>(task)) {
      scalars_.refuse("SCR_ARRAY_TASK", *chosen, R"(expected a task's index, or "none")");
    }
  }

  void read_pace() {
    PaceSettings& pace = settings_.pace;
    scalars_.read("SCR_CHECKPOINT_INTERVAL", pace.interval);
    scalars_.read("SCR_CHECKPOINT_SECONDS", pace.seconds);
    scalars_.read("SCR_CHECKPOINT_OVERHEAD", pace.overhead_percent, 0.0, 100.0);
    scalars_.read("SCR_CHECKPOINT_MTBF", pace.mtbf_seconds);
    scalars_.read("SCR_HALT_SECONDS", pace.halt_seconds);
    scalars_.read("SCR_END_TIME", pace.end_time);
  }

  void read_groups() {
    for (const Entry* entry : entries({"GROUPS"})) {
      for (const auto& [group, setting] : entry->attributes) {
        settings_.groups[entry->name.value][group] = setting.value;
      }
    }
  }

  Path base_path(const std::string& text) const {
    return (cwd_ / text / "").lexically_normal().parent_path();
  }

  void read_stores() {
    std::string base = default_store_.base;
    scalars_.read("SCR_CACHE_BASE", base);
    default_store_.base = base_path(base);
    scalars_.read("SCR_CACHE_SIZE", default_store_.count);
    default_store_.count = std::max(default_store_.count, 1);
    const Setting* size = scalars_.find("SCR_CACHE_SIZE");

    const auto lines = entries({"STORE", "STOREDESC", "CACHEDESC"});
    settings_.any_store =
        !mode_.paper && lines.empty() && !config_.scalars().contains("SCR_CACHE_BASE");
    for (const Entry* entry : lines) {
      SettingReader reader(entry->attributes, outcome_);
      StoreSettings store = default_store_;
      base = entry->name.value;
      reader.read("BASE", base);
      if (parse_integer<int>(base)) reader.refuse("STOREDESC", entry->name, "it needs a BASE");
      store.base = base_path(base);
      reader.read("SIZE", store.count, 1);
      reader.read("COUNT", store.count, 1);
      if (size != nullptr && size->source > entry->name.source &&
          store.base == default_store_.base) {
        store.count = default_store_.count;
      }
      std::string group = "NODE";
      reader.read("GROUP", group);
      store.spans_nodes = uppercase(group) != "NODE";
      bool enabled = true;
      reader.read("ENABLED", enabled);
      described_[store.base] = enabled ? std::optional(store) : std::nullopt;
      reader.warn_of_the_rest(unused_);
    }
  }

  void read_scheme(SettingReader& reader, const std::string& key, Scheme& scheme) {
    const Setting* setting = reader.find(key);
    if (setting == nullptr) return;
    const std::string name = uppercase(setting->value);
    for (const Scheme known :
         {Scheme::single, Scheme::partner, Scheme::parity, Scheme::reed_solomon}) {
      if (name != scheme_name(known) && (name != "LOCAL" || known != Scheme::single)) continue;
      scheme = known;
      return;
    }
    if (name != "FILE" || key == "TYPE")
      reader.refuse(key, *setting, "expected SINGLE, PARTNER, XOR or RS");
  }

  // The attributes of a CKPT line, and the scalars that are their defaults.
  void read_level(SettingReader& reader, bool scalars, LevelSettings& level) {
    const std::string stem = scalars ? "SCR_" : "";
    read_scheme(reader, scalars ? "SCR_COPY_TYPE" : "TYPE", level.scheme);
    reader.read(stem + "SET_SIZE", level.set_size, 2, kLargestSetSize);
    reader.read(stem + "SET_FAILURES", level.failures, 1, kLargestSetSize - 1);
    reader.read(stem + "GROUP", level.group);
    level.group = uppercase(level.group);
    reader.read(scalars ? "SCR_CACHE_BYPASS" : "BYPASS", level.bypass);
  }

  // Does nothing if the store is switched off.
  void add_level(LevelSettings level, const Path& base) {
    StoreSettings plain = default_store_;
    plain.base = base;
    const auto& store = described_.try_emplace(base, plain).first->second;
    if (!store) return;
    auto& stores = settings_.stores;
    level.store =
        static_cast<int>(std::ranges::find(stores, base, &StoreSettings::base) - stores.begin());
    if (level.store == std::ssize(stores)) stores.push_back(*store);
    settings_.levels.push_back(std::move(level));
  }

  bool names_a_cache() const {
    return config_.scalars().contains("SCR_CACHE_BASE") ||
           config_.scalars().contains("SCR_COPY_TYPE") ||
           !entries({"STORE", "STOREDESC", "CACHEDESC", "CKPT", "CKPTDESC"}).empty();
  }

  void read_levels() {
    LevelSettings defaults{.bypass = !mode_.paper && !names_a_cache()};
    read_level(scalars_, true, defaults);
    auto lines = entries({"CKPT", "CKPTDESC"});
    // The paper's files have no SCR_COPY_TYPE=FILE, so only another type overrides such lines.
    const Setting* type = scalars_.find("SCR_COPY_TYPE");
    if (!lines.empty() && type != nullptr && uppercase(type->value) != "FILE" &&
        type->source >= lines.back()->name.source) {
      unused_["CKPT"] = fmt::format("{}: this line has no effect unless SCR_COPY_TYPE is FILE",
                                    lines[0]->name.origin);
      lines.clear();
    }
    if (lines.empty()) add_level(defaults, default_store_.base);
    for (const Entry* entry : lines) {
      SettingReader reader(entry->attributes, outcome_);
      LevelSettings level = defaults;
      read_level(reader, false, level);
      reader.read("INTERVAL", level.interval, 1);
      reader.read("OUTPUT", level.for_output);
      std::string base = default_store_.base;
      reader.read("BASE", base);
      reader.read("STORE", base);
      if (reader.find("BASE") != nullptr || reader.find("STORE") != nullptr)
        settings_.any_store = false;
      bool enabled = true;
      reader.read("ENABLED", enabled);
      if (enabled) add_level(level, base_path(base));
      reader.warn_of_the_rest(unused_);
    }
    if (outcome_ && std::ranges::count(settings_.levels, 1, &LevelSettings::interval) == 0) {
      outcome_ =
          fail(ErrorKind::invalid, "{}: one CKPT line must have INTERVAL=1 and an enabled store",
               lines.empty() ? "the configuration" : lines[0]->name.origin);
    }
  }

  const Config& config_;
  Mode mode_;
  Path cwd_;
  Result<> outcome_;
  SettingReader scalars_;
  Settings settings_;
  StoreSettings default_store_;
  std::map<Path, std::optional<StoreSettings>> described_;
  std::map<std::string, std::string> unused_;
};

// A file that was named must exist.
Result<> read_first_of(const std::string& named, const std::vector<Path>& usual, const Path& cwd,
                       std::string& path, std::string& text) {
  const auto found = std::ranges::find_if(usual, path_exists);
  if (named.empty() && found == usual.end()) return {};
  path = named.empty() ? *found : cwd / named;
  text = TRY(read_text_file(path));
  return {};
}

}  // namespace

Path resolve_path(const Path& path, const Path& cwd) {
  std::error_code error;
  const Path resolved = std::filesystem::weakly_canonical(cwd / path, error);
  return ((error ? cwd / path : resolved) / "").lexically_normal().parent_path();
}

int Settings::level_for(const Dataset& dataset) const {
  const std::uint64_t number = std::max<std::uint64_t>(dataset.number, 1);
  int best = -1;
  for (int i = 0; i < std::ssize(levels); ++i) {
    if (dataset.output && levels[i].for_output) return i;
    const bool divides = number % levels[i].interval == 0;
    if (divides && (best < 0 || levels[i].interval >= levels[best].interval)) best = i;
  }
  return best;
}

bool Settings::uses_cache() const { return !std::ranges::all_of(levels, &LevelSettings::bypass); }

Result<Config> make_config(const ConfigFiles& files, const Strings& program,
                           const Environment& environment) {
  Config config;
  // These go first, so that a value that they set and unset again hides no other.
  for (const std::string& line : program) {
    TRY(config.add_text(Source::program, line, "SCR_Config", environment));
  }
  TRY(config.add_text(Source::system_file, files.system_text, files.system_path, environment));
  TRY(config.add_text(Source::user_file, files.user_text, files.user_path, environment));
  config.add_environment(environment);
  return config;
}

Result<ConfigFiles> read_config_files(const Strings& program, const Environment& environment,
                                      const Path& cwd) {
  // Each file can be named by the sources that were read before it.
  ConfigFiles files;
  Config config = TRY(make_config(files, program, environment));
  TRY(about("SCR_SYSTEM_CONF_FILE", read_first_of(scalar_or(config, "SCR_SYSTEM_CONF_FILE", ""),
                                                  {"/etc/davit/scr.conf", "/etc/scr/scr.conf"}, cwd,
                                                  files.system_path, files.system_text)));
  config = TRY(make_config(files, program, environment));
  TRY(about("SCR_CONF_FILE",
            read_first_of(scalar_or(config, "SCR_CONF_FILE", ""),
                          {resolve_path(scalar_or(config, "SCR_PREFIX", "."), cwd) / ".scrconf"},
                          cwd, files.user_path, files.user_text)));
  return files;
}

Result<Settings> make_settings(const Config& config, const Environment& environment, Mode mode,
                               const Path& cwd) {
  return SettingsMaker(config, mode, cwd).make(environment);
}

}  // namespace davit::ckpt
