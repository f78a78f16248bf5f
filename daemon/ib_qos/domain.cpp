// The manager's calls about classes and the fabric, and its timers.
#include "daemon/domain.h"

#include <atomic>

#include "common/hostlist.h"
#include "common/periodic_thread.h"
#include "daemon/ib_qos/fabric_control.h"
#include "daemon/ib_qos/submit_rules.h"
#include "ib_qos/json.h"

namespace davit::manager {
namespace {

constexpr Duration kMembershipInterval = 1min;
constexpr std::size_t kNodesAtOnce = 32;

class QosDomain : public Domain {
 public:
  std::string name() const override { return "ib_qos"; }

  Commit read_settings(ConfigTable& root) override {
    return [this, fresh = read_qos_settings(root)] {
      settings_.set(fresh);
      resolve_rules();
      verifier_.wake();
    };
  }

  Result<> start(const DomainContext& context, CallTable& calls) override {
    context_.emplace(context);
    calls[ib::call_name::kClasses] = std::bind_front(&QosDomain::list_classes, this);
    calls[ib::call_name::kLicenses] = [this](const Call&) -> Result<Json> {
      return Json{{"licenses", ib::licenses_for(class_list().classes)}};
    };
    for (const auto& [name, handler] : {std::pair(ib::call_name::kPlan, &QosDomain::plan),
                                        std::pair(ib::call_name::kApply, &QosDomain::apply),
                                        std::pair(ib::call_name::kVerify, &QosDomain::verify),
                                        std::pair(ib::call_name::kPorts, &QosDomain::list_ports)}) {
      calls[name] = [this, run = handler](const Call& call) -> Result<Json> {
        TRY(call.require_administrator());
        return (this->*run)(call);
      };
    }
    resolver_.start([this] {
      resolve_rules();
      return kMembershipInterval;
    });
    verifier_.start([this] { return verify_when_due(); });
    return {};
  }

  std::string snapshot_lines() const override {
    const ib::ClassList offered = class_list();
    return rules_.get() +
           (offered.checks_ports ? placement_lines(offered.classes, context_->statuses()) : "");
  }

  void measure(Metrics& metrics) const override {
    if (settings_.get().subnet_managers.empty()) return;
    metrics.gauge("davit_fabric_drift", "Whether the last verify found a fault, or could not look")
        .add(drifted_ ? 1 : 0);
    metrics
        .gauge("davit_fabric_verified_timestamp_seconds", "Of the last verify; 0 before the first")
        .add(in_seconds(verified_at_.load().time_since_epoch()));
  }

 private:
  ib::ClassList class_list() const {
    const QosSettings settings = settings_.get();
    return {settings.policy.classes, !settings.subnet_managers.empty()};
  }

  void resolve_rules() {
    const std::scoped_lock lock(resolving_);
    Strings unknown;
    rules_.set(rule_lines(class_list().classes, unknown));
    if (std::exchange(unknown_, unknown) != unknown && !unknown.empty()) {
      log::warning("[[qos.class]] names what this host does not know: {}", join(unknown, ", "));
    }
  }

  Result<Json> list_classes(const Call& call) const {
    ib::ClassList offered = class_list();
    if (!call.body.contains("adapter")) return offered;
    for (const auto& [node, part] : context_->statuses()) {
      if (offered.adapter || !part.status.is_object()) continue;
      offered.adapter =
          TRY(decode<decltype(offered.adapter)>(part.status.value("adapter", Json())));
    }
    const QosSettings settings = settings_.get();
    const auto planned = ib::make_plan(settings.policy, {});
    if (offered.adapter && planned && contains(settings.unverifiable, "high_limit")) {
      offered.adapter->tables.high_limit =
          ib::tables_of(planned->keys)[ib::PortKind::adapter].high_limit;
    }
    return offered;
  }

  // Has the agents read their ports now, which also brings their features up to date.
  std::vector<ib::NodePorts> look_at(const Strings& nodes, Instant deadline) const {
    const Call call{ib::call_name::kLook, class_list(), {}, deadline};
    std::vector<ib::NodePorts> found(nodes.size());
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t i = next++; i < nodes.size(); i = next++) {
        const auto ports = context_->call_agent(nodes[i], call).and_then(decode<ib::NodePorts>);
        found[i] = ports ? *ports : ib::NodePorts{nodes[i], ports.error().message};
      }
    };
    std::vector<std::thread> workers;
    while (workers.size() < std::min(nodes.size(), kNodesAtOnce)) workers.emplace_back(work);
    for (std::thread& worker : workers) worker.join();
    return found;
  }

