#include "daemon/api/firmware_changes.h"

#include "daemon/api/administration.h"
#include "daemon/fpga/catalog_tables.h"
#include "daemon/slurm/job_moves.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

Strings await_catalog(const Manager& manager) {
  Strings nodes;
  manager.registry.visit([&](const Node& node) { nodes.push_back(node.name); });
  Strings warnings = await_agents(manager, nodes);
  if (const Result<> written = manager.reconciler.write_snapshot(); !written) {
    warnings.push_back("submissions do not see the change yet: " + written.error().message);
  }
  return warnings;
}

Strings announce_catalog(const Manager& manager) {
  manager.registry.revise_all();
  return await_catalog(manager);
}

// Accounts that the firmware has already may stay, so that its package can still be synced.
Result<> check_accounts_count(const Manager& manager, const std::string& name,
                              const Limits& limits) {
  const Limits present = TRY(
      manager.database.transact([&](Sql& sql) { return Result<Limits>(read_limits(sql, name)); }));
  if (std::ranges::all_of(limits.accounts,
                          [&](auto& account) { return contains(present.accounts, account); })) {
    return {};
  }
  const auto controller =
      about("cannot tell whether Slurm enforces accounts", manager.batch.controller());
  if (TRY(controller).enforces_accounts) return {};
  return fail(ErrorKind::conflict,
              "a user can name any account here, so accounts cannot keep {} private; limit it to "
              "groups, or set AccountingStorageEnforce=associations",
              name);
}

void move_queued_jobs(const Manager& manager, const Firmware& to, const std::string& actor,
                      VersionChange& change) {
  const auto jobs = manager.batch.jobs();
  if (!jobs) {
    change.warnings.push_back("queued jobs keep their versions: " + jobs.error().message);
    return;
  }
  const std::vector<JobMove> moves = moves_to(to, *jobs, shells_within_reach(manager));
  const Strings failures = move_jobs(manager.batch, manager.database, moves);
  change.moved_jobs = static_cast<int>(moves.size() - failures.size());
  if (!failures.empty()) {
    change.warnings.push_back(
        fmt::format("could not move {}, such as {}", counted(failures.size(), "job"), failures[0]));
  }
  if (change.moved_jobs == 0) return;
  record_event(manager.database,
               {.kind = "jobs_moved",
                .actor = actor,
                .message = fmt::format("moved {} to {}", counted(change.moved_jobs, "queued job"),
                                       to.id.text())});
}

}  // namespace

std::vector<fpga::Shell> shells_within_reach(const Manager& manager) {
  return shells_within_reach(manager.registry, manager.settings.get().zones);
}

bool runs_on_any(const Firmware& firmware, std::span<const fpga::Shell> shells) {
  return std::ranges::any_of(
      shells, [&](const fpga::Shell& shell) { return firmware.image_for(shell) != nullptr; });
}

Result<FirmwareOutcome> add_firmware(const Manager& manager, const Catalog::Addition& addition,
                                     bool more_follow) {
  if (addition.limits) TRY(check_accounts_count(manager, addition.id.name, *addition.limits));
  FirmwareOutcome outcome;
  outcome.added = TRY(manager.catalog.add(addition));
  const Firmware& added = outcome.added.firmware;
  bool changed = outcome.added.changed;
  for (const std::string& digest : digests_of(added)) {
    if (!manager.catalog.is_lost(digest)) continue;
    manager.images.verify(digest);
    changed = true;
  }
  // Each announcement has every node write to Slurm, so a sync makes as few as it can.
  if (changed) manager.reconciler.announce_catalog_soon();
  if (!more_follow) {
    outcome.warnings = manager.reconciler.take_announcement() || !addition.synced
                           ? announce_catalog(manager)
                           : await_catalog(manager);
  }
  if (!runs_on_any(added, shells_within_reach(manager))) {
    outcome.warnings.push_back(
        fmt::format("no card has a shell for {}, so jobs cannot use it yet", added.id.text()));
  }
  if (addition.limits && *addition.limits != added.limits) {
    outcome.warnings.push_back(
        fmt::format("{0} stays only for {1}; to admit others: davit fw limit {0}", added.id.name,
                    added.limits.text()));
  }
  return outcome;
}

Result<FirmwareId> remove_firmware(const Manager& manager, const FirmwareId& id,
                                   const std::string& actor) {
  const std::vector<Firmware> versions = TRY(versions_of(TRY(manager.catalog.list()), id.name));
  if (id.version.empty() && versions.size() > 1) {
    return fail(ErrorKind::invalid, "{} has {} versions; name one, as in {}", id.name,
                versions.size(), versions.back().id.text());
  }
  FirmwareId removed = id.version.empty() ? versions[0].id : TRY(find_firmware(versions, id)).id;
  const auto jobs = TRY(about("cannot tell whether jobs need it", manager.batch.jobs()));
  if (const std::vector<JobId> users = jobs_using(jobs, removed); !users.empty()) {
    return fail(ErrorKind::conflict,
                "{0} is needed by {1}, such as job {2}; wait, or cancel them, or close it to new "
                "jobs with: davit fw retire {0}",
                removed.text(), counted(users.size(), "job"), number(users[0]));
  }
  TRY(manager.catalog.remove(removed, actor));
  log::if_failed(manager.reconciler.write_snapshot());
  announce_catalog(manager);
  return removed;
}

Result<Strings> limit_firmware(const Manager& manager, const std::string& name,
                               const Limits& limits, const std::string& actor) {
  TRY(check_accounts_count(manager, name, limits));
  TRY(manager.catalog.limit(name, limits, actor));
  Strings warnings = announce_catalog(manager);
  for (const std::string& group : limits.groups) {
    if (const auto found = find_group(group); !found) warnings.push_back(found.error().message);
  }
  return warnings;
}

Result<VersionChange> promote_firmware(const Manager& manager, const FirmwareId& id,
                                       bool move_queued, const std::string& actor) {
  TRY(manager.catalog.promote(id, actor));
  const Firmware promoted = TRY(find_firmware(TRY(manager.catalog.list()), id));
  VersionChange change{.current = promoted.id.version, .warnings = announce_catalog(manager)};
  if (move_queued) move_queued_jobs(manager, promoted, actor, change);
  return change;
}

Result<VersionChange> retire_firmware(const Manager& manager, const FirmwareId& id,
                                      const std::string& actor) {
  TRY(manager.catalog.retire(id, actor));
  log::if_failed(manager.reconciler.write_snapshot());
  const auto current = find_firmware(TRY(manager.catalog.list()), {id.name});
  return VersionChange{.current = current ? current->id.version : "",
                       .warnings = announce_catalog(manager)};
}

Result<Operation> roll_back_operation(const Manager& manager, std::int64_t id,
                                      const Operations::Terms& terms, Strings& notes) {
  const auto reversal = TRY(manager.operations.plan_reversal(id, TRY(manager.catalog.list())));
  if (reversal) {
    const VersionChange change =
        TRY(promote_firmware(manager, reversal->restored, /*move_queued=*/true, terms.actor));
    notes = change.warnings;
    notes.push_back(fmt::format("{} is current again; {} moved to it", reversal->restored.text(),
                                counted(change.moved_jobs, "queued job")));
  }
  return manager.operations.roll_back(id, TRY(manager.catalog.list()), reversal, terms);
}

}  // namespace davit::manager
