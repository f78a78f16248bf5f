#include "rtc/live/engines.h"

#include "common/log.h"
#include "common/text.h"
#include "rtc/cpu/cpu_engine.h"
#include "rtc/gpu/gpu_engine.h"

namespace davit::rtc {
EngineMaker engine_maker(EngineKind kind, const ThreadOptions& thread_options, int gpu) {
  return [=](const EngineSetup& setup) -> EngineOrFault {
    if (kind == EngineKind::cpu) return {make_cpu_engine(setup, thread_options), {}};
    gpu::OpenedDevice opened = gpu::open_cuda_device(gpu);
    gpu::Mode mode = kind == EngineKind::cuda ? gpu::Mode::resident : gpu::Mode::plain;
    if (mode == gpu::Mode::resident && opened.device && opened.device->resident_groups() == 0) {
      log::warning("no kernel may stay on this GPU, so it gets plain launches, which are slower");
      mode = gpu::Mode::plain;
    }
    return gpu::make_gpu_engine(setup, std::move(opened), mode);
  };
}

Result<std::unique_ptr<Engine>> start_engine(const EngineMaker& make, const EngineSetup& setup) {
  EngineOrFault made = make(setup);
  if (made.fault) return fail("{}", *made.fault);
  return std::move(made.engine);
}

Result<> check_rank_count(const Model& model, Shard ranks) {
  if (std::cmp_less_equal(ranks.count, model.sensors.size())) return {};
  return fail(ErrorKind::invalid, "{} ranks cannot share {}: each needs at least one", ranks.count,
              counted(model.sensors.size(), "sensor"));
}

Result<> check_distinct_gpus(const Strings& ids) {
  for (auto later = ids.begin(); later != ids.end(); ++later) {
    const auto earlier = std::find(ids.begin(), later, *later);
    if (earlier == later || later->empty()) continue;
    return fail(ErrorKind::conflict,
                "ranks {} and {} have the same GPU, on which they would take turns; give each its "
                "own, as with --gpus-per-task=1",
                earlier - ids.begin(), later - ids.begin());
  }
  return {};
}

Result<> check_own_gpus(const Ranks& ranks, const std::string& id) {
  const std::vector<float> all = ranks.gather(std::vector<float>(id.begin(), id.end()));
  Strings ids(ranks.leads() && !id.empty() ? all.size() / id.size() : 0);
  for (std::size_t at = 0; at < ids.size() * id.size(); ++at)
    ids[at / id.size()] += static_cast<char>(all[at]);
  return ranks.agree(check_distinct_gpus(ids));
}

}  // namespace davit::rtc
