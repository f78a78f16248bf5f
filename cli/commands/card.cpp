#include "cli/commands/commands.h"
#include "cli/commands/shared_options.h"
#include "cli/commands/views.h"
#include "cli/framework/selection.h"
#include "common/clock.h"
#include "common/os/layout.h"
#include "rpc/wire.h"

namespace davit::cli {
namespace {

template <class Value>
Json value_if(bool present, const Value& value) {
  return present ? Json(value) : Json();
}

std::string card_reason(const v1::Node& node, const v1::Card& card) {
  if (node.agent_up()) return card.reason();
  return "as last reported; the agent is down" +
         (card.reason().empty() ? "" : "; " + card.reason());
}

template <class Request>
Result<Request> request_for_cards(const Strings& cards) {
  Request request;
  for (const CardName& name : TRY(parse_cards(cards))) {
    v1::CardId& card = *request.add_cards();
    card.set_node(name.node);
    card.set_index(name.index);
  }
  return request;
}

template <class Method, class Request>
Result<> change_cards(const Arguments& arguments, Method method, const Request& request,
                      std::string_view done) {
  const v1::ChangeResponse response = TRY(call_as_admin(arguments, method, request));
  Strings names;
  for (const v1::CardId& card : request.cards())
    names.push_back(CardName{card.node(), card.index()}.text());
  print_change(arguments, fmt::format("{} {}", done, join(names, ",")), {{"cards", names}},
               to_strings(response.warnings()));
  return {};
}

struct ListCards {
  Strings hostlists;

  void declare(const CommandSpec& command) { take_nodes(command, hostlists); }

  Result<> run(const Arguments& arguments) const {
    const v1::GetClusterResponse cluster = TRY(query_cluster(arguments, hostlists));
    Json json = Json::array();
    for (const v1::Node& node : cluster.nodes()) {
      for (const v1::Card& card : node.cards()) json.push_back(card_json(node, card));
    }
    arguments.json ? print_json(json) : card_table(cluster.nodes()).print(arguments);
    return {};
  }
};

struct DrainCards {
  Strings cards;
  std::string reason;

  void declare(const CommandSpec& command) {
    take_cards(command, cards);
    take_reason(command, reason);
  }

  Result<> run(const Arguments& arguments) const {
    auto request = TRY(request_for_cards<v1::DrainCardsRequest>(cards));
    request.set_reason(printable(reason));
    return change_cards(arguments, &AdminStub::DrainCards, request, "drained");
  }
};

struct ResumeCards {
  Strings cards;

  void declare(const CommandSpec& command) { take_cards(command, cards); }

  Result<> run(const Arguments& arguments) const {
    const auto request = TRY(request_for_cards<v1::ResumeCardsRequest>(cards));
    return change_cards(arguments, &AdminStub::ResumeCards, request, "resumed");
  }
};

struct ResetCards {
  Strings cards;
  std::string timeout = kOperationTimeout;

  void declare(const CommandSpec& command) {
    take_cards(command, cards);
    take_timeout(command, timeout);
  }

  Result<> run(const Arguments& arguments) const {
    auto request = TRY(request_for_cards<v1::ResetCardsRequest>(cards));
    request.set_timeout_ms(TRY(parse_duration(timeout)).count());
    const Connection admin = TRY(Connection::open_as_admin(arguments));
    const v1::Operation started = TRY(admin.call(&AdminStub::ResetCards, request));
    return watch_operations(arguments, admin, {started});
  }
};

}  // namespace

Json card_json(const v1::Node& node, const v1::Card& card) {
  return {{"node", node.name()},
          {"index", card.index()},
          {"bdf", card.bdf()},
          {"board", null_if_empty(card.board())},
          {"shell", null_if_empty(card.shell())},
          {"state", card.state()},
          {"reason", null_if_empty(card_reason(node, card))},
          {"firmware", null_if_empty(card.firmware().name())},
          {"version", null_if_empty(card.firmware().version())},
          {"uuid", null_if_empty(card.uuid())},
          {"job", value_if(card.has_job(), card.job())},
          {"uid", value_if(card.has_user(), card.user())},
          {"loads", card.loads()},
          {"scrubs", card.scrubs()},
          {"slots", std::map<std::string, std::string>(card.slots().begin(), card.slots().end())},
          {"slot_loads", card.slot_loads()},
          {"celsius", value_if(card.has_celsius(), card.celsius())},
          {"watts", value_if(card.has_watts(), card.watts())}};
}

Table card_table(const google::protobuf::RepeatedPtrField<v1::Node>& nodes) {
  Table table({"CARD", "BDF", "BOARD", "STATE", "FIRMWARE", "JOB", "USER", "LOADS", "TEMP", "POWER",
               "REASON"});
  for (const v1::Node& node : nodes) {
    for (const v1::Card& card : node.cards()) {
      table.add(
          {CardName{node.name(), card.index()}.text(), card.bdf(), card.board(),
           card.state() + (node.agent_up() ? "" : "*"), rpc::from_wire(card.firmware()).text(),
           card.has_job() ? std::to_string(card.job()) : "",
           card.has_user() ? user_name(card.user()) : "", std::to_string(card.loads()),
           card.has_celsius() ? fmt::format("{:.0f}C", card.celsius()) : "",
           card.has_watts() ? fmt::format("{:.0f}W", card.watts()) : "", card_reason(node, card)});
    }
  }
  return table;
}

void add_card_commands(const CommandSpec& card) {
  add_command<ListCards>(card, "list", "List cards");
  add_command<DrainCards>(card, "drain", "Keep new jobs off cards");
  add_command<ResumeCards>(card, "resume", "Lift the drain of cards");
  add_command<ResetCards>(card, "reset", "Reset and test cards as their jobs end");
}

}  // namespace davit::cli
