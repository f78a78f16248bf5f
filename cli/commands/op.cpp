#include <thread>

#include "cli/commands/commands.h"
#include "cli/commands/shared_options.h"
#include "cli/commands/views.h"
#include "common/clock.h"
#include "common/hostlist.h"

namespace davit::cli {
namespace {

std::string card_name(const v1::Operation::Step& step) {
  return fmt::format("{}:{}", step.card().node(), step.card().index());
}

std::ptrdiff_t count_steps(const v1::Operation& operation, std::string_view state) {
  return std::ranges::count(operation.steps(), state, &v1::Operation::Step::state);
}

std::string state_of(const v1::Operation& operation) {
  return operation.stage().empty() ? operation.state() : operation.stage();
}

// A line for each change, which suits a log as well as a terminal.
class Progress {
 public:
  void show(const v1::Operation& operation) {
    if (operation.kind() == "shell") {
      tell(compress_hostlist(to_strings(operation.nodes())), state_of(operation), "");
      return;
    }
    const auto total = operation.steps_size();
    const std::string count =
        fmt::format("[{}/{}] ", total - count_steps(operation, "pending"), total);
    for (const v1::Operation::Step& step : operation.steps()) {
      tell(card_name(step), step.state() == "pending" ? step.detail() : step.state(), count);
    }
    bar_.show(total - count_steps(operation, "pending"), total,
              fmt::format("{} to go", counted(count_steps(operation, "pending"), "card")));
  }

 private:
  void tell(const std::string& subject, const std::string& news, const std::string& prefix) {
    if (news.empty() || std::exchange(shown_[subject], news) == news) return;
    bar_.clear();
    fmt::print(stderr, "{}{} {}\n", prefix, subject, printable(news));
  }
  std::map<std::string, std::string> shown_;
  ProgressBar bar_;
};

void print_steps(const Arguments& arguments, const v1::Operation& operation) {
  Json json = Json::array();
  Table table({"CARD", "BDF", "RESULT", "DETAIL"});
  for (const v1::Operation::Step& step : operation.steps()) {
    table.add({card_name(step), step.bdf(), step.state(), step.detail()});
    json.push_back({{"operation", operation.id()},
                    {"node", step.card().node()},
                    {"index", step.card().index()},
                    {"bdf", step.bdf()},
                    {"result", step.state()},
                    {"detail", null_if_empty(step.detail())}});
  }
  arguments.json ? print_json(json) : table.print(arguments);
}

void print_operations(const Arguments& arguments, const std::vector<v1::Operation>& operations) {
  Json json = Json::array();
  Table table({"OP", "KIND", "STATE", "SUBJECT", "NODELIST", "FOR", "DETAIL"});
  for (const v1::Operation& operation : operations) {
    const Strings nodes = to_strings(operation.nodes());
    table.add({std::to_string(operation.id()), operation.kind(), state_of(operation),
               operation.subject(), compress_hostlist(nodes),
               operation.has_job() ? fmt::format("job:{}", operation.job()) : operation.actor(),
               operation.detail()});
    json.push_back({{"id", operation.id()},
                    {"kind", operation.kind()},
                    {"state", operation.state()},
                    {"stage", null_if_empty(operation.stage())},
                    {"subject", null_if_empty(operation.subject())},
                    {"nodes", nodes},
                    {"actor", null_if_empty(operation.actor())},
                    {"job", operation.has_job() ? Json(operation.job()) : Json()},
                    {"detail", null_if_empty(operation.detail())},
                    {"deadline", operation.deadline() / 1000}});
  }
  arguments.json ? print_json(json) : table.print(arguments);
}

v1::GetOperationRequest request_for_operation(std::uint64_t id) {
  v1::GetOperationRequest request;
  request.set_id(id);
  return request;
}

Result<> await_end(const Connection& admin, std::vector<v1::Operation>& operations) {
  Progress progress;
  bool in_touch = true;
  for (Duration pause = 50ms;; pause = std::min<Duration>(pause * 5 / 4, 2s)) {
    const auto running = [](const v1::Operation& operation) {
      return operation.state() == "running";
    };
    for (const v1::Operation& operation : operations) progress.show(operation);
    if (std::ranges::none_of(operations, running)) return {};
    std::this_thread::sleep_for(pause);
    for (v1::Operation& operation : operations) {
      if (!running(operation)) continue;
      auto fresh = admin.call(&AdminStub::GetOperation, request_for_operation(operation.id()));
      if (fresh) {
        operation = std::move(*fresh);
      } else if (fresh.error().kind != ErrorKind::unavailable ||
                 wall_now() > from_unix_ms(operation.deadline()) + 1min) {
        return fail(fresh.error());
      } else if (in_touch) {
        fmt::print(stderr, "waiting for the manager to come back; the work is stored\n");
      }
      in_touch = fresh.has_value();
    }
  }
}

struct ListOperations {
  bool all = false;

