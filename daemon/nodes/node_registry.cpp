#include "daemon/nodes/node_registry.h"

#include "common/hostlist.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

constexpr int kMostHeartbeatsASecond = 60;

Duration stretched(Duration heartbeat, std::size_t nodes) {
  return std::max(heartbeat, Duration(1s) * static_cast<int>(nodes) / kMostHeartbeatsASecond);
}

bool same_but_for_sensors(Card a, const Card& b) {
  a.sensors = b.sensors;
  return a == b;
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

void store_report(Sql& sql, const Report& report, bool arrived, WallTime time) {
  const Node& node = report.node;
  sql.run(
      "INSERT INTO nodes (name, agent_version, last_seen) VALUES (?1, ?2, ?3) "
      "ON CONFLICT (name) DO UPDATE SET agent_version = ?2, last_seen = ?3",
      node.name, node.agent_version, unix_ms(time));
  store_cards(sql, node);
  if (arrived) record_event(sql, {.kind = "agent_up", .node = node.name, .message = "agent is up"});
  store_new_events(sql, report);
}

Failure unknown_node(const std::string& name) {
  return fail(ErrorKind::not_found, R"(no agent has reported for node "{}"; see: davit node list)",
              printable(name));
}

}  // namespace

bool NodeRegistry::HostOrder::operator()(const std::string& a, const std::string& b) const {
  return host_less(a, b);
}

NodeRegistry::NodeRegistry(Database& database, const Clock& clock)
    : database_(database),
      clock_(clock),
      last_revision_(unix_ms(clock_.wall_now()) * 1000),
      common_revision_(last_revision_) {}

Result<> NodeRegistry::load() {
  std::map<std::string, Entry, HostOrder> stored;
  TRY(database_.transact([&](Sql& sql) {
    for (auto row = sql.query("SELECT name, agent_version, last_seen FROM nodes");
         row.executeStep();) {
      const std::string name = row.getColumn(0).getString();
      stored[name].node = {.name = name,
                           .agent_version = row.getColumn(1).getString(),
                           .last_seen = from_unix_ms(row.getColumn(2).getInt64())};
    }
    for (auto row = sql.query("SELECT * FROM cards ORDER BY position"); row.executeStep();) {
      stored[row.getColumn("node").getString()].node.cards.push_back(card_from_row(row));
    }
    return Result<>();
  }));
  const MutexLock lock(mutex_);
  entries_ = std::move(stored);
  return {};
}

Result<> NodeRegistry::take(const Report& report) {
  const Node& fresh = report.node;
  MutexLock lock(mutex_);
  const Entry* known = find(fresh.name);
  const bool arrived = known == nullptr || !known->node.agent_up;
  const bool news = arrived || !report.events.empty() ||
                    known->node.agent_version != fresh.agent_version ||
                    !std::ranges::equal(known->node.cards, fresh.cards, same_but_for_sensors);
  Result<> stored;
  if (news) {
    lock.unlock();
    // With a full disk the cluster should still be seen as it is. The agent keeps its events.
    stored = reports_.transact([&](Sql& sql) {
      store_report(sql, report, arrived, clock_.wall_now());
      return Result<>();
    });
    lock.lock();
  }

  Entry& entry = entries_[fresh.name];
  const bool other_cards = !same_addresses(entry.node.cards, fresh.cards);
  if (entry.node.name.empty() || entry.node.domain_statuses != fresh.domain_statuses ||
      !std::ranges::equal(entry.node.cards, fresh.cards, {}, &Card::shell, &Card::shell) ||
      !std::ranges::equal(entry.node.cards, fresh.cards, {}, &Card::in_service,
                          &Card::in_service)) {
    ++generation_;
  }
  entry.node = fresh;
  entry.node.agent_up = true;
  entry.node.last_seen = clock_.wall_now();
  entry.expires = clock_.now() + 3 * stretched(report.heartbeat, entries_.size());
  if (std::exchange(entry.applied, report.applied_revision) != report.applied_revision) {
    applied_.notify_all();
  }
  lock.unlock();
  // The directive that the agent has may be from before it found a drained card.
  if (other_cards) revise({fresh.name});
  return stored;
}

Duration NodeRegistry::heartbeat_for(Duration wished) const {
  const MutexLock lock(mutex_);
  return stretched(wished, entries_.size());
}

