#include "agent/job/plugin_watch.h"

#include "common/plugstack.h"

namespace davit::agent {

PluginWatch::PluginWatch(Path slurm_conf, NodeStore& store, const Shared<Settings>& settings)
    : slurm_conf_(std::move(slurm_conf)), store_(store), settings_(settings) {
  look();
  thread_.start([this] { return look(); });
}

Duration PluginWatch::look() {
  const Settings settings = settings_.get();
  if (store_.cards().empty()) return settings.sync_interval;
  // Files that cannot be read prove nothing.
  const auto slurm = SlurmFile::read(slurm_conf_);
  if (!slurm || slurm->lines.empty()) return settings.cards.poll_interval;
  const auto plugstack = read_plugstack(*slurm);
  const bool was_missing = std::exchange(missing_, plugstack && plugin_line(*plugstack) == nullptr);
  if (!missing_) {
    if (was_missing) store_.suspend("", {});
    return jittered(settings.sync_interval);
  }
  store_.suspend(
      fmt::format("{} does not load spank_davit.so; see: davit doctor", plugstack->path.native()),
      settings.cards.poll_interval + 1min);
  return settings.cards.poll_interval;
}

}  // namespace davit::agent