  void declare(const CommandSpec& command) {
    command.flag("-a,--all", all, "Also those that ended in the last week");
  }

  Result<> run(const Arguments& arguments) const {
    v1::ListOperationsRequest request;
    request.set_all(all);
    const v1::OperationList list =
        TRY(call_as_admin(arguments, &AdminStub::ListOperations, request));
    print_operations(arguments, {list.operations().begin(), list.operations().end()});
    return {};
  }
};

struct WatchOperation {
  std::uint32_t id = 0;

  void declare(const CommandSpec& command) {
    command.option("id", id, "See: davit op list").required();
  }

  Result<> run(const Arguments& arguments) const {
    const Connection admin = TRY(Connection::open_as_admin(arguments));
    const v1::Operation operation =
        TRY(admin.call(&AdminStub::GetOperation, request_for_operation(id)));
    return watch_operations(arguments, admin, {operation});
  }
};

struct CancelOperation {
  std::uint32_t id = 0;

  void declare(const CommandSpec& command) {
    command.option("id", id, "See: davit op list").required();
  }

  Result<> run(const Arguments& arguments) const {
    const Connection admin = TRY(Connection::open_as_admin(arguments));
    v1::CancelOperationRequest request;
    request.set_id(id);
    TRY(admin.call(&AdminStub::CancelOperation, request));
    print_change(arguments, fmt::format("cancelled operation {}", id), {{"id", id}});
    return {};
  }
};

struct RollBackOperation {
  std::uint32_t id = 0;
  std::string timeout = kOperationTimeout;

  void declare(const CommandSpec& command) {
    take_timeout(command, timeout);
    command.option("id", id, "See: davit op list").required();
  }

  Result<> run(const Arguments& arguments) const {
    v1::RollBackOperationRequest request;
    request.set_id(id);
    request.set_timeout_ms(TRY(parse_duration(timeout)).count());
    const Connection admin = TRY(Connection::open_as_admin(arguments));
    const v1::Operation started =
        TRY(admin.call(&AdminStub::RollBackOperation, request, rpc::kTransferTimeout));
    for (const std::string& note : started.notes()) fmt::print(stderr, "{}\n", printable(note));
    return watch_operations(arguments, admin, {started});
  }
};

}  // namespace

Result<> watch_operations(const Arguments& arguments, const Connection& admin,
                          std::vector<v1::Operation> operations) {
  if (operations.empty()) {
    arguments.json ? print_json(Json::array()) : fmt::print("the nodes have that shell already\n");
    return {};
  }
  for (const v1::Operation& operation : operations) {
    if (operation.state() != "running") continue;
    fmt::print(
        stderr,
        "operation {0} is under way, and goes on after Ctrl-C; to stop it: davit op cancel {0}\n",
        operation.id());
  }
  TRY(await_end(admin, operations));
  const bool on_cards = operations.at(0).kind() != "shell";
  on_cards ? print_steps(arguments, operations[0]) : print_operations(arguments, operations);
  for (const v1::Operation& operation : operations) {
    if (operation.state() == "done") continue;
    if (!on_cards || operation.state() != "failed") {
      return fail("operation {} {}: {}", operation.id(), operation.state(), operation.detail());
    }
    return fail("{} of {} failed{}", count_steps(operation, "failed"),
                counted(operation.steps_size(), "card"),
                operation.kind() == "reprogram"
                    ? fmt::format("; to undo the rest: davit op rollback {}", operation.id())
                    : "");
  }
  return {};
}

void add_operation_commands(const CommandSpec& op) {
  add_command<ListOperations>(op, "list", "List the running operations");
  add_command<WatchOperation>(op, "watch", "Follow one to its end");
  add_command<CancelOperation>(op, "cancel", "Stop one");
  add_command<RollBackOperation>(op, "rollback", "Undo a reprogramming");
}

}  // namespace davit::cli
