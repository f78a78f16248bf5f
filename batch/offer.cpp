#include "batch/offer.h"

namespace davit::batch {
namespace {

constexpr std::string_view kCanRunPrefix = "davit_can_";
constexpr std::string_view kLoadedPrefix = "davit_fw_";
constexpr std::string_view kServiceLevelPrefix = "davit_sl_";
constexpr std::string_view kShellPrefix = "davit_shell_";
constexpr std::string_view kZonePrefix = "davit_zone_";

}  // namespace

std::string can_run_feature(const FirmwareId& firmware) {
  return std::string(kCanRunPrefix) + firmware.text();
}

std::string loaded_feature(const FirmwareId& firmware) {
  return std::string(kLoadedPrefix) + firmware.text();
}

bool names_loaded_firmware(std::string_view constraint) {
  return constraint.find(kLoadedPrefix) != std::string_view::npos;
}

std::string with_version(std::string_view constraint, const FirmwareId& from,
                         const FirmwareId& to) {
  std::string changed;
  while (!constraint.empty()) {
    const std::string_view term =
        constraint.substr(0, std::max<std::size_t>(1, constraint.find_first_of("&|()[]")));
    changed += term == can_run_feature(from)  ? can_run_feature(to)
               : term == loaded_feature(from) ? loaded_feature(to)
                                              : std::string(term);
    constraint.remove_prefix(term.size());
  }
  return changed;
}

std::string zone_feature(const std::string& zone) { return std::string(kZonePrefix) + zone; }

std::string shell_feature(const std::string& shell) {
  return std::string(kShellPrefix) + percent_encoded(shell);
}

bool is_firmware_feature(std::string_view feature) {
  return feature.starts_with(kCanRunPrefix) || feature.starts_with(kLoadedPrefix) ||
         feature.starts_with(kShellPrefix);
}

std::string service_level_feature(int level) {
  return fmt::format("{}{}", kServiceLevelPrefix, level);
}

bool is_service_level_feature(std::string_view feature) {
  return feature.starts_with(kServiceLevelPrefix);
}

bool is_own_feature(std::string_view feature) {
  return is_firmware_feature(feature) || feature.starts_with(kZonePrefix) ||
         feature.starts_with(kServiceLevelPrefix);
}

std::set<std::string> own_features(std::string_view list) {
  std::set<std::string> own;
  for (auto& feature : split(list, ",&|()[]")) {
    if (is_own_feature(feature)) own.insert(std::move(feature));
  }
  return own;
}

std::string merge_features(std::string_view list, const std::set<std::string>& own) {
  Strings features = split(list, ",");
  std::erase_if(features, is_own_feature);
  features.insert(features.end(), own.begin(), own.end());
  return join(features, ",");
}

}  // namespace davit::batch
