#include "daemon/ib_qos/fabric_supervisor.h"

#include "common/hostlist.h"
#include "daemon/ib_qos/fabric_control.h"
#include "rpc/qos_wire.h"

namespace davit::manager {

namespace {

// The wait for the lock can be long, and nobody expects a change once they have given it up.
Failure given_up() {
  return fail(ErrorKind::invalid, "it was cancelled while it waited for its turn");
}

}  // namespace

FabricSupervisor::FabricSupervisor(DomainContext context, const Shared<QosSettings>& settings)
    : context_(std::move(context)), settings_(settings) {
  verifier_.start([this] { return verify_when_due(); });
}

ib::ClassList FabricSupervisor::classes() const {
  const QosSettings settings = settings_.get();
  return {.classes = settings.policy.classes,
          .checks_ports = !settings.subnet_managers.empty(),
          .read_only = settings.verify_only};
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
  Result<ib::Proposal> proposal =
      FabricControl(context_.agents, settings_.get()).apply(force, cancelled);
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
  auto result = FabricControl(context_.agents, settings).verify(repair);
  if (!result && result.error().kind == ErrorKind::invalid && !actor.empty()) return result;
  const auto note = [&](log::Level level, const char* kind, const std::string& message) {
    context_.note({.level = level, .kind = kind, .actor = actor, .message = message});
  };
  if (result && !result->fabric.repaired.empty()) {
    note(log::Level::warning, "qos_repair",
         "wrote the tables of opensm.conf to " + ib::some_ports(result->fabric.repaired));
    std::ignore = read_ports({}, now() + 10s);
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

// The first run is a whole interval after the start, by when the agents have reported.
Duration FabricSupervisor::verify_when_due() {
  const QosSettings settings = settings_.get();
  if (now() >= last_verified_ + settings.verify_interval) {
    if (!settings.subnet_managers.empty())
      std::ignore = verify(settings.repair, "", [] { return false; });
    last_verified_ = now();
  }
  return time_left(last_verified_ + settings.verify_interval) + 1ms;
}

}  // namespace davit::manager
