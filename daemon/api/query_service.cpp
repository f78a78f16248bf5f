#include "common/os/layout.h"
#include "daemon/api/firmware_changes.h"
#include "daemon/api/privacy.h"
#include "daemon/api/services.h"
#include "daemon/api/wire.h"
#include "daemon/slurm/job_explanation.h"
#include "daemon/store/drain_tables.h"
#include "daemon/store/event_log.h"
#include "davit/v1/query.grpc.pb.h"

namespace davit::manager {
namespace {

// Node to reason.
using DrainReasons = std::map<std::string, std::string>;

void add_cards(const Node& node, bool brief, v1::Node& wire) {
  for (const Card& card : node.cards) {
    v1::Card& added = *wire.add_cards();
    if (brief) {
      added.set_index(card.index);
      added.set_state(std::string(state_name(card.state)));
      if (!card.reason.empty()) added.set_reason(card.reason);
    } else {
      added = to_wire(card);
    }
  }
}

v1::Node node_to_wire(const Node& node, const SlurmNodes& slurm, const DrainReasons& drains,
                      bool brief) {
  v1::Node wire;
  wire.set_name(node.name);
  wire.set_agent_up(node.agent_up);
  wire.set_agent_version(node.agent_version);
  wire.set_last_seen(unix_ms(node.last_seen));
  wire.set_problem(node.problem);
  add_cards(node, brief, wire);
  const std::set<std::string>& features = node.published.features;
  if (!brief) wire.mutable_features()->Assign(features.begin(), features.end());
  if (const auto shown = slurm.find(node.name); shown != slurm.end()) {
    wire.set_slurm_state(shown->second.state);
    wire.set_slurm_reason(shown->second.reason);
  }
  if (drains.contains(node.name)) wire.set_drain_reason(drains.at(node.name));
  return wire;
}

Viewer viewer_of(uid_t user, const v1::GetClusterResponse& cluster) {
  std::set<std::string> named;
  for (const v1::Firmware& firmware : cluster.catalog()) {
    named.insert(firmware.limits().groups().begin(), firmware.limits().groups().end());
  }
  Viewer viewer{user};
  if (named.empty()) return viewer;
  const std::vector<gid_t> own = groups_of(user).value_or(std::vector<gid_t>());
  for (const std::string& name : named) {
    if (const auto group = find_group(name); group && contains(own, group->id))
      viewer.groups.push_back(name);
  }
  return viewer;
}

Strings useless_accounts(std::span<const Firmware> catalog, const Zones& zones) {
  std::set<std::string> subjects;
  for (const Firmware& firmware : catalog) {
    if (!firmware.limits.accounts.empty()) subjects.insert(firmware.id.name);
  }
  for (const Zone& zone : zones.list) {
    if (zone.flash_accounts) subjects.insert("flash_accounts in zone " + zone.name);
  }
  if (subjects.empty()) return {};
  return {
      fmt::format("the accounts of {} admit nobody without AccountingStorageEnforce=associations",
                  fmt::join(subjects, ", "))};
}

// The last report of an agent that is down lacks the drains since.
Node with_drains(Node node, const std::map<std::string, std::string>& reasons) {
  for (Card& card : node.cards) {
    if (card.state == fpga::CardState::faulty || !reasons.contains(card.bdf)) continue;
    if (card.state == fpga::CardState::free) card.state = fpga::CardState::drained;
    card.reason = (card.job ? "draining: " : "") + reasons.at(card.bdf);
  }
  return node;
}

class QueryService final : public v1::QueryService::Service {
 public:
  explicit QueryService(const Manager& manager) : manager_(manager) {}

  grpc::Status GetCluster(grpc::ServerContext* context, const v1::GetClusterRequest* request,
                          v1::GetClusterResponse* response) override {
    return rpc::answer(context, [&](const rpc::Caller& caller) -> Result<> {
      TRY(describe(*response, request->brief()));
      if (caller.user)
        redact(*response, viewer_of(*caller.user, *response), manager_.reconciler.site_rules());
      return {};
    });
  }

  grpc::Status ExplainJob(grpc::ServerContext* context, const v1::ExplainJobRequest* request,
                          v1::ExplainJobResponse* response) override {
    return rpc::answer(context, [&](const rpc::Caller& caller) -> Result<> {
      JobId id{request->job()};
      if (request->has_array_task()) {
        // First, or the answer would tell which tasks another's array has.
        if (caller.user) TRY(facts_about(id, caller.user));
        id = TRY(manager_.batch.array_task(id, request->array_task()));
      }
      const Explanation found = explain(TRY(facts_about(id, caller.user)));
      response->set_cause(found.cause);
      response->set_summary(printable(found.summary));
      for (const std::string& detail : found.details) response->add_details(printable(detail));
      response->set_remedy(found.remedy);
      return {};
    });
  }

