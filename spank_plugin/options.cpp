#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "spank_plugin/hooks.h"

namespace davit::plugin {
namespace {

enum OptionIndex { kFirmware, kServiceLevel, kModules, kZone };

// How sbatch and salloc pass an option on to the commands that run under them.
constexpr std::array kInheritedAs{"SLURM_SPANK__SLURM_SPANK_OPTION_davit_fpga_fw",
                                  "SLURM_SPANK__SLURM_SPANK_OPTION_davit_ib_sl",
                                  "SLURM_SPANK__SLURM_SPANK_OPTION_davit_fpga_module",
                                  "SLURM_SPANK__SLURM_SPANK_OPTION_davit_fpga_zone"};

// Values are judged by davit.lua, which knows the valid choices.
int option_given(int index, const char* value, int remote) {
  if (remote == 0 && index == kFirmware) typed_firmware() = value != nullptr ? value : "";
  // sbatch reads the variable after a script's #SBATCH lines. Left alone, it would give the second
  // part of a heterogeneous job the first part's value in place of its own.
  if (remote == 0) ::unsetenv(kInheritedAs.at(index));
  return 0;
}

spank_option option_at(OptionIndex index) {
  const auto make = [&](const char* name, const char* argument, const char* help) {
    return spank_option{const_cast<char*>(name),
                        const_cast<char*>(argument),
                        const_cast<char*>(help),
                        1,
                        index,
                        option_given};
  };
  if (index == kFirmware) {
    return make("fpga-fw", "NAME[@VERSION]",
                "Run on FPGA cards that hold this firmware, or your ./FILE. See: davit fw list");
  }
  if (index == kModules) {
    return make("fpga-module", "A[,B]", "Run on FPGA cards that hold all of these modules");
  }
  if (index == kZone) return make("fpga-zone", "ZONE", "Run on the FPGA cards of this zone");
  return make("ib-sl", "N|CLASS", "Send on this InfiniBand service level. See: davit status");
}

std::optional<std::string> value_of(spank_t spank, OptionIndex index) {
  spank_option option = option_at(index);
  char* value = nullptr;
  if (spank_option_getopt(spank, &option, &value) != ESPANK_SUCCESS) return std::nullopt;
  return value != nullptr ? value : "";
}

Result<> apply_argument(Arguments& arguments, std::string_view word) {
  const std::string_view key = word.substr(0, word.find('='));
  const std::string_view value = word.substr(std::min(key.size() + 1, word.size()));
  if (key == "run_dir") {
    arguments.run_dir = RunDir(value);
  } else if (key == "cgroup_root") {
    arguments.cgroup_root = value;
  } else if (key == "timeout") {
    arguments.timeout = TRY(parse_duration(value));
  } else if (key == "agent_patience") {
    arguments.agent_patience = TRY(parse_duration(value));
  } else {
    return fail(R"(unknown argument "{}")", key);
  }
  return {};
}

}  // namespace

Arguments parse_arguments(std::span<char*> words) {
  Arguments arguments;
  for (const char* word : words) {
    const Result<> applied = apply_argument(arguments, word);
    if (!applied && spank_context() == S_CTX_SLURMD) {
      slurm_error("davit: plugstack.conf: %s", applied.error().message.c_str());
    }
  }
  return arguments;
}

Result<> register_options(spank_t spank) {
  for (const OptionIndex index : {kFirmware, kModules, kZone, kServiceLevel}) {
    spank_option option = option_at(index);
    if (spank_option_register(spank, &option) != ESPANK_SUCCESS) {
      return fail("cannot register --{}", option.name);
    }
  }
  return {};
}

Options given_options(spank_t spank) {
  return {value_of(spank, kFirmware), value_of(spank, kServiceLevel), value_of(spank, kModules),
          value_of(spank, kZone)};
}

void hide_options_from_task(spank_t spank) {
  for (const char* name : kInheritedAs) spank_unsetenv(spank, name);
}

std::string& typed_firmware() {
  static std::string value;
  return value;
}

Result<Path> program_beside_plugin(const char* name) {
  Dl_info self{};
  if (::dladdr(&kInheritedAs, &self) == 0) return fail("{} cannot be found", name);
  std::error_code ignored;
  return std::filesystem::weakly_canonical(self.dli_fname, ignored).parent_path() / name;
}

Result<JobId> job_of(spank_t spank) {
  std::uint32_t id = 0;
  if (spank_get_item(spank, S_JOB_ID, &id) != ESPANK_SUCCESS) return fail("Slurm gave no job id");
  return JobId{id};
}

}  // namespace davit::plugin
