// Watches this node's ports, keeps its fences, and runs davit-fabric for the manager.
#include "agent/domain.h"

#include <atomic>

#include "agent/ib_qos/fence_keeper.h"
#include "agent/ib_qos/port_watch.h"
#include "common/model/observing.h"
#include "common/mutex.h"
#include "common/os/layout.h"
#include "common/periodic_thread.h"
#include "davit/v1/qos.grpc.pb.h"
#include "ib_qos/fabric_call.h"
#include "rpc/qos_wire.h"
#include "rpc/transport.h"

namespace davit::agent {
namespace {

constexpr int kCarriedVersion = 1;
constexpr Duration kLookTimeout = 1min;
// A port that is there but cannot be read keeps its classes until this many tries have failed.
constexpr int kMostFailedLooks = 3;
// A look costs the node a process, so it is rare unless a class is waiting to be carried.
constexpr Duration kLongestPauseWhileLacking = 30s;

constexpr std::array kCalls{v1::AgentCall::kReadPorts,     v1::AgentCall::kReadSubnetManager,
                            v1::AgentCall::kSurveyFabric,  v1::AgentCall::kApplyTables,
                            v1::AgentCall::kInstallTables, v1::AgentCall::kRepairPorts};

struct QosSettings {
  Strings ports;
  Path opensm_conf = "/etc/opensm/opensm.conf";
  Path m_key_file;
  Strings wrapper;
  Duration watch_interval = 2min;
  Duration fence_interval = 10s;
  bool fabric_only = false;
};

// On disk, so that a restart takes no class from the node even while the manager is down.
struct Carried {
  ib::ClassList offering;  // The name is a stored key.
  std::set<int> levels;
  bool operator==(const Carried&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Carried, offering, levels)

class QosDomain : public Domain {
 public:
  std::string name() const override { return "ib_qos"; }

  Commit read_settings(ConfigTable& root) override {
    QosSettings fresh;
    root.read("fabric_only", fresh.fabric_only);
    ConfigTable qos = root.table("qos");
    qos.read("ports", fresh.ports);
    qos.read("opensm_conf", fresh.opensm_conf);
    qos.read("m_key_file", fresh.m_key_file);
    qos.read("wrapper", fresh.wrapper);
    qos.read("watch_interval", fresh.watch_interval);
    qos.read("fence_interval", fresh.fence_interval);
    return [this, fresh] {
      settings_.set(fresh);
      watcher_.wake();
      fencer_.wake();
    };
  }

  Result<> start(const DomainContext& context, Handlers& handlers) override {
    context_.emplace(context);
    add_calls(handlers.from_manager);
    if (context.observing) {
      for (const auto call : kCalls)
        handlers.from_manager[call] = [](auto&...) {
          return fail("this host is {}", kOnlyObserved);
        };
      return {};
    }
    const auto stored = read_versioned_as<Carried>(carried_file(), kCarriedVersion);
    if (!stored && stored.error().kind == ErrorKind::conflict) return fail(stored.error());
    carried_.set(stored.value_or(Carried()));
    publish(std::nullopt);
    fence_.emplace(context.state_dir / "fence.json", context.run_dir,
                   std::bind_front(&QosDomain::set_fences, this), context.note);
    TRY(fence_->load());
    fencer_.start([this] { return keep_fences(); });
    watcher_.start([this] { return watch(); });
    return {};
  }

  Result<> job_starting(const batch::Job& job, const batch::Request& request,
                        Instant deadline) override {
    if (!request.service_level) return {};
    const int sl = *request.service_level;
    const Carried carried = carried_.get();
    const bool asked =
        batch::own_features(job.constraint).contains(batch::service_level_feature(sl));
    // Slurm may have placed the job just before the node lost the class.
    if (asked && carried.offering.checks_ports && !carried.levels.contains(sl)) {
      return fail(ErrorKind::unavailable, R"(this node's ports do not carry class "{}")",
                  request.service_class);
    }
    const auto opened =
        fence_ ? fence_->job_starting(job.id, sl, request.enforced, deadline) : Result<>();
    if (opened) return {};
    watcher_.wake();
    return fail(ErrorKind::unavailable, R"(cannot open class "{}": {})", request.service_class,
                opened.error().message);
  }

  void job_ended(JobId job) override {
    if (fence_ && fence_->job_ended(job)) fencer_.wake();
  }

 private:
  void add_calls(CallHandlers& handlers) {
    for (const auto call : kCalls) handlers[call] = std::bind_front(&QosDomain::answer_call, this);
  }

