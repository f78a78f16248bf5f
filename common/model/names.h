#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"

namespace davit {

enum class JobId : std::uint32_t {};
inline std::uint32_t number(JobId job) { return static_cast<std::uint32_t>(job); }

struct FirmwareId {
  std::string name;
  std::string version;  // Empty means the current one.

  // Reads NAME[@VERSION].
  static Result<FirmwareId> parse(std::string_view text);
  std::string text() const { return version.empty() ? name : name + "@" + version; }
  bool operator==(const FirmwareId&) const = default;
};

// Names end up in Slurm's features, in file names and in certificates, so they are held to
// letters, digits, '_', '.' and '-'. `what` says in the error what is being named.
Result<> check_name(std::string_view what, std::string_view name);
// Digests are used as file names, so check those that come from outside.
Result<> check_digest(std::string_view text);

}  // namespace davit
