#include "daemon/fpga/trials.h"

#include "daemon/fpga/catalog_tables.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

// After a failed load a card shows no firmware for a while before its agent has a verdict. No
// second card may be chosen meanwhile.
constexpr Duration kTrialPatience = 10min;

bool is_untried(const Image& image) { return !image.proven && image.failure.empty(); }

// Returns whether it is news.
bool store_failure(Sql& sql, const std::string& node, const LoadFailure& failure) {
  const std::string where = fmt::format("{}:{}: {}", node, failure.card, failure.cause);
  const std::vector<Firmware> catalog = read_catalog(sql);
  bool news = false;
  for (const Firmware& firmware : catalog) {
    const auto image = std::ranges::find(firmware.images, failure.digest, &Image::digest);
    if (image == firmware.images.end() || !is_untried(*image)) continue;
    news = true;
    const auto fallback = fallback_for(catalog, firmware);
    const bool withdraws = firmware.current && fallback && failure.card_is_sound &&
                           std::ranges::none_of(firmware.images, &Image::proven);
    if (withdraws) {
      sql.run("UPDATE firmware SET promoted = 0 WHERE name = ? AND version = ?", firmware.id.name,
              firmware.id.version);
    }
    record_event(sql,
                 {.level = log::Level::error,
                  .kind = "firmware_failed",
                  .node = node,
                  .card = failure.card,
                  .message = fmt::format(
                      "{} failed its first load and goes no further{}: {}", firmware.id.text(),
                      withdraws ? fmt::format(", so {} is current again", fallback->id.text()) : "",
                      failure.cause)});
  }
  if (news)
    sql.run("UPDATE images SET failure = ? WHERE digest = ? AND NOT proven", where, failure.digest);
  return news;
}

}  // namespace

void Trials::start(const Shared<Settings>& settings) {
  thread_.start([this, &settings] {
    outage_.observe(step());
    return settings.get().node_poll_interval;
  });
}

Result<> Trials::step() {
  TRY(follow_catalog());
  const TrialsByDigest before = trials_.get();
  const TrialsByDigest after = choose_cards(before);
  if (after == before) return {};
  trials_.set(after);
  Strings nodes;
  for (const TrialsByDigest* trials : {&before, &after}) {
    for (const auto& [digest, trial] : *trials) nodes.push_back(trial.node);
  }
  registry_.revise(nodes);
  return {};
}

Result<> Trials::follow_catalog() {
  // Operations change this, and revise only their own nodes.
  const std::string held_back = TRY(database_.transact([](Sql& sql) -> Result<std::string> {
    auto row = sql.query("SELECT group_concat(id) FROM firmware WHERE held_back");
    return row.executeStep() ? row.getColumn(0).getString() : "";
  }));
  if (std::exchange(held_back_, held_back) != held_back) registry_.revise_all();

  const std::uint64_t generation = registry_.generation();
  if (generation == generation_) return {};
  const std::vector<Firmware> catalog = TRY(catalog_.list());
  generation_ = generation;
  untried_.clear();
  for (const Firmware& firmware : catalog) {
    if (firmware.current && !firmware.held_back &&
        std::ranges::any_of(firmware.images, is_untried)) {
      untried_[firmware.id.name] = firmware;
    }
  }
  return {};
}

Trials::TrialsByDigest Trials::choose_cards(const TrialsByDigest& before) const {
  TrialsByDigest chosen;
  if (untried_.empty()) return chosen;
  registry_.visit([&](const Node& node) {
    if (!node.agent_up) return;
    for (const Card& card : node.cards) {
      const auto newer = untried_.find(card.firmware.name);
      const Image* image = newer == untried_.end() ? nullptr : newer->second.image_for(card.shell);
      const bool willing = image != nullptr && is_untried(*image) && !card.keeps_version &&
                           card.firmware != newer->second.id && card.state == fpga::CardState::free;
      if (willing) chosen.try_emplace(image->digest, Trial{node.name, card.bdf, clock_.now()});

      for (const auto& [digest, trial] : before) {
        if (trial.node != node.name || trial.bdf != card.bdf) continue;
        const bool at_work = !card.job && card.state != fpga::CardState::drained &&
                             image == nullptr && clock_.now() < trial.begun + kTrialPatience;
        if (willing || at_work) chosen[digest] = trial;
      }
    }
  });
  std::erase_if(chosen, [&](const auto& entry) {
    return std::ranges::none_of(untried_, [&](const auto& named) {
      const auto image = std::ranges::find(named.second.images, entry.first, &Image::digest);
      return image != named.second.images.end() && is_untried(*image);
    });
  });
  return chosen;
}

Strings Trials::cards_of(const std::string& node) const {
  Strings cards;
  for (const auto& [digest, trial] : trials_.get()) {
    if (trial.node == node) cards.push_back(trial.bdf);
  }
  return cards;
}

Result<> Trials::take(const std::string& node, const Strings& proven,
                      const std::vector<LoadFailure>& failures) {
  MutexLock lock(mutex_);
  std::vector<LoadFailure> fresh = failures;
  if (const auto known = taken_.find(node); known != taken_.end()) {
    std::erase_if(fresh,
                  [&](const LoadFailure& failure) { return contains(known->second, failure); });
  }
  lock.unlock();
  if (proven.empty() && fresh.empty()) return {};
  const bool news = TRY(database_.transact([&](Sql& sql) -> Result<bool> {
    int changes = 0;
    for (const std::string& digest : proven) {
      changes += sql.run(
          "UPDATE images SET proven = 1, failure = '' WHERE digest = ? AND NOT proven", digest);
    }
    for (const LoadFailure& failure : fresh)
      changes += static_cast<int>(store_failure(sql, node, failure));
    return changes > 0;
  }));
  if (news) registry_.revise_all();
  lock.lock();
  taken_[node] = failures;
  return {};
}

Strings catalog_problems(const Firmware& firmware) {
  Strings problems;
  const std::string id = firmware.id.text();
  if (!firmware.lost.empty()) {
    problems.push_back(fmt::format(
        "{0} has a damaged or missing file on the manager, so its jobs wait; unless a node has a "
        "copy, add {0} again",
        id));
  }
  for (const Image& image : firmware.images) {
    if (image.failure.empty() || firmware.retired) continue;
    problems.push_back(
        fmt::format("{0} failed its first load and goes no further ({1}); give it up with `davit "
                    "fw retire {0}`, "
                    "or try again with `davit fw promote {0}`",
                    id, image.failure));
  }
  return problems;
}

}  // namespace davit::manager
