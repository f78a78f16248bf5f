#include "batch/site_adapter.h"
#include "batch/slurm.h"
#include "common/os/layout.h"
#include "common/os/service.h"
#include "daemon/api/cluster_metrics.h"
#include "daemon/api/domain_context.h"
#include "daemon/pki/pki_service.h"
#include "daemon/store/backup.h"
#include "daemon/store/event_log.h"
#include "daemon/store/store_lock.h"
#include "daemon/usage/usage_service.h"
#include "rpc/metrics_server.h"

namespace davit::manager {
namespace {

Domains make_domains() {
  Domains domains;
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

// The state folder above it stays open, for slurmctld reads the snapshot there.
Result<std::unique_ptr<StoreLock>> claim_store(const Path& store) {
  TRY(make_folder(store, 0700));
  TRY(make_folder(store / "images"));
  return StoreLock::take(store);
}

Result<> run(const ServiceArguments& arguments) {
  const Domains domains = make_domains();
  const auto load = [&] {
    return load_with_domains(domains,
                             [&](auto more) { return load_settings(arguments.config, more); });
  };
  Shared<Settings> settings(TRY(load()));
  const FixedSettings fixed = settings.get().fixed;
  const Path private_dir = fixed.state_dir / "store";
  if (!arguments.restore.empty()) {
    const auto claim = TRY(claim_store(private_dir));
    return restore_backup(arguments.restore, private_dir, arguments.force, fixed.snapshot);
  }
  rpc::CredentialWatch credentials(fixed.tls,
                                   TRY(rpc::load_credentials(fixed.tls, rpc::Role::manager)));
  if (arguments.check_only) return {};
  log::set_level(settings.get().log_level);

  const auto claim = TRY(claim_store(private_dir));
  TRY(make_folder(fixed.snapshot.parent_path()));
  const auto database = TRY(open_store(private_dir));
  const auto slurm = TRY(fixed.batch_script.empty() ? batch::open_slurm(fixed.slurm_conf)
                                                    : batch::open_script(fixed.batch_script));

  const SystemClock clock;
  NodeRegistry registry(*database, clock);
  TRY(registry.load());
  Catalog catalog(*database, private_dir / "images");
  Operations operations(*database, registry);
  Reconciler reconciler(*database, registry, catalog, operations, *slurm, settings, domains, clock);
  ShellChanger shells(*database, registry, catalog, *slurm, settings);
  Revocations revocations(*database, registry, credentials);
  TRY(revocations.load());
  AgentCalls agent_calls(registry);
  ImageAudit images(*database, catalog, registry, clock);
  Trials trials(*database, catalog, registry, clock);
  const Manager manager{*database, registry, catalog,     operations, reconciler, shells,
                        *slurm,    settings, agent_calls, images,     trials};
  History history(*database, settings, clock);
  PkiService pki(*database, revocations, credentials);
  UsageService usage(*database, history, settings);

  // From here on threads use all of the above, so this function must not return.
  std::vector<grpc::Service*> services{&pki, &usage};
  for (const auto& domain : domains) services.push_back(&domain->start(domain_context(manager)));
  history.start();
  reconciler.write_snapshot().or_else(abandon_start);
  const rpc::ServerAuth auth{.credentials = [&] { return credentials.current(); },
                             .admit = std::bind_front(&Revocations::admit, &revocations)};
  const auto server = start_server(manager, auth, services).or_else(abandon_start);
  credentials.start(3s);
  reconciler.start();
  shells.start();
  images.start(settings);
  trials.start(settings);
  const rpc::MetricsServer metrics({fixed.metrics_listen, "davitd", {}, [&](Metrics& out) {
                                      measure_cluster(manager, history, out);
                                      credentials.measure(out);
                                      for (const auto& domain : domains) domain->measure(out);
                                    }});

  log::info("davitd {} is listening on {}", version(), fixed.listen);
  serve({.reload =
             [&] {
               return reload_settings(load(), settings).map([&] {
                 registry.revise_all();
                 record_event(*database,
                              {.kind = "manager_reloaded", .message = "read its settings again"});
                 history.trim_soon();
               });
             },
         .probe =
             [&] {
               std::ignore = registry.node("");
               std::ignore = database->transact([](Sql&) { return Result<>(); });
             }});
}

}  // namespace
}  // namespace davit::manager

int main(int argc, char** argv) {
  using namespace davit;
  return exit_status(manager::run(
      begin_service({argv, argv + argc}, "/etc/davit/manager.toml", /*takes_restore=*/true)));
}
