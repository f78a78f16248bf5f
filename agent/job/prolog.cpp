#include "agent/job/prolog.h"

#include "common/log.h"
#include "common/retry.h"

namespace davit::agent {

Result<std::optional<StartingJob>> Prolog::receive(JobId id, Instant deadline) const {
  const auto job =
      retry_while_unavailable(deadline - 1s, 500ms, [&] { return batch_.job(id, node_); });
  if (!job) return fail(job.error());

  const auto request = batch::parse_request(job->admin_comment).and_then([&](const auto& pinned) {
    return pinned ? *pinned : batch::request_for(job->card_request);
  });
  const Result<> allowed =
      request.and_then([&](const auto& one) { return batch::check_class_access(one, job->user); });
  if (allowed) return StartingJob{*job, *request};
  TRY(fail_job(*job, allowed.error().message));
  return std::nullopt;
}

Result<> Prolog::admit_without_cards(const StartingJob& starting) const {
  if (!starting.request.service_level) return {};
  return run_dir_.write_job(starting.job.id, job_file(starting.request));
}

JobFile Prolog::job_file(const batch::Request& request) {
  return {.firmware = {Path(request.file).filename()},
          .service_level = request.service_level,
          .service_class = request.service_class,
          .tos = request.tos,
          .modules = request.modules,
          .zone = request.zone,
          .cards_per_task = request.cards_per_task,
          .fresh = request.fresh};
}

Result<> Prolog::fail_job(const batch::Job& job, const std::string& cause) const {
  Result<> blocked = block_tasks(job.id, cause);
  stop_other_nodes(job, cause);
  return blocked;
}

Result<> Prolog::requeue_job(const batch::Job& job, const std::string& cause) const {
  // First, so that the job cannot start here whatever becomes of the requeue.
  Result<> blocked = block_tasks(job.id, cause);
  if (const Result<> requeued = batch_.requeue(job.id); !requeued) {
    log::warning("job {}: {}", number(job.id), requeued.error().message);
    stop_other_nodes(job, cause);
  }
  // A killed slurmctld may have forgotten that it started the job, and hold it for want of our
  // features. The end of this prolog would turn that into an administrator's hold.
  const auto shown = batch_.job(job.id, node_);
  if (shown && shown->held_as_unrunnable) log::if_failed(batch_.release(job.id));
  const bool forgotten = shown ? shown->state == batch::Job::State::pending
                               : shown.error().kind == ErrorKind::not_found;
  return forgotten ? block_tasks(job.id, cause, forgotten) : blocked;
}

Result<> Prolog::block_tasks(JobId id, const std::string& cause, bool forgotten) const {
  return run_dir_.write_job(id,
                            {.error = fmt::format("{}: {}", node_, cause), .forgotten = forgotten});
}

// The job's file fails its tasks here, with the cause in their output. That ends the job only if
// this is its one node or its script's.
void Prolog::stop_other_nodes(const batch::Job& job, const std::string& cause) const {
  if (job.node_count == 1 || job.script_host == node_) return;
  // It goes into AdminComment, where a user's path must not read as a second pin.
  constexpr std::string_view kPin = "davit:";
  std::string text = printable(fmt::format("{}: {}", node_, cause));
  for (auto at = text.find(kPin); at != std::string::npos; at = text.find(kPin, at + 1)) {
    text.insert(at + kPin.size(), " ");
  }
  log::if_failed(batch_.abort(job, text));
}

}  // namespace davit::agent
