#include <unistd.h>

#include <map>
#include <thread>

#include "cli/commands/commands.h"
#include "cli/commands/views.h"
#include "common/hostlist.h"
#include "common/model/observing.h"

namespace davit::cli {
namespace {

using Tally = std::map<std::string, int>;

// "3 free, 1 leased"
std::string tally_text(const Tally& tally) {
  Strings parts;
  for (const auto& [state, count] : tally) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, state));
  }
  return parts.empty() ? "none" : join(parts, ", ");
}

Strings problems_of(const v1::GetClusterResponse& cluster) {
  Strings problems = to_strings(cluster.problems());
  if (!cluster.slurm_problem().empty()) problems.push_back(cluster.slurm_problem());
  std::map<std::string, Strings> nodes_by_reason;
  for (const v1::Node& node : cluster.nodes()) {
    if (const auto reason = node_reason(node); !reason.empty()) {
      nodes_by_reason[reason].push_back(node.name());
    }
    for (const v1::Card& card : node.cards()) {
      if (card.state() != "faulty" && card.state() != "drained") continue;
      if (card.reason() == kOnlyObserved) continue;
      problems.push_back(
          fmt::format("{}:{} is {}: {}", node.name(), card.index(), card.state(), card.reason()));
    }
  }
  for (const auto& [reason, nodes] : nodes_by_reason) {
    problems.push_back(fmt::format("{}: {}", compress_hostlist(nodes), reason));
  }
  return problems;
}

Result<Json> status_json(const Arguments& arguments) {
  const v1::GetClusterResponse cluster = TRY(query_cluster(arguments, {}, Detail::brief));
  Tally nodes{{"up", 0}, {"draining", 0}, {"drained", 0}, {"down", 0}};
  Tally cards{{"free", 0}, {"leased", 0}, {"programming", 0}, {"drained", 0}, {"faulty", 0}};
  for (const v1::Node& node : cluster.nodes()) {
    ++nodes[node_state(node)];
    for (const v1::Card& card : node.cards()) ++cards[card.state()];
  }
  Strings firmware;
  Strings limited;
  for (const v1::Firmware& listed : cluster.catalog()) {
    if (!listed.current() || listed.access() == v1::ACCESS_DENIED) continue;
    firmware.push_back(listed.id().name());
    if (listed.limits().accounts_size() + listed.limits().groups_size() > 0)
      limited.push_back(listed.id().name());
  }
  Json classes = Json::array();
  for (const v1::ServiceClass& listed : cluster.classes()) {
    classes.push_back({{"name", listed.name()}, {"sl", listed.service_level()}});
  }
  return Json{{"manager_version", cluster.manager_version()},
              {"nodes", nodes},
              {"cards", cards},
              {"nodes_hidden", cluster.nodes_hidden()},
              {"firmware", firmware},
              {"private_firmware", limited},
              {"classes", classes},
              {"problems", problems_of(cluster)}};
}

void print_status(const Json& status) {
  Strings classes;
  for (const Json& listed : status["classes"]) {
    classes.push_back(
        fmt::format("{} (SL {})", listed["name"].get<std::string>(), listed["sl"].get<int>()));
  }
  auto firmware = status["firmware"].get<Strings>();
  for (std::string& name : firmware) {
    if (contains(status["private_firmware"], name)) name += " [private]";
  }
  constexpr std::size_t kMostNamed = 12;
  if (firmware.size() > kMostNamed) {
    firmware[kMostNamed - 1] =
        fmt::format("and {} more; see: davit fw list", firmware.size() - kMostNamed + 1);
    firmware.resize(kMostNamed);
  }
  fmt::print("davitd {}\n", status["manager_version"].get<std::string>());
  for (const char* kind : {"nodes", "cards"}) {
    print_field(kind, status["nodes_hidden"] ? "hidden by Slurm's PrivateData"
                                             : tally_text(status[kind].get<Tally>()));
  }
  print_field("firmware", firmware.empty() ? "none" : join(firmware, ", "));
  print_field("classes", join(classes, ", "));
  for (const std::string& problem : status["problems"].get<Strings>())
    print_field("attention", problem);
}

void print_frame(const Arguments& arguments, Json status) {
  if (arguments.json) {
    status["time"] = unix_ms(wall_now()) / 1000;
    fmt::print("{}\n", to_text(status));
    return;
  }
  constexpr const char* kClearScreen = "\033[H\033[J";
  fmt::print("{}{}  ", ::isatty(STDOUT_FILENO) != 0 ? kClearScreen : "", format_time(wall_now()));
  if (status.contains("error")) {
    fmt::print("{}\n", printable(status["error"].get<std::string>()));
  } else {
    print_status(status);
  }
}

// Until it is interrupted. An outage is what it is there to show, so only a first look that cannot
// succeed later either, as with a wrong configuration, ends it.
Result<> watch_status(const Arguments& arguments, Duration interval) {
  for (Json shown;; std::this_thread::sleep_for(interval)) {
    const Result<Json> status = status_json(arguments);
    if (!status && shown.is_null() && status.error().kind != ErrorKind::unavailable &&
        status.error().kind != ErrorKind::timeout) {
      return fail(status.error());
    }
    const Json frame = status ? *status : Json{{"error", status.error().message}};
    if (std::exchange(shown, frame) == frame) continue;
    print_frame(arguments, frame);
    if (std::fflush(stdout) != 0) return fail_errno("cannot write the output");
  }
}

struct ShowStatus {
  bool watch = false;
  std::string interval = "2s";

  void declare(const CommandSpec& command) {
    command.flag("--watch", watch, "Show it anew whenever it changes");
    command.option("--interval", interval, "How often --watch looks")
        .parses_as([](const std::string& text) -> Result<> {
          if (TRY(parse_duration(text)) < 100ms) return fail("must be at least 100ms");
          return {};
        })
        .shows_default();
  }

  Result<> run(const Arguments& arguments) const {
    if (watch) return watch_status(arguments, TRY(parse_duration(interval)));
    const Json status = TRY(status_json(arguments));
    arguments.json ? print_json(status) : print_status(status);
    return {};
  }
};

}  // namespace

void add_status_command(const CommandSpec& root) {
  add_command<ShowStatus>(root, "status", "Sum up the cluster");
}

}  // namespace davit::cli
