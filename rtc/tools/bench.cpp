#include "rtc/tools/bench.h"

#include <cblas.h>

#include <future>

#include "rtc/cpu/kernels.h"
#include "rtc/io/udp.h"
#include "rtc/live/cores.h"
#include "rtc/live/engines.h"
#include "rtc/live/preparation.h"

namespace davit::rtc {
namespace {

constexpr int kRounds = 11;
// Long enough for OpenBLAS's threads to stop spinning, which they do after 2^28 cycles.
constexpr Duration kCoolDown = 250ms;
constexpr Nanoseconds kBenchPatience = std::chrono::milliseconds(20);

// After a few runs that fill the caches. Turns are short, since a shared host's bandwidth changes
// from one second to the next.
template <class Step>
void take_turn(Samples& samples, const Step& step) {
  for (int i = 0; i < 3; ++i) step();
  const Instant end = now() + 30ms;
  for (int count = 0; count < 4 || now() < end; ++count) samples.time(step);
}

template <std::size_t kWays>
double fastest(const std::array<Samples, kWays>& ways) {
  return std::ranges::min(ways, {}, &Samples::median).median();
}

// The paper's two products. They get the same huge pages as the engine, and the same CPUs.
class TwoProducts {
 public:
  TwoProducts(const Dimensions& dimensions, int threads, const Cores& cores)
      : slopes_(dimensions.slopes),
        actuators_(dimensions.actuators),
        r_(sizeof(float) * slopes_ * actuators_),
        d_(r_.size()),
        x_(std::max(slopes_, actuators_), 1),
        y_(x_) {
    for (const Buffer* matrix : {&r_, &d_}) {
      std::fill_n(matrix->as<float>(), matrix->size() / sizeof(float), 1e-3F);
    }
    openblas_set_num_threads(threads);
    // OpenBLAS counts the caller last.
    for (int helper = 0; helper < threads - 1; ++helper) {
      cpu_set_t set{};
      CPU_SET(cores.cpu_of(helper + 1), &set);
      if (openblas_get_parallel() == OPENBLAS_THREAD)
        openblas_setaffinity(helper, sizeof set, &set);
    }
  }

  void run(CBLAS_ORDER order) {
    const auto product = [&](const Buffer& matrix, int rows, int columns) {
      cblas_sgemv(order, CblasNoTrans, rows, columns, 1, matrix.as<float>(),
                  order == CblasRowMajor ? columns : rows, x_.data(), 1, 0, y_.data(), 1);
    };
    product(d_, slopes_, actuators_);
    product(r_, actuators_, slopes_);
  }

