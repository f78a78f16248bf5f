#include "batch/job_signal.h"

#include <csignal>
#include <cstring>

namespace davit::batch {

Result<JobSignal> JobSignal::parse(std::string_view text) {
  const std::string lower = lowercase(text.substr(0, text.find('@')));
  const std::size_t colon = lower.find(':');
  const std::string name = lower.substr(colon + 1);
  JobSignal signal{.to_script = colon != std::string::npos && lower.find('b') < colon};
  for (signal.number = 1; signal.number < NSIG; ++signal.number) {
    const std::string known = lowercase(signal.name());
    const bool matches =
        name == known || "sig" + name == known || parse_integer<int>(name) == signal.number;
    // With this one Slurm would cancel the job.
    if (matches && signal.number != SIGKILL) return signal;
  }
  return fail(ErrorKind::invalid,
              R"("{}" is no signal that a job can catch, such as USR1 or B:TERM)", printable(text));
}

std::string JobSignal::name() const {
  const char* abbreviation = ::sigabbrev_np(number);
  return abbreviation != nullptr ? fmt::format("SIG{}", abbreviation)
                                 : fmt::format("signal {}", number);
}

std::string signal_in_script(std::string_view script) {
  Strings words;
  for (const std::string& line : split(script, "\r\n")) {
    if (!trim(line).empty() && !trim(line).starts_with('#')) break;
    if (!line.starts_with("#SBATCH")) continue;
    std::string options = line.substr(0, line.find('#', 1));
    std::erase_if(options, [](char letter) { return letter == '"' || letter == '\''; });
    std::ranges::move(split(options, " \t"), std::back_inserter(words));
  }
  return option_value(words, "--signal").value_or("");
}

}  // namespace davit::batch
