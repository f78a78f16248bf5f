#include "agent/admission.h"

#include <thread>

#include "common/log.h"

namespace davit::agent {

Result<std::optional<Arrival>> Admission::receive(JobId id, Instant deadline) const {
  Result<batch::Job> job = batch_.job(id, node_);
  while (!job && job.error().kind == ErrorKind::unavailable && time_left(deadline) > 1s) {
    std::this_thread::sleep_for(500ms);
    job = batch_.job(id, node_);
  }
  if (!job) return fail(job.error());

  const auto request = batch::parse_request(job->admin_comment);
  if (!request) {
    TRY(refuse(id, request.error().message));
  } else if (request->has_value()) {
    if ((*request)->cards > 0) return Arrival{*job, **request};
    TRY(admit(id, **request, {}, ""));
  }
  return std::nullopt;
}

Result<> Admission::admit(JobId id, const batch::Request& request, Strings cards,
                          std::string image) const {
  return run_dir_.write_job(id, {.cards = std::move(cards),
                                 .firmware = request.firmware,
                                 .image = std::move(image),
                                 .service_level = request.service_level,
                                 .service_class = request.service_class});
}

Result<> Admission::refuse(JobId id, const std::string& cause) const {
  return run_dir_.write_job(id, {.error = fmt::format("{}: {}", node_, cause)});
}

Result<> Admission::turn_away(JobId id, const std::string& cause) const {
  // Written first, so that the job cannot start here whatever becomes of the requeue.
  Result<> refused = refuse(id, cause);
  if (const Result<> requeued = batch_.requeue(id); !requeued) {
    log::warning("job {}: {}", number(id), requeued.error().message);
  }
  return refused;
}

}  // namespace davit::agent
