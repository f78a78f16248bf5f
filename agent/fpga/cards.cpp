#include "agent/fpga/cards.h"

#include "fpga/drivers/drivers.h"
#include "fpga/drivers/xrt/driver.h"

namespace davit::agent {

namespace {

std::set<std::string> images_in_use(const NodeStore& store) {
  std::set<std::string> digests;
  for (const fpga::Card& card : store.cards()) {
    if (card.image) digests.insert(card.image->digest);
    digests.insert(card.next_wipe.digests.begin(), card.next_wipe.digests.end());
    for (const auto& lease : {card.lease, card.lease_change}) {
      if (!lease || !lease->image) continue;
      digests.insert(lease->image->digest);
      for (const std::string& digest : lease->contents.digests()) digests.insert(digest);
    }
  }
  return digests;
}

local::AgentDescription describe_agent(const NodeStore& store, const FixedSettings& fixed) {
  local::AgentDescription agent{.release = std::string(version()), .observe = fixed.observe};
  for (const fpga::Card& card : store.cards()) {
    agent.cards.push_back({.index = card.index,
                           .bdf = card.address.text(),
                           .board = card.shell.board(),
                           .fault = printable(card.fault.substr(0, 200)),
                           .wipe_obstacle = printable(card.next_wipe.obstacle.substr(0, 1000)),
                           .awaited = card.custody == fpga::TakeoverState::awaited});
  }
  return agent;
}

}  // namespace

Cards::Cards(const Dependencies& given)
    : cache_(given.settings.get().fixed.state_dir / "images",
             static_cast<std::uint64_t>(given.settings.get().fixed.cache_mib) << 20, given.fetch,
             std::bind_front(images_in_use, std::cref(given.store))),
      wipe_images_(given.store, cache_, given.catalog, given.settings, given.clock),
      context_{given.store,  given.driver,   cache_,     given.catalog,
               wipe_images_, given.settings, given.clock},
      supply_(
          given.catalog, cache_, given.batch, given.give_back,
          [&publisher = given.publisher] { publisher.rewrite(); }, given.settings, given.clock),
      resolver_(given.store, cache_, given.catalog, supply_, given.settings, given.clock),
      access_(given.store, cache_, given.catalog,
              given.settings.get().fixed.state_dir / "packages"),
      leases_(context_, resolver_, access_, given.publisher, given.batch, given.owners,
              given.domains),
      user_calls_(context_, resolver_, access_, leases_, given.batch),
      troubles_(context_, given.batch),
      takeover_(given.store, given.batch, given.settings),
      discovery_(context_) {}

void Cards::start(Duration patience) {
  takeover_.start();
  supply_.start();
  discovery_.start(patience);
}

void Cards::add_calls(LocalHandlers& handlers) {
  handlers.add(local::kPrepare,
               [this](const local::PrepareRequest& request, const LocalCall& call) {
                 return leases_.prepare(request.job, call.deadline, request.without_options);
               });
  handlers.add(local::kAbandon, [this](const local::JobRequest& request, const LocalCall&) {
    return leases_.abandon(request.job);
  });
  handlers.add(local::kStepEnds, [this](const local::StepEndRequest& request, const LocalCall&) {
    return Result<local::StepEndResponse>(troubles_.step_ends(request));
  });
  handlers.add(local::kCannotConfine, [this](const local::StepFailure& failure, const LocalCall&) {
    context_.store.suspend(printable(failure.cause),
                           context_.settings.get().cards.recheck_interval);
    return Result<>();
  });
  handlers.add(local::kRelease, [this](const local::JobRequest& request, const LocalCall&) {
    leases_.release(request.job);
    takeover_.wake();
    return Result<>();
  });
  handlers.add(local::kDescribe,
               [this](local::Nothing, const LocalCall&) -> Result<local::AgentDescription> {
                 return describe_agent(context_.store, context_.settings.get().fixed);
               });
  user_calls_.add_calls(handlers);
}

void Cards::catalog_changed() {
  discovery_.review_wipes();
  supply_.catalog_changed();
  log::if_failed(access_.share());
}

std::unique_ptr<fpga::Driver> open_drivers(const FixedSettings& fixed) {
  auto xrt = std::make_unique<fpga::XrtDriver>(
      fpga::XrtDriver::Places{.helper = Layout::of_this_program().private_file("davit-xrt"),
                              .scratch = fixed.state_dir,
                              .xbmgmt = fixed.xbmgmt});
  return fpga::route_drivers(fixed.drivers, std::move(xrt), {.scratch = fixed.state_dir});
}

}  // namespace davit::agent
