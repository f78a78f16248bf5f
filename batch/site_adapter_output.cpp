#include "batch/site_adapter_output.h"

#include "batch/gres.h"
#include "common/hostlist.h"

namespace davit::batch {
namespace {

using Record = std::map<std::string, std::string>;

// KEY=VALUE words. The first of a key counts, and a reason runs to the end of its line.
Record parse_record(std::string_view line) {
  constexpr std::string_view kReason = " reason=";
  const std::size_t reason = line.find(kReason);
  Record record;
  if (reason != std::string_view::npos)
    record["reason"] = trim(line.substr(reason + kReason.size()));
  for (const std::string& word : split(line.substr(0, reason), " \t")) {
    const std::size_t equals = word.find('=');
    if (equals != std::string::npos)
      record.emplace(word.substr(0, equals), word.substr(equals + 1));
  }
  return record;
}

}  // namespace

Result<Job> parse_job_line(std::string_view line, const std::string& node) {
  Record record = parse_record(line);
  using enum Job::State;
  const std::map<std::string, Job::State> states{
      {"pending", pending}, {"running", running}, {"ending", ending}, {"ended", ended}};
  const auto id = parse_integer<std::uint32_t>(record["id"]);
  const auto user = parse_integer<uid_t>(record["uid"]);
  if (!id || !user || !states.contains(record["state"])) {
    return fail("the batch script gave a job without a valid id, uid and state");
  }
  Job job{.id = JobId{*id},
          .run = parse_integer<std::uint32_t>(record["run"]).value_or(0),
          .user = *user,
          .state = states.at(record["state"]),
          .account = record["account"],
          .nodes = expand_hostlist(record["nodes"]).value_or(Strings())};
  job.on_node = contains(job.nodes, node);
  job.card_request = {record["fw"], record["modules"],
                      parse_integer<int>(record["cards"]).value_or(0)};
  return job;
}

Node parse_node_line(std::string_view line) {
  Record record = parse_record(line);
  const bool busy = record["state"] == "busy";
  const bool drained = record["drained"] == "yes";
  return {.name = printable(record["name"]),
          .state = !drained ? printable(record["state"])
                   : busy   ? "draining"
                            : "drained",
          .down = record["state"] == "down",
          .drained = drained,
          .reason = printable(record["reason"]),
          .offer = {own_features(record["features"]), cards_in(record["cards"])},
          .busy = busy};
}

}  // namespace davit::batch
