#include "cli/commands/commands.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "cli/framework/selection.h"
#include "davit/v1/query.grpc.pb.h"

namespace davit::cli {
namespace {

struct ExplainJob {
  std::string job;

  void declare(const CommandSpec& command) {
    command.option("job", job, "Its id, as squeue shows it").required().parses_as(parse_job);
  }

  Result<> run(const Arguments& arguments) const {
    const JobName named = TRY(parse_job(job));
    v1::ExplainJobRequest request;
    request.set_job(named.job);
    if (named.array_task) request.set_array_task(*named.array_task);
    const v1::ExplainJobResponse found =
        TRY(call_manager(arguments, &v1::QueryService::Stub::ExplainJob, request));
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