  grpc::Status Ping(grpc::ServerContext* /*context*/, const v1::PingRequest* /*request*/,
                    v1::PingResponse* /*response*/) override {
    return grpc::Status::OK;
  }

 private:
  // `user` is none for an administrator. Another's job is answered like one that never was.
  Result<JobFacts> facts_about(JobId id, std::optional<uid_t> user) const {
    JobFacts facts;
    const Result<batch::Job> job = manager_.batch.job(id, "");
    if (!job && job.error().kind != ErrorKind::not_found) return fail(job.error());
    if (job && user.value_or(job->user) == job->user) facts.job = *job;

    facts.events = TRY(list_events(manager_.database, {.job = id, .user = user, .limit = 1000}));
    if (!facts.job && facts.events.empty()) {
      return fail(ErrorKind::not_found,
                  "that job is not yours, or neither Slurm nor Davit remembers it");
    }
    if (!facts.job || job->state != batch::Job::State::pending) return facts;
    facts.hides_nodes = user && manager_.reconciler.site_rules().private_nodes;
    facts.shell_note = manager_.shells.note_for(id);
    facts.nodes = manager_.registry.nodes();

    facts.slurm = *manager_.reconciler.view().nodes;
    const batch::Schedule schedule = TRY(manager_.batch.schedule());
    for (auto& [name, node] : facts.slurm) node.capacity.partitions = schedule.partitions_of(name);
    return facts;
  }

  void add_zones_and_shells(const Zones& zones, v1::GetClusterResponse& cluster) const {
    const std::vector<Node> nodes = manager_.registry.nodes();
    for (const Zone& zone : zones.list) {
      v1::ZoneRules& wire = *cluster.add_zones();
      wire.set_name(zone.name);
      wire.set_is_default(&zone == &default_zone(nodes, zones));
      wire.set_own_images(zone.own_images);
      wire.set_auto_flash(zone.auto_flash);
    }
    for (const auto& [name, shell] : known_shells(nodes, zones)) {
      v1::KnownShell& wire = *cluster.add_shells();
      wire.set_name(name);
      wire.set_board(shell.board());
      wire.set_flashable(zones.shell(name) != nullptr);
      wire.mutable_interface_uuids()->Assign(shell.interface_uuids.begin(),
                                             shell.interface_uuids.end());
    }
  }

  Result<> describe(v1::GetClusterResponse& cluster, bool brief) const {
    const Reconciler::View slurm = manager_.reconciler.view();
    DrainReasons drains;
    for (const NodeDrain& drain : TRY(node_drains(manager_.database))) {
      if (!drain.lifting) drains[drain.node] = drain.reason;
    }
    const CardDrains drained_cards = TRY(card_drains(manager_.database));
    const Zones zones = manager_.settings.get().zones;
    cluster.set_manager_version(std::string(version()));
    cluster.set_slurm_problem(slurm.problem);
    if (!brief) add_zones_and_shells(zones, cluster);
    manager_.registry.visit([&](const Node& node) {
      const auto own = drained_cards.find(node.name);
      v1::Node& wire = *cluster.add_nodes();
      wire = own == drained_cards.end()
                 ? node_to_wire(node, *slurm.nodes, drains, brief)
                 : node_to_wire(with_drains(node, own->second), *slurm.nodes, drains, brief);
      wire.set_zone(zones.of(node.name).name);
    });
    const std::vector<Firmware> catalog = TRY(manager_.catalog.list());
    const std::vector<fpga::Shell> shells =
        brief ? std::vector<fpga::Shell>() : shells_within_reach(manager_);
    Strings problems = manager_.reconciler.site_rules().enforces_accounts
                           ? Strings()
                           : useless_accounts(catalog, zones);
    for (const Firmware& firmware : catalog) {
      (*cluster.add_catalog() = to_wire(firmware)).set_has_shell(runs_on_any(firmware, shells));
      std::ranges::move(catalog_problems(firmware), std::back_inserter(problems));
    }
    cluster.mutable_problems()->Assign(problems.begin(), problems.end());
    for (const auto& [name, service_level] : manager_.settings.get().classes) {
      v1::ServiceClass& wire = *cluster.add_classes();
      wire.set_name(name);
      wire.set_service_level(service_level);
    }
    return {};
  }

  const Manager manager_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_query_service(const Manager& manager) {
  return std::make_unique<QueryService>(manager);
}

}  // namespace davit::manager
