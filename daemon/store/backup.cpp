#include "daemon/store/backup.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/os/service.h"
#include "daemon/fpga/operation_steps.h"
#include "daemon/fpga/shells/store.h"
#include "daemon/store/carry_over.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

namespace fs = std::filesystem;

// What was under way at the time of the backup may long be over. Doing it again would flash and
// reboot nodes that nobody has asked for.
void cancel_unfinished_work(Sql& sql) {
  const std::string why(kCancelledByRestore);
  for (const ShellChange& change : read_shell_changes(sql)) {
    if (change.stage >= Stage::lifting) continue;
    ShellChange cancelled = change;
    cancelled.stage = Stage::lifting;
    cancelled.outcome = Stage::cancelled;
    cancelled.detail = why;
    update_shell_change(sql, change, cancelled);
  }
  for (auto row = sql.query("SELECT id FROM operations"); row.executeStep();) {
    skip_open_steps(sql, row.getColumn(0).getInt64(), why);
  }
}

// Brings the unpacked backup up to this release and to the present.
Result<> adapt_unpacked(const Path& unpacked, const Path& old_database, const Path& snapshot,
                        WallTime made) {
  const auto database = TRY(Database::open(unpacked / rpc::kDatabaseMember));
  return database->transact([&](Sql& sql) {
    cancel_unfinished_work(sql);
    const Strings losses = carry_over(old_database, sql);
    if (!losses.empty()) carry_over_snapshot(read_file(snapshot).value_or(""), sql);
    for (const std::string& loss : losses) {
      record_event(sql, {.level = log::Level::warning, .kind = "restored", .message = loss});
    }
    record_event(sql, {.level = log::Level::warning,
                       .kind = "restored",
                       .message = "restored the backup of " + format_time(made)});
    return Result<>();
  });
}

Result<> sync_folder(const Path& folder) {
  const Fd fd = TRY(open_file(folder, O_RDONLY | O_DIRECTORY));
  if (::fsync(fd.get()) != 0) return fail_errno("cannot write {}", folder.native());
  return {};
}

// By links, so that the store stays whole and no space is needed.
Result<Path> set_store_aside(const Path& store) {
  std::string name = store / fmt::format("replaced-{}-XXXXXX", format_time(wall_now()));
  if (::mkdtemp(name.data()) == nullptr) return fail_errno("cannot create {}", name);
  Path aside = name;
  TRY(make_folder(aside / "images"));
  std::vector<Path> files = list_folder(store / "images");
  for (const Path& file : list_folder(store)) {
    if (file.filename().native().starts_with(rpc::kDatabaseMember)) files.push_back(file);
  }
  for (const Path& file : files) {
    const Path link = aside / file.lexically_relative(store);
    if (::link(file.c_str(), link.c_str()) != 0) return fail_errno("cannot keep {}", file.native());
  }
  for (const Path& folder : {aside / "images", aside, store}) TRY(sync_folder(folder));
  return aside;
}

// Images are named by their content, so they harm no database. Renaming that is the one step that
// decides.
Result<> move_into_store(const Path& unpacked, const Path& store) {
  const auto move = [&](const Path& file) -> Result<> {
    const Path target = store / file.lexically_relative(unpacked);
    if (::rename(file.c_str(), target.c_str()) == 0) return {};
    return fail_errno("cannot write {}", target.native());
  };
  for (const Path& image : list_folder(unpacked / "images")) TRY(move(image));
  TRY(sync_folder(store / "images"));
  // SQLite would play the old database's journal into the new one.
  remove_file(store / fmt::format("{}-journal", rpc::kDatabaseMember));
  TRY(sync_folder(store));
  TRY(move(unpacked / rpc::kDatabaseMember));
  return sync_folder(store);
}

Result<> restore_through(const Path& unpacked, const Path& file, const Path& store,
                         const Path& snapshot) {
  const Path database = store / rpc::kDatabaseMember;
  TRY(make_folder(unpacked / "images"));
  const rpc::BackupSummary backup = TRY(about(file.native(), rpc::read_backup(file, unpacked)));
  TRY(about(file.native(), adapt_unpacked(unpacked, database, snapshot, backup.made)));
  if (path_exists(database) || !list_folder(store / "images").empty()) {
    Path aside = TRY(set_store_aside(store));
    log::info("the earlier state is kept in {}", aside.native());
  }
  return move_into_store(unpacked, store);
}

}  // namespace

Result<std::unique_ptr<Database>> open_store(const Path& store) {
  const auto with_remedy = [store](const std::string& cause) {
    return fail(ErrorKind::invalid,
                "{}; restore a backup with `davitd --restore FILE --force`, or move {} away to "
                "begin with no "
                "firmware, limits, drains or revocations",
                cause, store.native());
  };
  const Path file = store / rpc::kDatabaseMember;
  const bool was_used =
      !list_folder(store / "images").empty() || path_exists(file.native() + "-journal");
  if (was_used && !path_exists(file)) return with_remedy(file.native() + " is missing");
  auto database = Database::open(file);
  if (!database && database.error().kind == ErrorKind::invalid)
    return with_remedy(database.error().message);
  if (database) {
    (*database)->on_damage(
        [=](const Error& error) { abandon_start(with_remedy(error.message).value()); });
  }
  return database;
}

Result<> write_backup(Database& database, Catalog& catalog, const std::string& actor,
                      const rpc::BackupWriter::Sink& sink) {
  std::string copy;
  const auto images = TRY(catalog.open_all([&]() -> Result<> {
    copy = TRY(database.copy());
    return {};
  }));
  rpc::BackupWriter writer(sink);
  TRY(writer.add_database(copy, wall_now()));
  for (const auto& [digest, file] : images) TRY(writer.add_image(digest, file));
  TRY(writer.finish());
  record_event(database, {.kind = "backup",
                          .actor = actor,
                          .message = "took a backup with " + counted(images.size(), "image")});
  return {};
}

Result<> restore_backup(const Path& file, const Path& store, bool force, const Path& snapshot) {
  if (!force && path_exists(store / rpc::kDatabaseMember)) {
    return fail(ErrorKind::conflict, "{} has a database; add --force to set it aside and restore",
                store.native());
  }
  const Path unpacked = store / "restoring";
  std::error_code ignored;
  fs::remove_all(unpacked, ignored);
  Result<> restored = restore_through(unpacked, file, store, snapshot);
  fs::remove_all(unpacked, ignored);
  return restored;
}

}  // namespace davit::manager
