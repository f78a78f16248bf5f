#include "daemon/registry.h"

#include "common/hostlist.h"
#include "daemon/event_log.h"

namespace davit::manager {
namespace {

std::vector<Card> without_sensors(std::vector<Card> cards) {
  for (Card& card : cards) card.sensors = {};
  return cards;
}

bool same_addresses(const std::vector<Card>& a, const std::vector<Card>& b) {
  return std::ranges::equal(a, b, {}, &Card::bdf, &Card::bdf);
}

Card card_from_row(const SQLite::Statement& row) {
  const auto text = [&](const char* name) { return row.getColumn(name).getString(); };
  return {.index = row.getColumn("position").getInt(),
          .bdf = text("bdf"),
          .shell = {text("shell"), split(text("interface_uuids"), "\n")},
          .state = fpga::parse_card_state(text("state")).value_or(fpga::CardState::faulty),
          .reason = text("reason"),
          .firmware = {text("firmware"), text("version")},
          .uuid = text("uuid"),
          .job = optional_column<std::uint32_t>(row.getColumn("job")),
          .user = optional_column<uid_t>(row.getColumn("user")),
          .loads = static_cast<std::uint64_t>(row.getColumn("loads").getInt64()),
          .scrubs = static_cast<std::uint64_t>(row.getColumn("scrubs").getInt64())};
}

void store_cards(Sql& sql, const Node& node) {
  sql.run("DELETE FROM cards WHERE node = ?", node.name);
  for (const Card& card : node.cards) {
    sql.run("INSERT INTO cards VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", node.name,
            card.index, card.bdf, card.shell.name, join(card.shell.interface_uuids, "\n"),
            state_name(card.state), card.reason, card.firmware.name, card.firmware.version,
            card.uuid, card.job, card.user, card.loads, card.scrubs);
  }
}

// An agent repeats its events until it hears that they arrived.
void store_new_events(Sql& sql, const Report& report) {
  auto row = sql.query("SELECT last_event FROM nodes WHERE name = ? AND event_epoch = ?",
                       report.node.name, report.event_epoch);
  std::uint64_t last = row.executeStep() ? row.getColumn(0).getInt64() : 0;
  for (Event event : report.events) {
    if (event.id <= last) continue;
    last = event.id;
    event.node = report.node.name;
    event.actor.clear();
    record_event(sql, event);
  }
  sql.run("UPDATE nodes SET event_epoch = ?, last_event = ? WHERE name = ?", report.event_epoch,
          last, report.node.name);
}

}  // namespace

Registry::Registry(Database& database)
    : database_(database),
      last_revision_(unix_ms(wall_now()) * 1000),
      common_revision_(last_revision_) {}

Result<> Registry::load() {
  const std::scoped_lock lock(mutex_);
  return database_.transact([&](Sql& sql) {
    for (auto row = sql.query("SELECT name, agent_version, last_seen FROM nodes");
         row.executeStep();) {
      const std::string name = row.getColumn(0).getString();
      entries_[name].node = {.name = name,
                             .agent_version = row.getColumn(1).getString(),
                             .last_seen = from_unix_ms(row.getColumn(2).getInt64())};
    }
    for (auto row = sql.query("SELECT * FROM cards ORDER BY position"); row.executeStep();) {
      entries_[row.getColumn("node").getString()].node.cards.push_back(card_from_row(row));
    }
    return Result<>();
  });
}

Result<> Registry::take(const Report& report) {
  const std::string& name = report.node.name;
  std::unique_lock lock(mutex_);
  const Node before = entries_.contains(name) ? entries_[name].node : Node();
  lock.unlock();
  const bool news = !report.events.empty() || before.agent_version != report.node.agent_version ||
                    without_sensors(before.cards) != without_sensors(report.node.cards);
  // With a full disk the cluster should still be seen as it is. The agent keeps its events.
  Result<> stored = news || !before.agent_up ? store(report, !before.agent_up) : Result<>();

  lock.lock();
  Entry& entry = entries_[name];
  entry.node = report.node;
  entry.node.agent_up = true;
  entry.node.last_seen = wall_now();
  entry.expires = now() + 3 * report.heartbeat;
  entry.applied = report.applied_revision;
  applied_.notify_all();
  lock.unlock();
  // The directive that the agent has may be from before it found a drained card.
  if (!same_addresses(before.cards, report.node.cards)) revise({name});
  return stored;
}

Result<> Registry::store(const Report& report, bool arrived) {
  const Node& node = report.node;
  return database_.transact([&](Sql& sql) {
    sql.run(
        "INSERT INTO nodes (name, agent_version, last_seen) VALUES (?1, ?2, ?3) "
        "ON CONFLICT (name) DO UPDATE SET agent_version = ?2, last_seen = ?3",
        node.name, node.agent_version, unix_ms(wall_now()));
    store_cards(sql, node);
    if (arrived)
      record_event(sql, {.kind = "agent_up", .node = node.name, .message = "agent is up"});
    store_new_events(sql, report);
    return Result<>();
  });
}

void Registry::expire() {
  Strings lost;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [name, entry] : entries_) {
      if (!entry.node.agent_up || now() < entry.expires) continue;
      entry.node.agent_up = false;
      lost.push_back(name);
    }
  }
  if (lost.empty()) return;
  applied_.notify_all();
  log::if_failed(database_.transact([&](Sql& sql) {
    for (const std::string& name : lost) {
      record_event(sql, {.level = log::Level::warning,
                         .kind = "agent_down",
                         .node = name,
                         .message = "agent missed three heartbeats"});
    }
    return Result<>();
  }));
}

