#include <thread>

#include "cli/views.h"
#include "common/clock.h"

namespace davit::cli {
namespace {

std::string card_name(const v1::Operation::Step& step) {
  return fmt::format("{}:{}", step.card().node(), step.card().index());
}

std::ptrdiff_t count_steps(const v1::Operation& operation, std::string_view state) {
  return std::ranges::count(operation.steps(), state, &v1::Operation::Step::state);
}

// A line for each change, which suits a log as well as a terminal.
void show_progress(const v1::Operation& operation, Strings& shown) {
  const auto total = operation.steps_size();
  shown.resize(total);
  for (int i = 0; i < total; ++i) {
    const v1::Operation::Step& step = operation.steps(i);
    const std::string news = step.state() == "pending" ? step.detail() : step.state();
    if (news.empty() || std::exchange(shown[i], news) == news) continue;
    fmt::print(stderr, "[{}/{}] {} {}\n", total - count_steps(operation, "pending"), total,
               card_name(step), printable(news));
  }
}

void print_results(const Arguments& arguments, const v1::Operation& operation) {
  Json json = Json::array();
  Table table({"CARD", "BDF", "RESULT", "DETAIL"});
  for (const v1::Operation::Step& step : operation.steps()) {
    table.add({card_name(step), step.bdf(), step.state(), step.detail()});
    json.push_back({{"node", step.card().node()},
                    {"index", step.card().index()},
                    {"bdf", step.bdf()},
                    {"result", step.state()},
                    {"detail", null_if_empty(step.detail())}});
  }
  arguments.json ? print_json(json) : table.print(arguments);
}

}  // namespace

Result<> watch_operation(const Arguments& arguments, const Admin& admin, v1::Operation operation) {
  const Instant deadline = now() + TRY(parse_duration(arguments.timeout)) + 1min;
  v1::GetOperationRequest request;
  request.set_id(operation.id());
  Strings shown;
  bool in_touch = true;
  for (Duration pause = 50ms;; pause = std::min<Duration>(pause * 5 / 4, 2s)) {
    show_progress(operation, shown);
    if (count_steps(operation, "pending") == 0) break;
    std::this_thread::sleep_for(pause);
    auto fresh = admin.send(request);
    if (fresh) {
      operation = std::move(*fresh);
    } else if (fresh.error().kind != ErrorKind::unavailable || now() > deadline) {
      return fail(fresh.error());
    } else if (in_touch) {
      fmt::print(stderr, "waiting for the manager to come back; the work is stored\n");
    }
    in_touch = fresh.has_value();
  }
  print_results(arguments, operation);
  if (const auto failed = count_steps(operation, "failed"); failed > 0) {
    return fail("{} of {} failed", failed, counted(operation.steps_size(), "card"));
  }
  return {};
}

}  // namespace davit::cli
