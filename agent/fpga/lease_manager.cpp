#include "agent/fpga/lease_manager.h"

#include "common/retry.h"
#include "fpga/allocation.h"

namespace davit::agent {
namespace {

using Phase = fpga::Lease::Phase;

// A prolog that needed no load or fetch is over by then, and should cost no second query.
constexpr Duration kQuickProlog = 250ms;

std::size_t count_claimed(const NodeState& state, const fpga::Lease& lease,
                          std::optional<Phase> phase = std::nullopt) {
  return std::ranges::count_if(state.cards, [&](const fpga::Card& card) {
    return card.lease && card.lease->claim == lease.claim && (!phase || card.lease->phase == phase);
  });
}

// A slurmctld that loses its state gives out job ids again, so the id alone is not enough.
bool is_granted_to(const fpga::Card& card, const StartingJob& starting) {
  if (!card.in_use()) return false;
  const fpga::Lease& lease = *card.lease;
  const batch::Request& request = starting.request;
  const auto asks_for_image = [&](const batch::Request& part) {
    return !lease.image || contains(part.digests, lease.image->digest) ||
           contains(part.from, lease.image->firmware) ||
           (!part.file.empty() && part.digests.empty());
  };
  return lease.job == starting.job.id && lease.run == starting.job.run &&
         lease.user == starting.job.user && lease.modules == request.modules &&
         lease.image.has_value() == request.programs() &&
         std::ranges::any_of(request.by_firmware(), asks_for_image);
}

Failure too_few_cards(const std::vector<fpga::Card>& cards) {
  std::string causes;
  for (const fpga::Card& card : cards) {
    if (!card.in_service())
      causes +=
          fmt::format("; card {} is {}: {}", card.index, state_name(card.state()), card.reason());
  }
  return fail(ErrorKind::unavailable, "too few cards are free{}", causes);
}

// Another try would find the same cards.
Result<> check_cards_can_be_fresh(const std::vector<fpga::Card>& cards,
                                  const batch::Request& request) {
  int able = 0;
  std::string obstacle;
  for (const fpga::Card& card : cards) {
    if (card.shell.board() != request.board) continue;
    able += static_cast<int>(card.next_wipe.obstacle.empty());
    if (obstacle.empty()) obstacle = card.next_wipe.obstacle;
  }
  if (!request.fresh || able >= request.cards || obstacle.empty()) return {};
  return fail("--fpga-fresh needs a card that can be wiped in full: {}", obstacle);
}

}  // namespace

LeaseManager::LeaseManager(const CardContext& context, ImageResolver& resolver, ImageAccess& access,
                           FeaturePublisher& publisher, batch::BatchSystem& batch,
                           JobOwners& owners, const Domains& domains)
    : store_(context.store),
      driver_(context.driver),
      cache_(context.cache),
      resolver_(resolver),
      access_(access),
      publisher_(publisher),
      batch_(batch),
      owners_(owners),
      domains_(domains),
      settings_(context.settings),
      clock_(context.clock),
      node_(settings_.get().fixed.node),
      run_dir_(settings_.get().fixed.run_dir),
      prolog_(batch, run_dir_, node_) {}

void LeaseManager::start() {
  false_holds_.start();
  thread_.start([this] {
    release_orphans();
    log::if_failed(access_.share());
    // On a lone host no epilog says that a job has ended.
    const Settings settings = settings_.get();
    return settings.fixed.alone() ? 1s : jittered(settings.sync_interval);
  });
}

Result<> LeaseManager::prepare(JobId id, Instant deadline, bool without_options) {
  // Only slurmctld knows of a --gres=fpga, so a node with cards must ask it about every job.
  if (without_options && publisher_.without_cards()) return {};
  const auto received = prolog_.receive(id, deadline);
  if (!received) false_holds_.watch(id, 0);
  const std::optional<StartingJob> starting = TRY(received);
  if (!starting) return {};

  owners_.remember(id, starting->job.user);
  const Result<> served = lease_cards(*starting, deadline);
  if (!served || starting->job.state == batch::Job::State::pending)
    false_holds_.watch(id, starting->job.run);
  if (served) return {};

  const auto& [kind, cause] = served.error();
  const bool passing = kind == ErrorKind::unavailable || kind == ErrorKind::timeout;
  std::ignore = store_.update([&, &message = cause](NodeState& state) {
    ++(passing ? state.counters.requeued_jobs : state.counters.failed_jobs);
    state.note({.level = log::Level::warning,
                .kind = passing ? "job_turned_away" : "job_failed",
                .job = id,
                .user = starting->job.user,
                .message = message});
  });
  if (!passing) return prolog_.fail_job(starting->job, cause);
  // Slurm must know of a lost card before it places the job again.
  publisher_.flush();
  publisher_.rewrite();
  return prolog_.requeue_job(starting->job, cause);
}

Result<> LeaseManager::lease_cards(const StartingJob& starting, Instant deadline) {
  const JobId id = starting.job.id;
  MutexLock lock(mutex_);
  if (!finished_.wait_until(lock, deadline,
                            [&]() DAVIT_REQUIRES(mutex_) { return !preparing_.contains(id); })) {
    return fail(ErrorKind::timeout, "job {} is still being prepared", number(id));
  }
  preparing_.insert(id);
  lock.unlock();
  Result<> served = serve(starting, deadline);
  if (!served) drop_leases_of(id);
  lock.lock();
  preparing_.erase(id);
  finished_.notify_all();
  return served;
}

Result<> LeaseManager::serve(StartingJob starting, Instant deadline) {
  auto& [job, request] = starting;
  for (const auto& domain : domains_) TRY(domain->job_starting(job, request, deadline));
  if (request.cards == 0) return prolog_.admit_without_cards(starting);
  const bool pinned = !request.board.empty();
  if (!pinned) request = TRY(resolver_.complete(starting));
  const auto already_granted = std::ranges::count_if(
      store_.cards(), [&](const fpga::Card& card) { return is_granted_to(card, starting); });
  if (already_granted == request.cards) return admit(starting);
  drop_leases_of(job.id);

  if (job.state != batch::Job::State::running || !job.on_node) {
    const bool forgotten = job.state == batch::Job::State::pending;
    return fail(forgotten ? ErrorKind::unavailable : ErrorKind::failed,
                "the job is no longer running here");
  }
  // Slurm may grant more, as with --exclusive, but less means that the job was edited.
  const int granted = job.granted.contains(request.board) ? job.granted.at(request.board) : 0;
  if (pinned && granted < request.cards) {
    return fail("the job was submitted with fpga:{}:{} but its GRES was changed; submit it again",
                request.board, request.cards);
  }
  const Instant start = clock_.now();
  const WallTime controller_started_at = publisher_.controller_started_at();
  TRY(check_cards_can_be_fresh(store_.cards(), request));
  const std::uint64_t claim = ++last_claim_;
  ImageCache::Pins pins(cache_);
  std::vector<fpga::Lease> leases;
  for (const batch::Request& part : request.by_firmware()) {
    fpga::Lease lease{
        .job = job.id, .run = job.run, .user = job.user, .claim = claim, .fresh = request.fresh};
    TRY(resolver_.resolve({job, part}, lease, deadline, pins));
    leases.insert(leases.end(), part.cards, lease);
  }
  TRY(gather_cards(request, leases, deadline));
  if (!job.script_host.empty() &&
      (clock_.now() > start + kQuickProlog || clock_.wall_now() > job.started_at + 2s)) {
    TRY(check_launch_is_not_lost(job, controller_started_at, deadline));
  }
  TRY(grant(leases[0], job, std::chrono::round<Duration>(clock_.now() - start)));
  return admit(starting);
}

// A card that turns out faulty drops its lease, and is replaced by another while there is one.
Result<> LeaseManager::gather_cards(const batch::Request& request, std::vector<fpga::Lease>& leases,
                                    Instant deadline) {
  const std::size_t wanted = leases.size();
  const fpga::Lease& lease = leases[0];
  while (true) {
    if (claim_cards(request, leases) < wanted) {
      release_orphans();
      if (claim_cards(request, leases) < wanted) return too_few_cards(store_.cards());
    }
    std::size_t ready = 0;
    std::optional<fpga::Lease> failed;
    const bool settled = store_.await(
        [&](const NodeState& state) {
          for (const fpga::Card& card : state.cards) {
            if (card.lease && card.lease->claim == lease.claim &&
                card.lease->phase == Phase::failed)
              failed = card.lease;
          }
          ready = count_claimed(state, lease, Phase::ready);
          return failed || ready == wanted || count_claimed(state, lease) < wanted;
        },
        deadline);
    if (failed) return resolver_.load_failure(request, *failed, failed->error);
    if (ready == wanted) return {};
    if (!settled) return fail(ErrorKind::timeout, "the cards were not ready before the deadline");
  }
}

std::size_t LeaseManager::claim_cards(const batch::Request& request,
                                      std::vector<fpga::Lease>& leases) {
  const std::vector<fpga::Card> cards = store_.cards();
  const auto one =
      std::ranges::find(cards, request.board, [](const auto& card) { return card.shell.board(); });
  const bool downwards = one != cards.end() && driver_.numbers_downwards(one->address);
  std::size_t claimed = 0;
  std::ignore = store_.update([&](NodeState& state) {
    // Each card of a mix has its place, so the loss of one means choosing them all again.
    if (!request.mix.empty()) {
      for (fpga::Card& card : state.cards) {
        if (card.lease && card.lease->claim == leases[0].claim) card.lease.reset();
      }
      const std::uint64_t claim = ++last_claim_;
      for (fpga::Lease& lease : leases) lease.claim = claim;
    }
    const std::size_t missing = leases.size() - count_claimed(state, leases[0]);
    const std::vector<int> chosen =
        request.mix.empty() ? choose_cards(state.cards, request.board, leases[0], missing)
                            : choose_cards_in_order(state.cards, request.board, leases, downwards);
    // All or none, so that a job that cannot start causes no load.
    for (std::size_t i = 0; chosen.size() == missing && i < missing; ++i) {
      state.find(chosen[i])->lease = leases[i];
    }
    claimed = count_claimed(state, leases[0]);
  });
  return claimed;
}

void LeaseManager::sort_by_number(std::vector<fpga::Card>& cards) const {
  std::ranges::sort(cards, {}, &fpga::Card::address);
  if (cards.size() > 1 && driver_.numbers_downwards(cards[0].address)) std::ranges::reverse(cards);
}

// With DeferBatch, slurmctld launches a script after the prolog, and forgets to if it is restarted
// in between. The job would sit on its cards for half an hour before Slurm noticed.
Result<> LeaseManager::check_launch_is_not_lost(const batch::Job& job, WallTime known_start,
                                                Instant deadline) {
  const auto controller =
      retry_while_unavailable(deadline, 250ms, [&] { return batch_.controller(); });
  if (controller && controller->started_at != known_start &&
      controller->started_at >= job.started_at) {
    return fail(ErrorKind::unavailable, "slurmctld was restarted during the prolog");
  }
  return {};
}

Result<> LeaseManager::grant(const fpga::Lease& lease, const batch::Job& job, Duration setup) {
  const Result<> stored = store_.update([&](NodeState& state) {
    state.counters.setup_times.observe(setup);
    // A job of several nodes is one job.
    if (job.nodes.empty() || job.nodes.front() == node_) {
      state.usage.count_job(lease, job.started_at - job.submitted_at, setup, clock_.wall_now());
    }
    for (fpga::Card& card : state.cards) {
      if (!card.lease || card.lease->claim != lease.claim) continue;
      card.lease->phase = Phase::granted;
      card.scrubbed = false;
      card.last_user = lease.user;
      card.holders_checked = false;
      card.last_used = clock_.wall_now();
      state.usage.follow(card, clock_);
      state.note({.kind = "lease",
                  .card = card.index,
                  .job = lease.job,
                  .message = fmt::format(
                      "leased to uid {} {}", lease.user,
                      card.lease->image ? "with " + card.lease->image->label() : "unprogrammed")});
    }
  });
  if (!stored) return fail(ErrorKind::unavailable, "{}", stored.error().message);
  return {};
}

Result<> LeaseManager::admit(const StartingJob& starting) {
  std::vector<fpga::Card> cards = store_.cards();
  std::erase_if(cards, [&](const fpga::Card& card) {
    return !is_granted_to(card, starting) || !card.fault.empty();
  });
  if (std::ssize(cards) != starting.request.cards) return too_few_cards(store_.cards());
  sort_by_number(cards);
  JobFile file = Prolog::job_file(starting.request);
  file.leased = true;
  file.several_nodes = starting.job.node_count > 1;
  access_.describe(cards, file);
  const Result<> written =
      access_.share().and_then([&] { return run_dir_.write_job(starting.job.id, file); });
  if (written) return {};
  store_.suspend("the node cannot write a job's files: " + written.error().message,
                 settings_.get().cards.recheck_interval);
  return fail(ErrorKind::unavailable, "{}", written.error().message);
}

Result<> LeaseManager::renew_job_file(JobId id) {
  TRY(access_.share());
  JobFile file = TRY(run_dir_.read_job(id));
  std::vector<fpga::Card> cards = store_.cards();
  std::erase_if(cards,
                [&](const fpga::Card& card) { return !card.in_use() || card.lease->job != id; });
  if (cards.empty() || cards.size() != file.cards.size()) return {};
  std::ranges::sort(cards, {}, [&](const fpga::Card& card) {
    return std::ranges::find(file.cards, card.address.text());
  });
  file.cards.clear();
  file.mixed.clear();
  file.slots.clear();
  access_.describe(cards, file);
  return run_dir_.write_job(id, file);
}

Result<> LeaseManager::abandon(JobId id) {
  const std::optional<StartingJob> starting = TRY(prolog_.receive(id, clock_.now() + 5s));
  if (!starting) return {};
  log::warning("job {}: slurmd died during its prolog", number(id));
  return prolog_.requeue_job(starting->job, "slurmd died during the prolog");
}

void LeaseManager::release(JobId id) {
  for (const auto& domain : domains_) domain->job_ended(id);
  owners_.forget(id);
  const bool dropped = drop_leases_of(id);
  // Slurm places the next job as soon as the epilog returns. By then it should know if the card is
  // out of service, or has a firmware to prefer.
  if (dropped) publisher_.flush_changes();
}

bool LeaseManager::drop_leases_of(JobId id) {
  return drop_leases([&](const fpga::Lease& lease) { return lease.job == id; }, WallTime::max());
}

bool LeaseManager::drop_leases(const std::function<bool(const fpga::Lease&)>& selected,
                               WallTime ended) {
  const auto is_selected = [&](const fpga::Card& card) {
    return card.lease && selected(*card.lease);
  };
  if (std::ranges::none_of(store_.cards(), is_selected)) return false;

  std::ignore = store_.update([&](NodeState& state) {
    for (fpga::Card& card : state.cards) {
      if (!is_selected(card)) continue;
      if (card.in_use()) {
        card.last_used = clock_.wall_now();
        state.note(
            {.kind = "release", .card = card.index, .job = card.lease->job, .message = "released"});
      }
      card.lease.reset();
      state.usage.follow(card, clock_, ended);
    }
  });
  log::if_failed(access_.share());
  return true;
}

void LeaseManager::release_orphans() {
  for (const fpga::Card& card : store_.cards()) {
    if (!card.in_use()) continue;
    const fpga::Lease held = *card.lease;
    const Result<batch::Job> job = batch_.job(held.job, node_);
    if (!job && job.error().kind != ErrorKind::not_found) return;
    // The run is not compared: a requeue counts it up while the old run's processes still live.
    using enum batch::Job::State;
    if (job && job->user == held.user && job->on_node &&
        (job->state == running || job->state == ending)) {
      count_time_so_far(card);
      continue;
    }
    // A slurmctld that has forgotten this run starts the job again, and slurmd skips the prolog.
    if (!run_dir_.read_job(held.job).value_or(JobFile()).cards.empty()) {
      log::if_failed(prolog_.block_tasks(
          held.job, "Slurm lost track of this job, so its cards were taken back; submit it again",
          /*forgotten=*/true));
    }
    // A user does not pay for the time that the agent was down after the job.
    const bool end_is_known = job && job->user == held.user && job->state == ended;
    drop_leases([&](const fpga::Lease& lease) { return lease == held; },
                end_is_known ? std::min(job->ends_at, clock_.wall_now()) : WallTime());
    if (!job || job->state == pending) false_holds_.watch(held.job, held.run);
  }
}

// So that a long job shows in the usage, and a crash of the node loses little of it.
void LeaseManager::count_time_so_far(const fpga::Card& card) {
  if (settings_.get().fixed.alone()) return;
  store_.update_card(card.index, [this](NodeState& state, const fpga::Card& record) {
    state.usage.follow(record, clock_);
  });
}

}  // namespace davit::agent
