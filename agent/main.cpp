#include <unistd.h>

#include "agent/card_keeper.h"
#include "agent/launcher.h"
#include "agent/local_server.h"
#include "agent/manager_link.h"
#include "batch/slurm.h"
#include "common/service.h"
#include "fpga/device_access.h"
#include "fpga/xrt_driver.h"

namespace davit::agent {
namespace {

std::set<std::string> images_in_use(const Ledger& ledger) {
  std::set<std::string> digests;
  for (const fpga::Card& card : ledger.cards()) {
    if (card.image) digests.insert(card.image->digest);
    if (card.lease && card.lease->image) digests.insert(card.lease->image->digest);
  }
  return digests;
}

Parts make_parts() {
  Parts parts;
#ifdef DAVIT_HAS_FPGA
  parts.push_back(make_fpga_part());
#endif
#ifdef DAVIT_HAS_IB_QOS
  parts.push_back(make_ib_qos_part());
#endif
#ifdef DAVIT_HAS_CKPT
  parts.push_back(make_ckpt_part());
#endif
#ifdef DAVIT_HAS_RTC
  parts.push_back(make_rtc_part());
#endif
  return parts;
}

using Reload = std::function<Result<>()>;

LocalServer::Handlers relay_handlers(ManagerClient& manager) {
  return {.get_cluster = [&] { return manager.get_cluster(); },
          .relay =
              [&](const Call& call) {
                return manager.call(call.name, call.body, call.deadline, call.caller.user);
              }};
}

Result<> run_relay(const Reload& reload, Shared<Settings>& settings,
                   const rpc::Credentials& credentials) {
  const FixedSettings fixed = settings.get().fixed;
  ManagerClient manager(fixed.manager, credentials);
  LocalListener listener = TRY(LocalListener::listen(RunDir(fixed.run_dir).socket()));
  const LocalServer server(std::move(listener), relay_handlers(manager));
  log::info("davit-agent {} is relaying for {}", version(), fixed.node);
  serve({.reload = reload, .probe = [] {}});
}

Result<> run_node(const Reload& reload, const Parts& parts, Shared<Settings>& settings,
                  const rpc::Credentials& credentials) {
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
  std::vector<CatalogEntry> entries = TRY(load_catalog(catalog_file));
  const auto slurm = TRY(batch::open_slurm(fixed.slurm_conf));
  LocalListener listener = TRY(LocalListener::listen(run_dir.socket()));

  ManagerClient manager(fixed.manager, credentials);
  Ledger ledger(std::move(state), state_file, run_dir, fpga::restrict_device);
  Catalog catalog(catalog_file, std::move(entries));
  ImageCache cache(images, static_cast<std::uint64_t>(fixed.cache_mib) << 20,
                   std::bind_front(&ManagerClient::fetch_image, &manager),
                   [&] { return images_in_use(ledger); });
  fpga::XrtDriver driver(
      {.helper = Layout::of_this_program().private_file("davit-xrt"), .scratch = fixed.state_dir});
  CardKeeper keeper({ledger, driver, cache, catalog, settings});
  Bulletin bulletin;
  Handlers handlers;
  Publisher publisher(ledger, catalog, bulletin, *slurm, settings);
  Launcher launcher(ledger, cache, catalog, publisher, *slurm, parts, settings);
  ManagerLink link(manager, ledger, catalog, publisher, bulletin, handlers.errands, settings);

  keeper.start();
  for (const auto& part : parts) {
    const Host host{
        fixed.node,
        fixed.state_dir / part->name(),
        run_dir,
        *slurm,
        [&](auto name, const Json& body, Instant end) { return manager.call(name, body, end); },
        [&](Event event) {
          std::ignore = ledger.update([&](NodeState& node) { node.note(std::move(event)); });
        },
        [&, name = part->name()](const Json& status, std::set<std::string> features) {
          if (bulletin.post(name, {to_text(status), std::move(features)})) publisher.rewrite();
        }};
    TRY(make_folder(host.state_dir));
    TRY(about(part->name(), part->start(host, handlers)));
  }
  publisher.start([&] { link.report_soon(); });
  launcher.start();
  link.start();
  LocalServer::Handlers local = relay_handlers(manager);
  local.prepare = std::bind_front(&Launcher::prepare, &launcher);
  local.abandon = std::bind_front(&Launcher::abandon, &launcher);
  local.release = std::bind_front(&Launcher::release, &launcher);
  local.slurmd_started = [&] { publisher.rewrite(); };
  local.named = handlers.local;
  const LocalServer server(std::move(listener), std::move(local));
  log::info("davit-agent {} is serving {} with {}", version(), fixed.node,
            counted(ledger.cards().size(), "card"));
  serve({.reload = [&] { return reload().map([&] { keeper.rescan(); }); },
         .probe = [&] { ledger.cards(); }});
}

Result<> run(const ServiceArguments& arguments) {
  const Parts parts = make_parts();
  const auto load = [&] {
    return load_with_parts(parts, [&](auto more) { return load_settings(arguments.config, more); });
  };
  Shared<Settings> settings(TRY(load()));
  const FixedSettings fixed = settings.get().fixed;
  const rpc::Credentials credentials = TRY(rpc::load_credentials(fixed.tls, rpc::Role::agent));
  if (credentials.identity.name != fixed.node) {
    return fail(R"({} is for "{}", but this node is "{}"; set node, or see: davit pki issue)",
                fixed.tls.credential.native(), credentials.identity.name, fixed.node);
  }
  if (arguments.check_only) return {};
  log::set_level(settings.get().log_level);
  TRY(make_folder(fixed.run_dir));
  const Fd lock = TRY(lock_folder(fixed.run_dir));
  const Reload reload = [&] { return reload_settings(load(), settings); };
  return fixed.relay_only ? run_relay(reload, settings, credentials)
                          : run_node(reload, parts, settings, credentials);
}

}  // namespace
}  // namespace davit::agent

int main(int argc, char** argv) {
  using namespace davit;
  return exit_status(agent::run(begin_service({argv, argv + argc}, "/etc/davit/agent.toml")));
}