void NodeRegistry::expire() {
  Strings lost;
  {
    const MutexLock lock(mutex_);
    for (auto& [name, entry] : entries_) {
      if (!entry.node.agent_up || clock_.now() < entry.expires) continue;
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

Result<> NodeRegistry::forget(const Strings& nodes, const std::string& actor) {
  {
    const MutexLock lock(mutex_);
    for (const std::string& name : nodes) {
      if (find(name) == nullptr) return unknown_node(name);
      if (!is_up(name)) continue;
      return fail(ErrorKind::conflict,
                  "the agent of {} is connected; stop it, and wait until the node shows as down",
                  name);
    }
  }
  TRY(database_.transact([&](Sql& sql) {
    for (const std::string& name : nodes) {
      sql.run("DELETE FROM card_drains WHERE node = ?", name);
      sql.run("DELETE FROM node_drains WHERE node = ?", name);
      sql.run("DELETE FROM cards WHERE node = ?", name);
      sql.run("DELETE FROM nodes WHERE name = ?", name);
      record_event(
          sql,
          {.kind = "node_forgotten", .node = name, .actor = actor, .message = "forgot the node"});
    }
    return Result<>();
  }));
  // An agent that came back just now is a new node with its next report.
  const MutexLock lock(mutex_);
  for (const std::string& name : nodes) entries_.erase(name);
  ++generation_;
  applied_.notify_all();
  return {};
}

const NodeRegistry::Entry* NodeRegistry::find(const std::string& node) const {
  const auto found = entries_.find(node);
  return found == entries_.end() ? nullptr : &found->second;
}

bool NodeRegistry::is_up(const std::string& node) const {
  const Entry* entry = find(node);
  return entry != nullptr && entry->node.agent_up;
}

void NodeRegistry::visit(const std::function<void(const Node&)>& look) const {
  const MutexLock lock(mutex_);
  for (const auto& [name, entry] : entries_) look(entry.node);
}

std::vector<Node> NodeRegistry::nodes() const {
  std::vector<Node> nodes;
  visit([&](const Node& node) { nodes.push_back(node); });
  return nodes;
}

Result<Node> NodeRegistry::node(const std::string& name) const {
  const MutexLock lock(mutex_);
  if (const Entry* entry = find(name)) return entry->node;
  return unknown_node(name);
}

Result<Card> NodeRegistry::card(const CardId& id) const {
  const Node owner = TRY(node(id.node));
  const auto found = std::ranges::find(owner.cards, id.index, &Card::index);
  if (found != owner.cards.end()) return *found;
  return fail(ErrorKind::not_found, "there is no card {}; see: davit card list {}", id.text(),
              id.node);
}

std::uint64_t NodeRegistry::generation() const {
  const MutexLock lock(mutex_);
  return generation_;
}

void NodeRegistry::revise(const Strings& nodes) {
  if (nodes.empty()) return;
  const MutexLock lock(mutex_);
  for (const std::string& name : nodes) {
    if (entries_.contains(name)) entries_[name].revision = ++last_revision_;
  }
  if (listener_) listener_(nodes);
}

void NodeRegistry::revise_all() {
  const MutexLock lock(mutex_);
  common_revision_ = ++last_revision_;
  ++generation_;
  if (listener_) listener_({});
}

std::uint64_t NodeRegistry::revision_of(const std::string& node) const {
  const Entry* entry = find(node);
  return std::max(common_revision_, entry == nullptr ? 0 : entry->revision);
}

std::uint64_t NodeRegistry::revision(const std::string& node) const {
  const MutexLock lock(mutex_);
  return revision_of(node);
}

void NodeRegistry::listen(std::function<void(const Strings&)> listener) {
  const MutexLock lock(mutex_);
  listener_ = std::move(listener);
}

Strings NodeRegistry::await_applied(const Strings& nodes, Instant deadline) const {
  MutexLock lock(mutex_);
  std::map<std::string, std::uint64_t> wanted;
  for (const std::string& name : nodes) wanted[name] = revision_of(name);
  Strings behind;
  for (const auto& awaited : wanted) {
    const auto caught_up = [&]() DAVIT_REQUIRES(mutex_) {
      const Entry* entry = find(awaited.first);
      return entry == nullptr || entry->applied >= awaited.second;
    };
    applied_.wait_until(lock, deadline, [&]() DAVIT_REQUIRES(mutex_) {
      return caught_up() || !is_up(awaited.first);
    });
    if (!caught_up()) behind.push_back(awaited.first);
  }
  return behind;
}

}  // namespace davit::manager
