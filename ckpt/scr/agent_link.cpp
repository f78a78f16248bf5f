#include <unistd.h>

#include "ckpt/store/model.h"
#include "ckpt/worker/agent_calls.h"
#include "ckpt/worker/scavenge_note.h"
#include "common/ipc/calls.h"
#include "common/ipc/domain_calls.h"

namespace davit::ckpt {
namespace {

// Asking umask() would change it for a moment, under the application's other threads.
int own_umask() {
  const Strings words = split(read_file("/proc/self/status").value_or(""), " \t\n");
  const auto label = std::ranges::find(words, "Umask:");
  constexpr int kStrictest = 077;
  return label + 1 < words.end() ? parse_integer<int>(label[1], 8).value_or(kStrictest)
                                 : kStrictest;
}

class AgentLink : public NodeAgent {
 public:
  AgentLink(RunDir run_dir, std::uint32_t job, bool has_cards)
      : run_dir_(std::move(run_dir)), job_(job), has_cards_(has_cards) {}

  Result<Fd> start_worker(const Strings& caches) override {
    return TRY(ask(call::kStartWorker, {{"caches", caches}, {"umask", own_umask()}}, 30s))
        .attachment;
  }

  Result<> leave_note(const Path& cache) override {
    const Path note =
        notes_folder(run_dir_) / note_name(job_, ::geteuid(), own_umask(), random_token());
    if (::symlink(cache.c_str(), note.c_str()) == 0) return {};
    return fail_errno("cannot create {}", note.native());
  }

  Result<JobNews> news() override {
    Json answer = TRY(ask(call::kNews, Json::object(), 2s)).body;
    return JobNews{from_unix_ms(TRY(decode<std::int64_t>(answer["ends_at_ms"]))),
                   TRY(decode<bool>(answer["moving"]))};
  }

  Result<> ready_to_move() override {
    TRY(ask(call::kReadyToMove, Json::object(), 1min));
    return {};
  }

  Result<int> cards_with_state() override {
    if (!has_cards_) return 0;
    auto answer = ask("fpga.state", Json::object(), 1min);
    // An agent that lacks the call cannot capture any card.
    if (!answer && answer.error().message == unknown_call("fpga.state").value().message) return 0;
    return decode<int>(TRY(std::move(answer)).body["cards"]);
  }

  Result<> save_card(int card, const Fd& file) override {
    TRY(ask("fpga.snapshot", {{"card", card}}, 1h, file));
    return {};
  }

  Result<> restore_card(int card, const Fd& file) override {
    TRY(ask("fpga.restore", {{"card", card}}, 1h, file));
    return {};
  }

 private:
  Result<LocalMessage> ask(std::string_view name, Json body, Duration patience,
                           const Fd& file = {}) {
    body["job"] = job_;
    return call_agent(run_dir_, name, std::move(body), now() + patience, file);
  }

  RunDir run_dir_;
  std::uint32_t job_;
  bool has_cards_;
};

}  // namespace

std::unique_ptr<NodeAgent> find_agent(const Environment& environment) {
  const auto variable = [&](const char* name) {
    return environment.contains(name) ? environment.at(name) : "";
  };
  const auto job = parse_integer<std::uint32_t>(variable("SLURM_JOB_ID"));
  RunDir run_dir = RunDir::from_environment();
  if (!job || !path_exists(run_dir.socket())) return nullptr;
  return std::make_unique<AgentLink>(std::move(run_dir), *job, !variable("DAVIT_FPGA_BDF").empty());
}

}  // namespace davit::ckpt
