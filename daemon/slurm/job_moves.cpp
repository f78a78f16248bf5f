#include "daemon/slurm/job_moves.h"

#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

std::optional<batch::Request> movable_request(const batch::Job& job) {
  const auto request = job.state == batch::Job::State::pending ? request_of(job) : std::nullopt;
  return request && request->follows_current ? request : std::nullopt;
}

std::vector<const Image*> images_for_board(const Firmware& firmware, const std::string& board,
                                           std::span<const fpga::Shell> shells) {
  std::vector<const Image*> images;
  for (const fpga::Shell& shell : shells) {
    const Image* image = shell.board() == board ? firmware.image_for(shell) : nullptr;
    if (image != nullptr && !contains(images, image)) images.push_back(image);
  }
  return images;
}

bool has_failed_image(const Firmware& firmware) {
  return std::ranges::any_of(firmware.images,
                             [](const Image& image) { return !image.failure.empty(); });
}

JobMove plan_move(const batch::Job& job, const batch::Request& request, const FirmwareId& from,
                  const Firmware& to, std::span<const fpga::Shell> shells) {
  Strings digests;
  for (const Image* image : images_for_board(to, request.board, shells))
    digests.push_back(image->digest);
  JobMove move{job.id, job.user, from, to.id,
               batch::repinned(job.admin_comment, from, to.id, digests)};
  if (digests.empty()) {
    move.admin_comment = fail("{} has no image for its {} cards", to.id.text(), request.board);
  } else if (!to.contents.can_hold(request.modules)) {
    move.admin_comment = fail("{} cannot hold its modules", to.id.text());
  }
  return move;
}

}  // namespace

std::vector<fpga::Shell> shells_within_reach(const NodeRegistry& registry, const Zones& zones) {
  std::vector<fpga::Shell> shells;
  if (std::ranges::any_of(zones.list, &Zone::auto_flash)) shells = zones.shells;
  registry.visit([&](const Node& node) {
    for (const Card& card : node.cards) {
      if (!contains(shells, card.shell)) shells.push_back(card.shell);
    }
  });
  return shells;
}

std::vector<JobMove> moves_to(const Firmware& to, std::span<const batch::Job> jobs,
                              std::span<const fpga::Shell> shells) {
  std::vector<JobMove> moves;
  for (const batch::Job& job : jobs) {
    const auto request = movable_request(job);
    if (!request) continue;
    for (const FirmwareId& from : request->firmwares()) {
      if (from.name == to.id.name && from != to.id)
        moves.push_back(plan_move(job, *request, from, to, shells));
    }
  }
  return moves;
}

std::vector<JobMove> moves_off_failed_versions(std::span<const Firmware> catalog,
                                               std::span<const batch::Job> jobs,
                                               std::span<const fpga::Shell> shells) {
  const auto has_failed = [](const Image* image) { return !image->failure.empty(); };
  std::vector<JobMove> moves;
  for (const Firmware& failed : catalog) {
    if (failed.current || !has_failed_image(failed)) continue;
    const auto current = find_firmware(catalog, {failed.id.name});
    for (const batch::Job& job : current ? jobs : std::span<const batch::Job>()) {
      const auto request = movable_request(job);
      if (request && contains(request->firmwares(), failed.id) &&
          std::ranges::any_of(images_for_board(failed, request->board, shells), has_failed)) {
        moves.push_back(plan_move(job, *request, failed.id, *current, shells));
      }
    }
  }
  return moves;
}

Strings move_jobs(batch::BatchSystem& batch, Database& database, std::span<const JobMove> moves) {
  Strings failures;
  std::vector<Event> events;
  for (const JobMove& move : moves) {
    const Result<> moved = move.admin_comment.and_then([&](const std::string& comment) {
      return batch.change_version(move.job, comment, move.from, move.to);
    });
    if (!moved) {
      failures.push_back(fmt::format("job {}: {}", number(move.job), moved.error().message));
      continue;
    }
    events.push_back(
        {.kind = "job_moved",
         .job = move.job,
         .user = move.user,
         .message = fmt::format("moved from {} to {}", move.from.text(), move.to.text())});
  }
  if (events.empty()) return failures;
  log::if_failed(database.transact([&](Sql& sql) {
    for (const Event& event : events) record_event(sql, event);
    return Result<>();
  }));
  return failures;
}

}  // namespace davit::manager
