#include "daemon/ib_qos/fabric_supervisor.h"

#include "common/hostlist.h"
#include "rpc/qos_wire.h"

namespace davit::manager {

namespace {

// The wait for the lock can be long, and nobody expects a change once they have given it up.
Failure given_up() {
  return fail(ErrorKind::invalid, "it was cancelled while it waited for its turn");
}

// Only its agent knows which jobs a node runs. Of a node whose agent is silent there is just the
// survey, in which an adapter's description starts with its host's name.
Strings fence_problems(const std::vector<ib::NodePorts>& nodes,
                       const std::vector<ib::OpenLevel>& open, bool repair) {
  Strings problems;
  for (const ib::NodePorts& node : nodes) {
    const auto add = [&](const std::string& text) { problems.push_back(node.node + ": " + text); };
    if (!node.fence_error.empty())
      add("cannot open or close enforced classes: " + node.fence_error);
    if (!repair) std::ranges::for_each(node.fence_repairs, add);
    const auto is_its = [&](const ib::PortId& port) {
      return port.node.substr(0, port.node.find_first_of(" .")) == node.node;
    };
    for (const auto& [sl, ports] : open) {
      if (!node.error.empty() && std::ranges::any_of(ports, is_its))
        add(fmt::format("SL {} is open, and its jobs are not known: {}", sl, node.error));
    }
  }
  return problems;
}

}  // namespace

FabricSupervisor::FabricSupervisor(DomainContext context, const Shared<QosSettings>& settings)
    : context_(std::move(context)), settings_(settings) {
  verifier_.start([this] { return verify_when_due(); });
}

ib::ClassList FabricSupervisor::classes() const {
  const QosSettings settings = settings_.get();
  const Clearance clearance = clearance_.get();
  const bool current = clearance.enforced == ib::enforced_levels(settings.policy.classes);
  return {.classes = settings.policy.classes,
          .checks_ports = !settings.subnet_managers.empty(),
          .read_only = settings.verify_only,
          .closable = current ? clearance.closable : std::nullopt};
}

ib::ClassList FabricSupervisor::classes_with_adapter() const {
  ib::ClassList list = classes();
  for (const auto& [node, status] : context_.statuses()) {
    if (!list.adapter && status.qos().has_adapter())
      rpc::read_field(status.qos().adapter(), list.adapter);
  }
  const QosSettings settings = settings_.get();
  const auto planned = ib::make_plan(settings.policy, {});
  if (list.adapter && planned && contains(settings.unverifiable, "high_limit")) {
    list.adapter->tables.high_limit =
        ib::tables_of(planned->keys)[ib::PortKind::adapter].high_limit;
  }
  return list;
}

Result<std::vector<ib::NodePorts>> FabricSupervisor::read_ports(const Strings& nodes,
                                                                Instant deadline) const {
  constexpr std::size_t kNodesAtOnce = 32;
  Strings known;
  for (const auto& [node, status] : context_.statuses()) known.push_back(node);
  std::ranges::sort(known, host_less);
  for (const std::string& node : nodes) {
    if (contains(known, node)) continue;
    return fail(ErrorKind::not_found, R"(unknown node "{}"; see: davit node list)",
                printable(node));
  }
  const Strings& asked = nodes.empty() ? known : nodes;

  v1::AgentCall call;
  *call.mutable_read_ports() = rpc::to_wire(classes());
  std::vector<ib::NodePorts> found(asked.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < asked.size(); i = next++) {
      const auto answer = context_.agents.call(asked[i], call, deadline);
      found[i] = answer ? rpc::from_wire<ib::NodePorts>(answer->node_ports())
                        : ib::NodePorts{asked[i], answer.error().message};
    }
  };
  std::vector<std::thread> threads;
  while (threads.size() < std::min(asked.size(), kNodesAtOnce)) threads.emplace_back(work);
  for (std::thread& thread : threads) thread.join();
  return found;
}

Result<ib::Proposal> FabricSupervisor::plan() {
  const MutexLock lock(fabric_);
  return FabricControl(context_.agents, settings_.get()).plan();
}