 private:
  int slopes_, actuators_;
  Buffer r_, d_;
  std::vector<float> x_, y_;
};

TestBench make_bench(const BenchSettings& settings, int pixels) {
  if (settings.problem) return {settings.problem->model, settings.problem->folded};
  Dimensions dimensions = settings.dimensions;
  dimensions.pixels = pixels;
  return {dimensions, settings.precision};
}

Result<StepTimes> time_steps(const BenchSettings& settings, const Cores& cores,
                             const EngineMaker& make) {
  // The baseline has no pixels, so a made-up step gets the fewest that make a centroid.
  TestBench bench = make_bench(settings, 2);
  if (const Fault fault = bench.start(make, kBenchPatience)) return fail("{}", *fault);
  TwoProducts products(settings.dimensions, settings.threads, cores);
  const Buffer plain(static_cast<std::size_t>(bench.matrix_bytes()));
  Team readers(cores.thread_options(false), kBenchPatience);
  const auto read = [&](int way) {
    readers.run([&](Shard part) {
      const std::size_t each = plain.size() / sizeof(float) / part.count / 16 * 16;
      sum_floats({plain.as<float>() + each * part.index, each}, way);
    });
  };
  const auto let_threads_rest = [&](Nanoseconds time) {
    if (settings.threads > 1) std::this_thread::sleep_for(time);
  };

  Samples steps;
  std::array<Samples, kWaysToRead> reads;
  std::array<Samples, 2> layouts;
  for (int round = 0; round < kRounds; ++round) {
    take_turn(steps, [&] { bench.step(); });
    let_threads_rest(2 * kBenchPatience);
    for (int way = 0; way < kWaysToRead; ++way) take_turn(reads[way], [&] { read(way); });
    let_threads_rest(2 * kBenchPatience);
    take_turn(layouts[0], [&] { products.run(CblasRowMajor); });
    take_turn(layouts[1], [&] { products.run(CblasColMajor); });
    let_threads_rest(kCoolDown);
  }
  if (const Fault fault = bench.fault()) return fail("{}", *fault);
  return StepTimes{steps.median(), fastest(layouts), fastest(reads), bench.matrix_bytes()};
}

struct UdpTrial {
  double rate;  // That was reached, in frames a second.
  bool lossless;
};

UdpTrial try_udp(Sender& sender, Receiver& receiver, FrameNumber& next, double rate) {
  constexpr int kBands = 32;
  const FrameShape shape = receiver.ring().shape();
  const Buffer pixels(shape.bytes());
  const FrameNumber first = next;
  std::atomic<bool> sent = false;
  auto counted = std::async(std::launch::async, [&] {
    FrameNumber whole = first;
    for (Instant end = Instant::max(); now() < end;) {
      if (sent && end == Instant::max()) end = now() + 20ms;
      receiver.receive({});
      const Ring::Progress found = receiver.ring().progress(Ring::slot_of(whole));
      if (found.frame == whole && std::cmp_equal(found.rows, shape.height)) ++whole;
    }
    return whole;
  });
  const Instant start = now();
  for (; now() < start + 500ms; ++next) {
    for (int band = 0; band < kBands; ++band) {
      while (now() < start + period_of(rate) * ((next - first) * kBands + band) / kBands) continue;
      sender.send(next, pixels.data(), Shard{band, kBands}.of(static_cast<int>(shape.height)), {});
    }
  }
  const double seconds = std::chrono::duration<double>(now() - start).count();
  sent = true;
  return {static_cast<double>(next - first) / seconds, counted.get() == next};
}

}  // namespace

Result<BenchProblem> read_bench_problem(const Setup& setup) {
  if (std::ranges::any_of(setup.model.sensors, &Sensor::ready_slopes)) {
    return fail(ErrorKind::invalid,
                "bench makes up pixels, and so cannot time ready slopes; give --slopes and "
                "--actuators instead of a folder");
  }
  BenchProblem problem{
      setup.model, TRY(prepare(setup, {}, {setup.matrices, setup.model.sensors}, setup.threads))};
  // The made-up pixels must count as light, whatever the camera's own are like.
  for (Sensor& sensor : problem.model.sensors) {
    for (auto* zeros : {&sensor.dark, &sensor.background}) std::ranges::fill(*zeros, 0);
    sensor.threshold = sensor.min_flux = 0;
  }
  problem.folded.calibration = Plan(problem.model).calibration;
  return problem;
}

Result<BenchResult> run_bench(const BenchSettings& settings) {
  const Cores cores = TRY(Cores::divide(settings.threads, true));
  const EngineMaker make = engine_maker(settings.engine, cores.thread_options(false));
  // On a thread of its own, so that the caller is not left pinned.
  return std::async(std::launch::async,
                    [&]() -> Result<BenchResult> {
                      cores.enlist(0, false);
                      BenchResult result{TRY(time_steps(settings, cores, make)), settings.rate};
                      std::this_thread::sleep_for(kCoolDown);
                      TestBench bench = make_bench(settings, settings.dimensions.pixels);
                      if (const Fault fault = bench.start(make, kDedicatedPatience))
                        return fail("{}", *fault);
                      Samples whole;
                      for (int i = 0; i < 9; ++i) whole.time([&] { bench.step(); });
                      if (result.rate == 0) result.rate = std::ceil(1e6 / whole.median() * 2 / 3);
                      result.paced = bench.run_paced(result.rate, settings.frames, false);
                      if (const Fault fault = bench.fault()) return fail("{}", *fault);
                      return result;
                    })
      .get();
}

Result<double> udp_pixel_rate(int packet_bytes) {
  const FrameShape shape{1600, 1600, 2};
  const Endpoint endpoint = TRY(free_loopback_port());
  PacketCounts counts;
  const auto receiver = TRY(Receiver::open(endpoint, shape, counts));
  const auto sender = TRY(Sender::open(endpoint, shape, packet_bytes));
  FrameNumber next = 0;
  UdpTrial trial = try_udp(*sender, *receiver, next, 1e6);
  while (!trial.lossless && trial.rate > 4)
    trial = try_udp(*sender, *receiver, next, 0.8 * trial.rate);
  return trial.lossless ? trial.rate * static_cast<double>(shape.values()) : 0;
}

}  // namespace davit::rtc