  Result<> answer_call(const v1::AgentCall& call, const CallLimits& limits,
                       v1::AgentAnswer& answer) {
    namespace verb = ib::fabric_verb;
    switch (call.call_case()) {
      case v1::AgentCall::kReadPorts:
        *answer.mutable_node_ports() =
            rpc::to_wire(renew_and_look(rpc::from_wire<ib::ClassList>(call.read_ports())));
        return {};
      case v1::AgentCall::kReadSubnetManager:
        return run_into<ib::ManagerState>(verb::kState, call.read_subnet_manager(), limits,
                                          *answer.mutable_subnet_manager());
      case v1::AgentCall::kSurveyFabric:
        return run_into<ib::Survey>(verb::kSurvey, call.survey_fabric(), limits,
                                    *answer.mutable_survey());
      case v1::AgentCall::kApplyTables:
        return run_into<ib::ApplyReport>(verb::kApply, call.apply_tables(), limits,
                                         *answer.mutable_apply_report());
      case v1::AgentCall::kRepairPorts:
        return run_into<ib::PortIds>(verb::kRepair, call.repair_ports(), limits,
                                     *answer.mutable_repaired()->mutable_ports());
      default:
        TRY(run_on_fabric(verb::kInstall, call.install_tables(), limits));
        return {};
    }
  }

  template <class T, class Field>
  Result<> run_into(std::string_view verb, const v1::FabricOrder& order, const CallLimits& limits,
                    Field& field) {
    rpc::write_field(TRY(run_on_fabric(verb, order, limits).and_then(decode<T>)), field);
    return {};
  }

  Path carried_file() const { return context_->state_dir / "carried.json"; }

  ib::FabricProgram program() const {
    const QosSettings settings = settings_.get();
    const auto whole = [](const Path& path) {
      return path.empty() ? "" : std::filesystem::absolute(path).native();
    };
    ib::FabricProgram fabric{settings.wrapper,
                             {settings.ports, whole(settings.opensm_conf),
                              whole(settings.m_key_file), whole(context_->state_dir / "fabric")}};
    fabric.command.push_back(Layout::of_this_program().private_file("davit-fabric"));
    return fabric;
  }

  void publish(const std::optional<ib::PortContent>& adapter) const {
    // What a host that runs no jobs carries must not make a class look available.
    const auto levels = settings_.get().fabric_only ? std::set<int>() : carried_.get().levels;
    std::set<std::string> features;
    for (const int sl : levels) features.insert(batch::service_level_feature(sl));
    v1::DomainStatuses status;
    status.mutable_qos()->mutable_levels()->Assign(levels.begin(), levels.end());
    if (adapter) *status.mutable_qos()->mutable_adapter() = rpc::to_wire(*adapter);
    context_->publish(status, features);
  }

  void remember(const Carried& carried) {
    if (carried == carried_.get()) return;
    carried_.set(carried);
    log::if_failed(write_versioned(carried_file(), kCarriedVersion, carried));
  }

  ib::NodePorts look(const ib::ClassList& class_list) {
    const MutexLock lock(looking_);
    ib::NodePorts node =
        assess_ports(program()
                         .call(ib::fabric_verb::kPorts, {.clear_counters = !class_list.read_only},
                               now() + kLookTimeout)
                         .and_then(decode<std::vector<ib::OwnPort>>),
                     class_list.classes, fence_->error());
    node.node = context_->node;
    const bool failed =
        !node.error.empty() ||
        std::ranges::any_of(node.ports, [](const auto& port) { return !port.error.empty(); });
    failed_looks_ = failed ? failed_looks_ + 1 : 0;
    if (!class_list.checks_ports || (failed && failed_looks_ < kMostFailedLooks)) return node;

    Carried carried{class_list};
    for (const ib::ServiceClass& one : class_list.classes) {
      if (contains(node.carried, one.name)) carried.levels.insert(one.sl);
    }
    remember(carried);
    const auto active = std::ranges::find_if(
        node.ports, [](const auto& port) { return port.active && !port.unmanaged && !port.roce; });
    publish(active == node.ports.end() ? std::nullopt : std::optional(active->content));
    if (settings_.get().fabric_only) return node;
    for (const Event& event : port_watch_.observe(node, class_list.classes)) context_->note(event);
    return node;
  }

  ib::NodePorts renew_and_look(const ib::ClassList& class_list) {
    {
      const MutexLock lock(following_);
      fence_->follow(class_list);
    }
    const auto repairs = fence_->renew(now() + kLookTimeout);
    ib::NodePorts node = look(class_list);
    node.fence_repairs = repairs.value_or(Strings());
    return node;
  }

