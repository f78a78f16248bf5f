#include "tests/bench/scale_fleet.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "agent/link/manager_link.h"
#include "batch/slurm.h"
#include "davit/v1/qos.grpc.pb.h"
#include "rpc/transport.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using Revision = std::atomic<std::uint64_t>;

// The InfiniBand domain of each agent asks for the classes on a timer.
constexpr Duration kClassesInterval = 2min;

// With thousands of threads in one process, each futex and each of libslurm's calls to sigaction
// has the kernel search through them all.
constexpr std::size_t kAgentsOfAProcess = 50;

// What all simulated nodes take from the real one.
struct Model {
  Path box;
  agent::Settings settings;
  agent::NodeState state;
  agent::CatalogListing listing;
  std::unique_ptr<batch::BatchSystem> slurm;
  agent::DomainStatus statuses;
  agent::CallHandlers handlers;
};

agent::Settings settings_for(const Model& model, const std::string& node) {
  agent::Settings settings = model.settings;
  settings.fixed.node = node;
  settings.fixed.tls.credential = model.box / fmt::format("pki/agent-{}.pem", node);
  return settings;
}

// The cards hold the catalog's images in turn, so that nodes differ.
agent::NodeState state_for(const Model& model, std::size_t number) {
  agent::NodeState state = model.state;
  std::vector<agent::CatalogEntry> runnable = model.listing.images;
  std::erase_if(runnable,
                [&](auto& entry) { return !state.cards.at(0).shell.runs(entry.platform); });
  for (fpga::Card& card : state.cards) {
    const agent::CatalogEntry& entry = runnable.at((number + card.index) % runnable.size());
    card.image = {entry.firmware, entry.digest, card.uuid, entry.platform};
    card.sensors = {50, 25};
  }
  return state;
}

class SimulatedAgent {
 public:
  SimulatedAgent(const Model& model, const std::string& node, std::size_t number,
                 const Path& folder)
      : settings_(settings_for(model, node)),
        client_(settings_.get().fixed.manager,
                must(rpc::load_credentials(settings_.get().fixed.tls))),
        store_(state_for(model, number), folder / "state.json", RunDir(folder),
               [](const Path&, auto) { return Result<>(); }),
        catalog_(folder / "catalog.json", model.listing),
        publisher_(store_, catalog_, model.statuses, *model.slurm, settings_),
        link_(client_, store_, catalog_, publisher_, model.statuses, model.handlers, settings_) {}

  rpc::Dialer& client() { return client_; }

  void start(Revision& revision) {
    publisher_.start([&] {
      const agent::FeaturePublisher::Status status = publisher_.status();
      if (status.problem.empty()) revision = status.revision;
      link_.report_soon();
    });
    link_.start([] {});
    class_watcher_.start([this] {
      std::ignore =
          rpc::call(client_, &v1::QosService::Stub::ListClasses, v1::ListClassesRequest(), 5s);
      return jittered(kClassesInterval);
    });
  }

 private:
  Shared<agent::Settings> settings_;
  rpc::Dialer client_;
  agent::NodeStore store_;
  agent::Catalog catalog_;
  agent::FeaturePublisher publisher_;
  agent::ManagerLink link_;
  PeriodicThread class_watcher_;
};

void read_model(Model& model) {
  const Path& box = model.box;
  model.settings = must(agent::load_settings(box / "etc/agent-fleet.toml"));
  const std::string boot_id(trim(must(read_file(box / "n1/boot_id"))));
  model.state = must(agent::load_node_state(box / "n1/state/state.json", boot_id));
  model.listing = must(agent::load_catalog(box / "n1/state/catalog.json"));
  model.slurm = must(batch::open_slurm(box / "etc/slurm.conf"));
}

[[noreturn]] void run_agents(const Path& box, std::span<const std::string> nodes,
                             std::span<Revision> revisions) {
  Model model{.box = box};
  read_model(model);
  std::list<SimulatedAgent> agents;
  for (const std::string& node : nodes) {
    const Path folder = box / "fleet" / node;
    must(make_folder(folder));
    agents.emplace_back(model, node, agents.size(), folder);
  }
  v1::ListClassesRequest request;
  request.set_with_adapter(true);
  const v1::ClassList classes =
      must(rpc::call(agents.front().client(), &v1::QosService::Stub::ListClasses, request));
  v1::DomainStatuses status;
  for (const int sl : {0, 1, 2}) status.mutable_qos()->add_levels(sl);
  *status.mutable_qos()->mutable_adapter() = classes.adapter();
  model.statuses.post("ib_qos", {status.SerializeAsString(),
                                 {batch::service_level_feature(0), batch::service_level_feature(1),
                                  batch::service_level_feature(2)}});
  // Over one heartbeat, as nodes that booted at different times would be.
  auto revision = revisions.begin();
  for (SimulatedAgent& simulated : agents) {
    simulated.start(*revision++);
    std::this_thread::sleep_for(model.settings.heartbeat / agents.size());
  }
  while (true) ::pause();
}

void set_up_child(const Path& log_file) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_IGN);
  ::dup2(must(open_file(log_file, O_WRONLY | O_CREAT | O_APPEND, 0644)).get(), STDERR_FILENO);
}

pid_t fork_agents(const Path& box, std::span<const std::string> nodes,
                  std::span<Revision> revisions) {
  const pid_t child = ::fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child > 0) return child;
  try {
    set_up_child(box / "log/fleet.log");
    run_agents(box, nodes, revisions);
  } catch (const std::exception& error) {
    std::printf("the simulated agents cannot start: %s\n", error.what());
    std::fflush(stdout);
    std::_Exit(1);
  }
}

}  // namespace

Fleet::Fleet(const Path& box, const Strings& nodes) {
  void* shared = ::mmap(nullptr, nodes.size() * sizeof(Revision), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::runtime_error("cannot share memory with the agents");
  revisions_ = {static_cast<Revision*>(shared), nodes.size()};
  std::fflush(stdout);
  for (std::size_t first = 0; first < nodes.size(); first += kAgentsOfAProcess) {
    const std::size_t count = std::min(kAgentsOfAProcess, nodes.size() - first);
    children_.push_back(
        fork_agents(box, std::span(nodes).subspan(first, count), revisions_.subspan(first, count)));
  }
}

Fleet::~Fleet() {
  for (const pid_t child : children_) ::kill(child, SIGKILL);
  for (const pid_t child : children_) ::waitpid(child, nullptr, 0);
  ::munmap(revisions_.data(), revisions_.size_bytes());
}

}  // namespace davit::test
