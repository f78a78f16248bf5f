#include "ckpt/worker/serve.h"

#include <fcntl.h>
#include "ckpt/store/cache.h"
#include "ckpt/worker/flush_queue.h"
#include "ckpt/worker/mesh.h"

namespace davit::ckpt {
namespace {

Result<std::vector<Fd>> lock_caches(const WorkerSetup& setup) {
  std::vector<Fd> locks;
  for (std::size_t store = 0; store < setup.identities.size(); ++store) {
    const std::string& cache = setup.config.stores.at(store).cache;
    if (folder_identity(cache) != setup.identities[store]) {
      return fail("{} {}; choose a cache that the whole node sees", cache, kPrivateCache);
    }
    locks.push_back(TRY(lock_cache(cache, CacheLock::shared, now() + 10s)));
  }
  return locks;
}

Report report_on(const Result<>& outcome) {
  return {outcome ? "" : outcome.error().message,
          !outcome && outcome.error().kind == ErrorKind::unavailable, unix_ms(wall_now())};
}

// A dataset that is replaced stays until its flush has ended.
Result<> protect_and_retire(const Task& task, Transport& mesh, Engine& engine,
                            FlushQueue& flushes) {
  TRY(engine.protect(task.cached, {}));
  for (const Cached& old : task.replaced) {
    if (TRY(mesh.maximum(flushes.has(old.dataset.key) ? 1 : 0)) != 0) {
      flushes.add(FlushQueue::Job::retire, old);
    } else {
      TRY(engine.retire({old}));
    }
  }
  return {};
}

struct Meshes {
  std::unique_ptr<Transport> for_parity;
  std::unique_ptr<Transport> for_flushes;
};

Result<Meshes> join_meshes(MeshListener listener, const WorkerSetup& setup) {
  constexpr Duration kSetUpTime = 30s;
  MeshListener again{Fd(::fcntl(listener.socket.get(), F_DUPFD_CLOEXEC, 0)), listener.greeting};
  Meshes meshes;
  meshes.for_parity =
      TRY(join_mesh(std::move(listener), setup, neighbours_of(setup), now() + kSetUpTime));
  // After this, every call that arrives is for the second mesh.
  TRY(barrier(*meshes.for_parity));
  meshes.for_flushes = TRY(join_mesh(std::move(again), setup, star_of(setup), now() + kSetUpTime));
  return meshes;
}

// Reports may go unread: the work matters most when the application has just died.
Result<> work(const Fd& socket, const Meshes& meshes, const EngineConfig& config) {
  Transport& mesh = *meshes.for_parity;
  Engine engine(mesh, config);
  FlushQueue flushes(*meshes.for_flushes, config);
  while (const auto task = receive_as<Task>(socket)) {
    let_the_ranks_go();
    Report report =
        report_on(task->protect ? protect_and_retire(*task, mesh, engine, flushes) : barrier(mesh));
    if (task->flush && !report.broken) flushes.add(FlushQueue::Job::flush, task->cached);
    report.warnings = flushes.await(task->protect && !report.broken ? kFlushBacklog : 0);
    std::ignore = send_frame(socket, to_bytes(report));
    if (report.broken) return fail(ErrorKind::unavailable, "{}", report.error);
  }
  return {};
}

}  // namespace

Result<> serve_library(const Fd& socket, const std::string& host) {
  auto listener = MeshListener::open(host);
  TRY(send_frame(socket, to_bytes(listener ? listener->greeting : Greeting())));
  const WorkerSetup setup = TRY(receive_as<WorkerSetup>(socket));

  const auto locks = lock_caches(setup);
  const Result<Meshes> meshes = std::move(listener).and_then(
      [&](MeshListener open) { return join_meshes(std::move(open), setup); });
  const Result<> ready = locks ? outcome_of(meshes) : outcome_of(locks);
  TRY(send_frame(socket, to_bytes(report_on(ready))));
  TRY(ready);
  return work(socket, *meshes, setup.config);
}

}  // namespace davit::ckpt
