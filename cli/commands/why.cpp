#include "cli/commands/commands.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "davit/v1/query.grpc.pb.h"

namespace davit::cli {
namespace {

// As squeue prints them: 7, 7_3, 7_[4-9] and 7+1.
Result<v1::ExplainJobRequest> parse_job(const std::string& text) {
  const std::size_t mark = std::min(text.find_first_of("_+"), text.size());
  const std::string rest = text.substr(std::min(mark + 1, text.size()));
  const auto job = parse_integer<std::uint32_t>(text.substr(0, mark));
  const auto part = parse_integer<std::uint32_t>(rest);
  if (!job || (mark < text.size() && !part && !rest.starts_with('['))) {
    return fail(ErrorKind::invalid, R"("{}" is not a job's id, such as 7 or 7_3)", printable(text));
  }
  v1::ExplainJobRequest request;
  // The parts of a heterogeneous job have ids in a row.
  request.set_job(*job + (part && text[mark] == '+' ? *part : 0));
  if (part && text[mark] == '_') request.set_array_task(*part);
  return request;
}

struct ExplainJob {
  std::string job;

  void declare(const CommandSpec& command) {
    command.option("job", job, "Its id, as squeue shows it").required().parses_as(parse_job);
  }

  Result<> run(const Arguments& arguments) const {
    const v1::ExplainJobResponse found =
        TRY(call_manager(arguments, &v1::QueryService::Stub::ExplainJob, TRY(parse_job(job))));
    const std::string summary = fmt::format("Job {} {}.", job, found.summary());
    if (arguments.json) {
      print_json({{"cause", found.cause()},
                  {"summary", summary},
                  {"details", to_strings(found.details())},
                  {"remedy", null_if_empty(found.remedy())}});
      return {};
    }
    fmt::print("{}\n", printable(summary));
    for (const std::string& detail : found.details()) fmt::print("  {}\n", printable(detail));
    if (!found.remedy().empty()) fmt::print("{}\n", printable(found.remedy()));
    return {};
  }
};

}  // namespace

void add_why_command(const CommandSpec& root) {
  add_command<ExplainJob>(root, "why", "Say what a job waits for, or what it failed on");
}

}  // namespace davit::cli
