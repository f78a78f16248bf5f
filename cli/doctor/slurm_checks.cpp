// Slurm's files, and whether slurmctld has read them.

#include <pwd.h>
#include <sys/stat.h>

#include "cli/doctor/doctor.h"
#include "cli/slurm/lua_script.h"
#include "common/os/subprocess.h"

namespace davit::cli::doctor {
namespace {

bool has_slurm_files(const Host& host) { return host.uses_slurm() && host.slurm; }

// The quoted string that starts after `at` and on its line.
std::string quoted_after(std::string_view code, std::size_t at) {
  const std::size_t open = code.find_first_of("\"'\n", at);
  if (open == std::string::npos || code[open] == '\n') return "";
  return std::string(code.substr(open + 1, code.find(code[open], open + 1) - open - 1));
}

// By the modes alone, and by the user's first group.
bool may_read(const std::string& user, const Path& file) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwnam_r(user.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr || entry.pw_uid == 0) return true;
  mode_t wanted = S_IROTH;
  for (Path path = std::filesystem::absolute(file); path.has_relative_path();
       path = path.parent_path()) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) return true;
    const int shift = status.st_uid == entry.pw_uid ? 6 : status.st_gid == entry.pw_gid ? 3 : 0;
    if ((status.st_mode & (wanted << shift)) == 0) return false;
    wanted = S_IXOTH;
  }
  return true;
}

Findings check_snapshot(const Host& host, const std::string& code) {
  const std::size_t set = code.find(".snapshot");
  const Path snapshot =
      set == std::string::npos ? "/var/lib/davit/snapshot" : quoted_after(code, set);
  if (snapshot.empty()) return {};  // The script computes it.
  const std::string user = host.slurm->slurm.value("SlurmUser");
  std::error_code ignored;
  if (host.is_manager && path_exists(host.manager.snapshot) &&
      !std::filesystem::equivalent(snapshot, host.manager.snapshot, ignored)) {
    return {{host.if_head(),
             fmt::format("davit.lua reads {}, but davitd writes {}", snapshot.native(),
                         host.manager.snapshot.native()),
             "set davit.snapshot in job_submit.lua"}};
  }
  if (!path_exists(snapshot)) {
    return {{host.if_head(), "there is no " + snapshot.native(),
             "install davit-manager and start davitd, here or with `snapshot` on a shared folder"}};
  }
  if (may_read(user, snapshot)) return {};
  return {{host.if_head(), fmt::format("the user {} cannot read {}", user, snapshot.native()),
           "let everybody enter its folders"}};
}

// The site is free to choose these, but should know what Davit can then not promise.
Findings check_site_choices(const Host& host) {
  const SlurmFile& slurm = host.slurm->slurm;
  const auto has = [&](const char* key, const char* value) {
    return SlurmNeed{key, value}.met_by(slurm);
  };
  Findings found;
  if (has("JobRequeue", "0")) {
    found.push_back({Level::warning,
                     "with JobRequeue=0, a job whose card fails before it starts is not tried "
                     "elsewhere, and none can move to another node",
                     "have jobs with cards give --requeue, or set JobRequeue=1"});
  }
  if (kSlurmdbd.met_by(slurm) && !kAccountingNeed.met_by(slurm)) {
    found.push_back(
        {Level::warning,
         "AccountingStorageTRES lacks gres/fpga, so sacct and quotas do not count cards",
         kApplyPatch});
  }
  const std::string namespaces =
      read_file(slurm.path.parent_path() / "namespace.yaml").value_or("");
  if (has("NamespaceType", "linux") && namespaces.find("CLONE_NEWUSER") != std::string::npos) {
    found.push_back({Level::warning,
                     "a step in a user namespace cannot be confined to its cards, so none runs on "
                     "a node with cards",
                     "take CLONE_NEWUSER out of namespace.yaml for those nodes"});
  }
  return found;
}

}  // namespace

Findings check_slurm_conf(const Host& host) {
  if (!host.uses_slurm()) return {};
  if (!host.slurm) {
    // A configless login node has none.
    const bool needed = host.is_compute || host.is_manager;
    if (!needed && host.slurm.error().kind == ErrorKind::not_found) return {};
    return {{needed ? host.if_relied_on() : Level::warning, host.slurm.error().message,
             "set slurm_conf in agent.toml or manager.toml"}};
  }
  const SlurmFile& slurm = host.slurm->slurm;
  Strings missing;
  for (const SlurmNeed& need : kSlurmNeeds) {
    if (!need.confines && !need.met_by(slurm))
      missing.push_back(fmt::format("{}={}", need.key, need.value));
  }
  Findings found = check_site_choices(host);
  if (!missing.empty()) {
    found.push_back({host.if_head(),
                     fmt::format("{} lacks {}", slurm.path.native(), join(missing, ", ")),
                     kApplyPatch});
  }
  if (SlurmNeed{"NodeFeaturesPlugins", "helpers"}.met_by(slurm)) {
    found.push_back({host.if_head(), "with node_features/helpers, Davit cannot withdraw a feature",
                     "take it out of NodeFeaturesPlugins"});
  }
  return or_ok(found, slurm.path.native() + " has what Davit needs");
}

