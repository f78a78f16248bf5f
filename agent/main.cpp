#include <unistd.h>

#include "agent/fpga/card_discovery.h"
#include "agent/fpga/images/firmware_folder.h"
#include "agent/fpga/takeover.h"
#include "agent/fpga/user_card_calls.h"
#include "agent/link/certificate_renewer.h"
#include "agent/link/local_server.h"
#include "agent/link/manager_link.h"
#include "agent/state/node_metrics.h"
#include "agent/state/usage_sender.h"
#include "batch/lone_host.h"
#include "batch/script.h"
#include "batch/slurm.h"
#include "common/os/service.h"
#include "fpga/device_access.h"
#include "fpga/drivers/drivers.h"
#include "fpga/drivers/xrt/driver.h"
#include "rpc/metrics_server.h"

namespace davit::agent {
namespace {

std::set<std::string> images_in_use(const NodeStore& store) {
  std::set<std::string> digests;
  for (const fpga::Card& card : store.cards()) {
    if (card.image) digests.insert(card.image->digest);
    digests.insert(card.next_wipe.digests.begin(), card.next_wipe.digests.end());
    for (const auto& lease : {card.lease, card.lease_change}) {
      if (!lease || !lease->image) continue;
      digests.insert(lease->image->digest);
      for (const std::string& digest : lease->contents.digests()) digests.insert(digest);
    }
  }
  return digests;
}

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

using Reload = std::function<Result<>()>;

LocalServer::Handlers relay_handlers(ManagerClient& manager) {
  return {.get_cluster = [&](bool brief) { return manager.get_cluster(brief); },
          .relay =
              [&](const Call& call) {
                return manager.call(call.name, call.body, call.deadline, call.caller.user);
              }};
}

LocalServer::Handlers lone_handlers(const std::string& node, const NodeStore& store,
                                    const Catalog& catalog) {
  return {.get_cluster = [&](bool /*brief*/) { return describe_lone_host(node, store, catalog); },
          .relay = [](const Call&) { return fail("this host has no manager"); }};
}

using Measure = std::function<void(Metrics&)>;

rpc::MetricsServer serve_metrics(const FixedSettings& fixed, Measure measure) {
  return rpc::MetricsServer(
      {fixed.metrics_listen, "davit-agent", {{"node", fixed.node}}, std::move(measure)});
}

Result<> run_relay(const Reload& reload, const FixedSettings& fixed, ManagerClient& manager,
                   const Measure& measure_credentials) {
  LocalListener listener = TRY(LocalListener::listen(RunDir(fixed.run_dir).socket()));
  const LocalServer server(std::move(listener), relay_handlers(manager));
  const auto metrics = serve_metrics(fixed, measure_credentials);
  log::info("davit-agent {} is relaying for {}", version(), fixed.node);
  serve({.reload = reload, .probe = [] {}});
}

Result<std::unique_ptr<batch::BatchSystem>> open_batch_system(const FixedSettings& fixed) {
  if (fixed.alone() || fixed.fabric_only) return batch::open_lone_host();
  return fixed.batch_script.empty() ? batch::open_slurm(fixed.slurm_conf)
                                    : batch::open_script(fixed.batch_script);
}

std::unique_ptr<fpga::Driver> open_drivers(const FixedSettings& fixed) {
  auto xrt = std::make_unique<fpga::XrtDriver>(
      fpga::XrtDriver::Places{.helper = Layout::of_this_program().private_file("davit-xrt"),
                              .scratch = fixed.state_dir,
                              .xbmgmt = fixed.xbmgmt});
  return fpga::route_drivers(fixed.drivers, std::move(xrt), {.scratch = fixed.state_dir});
}

Result<> start_domains(const Domains& domains, const DomainContext& common, DomainStatus& statuses,
                       FeaturePublisher& publisher, Handlers& handlers) {
  for (const auto& domain : domains) {
    DomainContext host = common;
    host.state_dir /= domain->name();
    host.publish = [&, name = domain->name()](const Json& status, std::set<std::string> features) {
      if (statuses.post(name, {to_text(status), std::move(features)})) publisher.rewrite();
    };
    TRY(make_folder(host.state_dir));
    TRY(about(domain->name(), domain->start(host, handlers)));
  }
  return {};
}

// `manager` is null on a lone host.
Result<> run_node(const Reload& reload, const Domains& domains, const Shared<Settings>& settings,
                  ManagerClient* manager, const Measure& measure_credentials) {
  const FixedSettings fixed = settings.get().fixed;
  if (::geteuid() != 0) return fail("must run as root, to manage the cards' device files");
  const RunDir run_dir(fixed.run_dir);
  const Path images = fixed.state_dir / "images";
  const Path state_file = fixed.state_dir / "state.json";
  const Path catalog_file = fixed.state_dir / "catalog.json";
  TRY(make_folder(images));
  const Fd lock = TRY(lock_folder(fixed.state_dir));
  StagedFile::sweep(fixed.state_dir);
  const std::string boot_id(trim(TRY(read_file("/proc/sys/kernel/random/boot_id"))));
  NodeState state = TRY(load_node_state(state_file, boot_id));
  CatalogListing listing = TRY(load_catalog(catalog_file));
  const auto batch = TRY(open_batch_system(fixed));
  LocalListener listener = TRY(LocalListener::listen(run_dir.socket()));

  NodeStore store(std::move(state), state_file, run_dir, fpga::restrict_device);
  Catalog catalog(catalog_file, std::move(listing));
  FirmwareFolder folder(fixed.firmware_dir, catalog);
  const auto read_folder = [&] { return fixed.alone() ? folder.read() : Result<>(); };
  TRY(read_folder());
  ImageCache::Fetch fetch = std::bind_front(&FirmwareFolder::fetch, &folder);
  if (manager != nullptr) fetch = std::bind_front(&ManagerClient::fetch_image, manager);
  ImageCache cache(images, static_cast<std::uint64_t>(fixed.cache_mib) << 20, fetch,
                   [&] { return images_in_use(store); });
  const auto driver = open_drivers(fixed);
  WipeImages wipe_images(store, cache, catalog, settings);
  CardDiscovery discovery({store, *driver, cache, catalog, wipe_images, settings});
  DomainStatus statuses;
  Handlers handlers;
  FeaturePublisher publisher(store, catalog, statuses, *batch, settings);
  ImageResolver resolver(store, cache, catalog, settings);
  LeaseManager leases(store, resolver, publisher, *batch, domains, settings);
  UserCardCalls user_calls(store, resolver, leases, *batch, fixed);
  std::optional<ManagerLink> link;
  if (manager != nullptr)
    link.emplace(*manager, store, catalog, publisher, statuses, handlers.errands, settings);

  Takeover takeover(store, *batch, settings);
  takeover.start();
  discovery.start();
  takeover.add_calls(handlers);
  user_calls.add_calls(handlers);
  const DomainContext host{
      fixed.node,
      fixed.state_dir,
      run_dir,
      *batch,
      [&](auto name, const Json& body, Instant end) { return manager->call(name, body, end); },
      [&](Event event) {
        std::ignore = store.update([&](NodeState& node) { node.note(std::move(event)); });
      },
      fixed.observe};
  TRY(start_domains(domains, host, statuses, publisher, handlers));
  publisher.start([&] {
    if (link) link->report_soon();
  });
  leases.start();
  if (link)
    link->start([&] {
      discovery.review_wipes();
      log::if_failed(resolver.share());
    });
  LocalServer::Handlers local =
      link ? relay_handlers(*manager) : lone_handlers(fixed.node, store, catalog);
  local.prepare = std::bind_front(&LeaseManager::prepare, &leases);
  local.abandon = std::bind_front(&LeaseManager::abandon, &leases);
  local.release = [&](JobId job) {
    leases.release(job);
    takeover.wake();
  };
  local.slurmd_started = [&] { publisher.rewrite(); };
  local.named = handlers.local;
  const LocalServer server(std::move(listener), std::move(local));
  const UsageSender usage(store, manager != nullptr ? host.call_manager : nullptr, settings);
  const auto metrics = serve_metrics(fixed, [&](Metrics& out) {
    measure_node(store.snapshot(), settings.get().cards, out);
    measure_credentials(out);
    for (const auto& domain : domains) domain->measure(out);
  });
  log::info("davit-agent {} is serving {} with {}", version(), fixed.node,
            counted(store.cards().size(), "card"));
  serve({.reload = [&] { return reload().and_then(read_folder).map([&] { discovery.rescan(); }); },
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
  std::unique_ptr<ManagerClient> manager;
  std::optional<CertificateRenewer> renewer;
  if (!fixed.alone()) {
    const rpc::Credentials credentials = TRY(own_credentials(fixed));
    manager = std::make_unique<ManagerClient>(fixed.manager, credentials);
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
