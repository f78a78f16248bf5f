#include <unistd.h>

#include "ckpt/scr/agent_link.h"
#include "ckpt/store/cache.h"
#include "ckpt/worker/scavenge_note.h"
#include "common/ipc/agent_calls.h"

namespace davit::ckpt {
namespace {

// Asking umask() would change it for a moment, under the application's other threads.
mode_t own_umask() {
  const Strings words = split(read_file("/proc/self/status").value_or(""), " \t\n");
  const auto label = std::ranges::find(words, "Umask:");
  constexpr mode_t kStrictest = 077;
  return label + 1 < words.end() ? parse_integer<mode_t>(label[1], 8).value_or(kStrictest)
                                 : kStrictest;
}

class AgentLink : public NodeAgent {
 public:
  AgentLink(RunDir run_dir, std::uint32_t job, bool has_cards)
      : run_dir_(std::move(run_dir)), job_{job}, has_cards_(has_cards) {}

  std::optional<Path> store() override { return agents_store(run_dir_.path()); }

  Result<Fd> start_worker(const Strings& caches) override {
    return fetch_from_agent(run_dir_, local::kStartWorker, {job_, caches, own_umask()},
                            now() + 30s);
  }

  Result<> leave_note(const Path& cache) override {
    const Path note =
        notes_folder(run_dir_) / note_name(number(job_), ::geteuid(), own_umask(), random_token());
    if (::symlink(cache.c_str(), note.c_str()) == 0) return {};
    return fail_errno("cannot create {}", note.native());
  }

  Result<JobNews> news() override {
    const local::JobNews answer = TRY(call_agent(run_dir_, local::kGetJobNews, {job_}, now() + 2s));
    return JobNews{from_unix_ms(answer.ends_at_ms), answer.moving};
  }

  Result<> ready_to_move() override {
    TRY(call_agent(run_dir_, local::kReadyToMove, {job_}, now() + 1min));
    return {};
  }

  Result<int> cards_with_state() override {
    if (!has_cards_) return 0;
    return TRY(call_agent(run_dir_, local::kCountStateCards, {job_, 0, own_step(job_)},
                          now() + 1min))
        .cards;
  }

  Result<> save_card(int card, const Fd& file) override {
    TRY(call_agent(run_dir_, local::kSnapshotCard,
                   {job_, static_cast<std::uint32_t>(card), own_step(job_)}, now() + 1h, file));
    return {};
  }

  Result<> restore_card(int card, const Fd& file) override {
    TRY(call_agent(run_dir_, local::kRestoreCard,
                   {job_, static_cast<std::uint32_t>(card), own_step(job_)}, now() + 1h, file));
    return {};
  }

 private:
  RunDir run_dir_;
  JobId job_;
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