  Strings all_nodes() const {
    Strings nodes;
    for (const auto& [node, part] : context_->statuses()) nodes.push_back(node);
    std::ranges::sort(nodes, host_less);
    return nodes;
  }

  Result<Json> list_ports(const Call& call) {
    const Strings known = all_nodes();
    const auto nodes = TRY(call.member<Strings>("nodes"));
    for (const std::string& node : nodes) {
      if (contains(known, node)) continue;
      return fail(ErrorKind::not_found, R"(unknown node "{}"; see: davit node list)",
                  printable(node));
    }
    return Json{{"nodes", look_at(nodes.empty() ? known : nodes, call.deadline - 2s)}};
  }

  Result<Json> plan(const Call& /*call*/) {
    const std::scoped_lock lock(fabric_);
    return TRY(FabricControl(*context_, settings_.get()).plan());
  }

  Result<Json> apply(const Call& call) {
    const bool force = TRY(call.member<bool>("force"));
    const std::scoped_lock lock(fabric_);
    const Result<ib::Proposal> outcome = FabricControl(*context_, settings_.get()).apply(force);
    // The agent may have gone on without us.
    if (!outcome && outcome.error().kind != ErrorKind::invalid) {
      context_->note({.level = log::Level::error,
                      .kind = "qos_apply",
                      .actor = call.caller.administrator,
                      .message = "could not apply the tables: " + outcome.error().message});
    }
    ib::Proposal proposal = TRY(outcome);
    if (!proposal.result) return proposal;
    const bool whole = proposal.result->cause.empty() && proposal.problems.empty();
    Strings parts = proposal.problems;
    parts.insert(parts.begin(), ib::outcome_text(*proposal.result));
    context_->note({.level = whole ? log::Level::info : log::Level::error,
                    .kind = "qos_apply",
                    .node = *proposal.host,
                    .actor = call.caller.administrator,
                    .message = join(parts, "; ")});
    look_at(all_nodes(), now() + 10s);
    return proposal;
  }

  Result<Json> verify(const Call& call) {
    return TRY(verify_and_note(TRY(call.member<bool>("repair")), call.caller.administrator));
  }

  // Events mark changes, so a fault that stays is logged once.
  Result<ib::Verification> verify_and_note(bool repair, const std::string& actor) {
    const std::scoped_lock lock(fabric_);
    const QosSettings settings = settings_.get();
    auto result = FabricControl(*context_, settings).verify(repair);
    if (!result && result.error().kind == ErrorKind::invalid && !actor.empty()) return result;
    const auto note = [&](log::Level level, const char* kind, const std::string& message) {
      context_->note({.level = level, .kind = kind, .actor = actor, .message = message});
    };
    if (result && !result->fabric.repaired.empty()) {
      note(log::Level::warning, "qos_repair",
           "wrote the tables of opensm.conf to " + ib::some_ports(result->fabric.repaired));
      look_at(all_nodes(), now() + 10s);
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

  // The first run is a whole interval after the start, by when the agents have reported.
  Duration verify_when_due() {
    const QosSettings settings = settings_.get();
    if (now() >= last_verified_ + settings.verify_interval) {
      if (!settings.subnet_managers.empty()) std::ignore = verify_and_note(settings.repair, "");
      last_verified_ = now();
    }
    return time_left(last_verified_ + settings.verify_interval) + 1ms;
  }

  Shared<QosSettings> settings_;
  std::optional<DomainContext> context_;

  std::mutex resolving_;
  Shared<std::string> rules_;
  Strings unknown_;

  std::mutex fabric_;
  Strings troubles_;
  Instant last_verified_ = now();
  std::atomic<bool> drifted_ = false;
  std::atomic<WallTime> verified_at_;

  PeriodicThread resolver_;
  PeriodicThread verifier_;
};

}  // namespace

std::unique_ptr<Domain> make_ib_qos_domain() { return std::make_unique<QosDomain>(); }

}  // namespace davit::manager
