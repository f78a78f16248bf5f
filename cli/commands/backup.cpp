#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "rpc/backup_file.h"

namespace davit::cli {
namespace {

Result<rpc::BackupSummary> take_backup(const Arguments& arguments, const Path& file) {
  std::error_code ignored;
  const auto found = std::filesystem::symlink_status(file, ignored);
  if (exists(found) && !is_regular_file(found)) return fail("it is not a plain file");
  if (exists(found) && !arguments.force) return fail("it exists; add --force to replace it");
  const Admin admin = TRY(Admin::connect(arguments));
  StagedFile staged =
      TRY(StagedFile::create(file.has_parent_path() ? file.parent_path() : ".", 0600));
  TRY(admin.download_backup(staged));
  const rpc::BackupSummary summary = TRY(rpc::read_backup(staged.path()));
  TRY(staged.commit(file, Survives::power_loss));
  return summary;
}

}  // namespace

Result<> back_up(const Arguments& arguments) {
  const std::string& file = arguments.backup;
  const rpc::BackupSummary backup = TRY(
      about(file, arguments.check_only ? rpc::read_backup(file) : take_backup(arguments, file)));
  print_change(arguments,
               fmt::format("{}: the database of {} and {}, {}", file, format_time(backup.made),
                           counted(backup.images, "image"), format_bytes(backup.size)),
               {{"file", file},
                {"time", unix_ms(backup.made) / 1000},
                {"images", backup.images},
                {"size", backup.size}});
  return {};
}

}  // namespace davit::cli
