#include "ckpt/worker/serve.h"

#include "ckpt/store/cache.h"
#include "ckpt/worker/mesh.h"

namespace davit::ckpt {
namespace {

Result<std::vector<Fd>> lock_caches(const WorkerSetup& setup) {
  std::vector<Fd> locks;
  for (std::size_t store = 0; store < setup.identities.size(); ++store) {
    const std::string& cache = setup.config.stores.at(store).cache;
    if (folder_identity(cache) != setup.identities[store]) {
      return fail("{} is private to the job; choose a cache that the whole node sees", cache);
    }
    locks.push_back(TRY(lock_cache(cache, CacheLock::shared, now() + 10s)));
  }
  return locks;
}

Report report_on(const Result<>& outcome, Strings warnings = {}) {
  return {outcome ? "" : outcome.error().message,
          !outcome && outcome.error().kind == ErrorKind::unavailable, unix_ms(wall_now()),
          std::move(warnings)};
}

// Reports may go unread: the work matters most when the application has just died.
Result<> work(const Fd& socket, Transport& mesh, Engine& engine) {
  Strings warnings;
  while (const auto task = receive_as<Task>(socket)) {
    let_the_ranks_go();
    const Result<> outcome =
        task->protect ? engine.protect(task->cached, task->replaced) : barrier(mesh);
    const Report report = report_on(outcome, std::exchange(warnings, {}));
    std::ignore = send_frame(socket, to_bytes(report));
    if (report.broken) return outcome;
    if (const Result<> flushed = task->flush ? engine.flush(task->cached) : Result<>(); !flushed) {
      warnings.push_back(
          fmt::format("cannot flush {}: {}", task->cached.dataset.name, flushed.error().message));
    }
  }
  return {};
}

}  // namespace

Result<> serve_library(const Fd& socket, const std::string& host) {
  constexpr Duration kSetUpTime = 30s;
  auto listener = MeshListener::open(host);
  TRY(send_frame(socket, to_bytes(listener ? listener->greeting : Greeting())));
  const WorkerSetup setup = TRY(receive_as<WorkerSetup>(socket));

  const auto locks = lock_caches(setup);
  Result<std::unique_ptr<Transport>> mesh = std::move(listener).and_then([&](MeshListener open) {
    return join_mesh(std::move(open), setup, neighbours_of(setup), now() + kSetUpTime);
  });
  const Result<> ready = locks ? outcome_of(mesh) : outcome_of(locks);
  TRY(send_frame(socket, to_bytes(report_on(ready))));
  TRY(ready);
  Engine engine(**mesh, setup.config);
  return work(socket, **mesh, engine);
}

}  // namespace davit::ckpt
