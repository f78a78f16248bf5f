#include "daemon/api/privacy.h"

#include <set>

namespace davit::manager {
namespace {

v1::Access access_to(const v1::Limits& limits, const Viewer& viewer, bool enforces_accounts) {
  const bool open = limits.accounts().empty() && limits.groups().empty();
  const auto is_own = [&](const std::string& group) { return contains(viewer.groups, group); };
  if (open || std::ranges::any_of(limits.groups(), is_own)) return v1::ACCESS_GRANTED;
  return enforces_accounts && !limits.accounts().empty() ? v1::ACCESS_BY_ACCOUNT
                                                         : v1::ACCESS_DENIED;
}

void hide_contents(v1::Firmware& firmware) {
  firmware.clear_contents();
  firmware.clear_images();
  firmware.clear_lost();
  firmware.clear_has_shell();
}

void hide_others_work(v1::Node& node, uid_t user) {
  for (v1::Card& card : *node.mutable_cards()) {
    if (card.reason().starts_with("held open by ")) card.set_reason("held open by a process");
    if (!card.has_job() || card.user() == user) continue;
    card.clear_job();
    card.clear_user();
    card.clear_firmware();
    card.clear_uuid();
    card.clear_slots();
  }
}

}  // namespace

void redact(v1::GetClusterResponse& cluster, const Viewer& viewer, const SiteRules::Values& rules) {
  std::set<std::string> closed;
  for (v1::Firmware& firmware : *cluster.mutable_catalog()) {
    firmware.set_access(access_to(firmware.limits(), viewer, rules.enforces_accounts));
    if (firmware.access() != v1::ACCESS_DENIED) continue;
    closed.insert(firmware.id().name());
    hide_contents(firmware);
  }
  if (viewer.user == 0) return;
  if (rules.private_nodes) {
    cluster.clear_nodes();
    cluster.clear_problems();
    cluster.set_nodes_hidden(true);
  }
  for (v1::Node& node : *cluster.mutable_nodes()) {
    if (rules.private_jobs) hide_others_work(node, viewer.user);
    for (v1::Card& card : *node.mutable_cards()) {
      if (!closed.contains(card.firmware().name())) continue;
      card.clear_uuid();
      card.clear_slots();
    }
  }
}

}  // namespace davit::manager
