#include "cli/commands/commands.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "rpc/backup_file.h"

namespace davit::cli {
namespace {

Result<rpc::BackupSummary> take_backup(const Arguments& arguments, const Path& file, bool force) {
  std::error_code ignored;
  const auto found = std::filesystem::symlink_status(file, ignored);
  if (exists(found) && !is_regular_file(found)) return fail("it is not a plain file");
  if (exists(found) && !force) return fail("it exists; add --force to replace it");
  const Connection admin = TRY(Connection::open_as_admin(arguments));
  StagedFile staged =
      TRY(StagedFile::create(file.has_parent_path() ? file.parent_path() : ".", 0600));
  TRY(admin.download_backup(staged));
  const rpc::BackupSummary summary = TRY(rpc::read_backup(staged.path()));
  TRY(staged.commit(file, Survives::power_loss));
  return summary;
}

struct BackupCommand {
  std::string file;
  bool force = false;
  bool check_only = false;

  void declare(const CommandSpec& command) {
    command.option("file", file, "For davitd --restore").required();
    command.flag("--force", force, "Replace the file if it exists");
    command.flag("--check", check_only, "Only check the file; needs no cluster");
  }

  Result<> run(const Arguments& arguments) const {
    const rpc::BackupSummary backup =
        TRY(about(file, check_only ? rpc::read_backup(file) : take_backup(arguments, file, force)));
    print_change(arguments,
                 fmt::format("{}: the database of {} and {}, {}", file, format_time(backup.made),
                             counted(backup.images, "image"), format_bytes(backup.size)),
                 {{"file", file},
                  {"time", unix_ms(backup.made) / 1000},
                  {"images", backup.images},
                  {"size", backup.size}});
    return {};
  }
};

}  // namespace

void add_backup_command(const CommandSpec& root) {
  add_command<BackupCommand>(root, "backup", "Copy the manager's database and images to a file");
}

}  // namespace davit::cli
