#include "cli/fpga/state_commands.h"

#include <fcntl.h>

#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "common/ipc/agent_calls.h"
#include "fpga/state/map_maker.h"

namespace davit::cli {
namespace {

// The job's cards on this node that have state.
struct JobCards {
  RunDir run_dir;
  std::uint32_t job = 0;
  std::uint32_t count = 0;

  template <class Method>
  auto call(const Method& method, std::uint32_t card, const Fd& file = {}) const {
    return call_agent(run_dir, method, {JobId{job}, card, own_step(JobId{job})}, now() + 1h, file);
  }
};

Result<JobCards> find_job_cards(const Arguments& arguments, const CardStateOptions& options) {
  const char* own_job = std::getenv("SLURM_JOB_ID");
  const auto job =
      options.job ? options.job : parse_integer<std::uint32_t>(own_job == nullptr ? "" : own_job);
  if (!job) return fail("run this inside a job, or on its node with --job");
  JobCards cards{TRY(agent_run_dir(arguments)), *job};
  cards.count = TRY(cards.call(local::kCountStateCards, 0)).cards;
  if (cards.count > 0) return cards;
  return fail("job {} has no card on this node whose firmware has a state map", *job);
}

Result<std::uint32_t> chosen_card(const JobCards& cards, const CardStateOptions& options) {
  if (options.card || cards.count == 1) return options.card.value_or(0);
  return fail("job {} has {} cards here; choose one with --card, from 0", cards.job, cards.count);
}

}  // namespace

Result<> make_state_map(const Arguments& arguments, const StateMapOptions& options) {
  std::error_code absent;
  for (const std::string& input : {options.cells, options.locations, options.windows}) {
    if (std::filesystem::equivalent(input, options.out, absent))
      return fail("--out would replace {}, which is an input", input);
  }
  const auto [map, warnings] = TRY(fpga::add_state_map(
      {options.image, options.cells, options.locations, options.windows}, options.out));
  print_change(arguments,
               fmt::format("wrote {}, with {} in {} and {} in {}", printable(options.out),
                           counted(map.bit_count(), "bit"), counted(map.frames.size(), "frame"),
                           format_bytes(map.window_bytes()), counted(map.windows.size(), "window")),
               {{"bits", map.bit_count()},
                {"frames", map.frames.size()},
                {"windows", map.windows.size()},
                {"window_bytes", map.window_bytes()}},
               warnings);
  return {};
}

Result<> snapshot_card(const Arguments& arguments, const CardStateOptions& options) {
  const JobCards cards = TRY(find_job_cards(arguments, options));
  const std::uint32_t card = TRY(chosen_card(cards, options));
  // An earlier snapshot of that name stays until this one is whole.
  StagedFile staged = TRY(StagedFile::create(absolute(Path(options.file)).parent_path(), 0600));
  const auto answer =
      TRY(cards.call(local::kSnapshotCard, card, TRY(open_file(staged.path(), O_WRONLY))));
  TRY(staged.commit(options.file, Survives::power_loss));
  const Duration stopped(answer.stopped_ms);
  print_change(arguments,
               fmt::format("wrote {}; the design stood for {}", printable(options.file),
                           format_duration(stopped)),
               {{"job", cards.job}, {"card", card}, {"stopped_ms", stopped.count()}});
  return {};
}

Result<> restore_card(const Arguments& arguments, const CardStateOptions& options) {
  const JobCards cards = TRY(find_job_cards(arguments, options));
  const std::uint32_t card = TRY(chosen_card(cards, options));
  const Fd file = TRY(open_file(options.file, O_RDONLY | O_NONBLOCK));
  TRY(about(options.file, cards.call(local::kRestoreCard, card, file)));
  print_change(arguments, "restored " + printable(options.file),
               {{"job", cards.job}, {"card", card}});
  return {};
}

Result<> self_test_cards(const Arguments& arguments, const CardStateOptions& options) {
  const JobCards cards = TRY(find_job_cards(arguments, options));
  Table table({"CARD", "RESULT", "CAUSE"});
  Json json = Json::array();
  std::uint32_t failed = 0;
  const std::uint32_t first = options.card.value_or(0);
  for (std::uint32_t i = 0; i < (options.card ? 1 : cards.count); ++i) {
    const auto tested = cards.call(local::kSelfTestCard, first + i);
    const std::string cause = tested ? "" : tested.error().message;
    failed += tested ? 0 : 1;
    table.add({std::to_string(first + i), tested ? "passed" : "failed", cause});
    json.push_back(
        {{"card", first + i}, {"passed", tested.has_value()}, {"cause", null_if_empty(cause)}});
  }
  arguments.json ? print_json(json) : table.print(arguments);
  return failed == 0 ? Result<>() : fail("{} did not pass", counted(failed, "card"));
}

}  // namespace davit::cli
