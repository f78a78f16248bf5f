#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "spank_plugin/hooks.h"
#include "spank_plugin/task_environment.h"

namespace davit::plugin {
namespace {

enum OptionIndex { kFirmware, kModules, kZone, kCardsPerTask, kFresh, kServiceLevel };

struct OptionText {
  const char* name;
  const char* argument;  // Null for a flag.
  const char* help;
};

constexpr auto kOptions = std::to_array<OptionText>(
    {{"fpga-fw", "NAME[@VERSION][:N],...",
      "Run on FPGA cards that hold this firmware, or your ./FILE. See: davit fw list"},
     {"fpga-module", "A[,B]", "Run on FPGA cards that hold all of these modules"},
     {"fpga-zone", "ZONE", "Run on the FPGA cards of this zone. See: davit zone list"},
     {"fpgas-per-task", "N", "Give each task N FPGA cards of its own"},
     {"fpga-fresh", nullptr, "Reload and wipe the FPGA cards, even after a job of your own"},
     {"ib-sl", "N|CLASS", "Send on this InfiniBand service level. See: davit status"}});

// The two ways in which sbatch and salloc pass an option on to the commands that run under them.
std::array<std::string, 2> variables_of(const OptionText& option) {
  std::string name = fmt::format("_SLURM_SPANK_OPTION_davit_{}", option.name);
  std::ranges::replace(name, '-', '_');
  return {"SLURM_SPANK_" + name, name};
}

// Slurm's callback has no place for them.
auto& remembered() {
  static std::array<std::optional<std::string>, kOptions.size()> values;
  return values;
}

// Values are judged by davit.lua, which knows the valid choices.
int option_given(int index, const char* text, int remote) {
  const OptionText& option = kOptions.at(index);
  const std::string value = text != nullptr && option.argument != nullptr ? text : "";
  const std::optional<std::string> earlier = std::exchange(remembered().at(index), value);
  if (remote != 0) return 0;
  // sbatch reads the variable after a script's #SBATCH lines. Left alone, it would give the second
  // part of a heterogeneous job the first part's value in place of its own.
  ::unsetenv(variables_of(option)[0].c_str());
  if (!earlier || *earlier == value) return 0;
  const std::string command_line = read_file("/proc/self/cmdline").value_or("");
  if (!gives_both(split(command_line, {"\0", 1}), option.name, *earlier, value)) return 0;
  slurm_error("davit: --%s is given twice, with different values%s", option.name,
              index == kFirmware ? "; for a card of each, write --fpga-fw=A,B" : "");
  return -1;
}

spank_option option_at(int index) {
  const OptionText& text = kOptions.at(index);
  return {const_cast<char*>(text.name),
          const_cast<char*>(text.argument),
          const_cast<char*>(text.help),
          text.argument != nullptr ? 1 : 0,
          index,
          option_given};
}

Options gather(const std::function<std::optional<std::string>(OptionIndex)>& value) {
  return {value(kFirmware), value(kServiceLevel), value(kModules),
          value(kZone),     value(kCardsPerTask), value(kFresh).has_value()};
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
  } else if (key == "ib_preload") {
    if (value != "yes" && value != "no") return fail("ib_preload must be yes or no");
    arguments.ib_preload = value == "yes";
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
  // A new job that is submitted from salloc's shell asks only for what it names.
  const bool is_new_job =
      spank_context() == S_CTX_ALLOCATOR && std::getenv("SLURM_JOB_ID") != nullptr;
  for (int index = 0; index < std::ssize(kOptions); ++index) {
    for (const std::string& name : variables_of(kOptions.at(index))) {
      if (is_new_job) ::unsetenv(name.c_str());
    }
    spank_option option = option_at(index);
    if (spank_option_register(spank, &option) != ESPANK_SUCCESS) {
      return fail("cannot register --{}", option.name);
    }
  }
  return {};
}

Options given_options(spank_t spank) { return gather(std::bind_front(value_of, spank)); }

Options remembered_options() {
  return gather([](OptionIndex index) { return remembered().at(index); });
}

Result<> mark_job_without_options(spank_t spank, const Arguments& /*arguments*/) {
  // Without the mark the prolog only takes longer.
  if (spank_remote(spank) == 0 && remembered_options() == Options())
    spank_job_control_setenv(spank, "DAVIT_NO_OPTIONS", "1", 1);
  return {};
}

// A job can inherit the mark from the one that submitted it.
bool is_marked_without_options(spank_t spank) {
  return std::getenv("SPANK_DAVIT_NO_OPTIONS") != nullptr && given_options(spank) == Options();
}

Result<> note_job_signal(spank_t spank, const Arguments& /*arguments*/) {
  if (spank_context() != S_CTX_ALLOCATOR) return {};
  const char* usual = std::getenv("SBATCH_SIGNAL");
  const std::string signal =
      option_value(split(read_file("/proc/self/cmdline").value_or(""), {"\0", 1}), "--signal")
          .value_or(usual != nullptr ? usual : "");
  // A job must not inherit that of the one which submitted it.
  if (!signal.empty() || std::getenv("SLURM_SPANK_DAVIT_SIGNAL") != nullptr) {
    spank_job_control_setenv(spank, "DAVIT_SIGNAL", signal.c_str(), 1);
  }
  return {};
}

void hide_options_from_task(spank_t spank) {
  for (const OptionText& option : kOptions) spank_unsetenv(spank, variables_of(option)[0].c_str());
}

Result<Path> program_beside_plugin(const char* name) {
  Dl_info self{};
  if (::dladdr(&kOptions, &self) == 0) return fail("{} cannot be found", name);
  std::error_code ignored;
  return std::filesystem::weakly_canonical(self.dli_fname, ignored).parent_path() / name;
}

Result<JobId> job_of(spank_t spank) {
  std::uint32_t id = 0;
  if (spank_get_item(spank, S_JOB_ID, &id) != ESPANK_SUCCESS) return fail("Slurm gave no job id");
  return JobId{id};
}

Result<StepId> step_of(spank_t spank) {
  StepId id{TRY(job_of(spank))};
  if (spank_get_item(spank, S_JOB_STEPID, &id.step) == ESPANK_SUCCESS) return id;
  return fail("Slurm gave no step id");
}

std::string task_variable(spank_t spank, const char* name) {
  for (int size = 256;; size *= 4) {
    std::vector<char> value(size);
    const spank_err_t status = spank_getenv(spank, name, value.data(), size);
    if (status != ESPANK_NOSPACE) return status == ESPANK_SUCCESS ? value.data() : "";
  }
}

bool is_heterogeneous(spank_t spank) { return !task_variable(spank, "SLURM_HET_SIZE").empty(); }

}  // namespace davit::plugin