Findings check_slurmctld(const Host& host) {
  // Not from compute nodes, whose health checks all run at one moment.
  if (!has_slurm_files(host) || !(host.is_controller || host.is_manager)) return {};
  const SlurmFile& slurm = host.slurm->slurm;
  const auto shown = output_of(
      {{"scontrol", "show", "config"}, {"SLURM_CONF=" + slurm.path.native()}}, host.deadline);
  if (!shown) {
    return {{Level::warning, "slurmctld does not answer: " + shown.error().message,
             "systemctl start slurmctld"}};
  }
  const SlurmFile running{.lines = parse_slurm_lines(*shown)};
  Strings unread;
  for (const SlurmNeed& need : kSlurmNeeds) {
    if (need.met_by(slurm) && !need.met_by(running))
      unread.push_back(fmt::format("{}={}", need.key, need.value));
  }
  if (unread.empty()) return {{Level::ok, "slurmctld answers"}};
  return {{host.if_head(), "slurmctld runs without " + join(unread, ", "),
           "restart every slurmd, and then slurmctld"}};
}

Findings check_job_submit(const Host& host) {
  if (!has_slurm_files(host)) return {};
  const std::string& script = host.slurm->job_submit.native();
  if (!host.is_controller && !(host.is_manager && path_exists(script))) return {};
  const std::string code = lua_code(read_file(script).value_or(""));
  const auto has = [&](const char* text) { return code.find(text) != std::string::npos; };
  if (!has("davit.lua"))
    return {{host.if_head(), script + " does not call davit.lua", kApplyPatch}};

  Findings found = check_snapshot(host, code);
  const std::size_t quote = code.find_last_of("\"'", code.find("davit.lua"));
  const Path module = quote == std::string::npos ? "" : quoted_after(code, quote);
  if (module.is_absolute() && module != "/davit.lua" && !path_exists(module)) {
    found.push_back(
        {host.if_head(), "there is no " + module.native(), "install the package davit-slurm"});
  }
  for (const char* call : {".submit", ".modify"}) {
    if (has(".chain") || has(call)) continue;
    found.push_back({host.if_head(), fmt::format("{} never calls davit{}", script, call),
                     "add the call that `davit slurm-config` shows"});
  }
  if (SlurmNeed{"SchedulerType", "builtin"}.met_by(host.slurm->slurm) && !has(".prefer_loaded")) {
    found.push_back({host.if_head(),
                     "sched/builtin never gives up a preference, so jobs would stay held",
                     "set davit.prefer_loaded = false in " + script});
  }
  return or_ok(found, script + " calls davit.lua");
}

Findings check_gres(const Host& host) {
  if (!has_slurm_files(host) || !host.is_compute) return {};
  const std::string& node = host.agent.node;
  std::optional<BoardCounts> defined;
  for (const NodeLine& nodes : node_lines(host.slurm->slurm).value_or(std::vector<NodeLine>())) {
    if (contains(nodes.names, node)) defined = cards_in_gres_list(nodes.gres);
  }
  if (!defined) {
    return {{Level::warning, fmt::format(R"(slurm.conf has no node "{}")", node),
             "set `node` in agent.toml to Slurm's name, or on a login node relay_only = true"}};
  }
  if (!host.running) return {};
  BoardCounts cards;
  for (const local::CardDescription& card : host.running->cards) {
    if (!card.board.empty()) ++cards[card.board];
  }
  const auto text = [](const BoardCounts& counts) {
    return counts.empty() ? "no cards" : gres_list(counts);
  };
  Findings found;
  for (const auto& [file, given] :
       {std::pair("slurm.conf", *defined),
        {"gres.conf", cards_in_gres_conf(host.slurm->gres, {node})[node]}}) {
    if (given == cards) continue;
    found.push_back(
        {Level::warning,
         fmt::format("{} gives this node {}, but it has {}", file, text(given), text(cards)),
         given.empty() ? kApplyPatch : "use the lines that `davit slurm-config` prints"});
  }
  return or_ok(found, "Slurm's files give this node " + text(cards));
}

}  // namespace davit::cli::doctor
