#include "ckpt/worker/pool.h"

#include <sys/random.h>

namespace davit::ckpt {
namespace {

// The configuration of a host's ranks, merged, for the one worker that takes them over.
EngineConfig config_of_worker(const RankLayout& layout, const std::vector<int>& worker_of) {
  EngineConfig config = layout.config;
  const auto reassign = [&](std::vector<int>& processes) {
    for (int& process : processes) process = worker_of[process];
  };
  for (auto& store : config.stores) reassign(store.flushers.process_of);
  for (auto& level : config.levels) reassign(level.arrangement.process_of);
  return config;
}

Result<std::string> new_key() {
  std::string key(32, '\0');
  if (::getrandom(key.data(), key.size(), 0) != std::ssize(key)) {
    return fail_errno("cannot make a key");
  }
  return key;
}

}  // namespace

Result<std::optional<WorkerPool>> WorkerPool::start(Transport& transport, const RankLayout& layout,
                                                    NodeAgent* agent) {
  if (TRY(transport.maximum(agent != nullptr ? 1 : 0)) == 0) return std::nullopt;
  const int self = transport.self();
  const std::vector<int> worker_of = number_names(layout.hosts);
  const auto leader = std::ranges::find(worker_of, worker_of[self]) - worker_of.begin();

  Strings caches;
  for (const auto& store : layout.config.stores) caches.push_back(store.cache);
  const auto caches_of = TRY(gather(transport, caches));
  Fd socket;
  std::vector<Greeting> greeting;
  const auto greet = [&]() -> Result<> {
    if (std::ranges::any_of(layout.keeper_of, [&](auto& of) { return of[self] != of[leader]; })) {
      // Under one name, they must each have a mount of their own.
      return fail(caches == caches_of[leader] ? ErrorKind::denied : ErrorKind::failed,
                  "its ranks see different caches");
    }
    if (leader != self) return {};
    if (agent == nullptr) return fail("it has no agent");
    socket = TRY(agent->start_worker(caches));
    greeting.push_back(TRY(receive_as<Greeting>(socket)));
    return {};
  };
  TRY(agree(transport, about(layout.hosts[self], greet())));

  const auto key = new_key();
  TRY(agree(transport, outcome_of(key)));
  WorkerSetup setup{worker_of[self], TRY(gather_lists(transport, greeting)),
                    TRY(broadcast(transport, *key))};
  if (socket) {
    setup.config = config_of_worker(layout, worker_of);
    for (const auto& cache : caches) setup.identities.push_back(folder_identity(cache));
    std::ignore = send_frame(socket, to_bytes(setup));
  }
  WorkerPool pool(transport, std::move(socket));
  const Report report = TRY(pool.await());
  if (report.error.empty()) return pool;
  const bool hidden = report.error.find(kPrivateCache) != std::string::npos;
  return fail(hidden ? ErrorKind::denied : ErrorKind::failed, "{}", report.error);
}

void WorkerPool::submit(const Task& task) {
  // If the worker is gone, `await` says so.
  if (socket_) std::ignore = send_frame(socket_, to_bytes(task));
}

Result<Report> WorkerPool::await() {
  std::vector<Report> mine;
  if (socket_) {
    const auto report = receive_as<Report>(socket_);
    mine.push_back(report ? *report : Report{.error = report.error().message, .broken = true});
  }
  const std::vector<Report> all = TRY(gather_lists(*transport_, mine));
  Report merged = all[0];
  for (const Report& report : all) {
    if (merged.broken || (!report.broken && !merged.error.empty())) continue;
    merged.error = report.error;
    merged.broken = report.broken;
  }
  return merged;
}

}  // namespace davit::ckpt
