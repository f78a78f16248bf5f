#include "rtc/live/engines.h"

#include <cblas.h>

#include "common/log.h"
#include "common/text.h"
#include "rtc/cpu/cpu_engine.h"
#include "rtc/gpu/gpu_engine.h"

namespace davit::rtc {
namespace {

void blas_product(int m, int n, int k, const double* a, const double* b, double* c) {
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a, k, b, n, 1, c, n);
}

}  // namespace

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

Result<Terms> load_matrices(const Setup& setup, const Plan& plan, const MatrixFiles& files,
                            int threads, Engine& engine, int bank) try {
  const Matrices matrices = TRY(read_matrices(setup.model, files));
  // OpenBLAS's own threads would run on the loop's CPUs.
  openblas_set_num_threads(1);
  Folded folded = fold(setup.model, plan, matrices, setup.precision, blas_product, threads);
  if (const Fault fault = engine.load(bank, folded)) return fail("{}", *fault);
  return std::move(folded.terms);
} catch (const std::bad_alloc&) {
  return fail("there is not enough memory to load {}", files.reconstructor.native());
}

Result<Inputs> Inputs::open(const Setup& setup, const Plan& plan, PacketCounts& counts) {
  Inputs inputs;
  for (int i = plan.sensors.first; i < plan.sensors.end; ++i) {
    for (int earlier = plan.sensors.first; earlier < i; ++earlier) {
      if (setup.places[earlier].input != setup.places[i].input) continue;
      return fail(ErrorKind::invalid, "sensors {} and {} both read {}", earlier, i,
                  setup.places[i].input->text());
    }
    inputs.receivers_.push_back(
        TRY(Receiver::open(*setup.places[i].input, shape_of(setup.model.sensors[i]), counts)));
  }
  return inputs;
}

std::vector<Ring> Inputs::rings() const {
  std::vector<Ring> rings;
  rings.reserve(receivers_.size());
  for (const auto& receiver : receivers_) rings.push_back(receiver->ring());
  return rings;
}

Result<Output> Output::open(const Setup& setup) {
  Output output;
  output.sender_ =
      TRY(Sender::open(*setup.output, shape_of(setup.model.mirror), setup.packet_bytes));
  // So numbers go on rising when another process takes over: at up to 100 kHz, and until 2109.
  constexpr std::int64_t kYear2020 = 1'577'836'800'000;
  output.number_ = std::max<std::int64_t>(unix_ms(wall_now()) - kYear2020, 0) * 100;
  return output;
}

bool Output::send(std::span<const float> command, Origin origin) {
  number_ = (number_ + 1) & kLastFrameNumber;
  return sender_->send(number_, command.data(), {0, 1}, origin);
}

}  // namespace davit::rtc
