#include "agent/fpga/user_card_calls.h"

namespace davit::agent {

UserCardCalls::UserCardCalls(const CardContext& context, ImageResolver& resolver,
                             const ImageAccess& access, LeaseManager& leases,
                             batch::BatchSystem& batch)
    : store_(context.store),
      cache_(context.cache),
      resolver_(resolver),
      access_(access),
      leases_(leases),
      batch_(batch),
      settings_(context.settings.get().fixed) {}

void UserCardCalls::add_calls(LocalHandlers& handlers) {
  handlers.add(local::kLoadModule, std::bind_front(&UserCardCalls::request_module, this));
  handlers.add(local::kLeaseToProcess, [this](const local::RunRequest& request,
                                              const LocalCall& call) {
    return lease_to_process(request.job, {request.firmware, request.modules, request.cards}, call)
        .map([](const JobFile& job) { return local::RunResponse{job}; });
  });
}

Result<JobFile> UserCardCalls::lease_to_process(JobId process, const batch::CardRequest& cards,
                                                const LocalCall& call) {
  if (!settings_.alone()) {
    return fail(ErrorKind::denied, "on this host, cards are given to batch jobs only");
  }

  const batch::Job job = TRY(batch_.job(process, settings_.node));
  if (job.user != call.user) return fail(ErrorKind::denied, "that process is not yours");
  const batch::Request request = TRY(batch::request_for(cards));
  // The command before this one may have ended a moment ago, on the best card.
  leases_.release_orphans();
  TRY(leases_.lease_cards({job, request}, call.deadline));
  const RunDir run_dir(settings_.run_dir);
  Result<JobFile> given = run_dir.read_job(process);
  run_dir.remove_job(process);
  return given;
}

Result<local::ModuleResponse> UserCardCalls::request_module(const local::ModuleRequest& request,
                                                            const LocalCall& call) {
  const auto& [job, module, bdf] = request;
  const uid_t user = call.user;
  TRY(check_name("module name", module));

  fpga::LoadKind way = fpga::LoadKind::loaded;
  if (const auto card = card_of(job, user, bdf)) {
    way = TRY(change_lease(*card, module, call.deadline));
  } else if (settings_.alone() && bdf.empty()) {
    const std::vector<fpga::Card> before = store_.cards();
    TRY(lease_to_process(job, {.modules = module, .cards = 1}, call));
    const auto leased = card_of(job, user, bdf);
    for (const fpga::Card& was : before) {
      if (leased && was.index == leased->index) way = load_needed(was, leased->lease.value());
    }
  }
  const auto card = card_of(job, user, bdf);
  if (!card) {
    return fail(ErrorKind::denied, "job {} of yours has no card{}{} here", number(job),
                bdf.empty() ? "" : " ", printable(bdf));
  }
  JobFile given;
  access_.describe({&*card, 1}, given);
  const auto slot =
      std::ranges::find(card->slots, module, [](auto& one) { return one.second.module; });
  constexpr std::array kWays{"loaded", "slot", "image"};
  return local::ModuleResponse{.bdf = card->address.text(),
                               .firmware = given.firmware.text(),
                               .image = given.image,
                               .files = given.files,
                               .slot = slot == card->slots.end() ? "" : slot->first,
                               .way = kWays.at(static_cast<std::size_t>(way))};
}

Result<fpga::LoadKind> UserCardCalls::change_lease(const fpga::Card& card,
                                                   const std::string& module, Instant deadline) {
  ImageCache::Pins pins(cache_);
  fpga::Lease lease_change = TRY(resolver_.resolve_module(card, module, deadline, pins));
  lease_change.phase = fpga::Lease::Phase::preparing;
  lease_change.claim = ++last_change_;
  const auto is_mine = [&](const fpga::Card& record) {
    return record.index == card.index && record.lease_change &&
           record.lease_change->claim == lease_change.claim;
  };
  Result<fpga::LoadKind> outcome =
      fail(ErrorKind::unavailable, "another request for this card came first");
  store_.update_card(card.index, [&](NodeState&, fpga::Card& record) {
    if (record.lease == card.lease && !record.lease_change) record.lease_change = lease_change;
  });
  store_.await(
      [&](const NodeState& state) {
        return std::ranges::none_of(state.cards, [&](const fpga::Card& record) {
          return is_mine(record) && record.lease_change->phase == fpga::Lease::Phase::preparing;
        });
      },
      deadline);
  store_.update_card(card.index, [&](NodeState&, fpga::Card& record) {
    if (!is_mine(record)) return;
    const fpga::Lease served = *std::exchange(record.lease_change, std::nullopt);
    outcome = record.way_of_change;
    if (served.phase == fpga::Lease::Phase::failed) outcome = fail("{}", served.error);
    if (served.phase == fpga::Lease::Phase::preparing)
      outcome = fail(ErrorKind::timeout, "the load takes too long");
  });
  TRY(outcome);
  TRY(leases_.renew_job_file(lease_change.job));
  return outcome;
}

std::optional<fpga::Card> UserCardCalls::card_of(JobId job, uid_t user,
                                                 const std::string& bdf) const {
  for (const fpga::Card& card : store_.cards()) {
    if (card.in_use() && card.lease->job == job && card.lease->user == user &&
        (bdf.empty() ||
         fpga::PciAddress::parse(bdf).value_or(fpga::PciAddress()) == card.address)) {
      return card;
    }
  }
  return std::nullopt;
}

}  // namespace davit::agent
