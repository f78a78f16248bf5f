// A parser, as both the fuzzer and the unit tests drive it.
#pragma once

#include "common/text.h"
#include "tests/support/scratch.h"

namespace davit::fuzz {

using test::must;

struct Target {
  std::string name;
  // Inputs that the parser accepts.
  Strings (*seeds)();
  // Returns whether the parser accepted the input. It may throw only if a rule is broken.
  bool (*run)(const std::string& input);
};
using Targets = std::vector<Target>;

Targets all_targets();
Targets ckpt_targets();
Targets common_targets();
Targets daemon_targets();
Targets driver_targets();
Targets ib_qos_targets();
Targets image_targets();
Targets lua_targets();
Targets rtc_targets();
Targets slurm_targets();
Targets state_targets();

// Throws unless `rule` holds.
void require(bool holds, const char* rule);
void require_printable(const Strings& texts);

template <class T>
bool accepted(const Result<T>& result) {
  require(result || !result.error().message.empty(), "a refusal gives its cause");
  return result.has_value();
}

// Where `name` lies in this process's scratch folder.
Path scratch_path(const Path& name);
// Writes it there, with the folders above it.
Path put(const Path& name, std::string_view content);
// For an input that names files: without what could lead out of the scratch folder.
std::string confined(std::string input);

// For an input that is two texts.
inline const std::string kBetween = "\n---\n";
std::pair<std::string, std::string> halves(const std::string& input);

// A .bit file of an Artix-7 around these packets.
std::string bit_file(const std::string& packets);
// Whole, compressed and with a second SLR, of a device with four frames.
Strings bit_files();

}  // namespace davit::fuzz
