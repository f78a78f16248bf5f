#include "spank_plugin/task_environment.h"

#include "common/model/card_environment.h"
#include "common/model/service_level.h"

namespace davit::plugin {
namespace {

Failure not_the_jobs(std::string_view option, const std::string& asked, const std::string& given) {
  return fail(ErrorKind::invalid,
              "this step asks for --{}={}, but its job was given {}; "
              "give the option to sbatch or salloc",
              option, asked.substr(0, 130), given.empty() ? "none" : given);
}

// The user's own stay first, since some must be.
std::string with_preload(const std::string& list, const Path& preload) {
  Strings files = split(list, " :");
  const auto inherited =
      std::erase_if(files, [](const Path& file) { return file.filename() == kPreloadName; });
  if (inherited == 0 && preload.empty()) return list;
  if (!preload.empty()) files.push_back(preload);
  return join(files, ":");
}

}  // namespace

bool gives_both(const Strings& words, std::string_view option, const std::string& one,
                const std::string& other) {
  const std::string spelled = fmt::format("--{}", option);
  Strings values;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == ":") values.clear();
    if (*word == spelled && word + 1 != words.end()) values.push_back(word[1]);
    if (word->starts_with(spelled + "=")) values.push_back(word->substr(spelled.size() + 1));
    if (contains(values, one) && contains(values, other)) return true;
  }
  return false;
}

Result<Strings> cards_named(const JobFile& job, const std::string& firmware) {
  Strings names = split(firmware, ",");
  for (std::string& name : names) name.erase(std::min(name.find(':'), name.size()));
  if (firmware.find('/') != std::string::npos) names = {Path(firmware).filename()};

  Strings cards;
  Strings held;
  for (std::size_t position = 0; position < job.cards.size(); ++position) {
    const FirmwareId id = image_on(job, position).firmware;
    if (contains(names, id.name) || contains(names, id.text()))
      cards.push_back(job.cards[position]);
    if (!id.name.empty() && !contains(held, id.text())) held.push_back(id.text());
  }
  const auto is_held = [&](const std::string& name) {
    return std::ranges::any_of(
        held, [&](const std::string& one) { return one == name || one.starts_with(name + "@"); });
  };
  if (!cards.empty() && std::ranges::all_of(names, is_held)) return cards;
  return not_the_jobs("fpga-fw", firmware, join(held, ","));
}

Result<> check_step_options(const JobFile& job, const std::optional<std::string>& firmware,
                            const std::optional<std::string>& service_level) {
  if (firmware) TRY(cards_named(job, *firmware));
  if (service_level &&
      !(job.service_level && (*service_level == job.service_class ||
                              parse_integer<int>(*service_level) == job.service_level))) {
    return not_the_jobs("ib-sl", *service_level, job.service_class);
  }
  return {};
}

std::vector<Variable> task_environment(const JobFile& job,
                                       const std::function<std::string(const char*)>& inherited,
                                       const Path& preload) {
  std::vector<Variable> variables;
  // The first name is Davit's own, and shows what another job gave to all of them.
  const auto give = [&](std::span<const char* const> names, std::optional<int> value) {
    const std::string other_jobs = inherited(names.front());
    for (const char* name : names) {
      if (value) {
        variables.push_back({name, std::to_string(*value)});
      } else if (!other_jobs.empty() && inherited(name) == other_jobs) {
        variables.push_back({name, std::nullopt});
      }
    }
  };
  give(kServiceLevelVariables, job.service_level);
  // 0 is no mark, so it leaves the libraries' and the host's own defaults in force.
  const int tos = job.service_level ? job.tos.value_or(default_tos(*job.service_level)) : 0;
  give(kTypeOfServiceVariables, tos == 0 ? std::nullopt : std::optional(tos));

  const bool marks = job.service_level && inherited("DAVIT_IB_PRELOAD") != "0";
  const std::string before = inherited("LD_PRELOAD");
  const std::string after = with_preload(before, marks ? preload : Path());
  if (after != before)
    variables.push_back({"LD_PRELOAD", after.empty() ? std::nullopt : std::optional(after)});
  return variables;
}

}  // namespace davit::plugin
