#include "daemon/slurm/snapshot_keeper.h"

#include "common/hostlist.h"
#include "daemon/slurm/submit_snapshot.h"

namespace davit::manager {

void SnapshotKeeper::note_nodes(const SlurmNodes& slurm, const std::vector<Node>& presumed) {
  std::map<std::string, bool> observing;
  registry_.visit([&](const Node& node) { observing[node.name] = only_observes(node); });
  for (const Node& node : presumed) {
    if (slurm.contains(node.name) && slurm.at(node.name).asleep) observing[node.name] = false;
  }
  std::string lines = site_feature_lines(slurm);
  if (const Strings nodes = unmanaged_nodes(observing, slurm); !nodes.empty())
    lines += "unmanaged " + compress_hostlist(nodes) + "\n";

  const MutexLock lock(mutex_);
  if (lines != slurm_lines_ ||
      !std::ranges::equal(presumed, presumed_, {}, &Node::cards, &Node::cards)) {
    expires_ = {};
  }
  slurm_lines_ = std::move(lines);
  presumed_ = presumed;
}

Result<> SnapshotKeeper::write_anew() {
  {
    const MutexLock lock(mutex_);
    expires_ = {};
  }
  return keep();
}

// Working it out takes every card times every firmware. The timer is for what the registry cannot
// know of, such as the members of a group.
Result<> SnapshotKeeper::keep() {
  const MutexLock lock(mutex_);
  const std::uint64_t generation = registry_.generation();
  const Settings settings = settings_.get();
  if (generation != generation_ || clock_.now() >= expires_) {
    const std::vector<Firmware> catalog = TRY(catalog_.list());
    const auto limits = TRY(catalog_.limits());
    const RemovedVersions removed = TRY(catalog_.removed());
    std::vector<Node> nodes = registry_.nodes();
    for (const Node& node : presumed_) {
      if (!registry_.node(node.name)) nodes.push_back(node);
    }
    std::string text = snapshot_text(catalog, nodes, settings.classes, settings.zones,
                                     site_rules_.get().enforces_accounts) +
                       limit_lines(limits) + bits_text(catalog, removed) + slurm_lines_;
    for (const auto& domain : domains_) text += domain->snapshot_lines();
    text_ = with_digest(text);
    generation_ = generation;
    expires_ = clock_.now() + settings.job_poll_interval;
  }
  if (read_file(settings.fixed.snapshot).value_or("") == text_) return {};
  return replace_file(settings.fixed.snapshot, text_, 0644, Survives::power_loss);
}

// Groups are looked up only now and then, since that may ask a directory server.
std::string SnapshotKeeper::limit_lines(const std::map<std::string, Limits>& limits) {
  if (clock_.now() >= groups_expire_) {
    groups_.clear();
    groups_expire_ = clock_.now() + 1min;
  }
  return limits_text(limits, site_rules_.get().enforces_accounts,
                     [&](const std::string& name) DAVIT_REQUIRES(mutex_) {
                       if (!groups_.contains(name))
                         groups_[name] = find_group(name).value_or(Group{static_cast<gid_t>(-1)});
                       return groups_[name];
                     });
}

}  // namespace davit::manager
