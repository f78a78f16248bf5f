// davit-fabric does all that touches InfiniBand, in a process of its own, which the agent can end
// at a deadline. See ib_qos/fabric_call.h.
#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "ib_qos/fabric/change.h"
#include "ib_qos/fabric/own_ports.h"
#include "ib_qos/fabric/path_queries.h"
#include "ib_qos/fabric/policy_change.h"
#include "ib_qos/fabric/port_tables.h"
#include "ib_qos/fabric_call.h"
#include "ib_qos/json.h"

namespace davit::ib {
namespace {

// A file that holds just the key is read as the value of opensm's m_key would be.
Result<std::uint64_t> management_key(const FabricHost& host) {
  if (host.m_key_file.empty()) return management_key_in(read_file(host.opensm_conf).value_or(""));
  const std::string text = TRY(read_text_file(host.m_key_file));
  const std::uint64_t key = management_key_in(fmt::format("m_key {}", trim(text)));
  if (key != 0) return key;
  return fail(ErrorKind::invalid, "{} must hold just the M_Key, such as 0x1234", host.m_key_file);
}

// The port that the subnet's manager is on, or else the first that is active, or else the first.
Result<std::unique_ptr<MadPort>> open_fabric(const FabricHost& host) {
  std::vector<LocalPort> ports = TRY(list_own_ports(host.ports));
  std::erase_if(ports, [](const LocalPort& port) { return port.roce; });
  if (ports.empty()) return fail(ErrorKind::not_found, "this host has no InfiniBand port");
  const std::uint64_t key = TRY(management_key(host));
  const auto merit = [&](const LocalPort& local) {
    const auto mads = MadPort::open(local, key);
    const auto port = mads ? discover_own_port(**mads) : fail(mads.error());
    return !port ? 0 : port->hosts_master() ? 2 : port->is_active() ? 1 : 0;
  };
  return MadPort::open(ports.size() == 1 ? ports[0] : std::ranges::max(ports, {}, merit), key);
}

Result<Json> own_ports(const FabricHost& host, bool clear_counters) {
  const std::uint64_t key = TRY(management_key(host));
  std::vector<OwnPort> ports;
  for (const LocalPort& port : TRY(list_own_ports(host.ports))) {
    ports.push_back(read_own_port(port, key, clear_counters));
  }
  return ports;
}

// A standby whose port is down still has its files.
Result<Json> manager_state(const FabricHost& host, const Opensm& opensm, const FabricOrder& order) {
  const std::string text = TRY(opensm.read_conf());
  ManagerState state{.running = opensm.check_running().has_value(), .conf = opensm.interpret(text)};
  const SiteFiles files = read_site_files(state.conf);
  const auto mads = open_fabric(host);
  const auto port = mads ? discover_own_port(**mads) : fail(mads.error());
  state.master = port && port->hosts_master();
  const Topology topology = TRY(state.master ? discover(**mads) : Topology());
  state.site = report_on(files, topology.subnet, order.storage);
  if (!state.master) return state;
  state.survey = TRY(survey_fabric(**mads, topology, order.enforced));
  // With QoS off, or an engine that chooses SLs, the files do not say what a path gets.
  if (order.ask_paths && state.running && state.conf.enabled &&
      check_routing(state.conf.routing_engine, Severity::error).empty()) {
    const auto paths = prove_paths(**mads, files, topology.subnet);
    state.paths = paths ? *paths : PathVerdict{0, {paths.error().message}};
  }
  return state;
}

// A standby reads its files when it takes over, so it needs no signal.
Result<Json> install(const Opensm& opensm, const FabricOrder& order) {
  const std::string text = TRY(opensm.read_conf());
  const std::string edited = TRY(with_table_keys(text, order.keys));
  const PolicyChange policy =
      TRY(order.write_policy
              ? PolicyChange::plan(read_site_files(opensm.interpret(text)), {}, order.storage)
              : PolicyChange());
  TRY(policy.make());
  if (edited != text) TRY(opensm.replace_conf(edited));
  return edited != text || !policy.file.empty();
}

Result<Json> repair(MadPort& mads, const Opensm& opensm, const FabricOrder& order) {
  const OpensmConf conf = opensm.interpret(TRY(opensm.read_conf()));
  if (!conf.enabled) {
    return fail(ErrorKind::conflict, "QoS is off in {}; see: davit qos plan",
                opensm.conf().native());
  }
  const Expectation expected = expect_configured(tables_of(conf.keys));
  return TRY(repair_fabric(mads, expected, order.unverifiable, order.enforced));
}

Result<Fd> take_turn(const Path& state_dir, Instant deadline) {
  while (true) {
    auto lock = lock_folder(state_dir);
    if (lock || lock.error().kind != ErrorKind::conflict) return lock;
    if (now() > deadline)
      return fail(ErrorKind::conflict, "the fabric is being changed; try again");
    std::this_thread::sleep_for(20ms);
  }
}

// One port's trouble does not keep the others as they are.
Result<Json> set_fences(const FabricHost& host, const FabricOrder& order) {
  // A killed agent leaves this process running.
  TRY(make_folder(Path(host.state_dir) / "fence", 0700));
  const Fd lock =
      TRY(take_turn(Path(host.state_dir) / "fence", now() + Duration(order.timeout_ms)));
  const std::uint64_t key = TRY(management_key(host));
  std::vector<FenceChange> changes;
  Strings errors;
  for (const LocalPort& port : TRY(list_own_ports(host.ports))) {
    if (port.roce || port.unmanaged) continue;
    const auto change = MadPort::open(port, key).and_then(
        [&](const auto& mads) { return set_fence(*mads, order.enforced, order.open); });
    if (!change) errors.push_back(port.text() + ": " + change.error().message);
    if (change && *change) changes.push_back(**change);
  }
  if (!errors.empty()) return fail(ErrorKind::unavailable, "{}", join(errors, "; "));
  return changes;
}

Result<Json> perform(std::string_view verb, const FabricHost& host, const FabricOrder& order) {
  namespace call = fabric_verb;
  const pid_t caller = ::getppid();
  const Opensm opensm(host.opensm_conf);
  if (verb == call::kPorts) return own_ports(host, order.clear_counters);
  if (verb == call::kFence) return set_fences(host, order);

  // What follows must not see, or make, half a change.
  const Fd lock = TRY(take_turn(host.state_dir, now() + Duration(order.timeout_ms)));
  const bool pending = change_is_pending(host.state_dir);
  if (verb == call::kState) return manager_state(host, opensm, order);
  if (verb == call::kResume && !pending) return Json();
  if (verb == call::kInstall && !pending) return install(opensm, order);

  const auto mads = TRY(open_fabric(host));
  if (verb == call::kResume) return TRY(resume_change(*mads, opensm, host.state_dir, caller));
  if (verb == call::kSurvey) return TRY(survey_fabric(*mads, order.enforced));
  if (pending) return fail(ErrorKind::conflict, "an apply was cut short, and is not yet resumed");
  if (verb == call::kApply) return TRY(apply_tables(*mads, opensm, host.state_dir, order, caller));
  if (verb == call::kRepair) return repair(*mads, opensm, order);
  return fail(ErrorKind::invalid, "davit-fabric cannot {}", printable(verb));
}

Result<> answer(std::string_view verb, const Path& file) {
  const Json request = TRY(parse_json_object(TRY(read_file(file))));
  // The caller reads the answer by a descriptor, so that nothing is left if it is killed.
  const Fd reply = TRY(open_file(file, O_WRONLY | O_TRUNC));
  remove_file(file);
  const auto result = perform(verb, request.at("host"), request.at("order"));
  return write_all(reply, to_text(result ? Json{{"result", *result}}
                                         : Json{{"error", result.error().message},
                                                {"kind", static_cast<int>(result.error().kind)}}));
}

}  // namespace
}  // namespace davit::ib

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("davit-fabric is run by davit-agent; see: davit qos --help\n", stderr);
    return 2;
  }
  const auto answered = davit::ib::answer(argv[1], argv[2]);
  if (!answered) std::fprintf(stderr, "%s\n", answered.error().message.c_str());
  return answered ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
