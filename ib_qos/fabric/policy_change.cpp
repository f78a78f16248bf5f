#include "ib_qos/fabric/policy_change.h"

namespace davit::ib {
namespace {

constexpr const char* kOldPolicyFile = "qos-policy.conf.before";
constexpr const char* kNewPolicyFile = "qos-policy.conf.after";

}  // namespace

Result<PolicyChange> PolicyChange::plan(const SiteFiles& files, const Subnet& subnet,
                                        const Storage& storage) {
  const std::string text = TRY(policy_with(files, subnet, storage));
  if (text == files.policy.text) return PolicyChange();
  return PolicyChange{files.policy.path, files.policy.text, text};
}

Result<> PolicyChange::save(const Path& state_dir) const {
  if (file.empty()) return {};
  TRY(replace_file(state_dir / kOldPolicyFile, before, 0600, Survives::power_loss));
  return replace_file(state_dir / kNewPolicyFile, after, 0600, Survives::power_loss);
}

Result<PolicyChange> PolicyChange::load(const Path& state_dir, const std::string& file) {
  if (file.empty()) return PolicyChange();
  const std::string before = TRY(read_file(state_dir / kOldPolicyFile));
  const std::string after = TRY(read_file(state_dir / kNewPolicyFile));
  return PolicyChange{file, before, after};
}

bool PolicyChange::was_edited() const {
  const std::string text = file.empty() ? "" : read_file(file).value_or("");
  return text != before && text != after;
}

Result<> PolicyChange::write(const std::string& text) const {
  if (file.empty() || read_file(file).value_or("") == text) return {};
  // opensm logs an empty policy as an error at each sweep.
  std::error_code error;
  if (!text.empty() || std::filesystem::is_symlink(file, error))
    return replace_opensm_file(file, text);
  if (std::filesystem::remove(file, error)) return {};
  return fail("cannot remove {}: {}", file, error.message());
}

}  // namespace davit::ib
