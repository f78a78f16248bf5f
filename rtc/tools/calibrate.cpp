#include "rtc/tools/calibrate.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/log.h"
#include "rtc/core/law.h"
#include "rtc/io/telemetry_file.h"
#include "rtc/tools/invert.h"
#include "rtc/tools/slope_reader.h"

namespace davit::rtc {
namespace {

class Poker {
 public:
  Poker(const Setup& setup, const Pokes& pokes, SlopeReader& reader, Output output)
      : setup_(setup),
        pokes_(pokes),
        reader_(reader),
        output_(std::move(output)),
        law_(setup.model) {}

  ~Poker() {
    for (int repeats = 0; repeats < 3; repeats += law_.safe() ? 1 : 0) {
      law_.relax();
      output_.send(law_.command(), {reader_.frame()});
      std::this_thread::sleep_for(period_of(setup_.rate));
    }
  }

  // Half the change of the slopes, from pulling `pattern` to pushing it.
  Result<std::vector<float>> respond(const std::vector<float>& pattern) {
    const std::vector<double> pushed = TRY(measure(pattern, 1));
    const std::vector<double> pulled = TRY(measure(pattern, -1));
    std::vector<float> response(pushed.size());
    middle_.resize(pushed.size());
    for (std::size_t i = 0; i < pushed.size(); ++i) {
      response[i] = static_cast<float>((pushed[i] - pulled[i]) / 2);
      // The mirror drops out of the middle, which has the same noise. Slow drifts drop out of its
      // change.
      const double middle = (pushed[i] + pulled[i]) / 2;
      const double change = middle - std::exchange(middle_[i], middle);
      if (responses_ > 0) squared_changes_ += change * change;
    }
    ++responses_;
    return response;
  }

  // The RMS of a response that is none. It takes two responses to tell.
  double noise() const {
    return std::sqrt(squared_changes_ / 2 / (responses_ - 1) / static_cast<double>(middle_.size()));
  }

 private:
  // The mean slopes with the mirror at the safe command plus or minus `pattern`.
  Result<std::vector<double>> measure(const std::vector<float>& pattern, float sign) {
    std::vector<float> target = setup_.model.mirror.safe;
    for (std::size_t i = 0; i < target.size(); ++i) target[i] += sign * pattern[i];
    std::vector<double> mean(setup_.model.slopes());
    for (int frames = 0; frames < pokes_.settle + pokes_.average;) {
      law_.approach(target);
      const bool sent = output_.send(law_.command(), {reader_.frame()});
      TRY(output_.follow());
      if (!sent) return fail("cannot send to {}", setup_.output->text());
      const std::span<const float> slopes = TRY(reader_.next());
      if (!std::ranges::equal(law_.command(), target) || ++frames <= pokes_.settle) continue;
      for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += 1.0 * slopes[i] / pokes_.average;
    }
    return mean;
  }

  const Setup& setup_;
  Pokes pokes_;
  SlopeReader& reader_;
  Output output_;
  Law law_;
  std::vector<double> middle_;
  double squared_changes_ = 0;
  int responses_ = 0;
};

// Turns responses to Sylvester's Hadamard patterns into those to single actuators, in place.
void undo_hadamard(std::vector<std::vector<float>>& responses) {
  for (std::size_t bit = 1; bit < responses.size(); bit *= 2) {
    for (std::size_t low = 0; low < responses.size(); ++low) {
      if ((low & bit) != 0) continue;
      for (std::size_t i = 0; i < responses[low].size(); ++i) {
        const float other = responses[low | bit][i];
        responses[low | bit][i] = (responses[low][i] - other) / 2;
        responses[low][i] = (responses[low][i] + other) / 2;
      }
    }
  }
}

// One response for each of the `working` actuators, and their noise.
Result<std::pair<std::vector<std::vector<float>>, double>> poke_all(Poker& poker,
                                                                    const Pokes& pokes,
                                                                    const std::vector<int>& working,
                                                                    int actuators) {
  std::vector<float> pattern(actuators);
  TRY(poker.respond(pattern));
  std::vector<std::vector<float>> responses(pokes.hadamard ? std::bit_ceil(working.size())
                                                           : working.size());
  for (std::size_t poke = 0; poke < responses.size(); ++poke) {
    for (std::size_t i = 0; i < working.size(); ++i) {
      const int sign =
          pokes.hadamard ? 1 - std::popcount(poke & i) % 2 * 2 : static_cast<int>(poke == i);
      pattern[working[i]] = static_cast<float>(sign * pokes.amplitude);
    }
    responses[poke] = TRY(poker.respond(pattern));
  }
  if (pokes.hadamard) undo_hadamard(responses);
  const double noise = poker.noise() / std::sqrt(pokes.hadamard ? responses.size() : 1);
  responses.resize(working.size());
  return std::pair(std::move(responses), noise);
}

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

Result<Measurement> measure_interaction(const Setup& setup, const Pokes& pokes,
                                        const std::atomic<bool>& signalled) {
  TRY(setup.check_live());
  const Mirror& mirror = setup.model.mirror;
  const auto amplitude = static_cast<float>(pokes.amplitude);
  TRY(check_reach(mirror, amplitude));
  std::vector<int> working;
  for (int i = 0; i < mirror.actuators(); ++i) {
    if (mirror.dead[i] == 0) working.push_back(i);
  }
  if (working.empty()) return fail(ErrorKind::invalid, "all actuators are marked as dead");
  const auto reader = TRY(SlopeReader::open(setup, signalled));
  Poker poker(setup, pokes, *reader, TRY(Output::open(setup)));
  const auto [responses, noise] = TRY(poke_all(poker, pokes, working, mirror.actuators()));

  Matrix interaction(setup.model.slopes(), mirror.actuators());
  double squares = 0;
  std::vector<int> unseen;
  for (std::size_t i = 0; i < working.size(); ++i) {
    const double strength = rms(responses[i]);
    squares += strength * strength / static_cast<double>(working.size());
    // Its inverse would pass noise to an actuator that nothing brings back.
    if (strength <= kLeastSignalToNoise * noise) {
      unseen.push_back(working[i]);
      continue;
    }
    for (int slope = 0; slope < interaction.rows; ++slope)
      interaction[slope][working[i]] = responses[i][slope] / amplitude;
  }
  if (!std::isfinite(squares)) return fail("some slopes were not finite");
  if (squares <= 2 * noise * noise) {
    return fail(
        "the sensors do not see the mirror move: a poke changes the slopes by {:.2g} RMS, and "
        "noise alone by {:.2g}. Is the mirror on? If so, raise --amplitude, --average or --settle, "
        "or give --hadamard",
        std::sqrt(squares), noise);
  }
  if (!unseen.empty())
    log::warning("these actuators gave only noise, and will not be driven: {}",
                 fmt::join(unseen, ", "));
  return Measurement{std::move(interaction), noise / amplitude};
}

}  // namespace davit::rtc
