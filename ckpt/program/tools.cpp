#include "ckpt/program/tools.h"

#include <map>

#include "ckpt/program/namespaces.h"

namespace davit::ckpt::program {
namespace {

constexpr const char* kParent = "davit-ckpt-parent";
constexpr const char* kTracker = "davit-card-tracker.so";

}  // namespace

Path Tools::installed() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "ckpt-run";
}

Result<Tools> Tools::set_up(const Path& folder, const Path& from) {
  std::map<std::string, std::string> files{{kParent, TRY(read_file(from / kParent))}};
  if (path_exists(from / kTracker)) files[kTracker] = TRY(read_file(from / kTracker));
  TRY(cover(folder));
  for (const auto& [name, content] : files) TRY(replace_file(folder / name, content, 0700));
  return Tools(folder);
}

Path Tools::parent() const { return folder_ / kParent; }
Path Tools::tracker() const { return folder_ / kTracker; }

Result<> Tools::copy_to(const Path& checkpoint, bool with_tracker) const {
  TRY(replace_file(checkpoint / kParent, TRY(read_file(parent()))));
  if (with_tracker) TRY(replace_file(checkpoint / kTracker, TRY(read_file(tracker()))));
  return {};
}

}  // namespace davit::ckpt::program