std::vector<Node> Registry::nodes() const {
  std::vector<Node> nodes;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, entry] : entries_) nodes.push_back(entry.node);
  }
  std::ranges::sort(nodes, host_less, &Node::name);
  return nodes;
}

Result<Node> Registry::node(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  if (entries_.contains(name)) return entries_.at(name).node;
  return fail(ErrorKind::not_found, R"(no agent has reported for node "{}"; see: davit node list)",
              printable(name));
}

Result<Card> Registry::card(const CardId& id) const {
  const Node owner = TRY(node(id.node));
  const auto found = std::ranges::find(owner.cards, id.index, &Card::index);
  if (found != owner.cards.end()) return *found;
  return fail(ErrorKind::not_found, "there is no card {}; see: davit card list {}", id.text(),
              id.node);
}

void Registry::revise(const Strings& nodes) {
  if (nodes.empty()) return;
  const std::scoped_lock lock(mutex_);
  for (const std::string& name : nodes) {
    if (entries_.contains(name)) entries_[name].revision = ++last_revision_;
  }
  revised_.notify_all();
}

void Registry::revise_all() {
  const std::scoped_lock lock(mutex_);
  common_revision_ = ++last_revision_;
  revised_.notify_all();
}

std::uint64_t Registry::revision_of(const std::string& node) const {
  const auto found = entries_.find(node);
  return std::max(common_revision_, found == entries_.end() ? 0 : found->second.revision);
}

Registry::News Registry::await_news(const std::string& node, std::uint64_t known,
                                    std::uint64_t last_errand, Instant deadline) const {
  std::unique_lock lock(mutex_);
  News news;
  revised_.wait_until(lock, deadline, [&] {
    news.revision = revision_of(node);
    if (entries_.contains(node)) {
      for (const auto& [id, errand] : entries_.at(node).errands) {
        if (id > last_errand && !errand.answer) news.errands.emplace(id, errand.call);
      }
    }
    return news.revision != known || !news.errands.empty();
  });
  return news;
}

Result<Json> Registry::run_errand(const std::string& name, const Call& call) {
  TRY(node(name));
  std::unique_lock lock(mutex_);
  Entry& entry = entries_.at(name);
  const std::uint64_t id = ++last_revision_;
  const Errand& errand = entry.errands[id] = {call};
  if (entry.node.agent_up) revised_.notify_all();
  applied_.wait_until(lock, call.deadline, [&] { return errand.answer || !entry.node.agent_up; });
  auto answer = std::move(entry.errands.extract(id).mapped().answer);
  if (answer) return std::move(*answer);
  if (!entry.node.agent_up) return fail(ErrorKind::unavailable, "the agent of {} is down", name);
  return fail(ErrorKind::timeout, "the agent of {} did not answer in time", name);
}

void Registry::answer_errand(const std::string& node, std::uint64_t id, Result<Json> answer) {
  const std::scoped_lock lock(mutex_);
  if (!entries_.contains(node) || !entries_[node].errands.contains(id)) return;
  entries_[node].errands[id].answer = std::move(answer);
  applied_.notify_all();
}

Strings Registry::await_applied(const Strings& nodes, Instant deadline) const {
  std::unique_lock lock(mutex_);
  std::map<std::string, std::uint64_t> wanted;
  for (const std::string& name : nodes) wanted[name] = revision_of(name);
  Strings behind;
  for (const auto& [name, revision] : wanted) {
    const Entry& entry = entries_.at(name);
    const auto settled = [&, least = revision] {
      return !entry.node.agent_up || entry.applied >= least;
    };
    applied_.wait_until(lock, deadline, settled);
    if (entry.applied < revision) behind.push_back(name);
  }
  return behind;
}

}  // namespace davit::manager
