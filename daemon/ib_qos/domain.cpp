// The InfiniBand domain of the manager: its settings, its service, and its lines for davit.lua.
#include "common/mutex.h"
#include "daemon/ib_qos/qos_service.h"
#include "daemon/ib_qos/submit_rules.h"

namespace davit::manager {

namespace {

constexpr Duration kMembershipInterval = 1min;

class QosDomain final : public Domain {
 public:
  Commit read_settings(ConfigTable& root) override {
    return [this, fresh = read_qos_settings(root)] {
      settings_.set(fresh);
      resolve_rules();
      if (fabric_) fabric_->settings_changed();
    };
  }

  grpc::Service& start(const DomainContext& context) override {
    statuses_ = context.statuses;
    fabric_.emplace(context, settings_);
    resolver_.start([this] {
      resolve_rules();
      return kMembershipInterval;
    });
    return service_.emplace(*fabric_);
  }

  std::string snapshot_lines() const override {
    const ib::ClassList list = fabric_->classes();
    return rules_.get() + (list.checks_ports ? placement_lines(list.classes, statuses_()) : "");
  }

  void measure(Metrics& metrics) const override { fabric_->measure(metrics); }

 private:
  void resolve_rules() {
    const MutexLock lock(resolving_);
    Strings unknown;
    rules_.set(rule_lines(settings_.get().policy.classes, unknown));
    if (std::exchange(unknown_, unknown) != unknown && !unknown.empty()) {
      log::warning("[[qos.class]] names what this host does not know: {}", join(unknown, ", "));
    }
  }

  Shared<QosSettings> settings_;
  decltype(DomainContext::statuses) statuses_;
  std::optional<FabricSupervisor> fabric_;
  std::optional<QosService> service_;
  Mutex resolving_;
  Shared<std::string> rules_;
  Strings unknown_ DAVIT_GUARDED_BY(resolving_);
  PeriodicThread resolver_;
};

}  // namespace

std::unique_ptr<Domain> make_ib_qos_domain() { return std::make_unique<QosDomain>(); }

}  // namespace davit::manager
