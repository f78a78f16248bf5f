#include "agent/job/feature_publisher.h"

#include "agent/fpga/takeover.h"
#include "common/model/observing.h"

namespace davit::agent {
namespace {

std::string shortfall(const batch::CardCounts& found, batch::CardCounts published) {
  for (const auto& [board, count] : found) {
    if (published[board] < count) {
      return fmt::format("gres.conf gives the node {} of its {} {} cards; see: davit slurm-config",
                         published[board], count, board);
    }
  }
  return "";
}

std::string mixed_shells(std::span<const fpga::Card> cards) {
  std::map<std::string, std::string> shells;
  for (const fpga::Card& card : cards) {
    const std::string board = card.shell.board();
    if (!card.in_service() ||
        shells.emplace(board, card.shell.name).first->second == card.shell.name)
      continue;
    return fmt::format("its {} cards have different shells; see: davit node flash", board);
  }
  return "";
}

}  // namespace

FeaturePublisher::FeaturePublisher(NodeStore& store, const Catalog& catalog,
                                   const DomainStatus& statuses, batch::BatchSystem& batch,
                                   const Shared<Settings>& settings)
    : store_(store),
      catalog_(catalog),
      statuses_(statuses),
      batch_(batch),
      settings_(settings),
      node_(settings.get().fixed.node) {
  store_.listen([this](const auto&) { thread_.wake(); });
}

void FeaturePublisher::start(std::function<void()> on_published) {
  on_published_ = std::move(on_published);
  thread_.start([this] { return step(); });
}

void FeaturePublisher::rewrite() {
  rewrite_wanted_ = true;
  thread_.wake();
}

void FeaturePublisher::rewrite_for(std::uint64_t revision) {
  wanted_revision_ = revision;
  rewrite();
}

void FeaturePublisher::set_watched(bool watched) {
  if (watched_.exchange(watched) != watched) thread_.wake();
}

void FeaturePublisher::flush() {
  const MutexLock lock(writing_);
  const batch::Offer offer = offer_at(wall_now());
  if (offer != written_ || slurm_forgot()) write(offer);
}

void FeaturePublisher::flush_changes() {
  if (!watched_) return flush();
  const MutexLock lock(writing_);
  if (const batch::Offer offer = offer_at(wall_now()); offer != written_) write(offer);
}

Duration FeaturePublisher::step() {
  const Settings settings = settings_.get();
  const MutexLock lock(writing_);
  const bool due = rewrite_wanted_.exchange(false) || now() >= next_rewrite_;
  if (due) {
    ask_controller();
    next_rewrite_ = now() + jittered(settings.sync_interval);
  }
  const std::uint64_t revision = wanted_revision_;
  const batch::Offer offer = offer_at(wall_now());
  confirm_without_manager();
  if (due || offer != written_ || (!watched_ && slurm_forgot())) write(offer);
  if (Status status = status_.get(); status.revision != revision) {
    status.revision = revision;
    status_.set(status);
    on_published_();
  }
  if (!written_) return jittered(std::min<Duration>(settings.heartbeat, 2s));
  if (offer != offer_at(wall_now() + kPreferenceGrace)) return kPreferenceGrace / 4;
  return watched_ ? time_left(next_rewrite_) : jittered(settings.heartbeat);
}

batch::Offer FeaturePublisher::offer_at(WallTime time) const {
  batch::Offer offer = catalog_.offer(store_.cards(), time);
  for (const auto& [domain, entry] : statuses_.entries()) {
    offer.features.insert(entry.features.begin(), entry.features.end());
  }
  return offer;
}

bool FeaturePublisher::slurm_forgot() {
  const auto node = batch_.node(node_);
  if (!node) return false;
  const bool restarted = std::exchange(slurmd_started_at_, node->started_at) != node->started_at;
  return restarted || node->offer != status_.get().published;
}

// No manager would release a job that davit.lua holds after a reconfigure. So the features must not
// show before it has been told to stop, even if the reconfigure comes in the middle of a write.
void FeaturePublisher::confirm_without_manager() {
  if (!watched_ && batch_.was_reconfigured().value_or(false)) batch_.confirm_features();
}

void FeaturePublisher::write(const batch::Offer& offer) {
  const bool observing = settings_.get().fixed.observe;
  confirm_without_manager();
  const Result<batch::Offer> published = observing           ? withdraw_offer(batch_, node_)
                                         : offer == written_ ? batch_.publish_again(node_, offer)
                                                             : batch_.publish(node_, offer);
  confirm_without_manager();
  written_ = outage_.observe(published) ? std::optional(offer) : std::nullopt;
  Status status = status_.get();
  if (published) status.published = *published;
  status.problem = published ? shortfall(offer.cards, published->cards) : published.error().message;
  if (status.problem.empty()) status.problem = mixed_shells(store_.cards());
  if (status.problem.empty()) status.problem = catalog_.problem();
  if (observing) status.problem = kOnlyObserved;
  status_.set(status);
  if (on_published_) on_published_();
}

void FeaturePublisher::ask_controller() {
  const auto lists_no_cards = [](const batch::Node& node) {
    return !contains(node.capacity.resources, "fpga");
  };
  without_cards_ = store_.cards().empty() && batch_.node(node_).map(lists_no_cards).value_or(false);
  const auto controller = batch_.controller();
  if (!controller) return;
  controller_started_at_ = controller->started_at;
  std::ignore = store_.update([&](NodeState& state) {
    state.prolog_limit = controller->prolog_limit;
    state.enforces_accounts = controller->enforces_accounts;
  });
}

}  // namespace davit::agent