  Result<std::vector<ib::FenceChange>> set_fences(ib::LevelMask enforced, ib::LevelMask open,
                                                  Instant deadline) const {
    return program()
        .call(ib::fabric_verb::kFence, {.enforced = enforced, .open = open},
              std::min(deadline, now() + kLookTimeout))
        .and_then(decode<std::vector<ib::FenceChange>>);
  }

  // opensm opens a fence whenever it writes the switch's maps, and tells nobody.
  Duration keep_fences() {
    // As a look does, this reads opensm.conf, so it waits for the end of an apply.
    if (ib::change_is_pending(program().host.state_dir)) {
      if (!changing_.try_lock()) return 200ms;
      changing_.unlock();
    }
    const bool worked = fence_->error().empty();
    if (fence_->renew(now() + kLookTimeout).has_value() != worked) watcher_.wake();
    return jittered(settings_.get().fence_interval);
  }

  Result<ib::ClassList> fetch_classes() {
    const MutexLock lock(following_);
    auto fresh = rpc::call(context_->manager, &v1::QosService::Stub::ListClasses,
                           v1::ListClassesRequest(), 5s)
                     .map(rpc::from_wire<ib::ClassList, v1::ClassList>);
    if (fresh && fence_->follow(*fresh)) fencer_.wake();
    return fresh;
  }

  Duration watch() {
    const Duration interval = settings_.get().watch_interval;
    // A look reads opensm.conf, which a change would take for opensm's own reading of it.
    if (!changing_.try_lock()) return jittered(std::min<Duration>(interval, 2s));
    const MutexLock idle(changing_, std::adopt_lock);
    std::ignore = resume();
    const Result<ib::ClassList> fresh = fetch_classes();
    const ib::ClassList class_list = fresh.value_or(carried_.get().offering);
    bool lacking = false;
    if (class_list.checks_ports) {
      const ib::NodePorts node = look(class_list);
      lacking = !node.ports.empty() && !node.not_carried.empty();
    } else {
      // Jobs that were queued while ports were checked still ask for the features.
      Carried carried{class_list};
      for (const ib::ServiceClass& one : class_list.classes) {
        if (carried_.get().levels.contains(one.sl)) carried.levels.insert(one.sl);
      }
      remember(carried);
      publish(std::nullopt);
    }
    const bool unsure = (!fresh && class_list.classes.empty()) ||
                        (failed_looks_ > 0 && failed_looks_ < kMostFailedLooks);
    if (unsure) return jittered(std::min<Duration>(interval, 2s));
    return jittered(lacking ? std::min(interval, kLongestPauseWhileLacking) : interval);
  }

  // Ends an apply whose process was killed. Gives null if there is none.
  Result<Json> resume() DAVIT_REQUIRES(changing_) {
    const ib::FabricProgram fabric = program();
    if (!ib::change_is_pending(fabric.host.state_dir)) return Json();
    Result<Json> report = fabric.call(ib::fabric_verb::kResume, {}, now() + 2h);
    if (report && report->is_null()) return report;
    const std::string message =
        "an apply was cut short: " + (report ? ib::outcome_text(*report) : report.error().message);
    if (std::exchange(last_resumption_, report ? "" : message) != message) {
      context_->note({.level = log::Level::warning, .kind = "qos_resumed", .message = message});
    }
    return report;
  }

  Result<Json> run_on_fabric(std::string_view verb, const v1::FabricOrder& order,
                             const CallLimits& limits) {
    const MutexLock lock(changing_);
    std::ignore = resume();
    // Both waits can be long, and nobody expects a change once they have given it up.
    if (limits.cancelled()) return fail(ErrorKind::invalid, "it was cancelled before it began");
    Result<Json> result =
        program().call(verb, rpc::from_wire<ib::FabricOrder>(order), limits.deadline);
    if (!result && verb == ib::fabric_verb::kApply) {
      if (const auto resumed = resume(); resumed && !resumed->is_null()) result = resumed;
    }
    return result;
  }

  Shared<QosSettings> settings_;
  std::optional<DomainContext> context_;
  Shared<Carried> carried_;
  std::optional<FenceKeeper> fence_;  // Absent on a host that is only observed.
  Mutex following_;  // So that a list that was fetched cannot undo a later one that was sent.

  Mutex looking_;
  PortWatch port_watch_ DAVIT_GUARDED_BY(looking_);
  std::atomic<int> failed_looks_ = 0;

  Mutex changing_;
  std::string last_resumption_ DAVIT_GUARDED_BY(changing_);

  PeriodicThread watcher_;
  PeriodicThread fencer_;
};

}  // namespace

std::unique_ptr<Domain> make_ib_qos_domain() { return std::make_unique<QosDomain>(); }

}  // namespace davit::agent
