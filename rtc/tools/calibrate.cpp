#include "rtc/tools/calibrate.h"

#include <cblas.h>

#include <cmath>

#include "rtc/core/frame_reader.h"
#include "rtc/core/law.h"
#include "rtc/core/registration.h"
#include "rtc/cpu/cpu_engine.h"
#include "rtc/live/engines.h"

// LAPACK, from OpenBLAS, which has no header for it. The last arguments are the strings' lengths.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" void dposv_(const char* triangle, const int* n, const int* count, double* a,
                       const int* lda, double* b, const int* ldb, int* info, std::size_t);
extern "C" void dsyev_(const char* job, const char* triangle, const int* n, double* a,
                       const int* lda, double* values, double* work, const int* room, int* info,
                       std::size_t, std::size_t);
// NOLINTEND(readability-identifier-naming)

namespace davit::rtc {
namespace {

constexpr Nanoseconds kCameraPatience = std::chrono::seconds(10);

// Slopes need no matrices, so the engine is given a mirror of one actuator.
Model sensors_alone(Model model) {
  model.mirror = {{0}, {0}};
  return model;
}

class Poker {
 public:
  Poker(const Setup& setup, const Plan& plan, Inputs inputs, Output output,
        const std::atomic<bool>& signalled)
      : plan_(plan),
        period_(period_of(setup.rate)),
        signalled_(signalled),
        inputs_(std::move(inputs)),
        output_(std::move(output)),
        engine_(make_cpu_engine({plan, inputs_.rings()}, {setup.threads})),
        frame_reader_(plan, inputs_.rings(), *engine_,
                      [this](bool) { return std::span(&flat_, 1); }),
        registration_(setup.model),
        law_(setup.model),
        slopes_(plan.columns()) {}

  ~Poker() {
    for (int repeats = 0; repeats < 3; repeats += law_.safe() ? 1 : 0) {
      law_.relax();
      output_.send(law_.command(), {last_.value_or(0)});
      std::this_thread::sleep_for(period_);
    }
  }

  // The mean slopes with the mirror at `target`.
  Result<std::vector<double>> measure(const std::vector<float>& target, const Pokes& pokes) {
    std::vector<double> mean(slopes_.size());
    for (int frames = 0; frames < pokes.settle + pokes.average;) {
      law_.approach(target);
      output_.send(law_.command(), {last_.value_or(0)});
      TRY(await_frame());
      if (!std::ranges::equal(law_.command(), target) || ++frames <= pokes.settle) continue;
      registration_.slopes(plan_, engine_->slopes(), slopes_);
      for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += 1.0 * slopes_[i] / pokes.average;
    }
    return mean;
  }

 private:
  Result<> await_frame() {
    frame_reader_.expect(last_, 0);
    for (Backoff backoff(kSharedPatience); !signalled_; backoff.pause()) {
      inputs_.receive(last_);
      if (frame_reader_.poll() == FrameReader::Step::whole) {
        last_ = frame_reader_.frame();
        return {};
      }
      if (backoff.waited() > kCameraPatience + period_) {
        return fail(ErrorKind::timeout, "no whole frames arrive; is every camera running?");
      }
    }
    return fail("interrupted");
  }

  const Plan& plan_;
  Nanoseconds period_;
  const std::atomic<bool>& signalled_;
  Inputs inputs_;
  Output output_;
  const float flat_ = 0;
  std::unique_ptr<Engine> engine_;
  FrameReader frame_reader_;
  Registration registration_;
  Law law_;
  std::vector<float> slopes_;
  std::optional<FrameNumber> last_;
};

Result<> check_reach(const Mirror& mirror, float amplitude) {
  for (int i = 0; i < mirror.actuators(); ++i) {
    const float safe = mirror.safe[i];
    const bool fits = safe - amplitude >= mirror.min && safe + amplitude <= mirror.max;
    if (mirror.dead[i] != 0 || (fits && safe + amplitude > safe)) continue;
    return fail(ErrorKind::invalid, "an amplitude of {} would {} actuator {}", amplitude,
                fits ? "not move" : "overrun the range of", i);
  }
  return {};
}

}  // namespace

Result<Matrix> measure_interaction(const Setup& setup, const Pokes& pokes,
                                   const std::atomic<bool>& signalled) {
  TRY(setup.check_live());
  const Mirror& mirror = setup.model.mirror;
  const auto amplitude = static_cast<float>(pokes.amplitude);
  TRY(check_reach(mirror, amplitude));
  const Plan plan(sensors_alone(setup.model));
  PacketCounts counts;
  Inputs inputs = TRY(Inputs::open(setup, plan, counts));
  Output output = TRY(Output::open(setup));
  Poker poker(setup, plan, std::move(inputs), std::move(output), signalled);

  Matrix interaction(plan.columns(), mirror.actuators());
  for (int actuator = 0; actuator < mirror.actuators(); ++actuator) {
    if (mirror.dead[actuator] != 0) continue;
    std::vector<float> push = mirror.safe;
    std::vector<float> pull = mirror.safe;
    push[actuator] += amplitude;
    pull[actuator] -= amplitude;
    const std::vector<double> pushed = TRY(poker.measure(push, pokes));
    const std::vector<double> pulled = TRY(poker.measure(pull, pokes));
    for (int slope = 0; slope < interaction.rows; ++slope) {
      interaction[slope][actuator] =
          static_cast<float>((pushed[slope] - pulled[slope]) / (push[actuator] - pull[actuator]));
    }
  }
  return interaction;
}

Result<Matrix> reconstructor_for(const Matrix& interaction, double rcond) {
  const int slopes = interaction.rows;
  const int n = interaction.columns;
  if (!std::ranges::all_of(interaction.values, [](float value) { return std::isfinite(value); })) {
    return fail(ErrorKind::invalid, "D is not finite");
  }
  // To LAPACK, which counts by columns, this is D' already.
  std::vector<double> solution(interaction.values.begin(), interaction.values.end());
  std::vector<double> normal(std::size_t(n) * n);
  cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, n, slopes, 1, solution.data(), n, 0,
              normal.data(), n);

  const int room = 66 * n;
  std::vector<double> work(room);
  std::vector<double> eigenvalues(n);
  int info = 0;
  dsyev_("N", "L", &n, std::vector(normal).data(), &n, eigenvalues.data(), work.data(), &room,
         &info, 1, 1);
  if (info != 0 || eigenvalues.back() <= 0) {
    return fail(ErrorKind::invalid, "D is zero: the sensors do not see the mirror move");
  }
  for (std::size_t i = 0; i < normal.size(); i += n + 1)
    normal[i] += rcond * rcond * eigenvalues.back();
  dposv_("L", &n, &slopes, normal.data(), &n, solution.data(), &n, &info, 1);
  if (info != 0) return fail(ErrorKind::invalid, "D cannot be inverted with so small an rcond");

  Matrix reconstructor(n, slopes);
  for (int j = 0; j < slopes; ++j) {
    for (int i = 0; i < n; ++i)
      reconstructor[i][j] = static_cast<float>(-solution[std::size_t(j) * n + i]);
  }
  return reconstructor;
}

}  // namespace davit::rtc
