#include "agent/fpga/user_card_calls.h"

#include "common/model/launch_json.h"

namespace davit::agent {

CardDesk::CardDesk(Ledger& ledger, Outfitter& outfitter, Launcher& launcher,
                   batch::BatchSystem& batch, const FixedSettings& settings)
    : ledger_(ledger),
      outfitter_(outfitter),
      launcher_(launcher),
      batch_(batch),
      settings_(settings) {}

void CardDesk::add_calls(Handlers& handlers) {
  handlers.local["fpga.module"] = [this](const Call& call, Fd) -> Result<LocalMessage> {
    return LocalMessage{TRY(request_module(call))};
  };
  handlers.local["fpga.run"] = [this](const Call& call, Fd) -> Result<LocalMessage> {
    const batch::Wish wish{call.body.value("firmware", ""), call.body.value("modules", ""),
                           call.body.value("cards", 1)};
    const JobFile job = TRY(lease_to_process(call, wish));
    return LocalMessage{{{"job", job}}};
  };
}

Result<JobFile> CardDesk::lease_to_process(const Call& call, const batch::Wish& wish) {
  if (!settings_.alone()) {
    return fail(ErrorKind::denied, "on this host, cards are given to batch jobs only");
  }
  const auto id = TRY(call.member<JobId>("job"));
  const batch::Job job = TRY(batch_.job(id, settings_.node));
  if (job.user != call.caller.user) return fail(ErrorKind::denied, "that process is not yours");
  const batch::Request request = TRY(batch::request_for(wish));
  // The command before this one may have ended a moment ago, on the best card.
  launcher_.release_orphans();
  TRY(launcher_.lend_cards({job, request}, call.deadline));
  const RunDir run_dir(settings_.run_dir);
  Result<JobFile> given = run_dir.read_job(id);
  run_dir.remove_job(id);
  return given;
}

Result<Json> CardDesk::request_module(const Call& call) {
  const auto job = TRY(call.member<JobId>("job"));
  const auto module = TRY(call.member<std::string>("module"));
  const std::string bdf = call.body.value("bdf", "");
  const uid_t user = call.caller.user.value();
  TRY(check_name("module name", module));

  fpga::Way way = fpga::Way::loaded;
  if (const auto card = card_of(job, user, bdf)) {
    way = TRY(change_lease(*card, module, call.deadline));
  } else if (settings_.alone() && bdf.empty()) {
    const std::vector<fpga::Card> before = ledger_.cards();
    TRY(lease_to_process(call, {.modules = module, .cards = 1}));
    const auto leased = card_of(job, user, bdf);
    for (const fpga::Card& was : before) {
      if (leased && was.index == leased->index) way = way_to_serve(was, leased->lease.value());
    }
  }
  const auto card = card_of(job, user, bdf);
  if (!card) {
    return fail(ErrorKind::denied, "job {} of yours has no card{}{} here", number(job),
                bdf.empty() ? "" : " ", printable(bdf));
  }
  JobFile given;
  outfitter_.describe({&*card, 1}, given);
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

Result<fpga::Way> CardDesk::change_lease(const fpga::Card& card, const std::string& module,
                                         Instant deadline) {
  using Phase = fpga::Lease::Phase;
  fpga::Lease wish = TRY(outfitter_.refit(card, module, deadline));
  wish.phase = Phase::preparing;
  wish.claim = ++last_wish_;
  const auto is_mine = [&](const fpga::Card& record) {
    return record.index == card.index && record.wish && record.wish->claim == wish.claim;
  };
  Result<fpga::Way> outcome =
      fail(ErrorKind::unavailable, "another request for this card came first");
  ledger_.update_card(card.index, [&](NodeState&, fpga::Card& record) {
    if (record.lease == card.lease && !record.wish) record.wish = wish;
  });
  ledger_.await(
      [&](const NodeState& state) {
        return std::ranges::none_of(state.cards, [&](const fpga::Card& record) {
          return is_mine(record) && record.wish->phase == Phase::preparing;
        });
      },
      deadline);
  ledger_.update_card(card.index, [&](NodeState&, fpga::Card& record) {
    if (!is_mine(record)) return;
    const fpga::Lease served = *std::exchange(record.wish, std::nullopt);
    outcome = record.way_of_wish;
    if (served.phase == Phase::failed) outcome = fail("{}", served.error);
    if (served.phase == Phase::preparing)
      outcome = fail(ErrorKind::timeout, "the load takes too long");
  });
  TRY(outcome);
  TRY(launcher_.renew_job_file(wish.job));
  return outcome;
}

std::optional<fpga::Card> CardDesk::card_of(JobId job, uid_t user, const std::string& bdf) const {
  for (const fpga::Card& card : ledger_.cards()) {
    if (card.in_use() && card.lease->job == job && card.lease->user == user &&
        (bdf.empty() ||
         fpga::PciAddress::parse(bdf).value_or(fpga::PciAddress()) == card.address)) {
      return card;
    }
  }
  return std::nullopt;
}

}  // namespace davit::agent
