// The configuration, checked and with its defaults. docs/checkpoints.md describes each setting.
#pragma once

#include "ckpt/config/config.h"
#include "ckpt/store/model.h"

namespace davit::ckpt {

// What the paper's SCR_Init(mode) selects.
struct Mode {
  bool paper = false;
  bool containers = false;
  bool cache_domains = false;
};

// The job of a run outside any allocation.
inline constexpr std::string_view kNoJob = "none";

struct StoreSettings {
  Path base;
  int count = 1;
  bool spans_nodes = false;
};

struct LevelSettings {
  int interval = 1;
  int store = 0;
  Scheme scheme = Scheme::parity;
  int set_size = 8;
  int failures = 2;
  std::string group = "NODE";
  bool bypass = false;
  bool for_output = false;
};

// When to checkpoint, and when to stop. Zero switches each off.
struct PaceSettings {
  int interval = 0;
  double seconds = 0;
  double overhead_percent = 0;
  double mtbf_seconds = 0;
  double halt_seconds = 0;
  std::int64_t end_time = 0;
};

struct Settings {
  bool enabled = true;
  bool debug = false;
  Path prefix;
  std::string task;             // Of a job array. Empty if the run has the prefix to itself.
  bool named_for_task = false;  // The prefix is, so what predates tasks there is this one's.
  std::string job;
  std::vector<StoreSettings> stores;  // Only those that a level uses.
  bool any_store = false;             // There is one, and nobody has said where it is to be.
  std::vector<LevelSettings> levels;
  std::map<std::string, std::map<std::string, std::string>> groups;  // By host, then by group.
  PaceSettings pace;
  bool halt_exit = false;

  int flush = 10;
  int flush_width = 256;
  int fetch_width = 256;
  int prefix_size = 0;
  bool fetch = true;
  bool fetch_bypass = false;
  bool distribute = true;
  bool flush_on_restart = false;
  bool global_restart = false;
  bool cache_purge = false;
  bool prefix_purge = false;
  std::string current;
  int restart_attempts = 3;
  int scavenge_seconds = 600;

  Strings warnings;

  int level_for(const Dataset& dataset) const;
  bool uses_cache() const;
};

// The texts of the files. One process reads them, and all parse them.
struct ConfigFiles {
  std::string system_path;
  std::string system_text;
  std::string user_path;
  std::string user_text;

  static auto fields(auto& self) {
    return std::tie(self.system_path, self.system_text, self.user_path, self.user_text);
  }
};

// `program` is what was passed to SCR_Config.
Result<ConfigFiles> read_config_files(const Strings& program, const Environment& environment,
                                      const Path& cwd);
Result<Config> make_config(const ConfigFiles& files, const Strings& program,
                           const Environment& environment);
Result<Settings> make_settings(const Config& config, const Environment& environment, Mode mode,
                               const Path& cwd);

// Absolute, with links resolved as far as it exists, and no slash at its end.
Path resolve_path(const Path& path, const Path& cwd);

}  // namespace davit::ckpt