Result<ib::Proposal> FabricSupervisor::apply(bool force, const std::string& actor,
                                             const AgentCalls::Cancelled& cancelled) {
  const MutexLock lock(fabric_);
  if (cancelled()) return given_up();
  const QosSettings settings = settings_.get();
  FabricControl control(context_.agents, settings);
  Result<ib::Proposal> proposal = control.apply(force, cancelled);
  take_clearance(control, settings);
  // The agent may have gone on without us.
  if (!proposal && proposal.error().kind != ErrorKind::invalid) {
    context_.note({.level = log::Level::error,
                   .kind = "qos_apply",
                   .actor = actor,
                   .message = "could not apply the tables: " + proposal.error().message});
  }
  if (!proposal || !proposal->result) return proposal;
  const bool whole = proposal->result->cause.empty() && proposal->problems.empty();
  Strings parts = proposal->problems;
  parts.insert(parts.begin(), ib::outcome_text(*proposal->result));
  context_.note({.level = whole ? log::Level::info : log::Level::error,
                 .kind = "qos_apply",
                 .node = *proposal->host,
                 .actor = actor,
                 .message = join(parts, "; ")});
  std::ignore = read_ports({}, now() + 10s);
  return proposal;
}

// Events mark changes, so a fault that stays is logged once.
Result<ib::Verification> FabricSupervisor::verify(bool repair, const std::string& actor,
                                                  const AgentCalls::Cancelled& cancelled) {
  const MutexLock lock(fabric_);
  if (cancelled()) return given_up();
  const QosSettings settings = settings_.get();
  FabricControl control(context_.agents, settings);
  auto result = control.verify(repair);
  take_clearance(control, settings);
  if (!result && result.error().kind == ErrorKind::invalid && !actor.empty()) return result;
  const auto note = [&](log::Level level, const char* kind, const std::string& message) {
    context_.note({.level = level, .kind = kind, .actor = actor, .message = message});
  };
  if (result && !result->fabric.repaired.empty()) {
    note(log::Level::warning, "qos_repair",
         "wrote the tables of opensm.conf to " + ib::some_ports(result->fabric.repaired));
  }
  if (result && (!result->fabric.repaired.empty() || !result->open.empty())) {
    const auto nodes = read_ports({}, now() + (result->open.empty() ? 10s : 2min));
    std::ranges::move(
        fence_problems(nodes.value_or(std::vector<ib::NodePorts>()), result->open, repair),
        std::back_inserter(result->problems));
  }
  Strings troubles = result ? result->problems : Strings{result.error().message};
  if (result && !result->fabric.is_clean()) {
    troubles.insert(troubles.begin(), ib::shortfall_text(result->fabric, "the right tables"));
  }
  drifted_ = !troubles.empty();
  verified_at_ = wall_now();
  if (std::exchange(troubles_, troubles) == troubles) return result;
  if (troubles.empty()) {
    note(log::Level::info, "qos_verified", "the fabric holds the right tables again");
  } else {
    note(log::Level::warning, "qos_drift", join(troubles, "; "));
  }
  return result;
}

void FabricSupervisor::measure(Metrics& metrics) const {
  if (settings_.get().subnet_managers.empty()) return;
  metrics.gauge("davit_fabric_drift", "Whether the last verify found a fault, or could not look")
      .add(drifted_ ? 1 : 0);
  metrics.gauge("davit_fabric_verified_timestamp_seconds", "Of the last verify; 0 before the first")
      .add(in_seconds(verified_at_.load().time_since_epoch()));
}

void FabricSupervisor::take_clearance(const FabricControl& control, const QosSettings& settings) {
  if (!control.has_read_site()) return;
  const auto closable = control.closable();
  clearance_.set({ib::enforced_levels(settings.policy.classes),
                  closable ? std::optional(*closable) : std::nullopt});
}

// The agents would fetch the classes by themselves, but only after their `watch_interval`.
bool FabricSupervisor::announce_enforcement(const QosSettings& settings) {
  const ib::LevelMask enforced = ib::enforced_levels(settings.policy.classes);
  if (enforced == 0) clearance_.set({});
  if (clearance_.get().enforced != enforced) {
    const MutexLock lock(fabric_);
    FabricControl control(context_.agents, settings);
    if (!control.read_site()) return false;
    take_clearance(control, settings);
  }
  const ib::LevelMask levels = enforced & clearance_.get().closable.value_or(announced_);
  if (std::exchange(announced_, levels) != levels) std::ignore = read_ports({}, now() + 10s);
  return true;
}

// The first run is a whole interval after the start, by when the agents have reported.
Duration FabricSupervisor::verify_when_due() {
  const QosSettings settings = settings_.get();
  const bool announced = announce_enforcement(settings);
  if (now() >= last_verified_ + settings.verify_interval) {
    if (!settings.subnet_managers.empty())
      std::ignore = verify(settings.repair, "", [] { return false; });
    last_verified_ = now();
  }
  const Duration pause = time_left(last_verified_ + settings.verify_interval) + 1ms;
  return announced ? pause : std::min<Duration>(pause, 2s);
}

}  // namespace davit::manager
