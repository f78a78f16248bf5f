#include "rtc/cpu/cpu_engine.h"

#include <algorithm>
#include <array>

#include "rtc/cpu/kernels.h"

namespace davit::rtc {
namespace {

class CpuEngine final : public Engine {
 public:
  CpuEngine(const EngineSetup& setup, const ThreadOptions& thread_options)
      : plan_(setup.plan),
        rings_(setup.rings),
        panels_(panels_for(plan_.actuators)),
        slopes_(plan_.columns()),
        flux_(plan_.subapertures),
        running_(sizeof(float) * panels_ * kPanelRows),
        fed_back_(running_.size()),
        sums_(plan_.actuators),
        team_(thread_options, setup.patience) {
    // Short sums round less than one long one.
    for (int edge = 0; edge < plan_.feedback.size(); edge += 512) feedback_edges_.push_back(edge);
    feedback_edges_.push_back(plan_.feedback.size());
  }

  // The matrices stay where they are, which for a pack is in the file's pages.
  Fault load(int bank, const Folded& folded) override {
    const std::int64_t coefficients =
        std::max(folded.reconstructor.counts.coefficients, folded.feedback.counts.coefficients);
    banks_[bank] = Bank{folded, Buffer(sizeof(float) * coefficients), best_sweep(folded.bytes())};
    return {};
  }

  void begin(int bank, std::span<const float> shape) override {
    bank_ = &banks_[bank].value();
    done_ = 0;
    const Packed& matrix = bank_->folded.feedback;
    team_.run([&](Shard part) {
      const Range rows = rows_of(part);
      float* running = running_.as<float>();
      std::fill_n(running + rows.first, rows.size(), 0.0F);
      multiply(matrix, part, {0, 1}, feedback_edges_, shape.data() + plan_.feedback.first);
      const float* scales = matrix.scales.data();
      float* fed_back = fed_back_.as<float>();
      for (int row = rows.first; row < rows.end; ++row) fed_back[row] = running[row] * scales[row];
      std::fill_n(running + rows.first, rows.size(), 0.0F);
    });
  }

  void advance(int slot, int blocks) override {
    if (blocks <= done_) return;
    const auto tiles = std::span(plan_.tiles)
                           .first(plan_.blocks[blocks - 1].tiles.end)
                           .subspan(plan_.blocks[done_].tiles.first);
    const auto edges = std::span(plan_.edges).subspan(done_, blocks - done_ + 1);
    team_.run([&](Shard part) {
      const Range own = part.of(static_cast<int>(tiles.size()));
      for (const Tile& tile : tiles.subspan(own.first, own.size())) {
        measure_tile(tile, bank_->folded.calibration, plan_.pixel_type,
                     rings_[tile.sensor].values(slot), slopes_.data(), flux_.data());
      }
      team_.meet();
      multiply(bank_->folded.reconstructor, part, {done_, blocks}, edges, slopes_.data());
      if (blocks == plan_.block_count()) write_sums(rows_of(part));
    });
    done_ = blocks;
  }

  bool finish() override { return true; }
  std::span<const float> sums() const override { return sums_; }
  std::span<const float> slopes() const override { return slopes_; }
  std::span<const float> flux() const override { return flux_; }

 private:
  struct Bank {
    Folded folded;
    Buffer coefficients;
    Sweep sweep;
  };

  Range rows_of(Shard part) const {
    const Range panels = part.of(panels_);
    return {panels.first * kPanelRows, panels.end * kPanelRows};
  }

  // All threads call it. Afterwards each finds its `rows_of` the running sums complete.
  void multiply(const Packed& matrix, Shard part, Range stages, std::span<const int> edges,
                const float* x) {
    if (matrix.columns == 0) return;
    if (!matrix.compressed())
      return multiply_panels(matrix, part.of(panels_), bank_->sweep, edges, x,
                             running_.as<float>());
    float* coefficients = bank_->coefficients.as<float>();
    for (const Stage& stage : matrix.stages.subspan(stages.first, stages.size())) {
      if (stage.first == stage.end) continue;
      // Threads take slabs by turns, since the heavy ones of a stage lie side by side.
      for (int slab = stage.first + part.index; slab < stage.middle; slab += part.count)
        multiply_slab(matrix, matrix.slabs[slab], x, coefficients, false);
      team_.meet();
      for (int pair = stage.middle + 2 * part.index; pair < stage.end; pair += 2 * part.count) {
        for (const Slab& slab : matrix.slabs.subspan(pair, 2)) {
          multiply_slab(matrix, slab, slab.reads_coefficients != 0 ? coefficients : x,
                        running_.as<float>(), true);
        }
      }
    }
    team_.meet();
  }

  void write_sums(Range rows) {
    const float* running = running_.as<float>();
    const float* fed_back = fed_back_.as<float>();
    const float* scales = bank_->folded.reconstructor.scales.data();
    const int* actuator_of = bank_->folded.actuator_of.data();
    float* sums = sums_.data();
    const int end = std::min(rows.end, plan_.actuators);
    if (bank_->folded.compressed()) {
      for (int row = rows.first; row < end; ++row)
        sums[actuator_of[row]] = fed_back[row] + running[row] * scales[row];
    } else {
      for (int row = rows.first; row < end; ++row)
        sums[row] = fed_back[row] + running[row] * scales[row];
    }
  }

  const Plan& plan_;
  std::vector<Ring> rings_;
  std::array<std::optional<Bank>, 2> banks_;
  int panels_;
  std::vector<int> feedback_edges_;
  std::vector<float> slopes_, flux_;
  Buffer running_, fed_back_;  // By the matrices' rows.
  std::vector<float> sums_;

  const Bank* bank_ = nullptr;
  int done_ = 0;
  Team team_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(const EngineSetup& setup,
                                        const ThreadOptions& thread_options) {
  return std::make_unique<CpuEngine>(setup, thread_options);
}

}  // namespace davit::rtc
