#include <unistd.h>

#include "agent/fpga/cards.h"
#include "agent/fpga/images/firmware_folder.h"
#include "agent/fpga/xvc_guard.h"
#include "agent/job/plugin_watch.h"
#include "agent/link/certificate_renewer.h"
#include "agent/link/local_server.h"
#include "agent/link/manager_link.h"
#include "agent/link/relay.h"
#include "agent/state/node_metrics.h"
#include "agent/state/usage_sender.h"
#include "batch/lone_host.h"
#include "batch/site_adapter.h"
#include "batch/slurm.h"
#include "common/os/service.h"
#include "common/slurm_file.h"
#include "fpga/device_access.h"
#include "rpc/metrics_server.h"

namespace davit::agent {
namespace {

Domains make_domains() {
  Domains domains;
#ifdef DAVIT_HAS_FPGA
  domains.push_back(make_fpga_domain());
#endif
#ifdef DAVIT_HAS_IB_QOS
  domains.push_back(make_ib_qos_domain());
#endif
#ifdef DAVIT_HAS_CKPT
  domains.push_back(make_ckpt_domain());
#endif
#ifdef DAVIT_HAS_RTC
  domains.push_back(make_rtc_domain());
#endif
  return domains;
}

// How long the start waits for the first reading of the cards.
constexpr Duration kDiscoveryPatience = 20s;

using Reload = std::function<Result<>()>;

using Measure = std::function<void(Metrics&)>;

rpc::MetricsServer serve_metrics(const FixedSettings& fixed, Measure measure) {
  return rpc::MetricsServer(
      {fixed.metrics_listen, "davit-agent", {{"node", fixed.node}}, std::move(measure)});
}

Result<> run_relay(const Reload& reload, const FixedSettings& fixed, rpc::Dialer& manager,
                   const Measure& measure_credentials) {
  LocalHandlers handlers;
  relay_to_manager(handlers, manager);
  handlers.add(
      local::kDescribe, [](local::Nothing, const LocalCall&) -> Result<local::AgentDescription> {
        return local::AgentDescription{.release = std::string(version()), .relay_only = true};
      });
  LocalListener listener = TRY(LocalListener::listen(RunDir(fixed.run_dir).socket()));
  const LocalServer server(std::move(listener), handlers, nullptr);
  const auto metrics = serve_metrics(fixed, measure_credentials);
  log::info("davit-agent {} is relaying for {}", version(), fixed.node);
  serve({.reload = reload, .probe = [] {}});
}

bool runs_slurm(const FixedSettings& fixed) {
  return !fixed.alone() && !fixed.fabric_only && fixed.batch_script.empty();
}

Result<std::unique_ptr<batch::BatchSystem>> open_batch_system(const FixedSettings& fixed) {
  if (runs_slurm(fixed)) return batch::open_slurm(fixed.slurm_conf);
  if (fixed.alone() || fixed.fabric_only) return batch::open_lone_host();
  return batch::open_script(fixed.batch_script);
}

Result<> start_domains(const Domains& domains, const DomainContext& common, DomainStatus& statuses,
                       FeaturePublisher& publisher, Handlers& handlers) {
  for (const auto& domain : domains) {
    DomainContext context = common;
    context.state_dir /= domain->name();
    context.publish = [&, name = domain->name()](const v1::DomainStatuses& status,
                                                 std::set<std::string> features) {
      if (statuses.post(name, {status.SerializeAsString(), std::move(features)}))
        publisher.rewrite();
    };
    TRY(make_folder(context.state_dir));
    TRY(about(domain->name(), domain->start(context, handlers)));
  }
  return {};
}

Result<Fd> take_state_dir(const Path& folder) {
  if (::geteuid() != 0) return fail("must run as root, to manage the cards' device files");
  TRY(make_folder(folder / "images"));
  Fd lock = TRY(lock_folder(folder));
  StagedFile::sweep(folder);
  return lock;
}

Result<NodeState> load_state_for_this_boot(const Path& file) {
  const std::string boot_id(trim(TRY(read_file("/proc/sys/kernel/random/boot_id"))));
  return load_node_state(file, boot_id);
}

// `manager` is null on a lone host.
Result<> run_node(const Reload& reload, const Domains& domains, const Shared<Settings>& settings,
                  rpc::Dialer* manager, const Measure& measure_credentials) {
  const FixedSettings fixed = settings.get().fixed;
  const Fd lock = TRY(take_state_dir(fixed.state_dir));
  const RunDir run_dir(fixed.run_dir);

  const Path state_file = fixed.state_dir / "state.json";
  const Path catalog_file = fixed.state_dir / "catalog.json";
  NodeState state = TRY(load_state_for_this_boot(state_file));
  CatalogListing listing = TRY(load_catalog(catalog_file));
  const auto batch = TRY(open_batch_system(fixed));
  LocalListener listener = TRY(LocalListener::listen(run_dir.socket()));

  NodeStore store(std::move(state), state_file, run_dir, fpga::restrict_device);
  Catalog catalog(catalog_file, std::move(listing));
  FirmwareFolder folder(fixed.firmware_dir, catalog);
  const auto read_folder = [&] { return fixed.alone() ? folder.read() : Result<>(); };
  TRY(read_folder());
  ImageCache::Fetch fetch = std::bind_front(&FirmwareFolder::fetch, &folder);
  ImageSupply::GiveBack give_back;
  if (manager != nullptr) {
    fetch = std::bind_front(fetch_image, std::ref(*manager));
    give_back = std::bind_front(return_image, std::ref(*manager));
  }
  const SystemClock clock;
  const auto driver = open_drivers(fixed);
  DomainStatus statuses;
  FeaturePublisher publisher(store, catalog, statuses, *batch, settings);
  JobOwners owners(store, *batch, fixed.node);
  Cards cards({store, catalog, *driver, fetch, publisher, *batch, owners, domains, settings, clock,
               give_back});
  Handlers handlers;
  std::optional<ManagerLink> link;
  if (manager != nullptr)
    link.emplace(*manager, store, catalog, publisher, statuses, handlers.from_manager, settings);

  // From here on threads use all of the above, so this function must not return.
  XvcGuard xvc_guard(settings, store);
  cards.start(kDiscoveryPatience);
  std::optional<PluginWatch> plugin_watch;
  if (runs_slurm(fixed) && !fixed.observe) plugin_watch.emplace(find_slurm_conf(), store, settings);
  cards.add_calls(handlers.local);
  handlers.local.add(local::kSlurmdStarted, [&](local::Nothing, const LocalCall&) {
    if (plugin_watch) plugin_watch->look_again();
    publisher.rewrite();
    return Result<>();
  });
  if (link) {
    relay_to_manager(handlers.local, *manager);
    const auto note = [&](Event event) {
      std::ignore = store.update([&](NodeState& node) { node.note(std::move(event)); });
    };
    const DomainContext context{fixed.node, fixed.state_dir, run_dir, *batch, *manager,
                                note,       fixed.observe};
    start_domains(domains, context, statuses, publisher, handlers).or_else(abandon_start);
  } else {
    answer_as_lone_host(handlers.local, fixed.node, store, catalog);
  }
  publisher.start([&] {
    if (link) link->report_soon();
  });
  cards.watch_leases();
  if (link) link->start([&] { cards.catalog_changed(); });
  const LocalServer server(std::move(listener), handlers.local,
                           std::bind_front(&JobOwners::check, &owners));
  const UsageSender usage(store, manager, settings);
  const auto metrics = serve_metrics(fixed, [&](Metrics& out) {
    measure_node(store.state(), settings.get().cards, out);
    measure_credentials(out);
    for (const auto& domain : domains) domain->measure(out);
  });
  log::info("davit-agent {} is serving {} with {}", version(), fixed.node,
            counted(store.cards().size(), "card"));
  const auto follow_settings = [&] {
    cards.rescan();
    if (plugin_watch) plugin_watch->look_again();
    xvc_guard.settings_changed();
  };
  serve({.reload = [&] { return reload().and_then(read_folder).map(follow_settings); },
         .probe = [&] { store.cards(); }});
}

Result<rpc::Credentials> own_credentials(const FixedSettings& fixed) {
  rpc::Credentials credentials = TRY(rpc::load_credentials(fixed.tls, rpc::Role::agent));
  if (credentials.identity.name != fixed.node) {
    return fail(R"({} is for "{}", but this node is "{}"; set node, or see: davit pki issue)",
                fixed.tls.credential.native(), credentials.identity.name, fixed.node);
  }
  return credentials;
}

Result<> run(const ServiceArguments& arguments) {
  Domains domains = make_domains();
  const auto load = [&] {
    return load_with_domains(domains,
                             [&](auto more) { return load_settings(arguments.config, more); });
  };
  Shared<Settings> settings(TRY(load()));
  const FixedSettings fixed = settings.get().fixed;
  if (fixed.fabric_only) {
    std::erase_if(domains, [](const auto& domain) { return domain->name() != "ib_qos"; });
    TRY(load());  // Refuses the others' tables now, as a reload would.
  }
  std::unique_ptr<rpc::Dialer> manager;
  std::optional<CertificateRenewer> renewer;
  if (!fixed.alone()) {
    const rpc::Credentials credentials = TRY(own_credentials(fixed));
    manager = std::make_unique<rpc::Dialer>(fixed.manager, credentials);
    renewer.emplace(*manager, credentials, settings);
  }
  if (arguments.check_only) return {};
  log::set_level(settings.get().log_level);
  TRY(make_folder(fixed.run_dir));
  const Fd lock = TRY(lock_folder(fixed.run_dir));
  if (renewer) renewer->start();
  const Reload reload = [&] {
    return reload_settings(load(), settings).map([&] {
      if (renewer) renewer->renew_soon();
    });
  };
  const Measure measure_credentials = [&](Metrics& out) {
    if (renewer) renewer->watch().measure(out);
  };
  if (fixed.relay_only) return run_relay(reload, fixed, *manager, measure_credentials);
  const Domains none;
  return run_node(reload, manager ? domains : none, settings, manager.get(), measure_credentials);
}

}  // namespace
}  // namespace davit::agent

int main(int argc, char** argv) {
  using namespace davit;
  return exit_status(agent::run(begin_service({argv, argv + argc}, "/etc/davit/agent.toml")));
}
