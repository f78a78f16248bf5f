#include "rtc/live/run.h"

#include "rtc/live/control_socket.h"
#include "rtc/live/cores.h"
#include "rtc/live/engines.h"
#include "rtc/live/supervisor.h"

namespace davit::rtc {
namespace {

// All that one rank has before its loop starts.
struct RankResources {
  Result<> assemble(const Path& path, const Ranks& ranks) {
    setup = TRY(Setup::load(path));
    TRY(setup.check_live());
    TRY(check_rank_count(setup.model, ranks.all()));
    if (ranks.leads()) control_socket = TRY(ControlSocket::claim(setup.name));
    cores = TRY(Cores::divide(setup.engine == EngineKind::cpu ? setup.threads : 1, setup.dedicated,
                              ranks.on_host()));
    cores.step_aside();
    plan.emplace(setup.model, ranks.all());
    inputs = TRY(Inputs::open(setup, *plan, shared.gauges.packets,
                              setup.engine == EngineKind::cpu ? Reader::cpu : Reader::gpu));
    if (ranks.leads()) {
      // After a crash the mirror still has the last command, and matrices take a while to load.
      output = TRY(Output::open(setup));
      output.send(setup.model.mirror.safe, {});
    }
    monitors = TRY(Monitors::open(setup, *plan));
    telemetry.emplace(setup, *plan, ranks.all());
    TRY(telemetry->start());
    const EngineMaker make =
        engine_maker(setup.engine, cores.thread_options(true), ranks.on_host().index);
    // A hung GPU holds the mirror for about as long as a camera that has stopped.
    const Duration timeout = std::clamp<Duration>(setup.frame_timeout, 100ms, 10s);
    engine = TRY(
        start_engine(make, {*plan, inputs.rings(), setup.precision, cores.patience(), timeout}));
    shared.controls.gain = setup.gain;
    return {};
  }

  SharedState shared;
  Setup setup;
  std::unique_ptr<ControlSocket> control_socket;
  Cores cores;
  std::optional<Plan> plan;
  Inputs inputs;
  Output output;
  Monitors monitors;
  std::optional<Telemetry> telemetry;
  std::unique_ptr<Engine> engine;
};

template <class Loop>
std::jthread start_loop(const LoopParts& parts, const Cores& cores) {
  return std::jthread([&] {
    cores.enlist(0, true);
    Loop loop(parts);
    cores.lock_memory();
    Backoff backoff(cores.patience());
    for (Turn turn = Turn::idle; turn != Turn::ended; turn = loop.turn(monotonic())) {
      turn == Turn::idle ? backoff.pause() : backoff.reset();
    }
    parts.shared.gauges.ended = true;
  });
}

template <class AnySupervisor>
Result<> supervise(AnySupervisor& supervisor, const std::atomic<bool>& signalled) {
  while (true) {
    if (auto outcome = supervisor.tick(signalled)) return std::move(*outcome);
    std::this_thread::sleep_for(kBeat);
  }
}

Result<> run_rank(RankResources& resources, const LoopParts& parts, Loader& loader, Ranks& ranks,
                  const std::atomic<bool>& signalled) {
  if (!ranks.leads()) {
    FollowerSupervisor supervisor(parts, ranks, loader);
    const std::jthread loop = start_loop<Follower>(parts, resources.cores);
    return supervise(supervisor, signalled);
  }
  Supervisor supervisor(parts, ranks, loader);
  const std::jthread loop = start_loop<Leader>(parts, resources.cores);
  log::info("{} runs, open: {} slopes and {} actuators in {} on {}, as {}, with the {} law",
            resources.setup.name, resources.setup.model.slopes(), resources.plan->actuators,
            precision_name(resources.setup.precision), engine_name(resources.setup.engine),
            counted(ranks.all().count, "rank"), law_name(resources.shared.controls.terms[1].law));
  resources.control_socket->open([&](const Json& request) { return supervisor.handle(request); });
  Result<> outcome = supervise(supervisor, signalled);
  resources.control_socket->shut(outcome);
  const Gauges& gauges = resources.shared.gauges;
  log::info("{} has ended after {}: {} missed, {} late", resources.setup.name,
            counted(gauges.frames, "frame"), gauges.missed.load(), gauges.late.load());
  return outcome;
}

}  // namespace

Result<> run_loop(const Path& path, const std::atomic<bool>& signalled) {
  Ranks ranks = TRY(Ranks::join());
  RankResources resources;
  Result<> outcome = ranks.agree(resources.assemble(path, ranks));
  if (outcome) outcome = check_own_gpus(ranks, resources.engine->device_id());
  if (outcome) {
    LoopParts parts{resources.setup,      *resources.plan,  resources.inputs,   *resources.engine,
                    *resources.telemetry, resources.shared, resources.monitors, {},
                    resources.output};
    Loader loader(parts, ranks.all(), resources.cores);
    outcome = ranks.agree(loader.start());
    if (outcome) {
      parts.peers = ranks.open_channels(resources.plan->actuators);
      TRY(run_rank(resources, parts, loader, ranks, signalled));
    }
  }
  ranks.leave();
  return outcome;
}

Result<> make_mirror_safe(const Path& path) {
  const Setup setup = TRY(Setup::load(path));
  TRY(setup.check_live());
  const auto control_socket = TRY(ControlSocket::claim(setup.name));
  Output output = TRY(Output::open(setup));
  // UDP may lose one.
  for (int repeat = 0; repeat < 3; ++repeat) {
    if (!output.send(setup.model.mirror.safe, {}))
      return fail("cannot send to {}", setup.output->text());
    std::this_thread::sleep_for(kBeat);
  }
  return {};
}

}  // namespace davit::rtc
