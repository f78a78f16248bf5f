#include "batch/script.h"
#include "batch/slurm.h"
#include "common/layout.h"
#include "common/service.h"
#include "daemon/site.h"

namespace davit::manager {
namespace {

Parts make_parts() {
  Parts parts;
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

Result<> run(const ServiceArguments& arguments) {
  const Parts parts = make_parts();
  const auto load = [&] {
    return load_with_parts(parts, [&](auto more) { return load_settings(arguments.config, more); });
  };
  Shared<Settings> settings(TRY(load()));
  const FixedSettings fixed = settings.get().fixed;
  const rpc::Credentials credentials = TRY(rpc::load_credentials(fixed.tls, rpc::Role::manager));
  if (arguments.check_only) return {};
  log::set_level(settings.get().log_level);

  // The folder itself stays open, for slurmctld reads the snapshot there.
  const Path private_dir = fixed.state_dir / "store";
  TRY(make_folder(private_dir, 0700));
  TRY(make_folder(private_dir / "images"));
  TRY(make_folder(fixed.snapshot.parent_path()));
  const Fd lock = TRY(lock_folder(private_dir));
  const auto database = TRY(Database::open(private_dir / "davit.db"));
  const auto slurm = TRY(fixed.batch_script.empty() ? batch::open_slurm(fixed.slurm_conf)
                                                    : batch::open_script(fixed.batch_script));

  Registry registry(*database);
  TRY(registry.load());
  Catalog catalog(*database, private_dir / "images");
  Operations operations(*database, registry);
  Reconciler reconciler(*database, registry, catalog, operations, *slurm, settings, parts);
  ShellChanger shells(*database, registry, catalog, *slurm, settings);
  CallTable calls;
  const Manager manager{*database, registry, catalog,  operations, reconciler,
                        shells,    *slurm,   settings, calls};
  TRY(start_parts(manager, parts, calls));
  TRY(reconciler.write_snapshot());
  const auto server = TRY(start_server(manager, credentials));
  reconciler.start();
  shells.start();

  log::info("davitd {} is listening on {}", version(), fixed.listen);
  serve({.reload =
             [&] { return reload_settings(load(), settings).map([&] { registry.revise_all(); }); },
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
  return exit_status(manager::run(begin_service({argv, argv + argc}, "/etc/davit/manager.toml")));
}
