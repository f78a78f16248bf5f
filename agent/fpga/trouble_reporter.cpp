#include "agent/fpga/trouble_reporter.h"

#include <thread>

namespace davit::agent {
namespace {

constexpr std::string_view kTripped = "has tripped its firewall";
constexpr std::string_view kVanished = "has vanished from the PCI bus";

// It is how the node that runs the script learns of the others' cards.
std::string damage_mark(const batch::Job& job) {
  return fmt::format("run {} is damaged: ", job.run);
}

}  // namespace

TroubleReporter::TroubleReporter(const CardContext& context, batch::BatchSystem& batch)
    : context_(context),
      batch_(batch),
      node_(context.settings.get().fixed.node),
      run_dir_(context.settings.get().fixed.run_dir) {
  context_.store.listen([this](const auto&) { thread_.wake(); });
}

void TroubleReporter::start() {
  thread_.start([this] { return step(); });
}

Duration TroubleReporter::step() {
  std::set<JobId> jobs;
  for (const fpga::Card& card : context_.store.cards()) {
    if (card.in_use()) jobs.insert(card.lease->job);
  }
  const MutexLock lock(mutex_);
  std::erase_if(untold_, [&](JobId job) { return !jobs.contains(job); });
  for (const JobId job : jobs) {
    for (const std::string& news : find_news(job)) std::ignore = batch_.notify(job, news);
    if (untold_.contains(job)) log::if_failed(tell_slurm(job, /*completes=*/false));
  }
  return jobs.empty() ? 1h : context_.settings.get().cards.poll_interval;
}

local::StepEndResponse TroubleReporter::step_ends(const local::StepEndRequest& request) {
  const auto [job, completes] = request;
  await_late_trips(job);
  const MutexLock lock(mutex_);
  local::StepEndResponse response{find_news(job)};
  const bool may_be_damaged =
      damage_to(job) || run_dir_.read_job(job).value_or(JobFile()).several_nodes;
  if (untold_.contains(job) || (completes && may_be_damaged)) {
    log::if_failed(tell_slurm(job, completes));
  }
  return response;
}

void TroubleReporter::await_late_trips(JobId job) const {
  constexpr Duration kLongest = 12s;  // The plugin waits a little longer.
  const Instant start = now();
  for (const fpga::Card& card : context_.store.cards()) {
    if (!card.in_use() || card.lease->job != job) continue;
    const Instant give_up = start + std::min(context_.driver.trip_delay(card.address), kLongest);
    while (now() < give_up && !damage_to(job) && !contains(troubles_of(card), kTripped)) {
      std::this_thread::sleep_for(250ms);
    }
  }
}

Strings TroubleReporter::find_news(JobId job) {
  Strings news;
  for (const fpga::Card& card : context_.store.cards()) {
    if (!card.in_use() || card.lease->job != job) continue;
    for (const std::string& trouble : troubles_of(card)) {
      if (contains(card.troubles_told, trouble)) continue;
      context_.store.update_card(card.index, [&](NodeState& state, fpga::Card& record) {
        if (!record.in_use() || record.lease->job != job) return;
        record.troubles_told.push_back(trouble);
        news.push_back(fmt::format("card {} of {} {}", card.address.text(), node_, trouble));
        state.note({.level = log::Level::warning,
                    .kind = "job_card_trouble",
                    .card = card.index,
                    .job = job,
                    .message = news.back()});
      });
    }
  }
  if (!news.empty() && damage_to(job) && !context_.settings.get().fixed.alone())
    untold_.insert(job);
  return news;
}

Strings TroubleReporter::troubles_of(const fpga::Card& card) const {
  const Result<std::string> trip = context_.driver.last_trip(card.address);
  // A reading can also fail because a busy card does not answer.
  if (!trip || (!card.present && !contains(context_.driver.discover(), card.address))) {
    return {std::string(kVanished)};
  }
  Strings troubles;
  if (!trip->empty() && *trip != card.last_trip.value_or(*trip)) troubles.emplace_back(kTripped);
  if (card.hot) {
    troubles.push_back(
        fmt::format("is too hot: it has reached {} C", context_.settings.get().cards.max_celsius));
  }
  return troubles;
}

std::optional<std::string> TroubleReporter::damage_to(JobId job) const {
  for (const fpga::Card& card : context_.store.cards()) {
    if (!card.in_use() || card.lease->job != job) continue;
    for (const std::string_view trouble : {kTripped, kVanished}) {
      if (!contains(card.troubles_told, trouble)) continue;
      return fmt::format("card {} of {} {}", card.address.text(), node_, trouble);
    }
  }
  return std::nullopt;
}

Result<> TroubleReporter::tell_slurm(JobId id, bool completes) {
  const batch::Job job = TRY(batch_.job(id, node_));
  const std::optional<std::string> damage = damage_to(id);
  const bool marked = job.admin_comment.find(damage_mark(job)) != std::string::npos;
  if (job.state == batch::Job::State::running && (damage || marked)) {
    if (completes || job.script_host.empty()) {
      TRY(batch_.abort(job,
                       "the job has failed, since " + damage.value_or("one of its cards has")));
    } else if (!marked) {
      TRY(batch_.add_remark(job, damage_mark(job) + *damage));
    }
  }
  untold_.erase(id);
  return {};
}

}  // namespace davit::agent
