#include "agent/fpga/user_card_calls.h"

#include "common/model/launch_json.h"

namespace davit::agent {

UserCardCalls::UserCardCalls(NodeStore& store, ImageResolver& resolver, LeaseManager& leases,
                             batch::BatchSystem& batch, const FixedSettings& settings)
    : store_(store), resolver_(resolver), leases_(leases), batch_(batch), settings_(settings) {}

void UserCardCalls::add_calls(Handlers& handlers) {
  handlers.local["fpga.module"] = [this](const Call& call, Fd) -> Result<LocalMessage> {
    return LocalMessage{TRY(request_module(call))};
  };
  handlers.local["fpga.run"] = [this](const Call& call, Fd) -> Result<LocalMessage> {
    const batch::CardRequest lease_change{call.body.value("firmware", ""),
                                          call.body.value("modules", ""),
                                          call.body.value("cards", 1)};
    const JobFile job = TRY(lease_to_process(call, lease_change));
    return LocalMessage{{{"job", job}}};
  };
}

Result<JobFile> UserCardCalls::lease_to_process(const Call& call,
                                                const batch::CardRequest& lease_change) {
  if (!settings_.alone()) {
    return fail(ErrorKind::denied, "on this host, cards are given to batch jobs only");
  }
  const auto id = TRY(call.member<JobId>("job"));
  const batch::Job job = TRY(batch_.job(id, settings_.node));
  if (job.user != call.caller.user) return fail(ErrorKind::denied, "that process is not yours");
  const batch::Request request = TRY(batch::request_for(lease_change));
  // The command before this one may have ended a moment ago, on the best card.
  leases_.release_orphans();
  TRY(leases_.lease_cards({job, request}, call.deadline));
  const RunDir run_dir(settings_.run_dir);
  Result<JobFile> given = run_dir.read_job(id);
  run_dir.remove_job(id);
  return given;
}

Result<Json> UserCardCalls::request_module(const Call& call) {
  const auto job = TRY(call.member<JobId>("job"));
  const auto module = TRY(call.member<std::string>("module"));
  const std::string bdf = call.body.value("bdf", "");
  const uid_t user = call.caller.user.value();
  TRY(check_name("module name", module));

  fpga::LoadKind way = fpga::LoadKind::loaded;
  if (const auto card = card_of(job, user, bdf)) {
    way = TRY(change_lease(*card, module, call.deadline));
  } else if (settings_.alone() && bdf.empty()) {
    const std::vector<fpga::Card> before = store_.cards();
    TRY(lease_to_process(call, {.modules = module, .cards = 1}));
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
  resolver_.describe({&*card, 1}, given);
  const auto slot =
      std::ranges::find(card->slots, module, [](auto& one) { return one.second.module; });
  constexpr std::array kWays{"loaded", "slot", "image"};
  return Json{{"bdf", card->address.text()},
              {"firmware", given.firmware.text()},
              {"image", given.image},
              {"files", given.files},
              {"slot", slot == card->slots.end() ? "" : slot->first},
              {"way", kWays.at(static_cast<std::size_t>(way))}};
}

Result<fpga::LoadKind> UserCardCalls::change_lease(const fpga::Card& card,
                                                   const std::string& module, Instant deadline) {
  using Phase = fpga::Lease::Phase;
  fpga::Lease lease_change = TRY(resolver_.resolve_module(card, module, deadline));
  lease_change.phase = Phase::preparing;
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
          return is_mine(record) && record.lease_change->phase == Phase::preparing;
        });
      },
      deadline);
  store_.update_card(card.index, [&](NodeState&, fpga::Card& record) {
    if (!is_mine(record)) return;
    const fpga::Lease served = *std::exchange(record.lease_change, std::nullopt);
    outcome = record.way_of_change;
    if (served.phase == Phase::failed) outcome = fail("{}", served.error);
    if (served.phase == Phase::preparing)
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
