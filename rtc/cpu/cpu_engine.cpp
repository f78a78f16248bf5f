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
        banks_{Folded(plan_, setup.precision), Folded(plan_, setup.precision)},
        panels_(panels_for(plan_.actuators)),
        slopes_(plan_.columns()),
        flux_(plan_.subapertures),
        running_(sizeof(float) * panels_ * kPanelRows),
        sums_(running_.size()),
        team_(thread_options, setup.patience) {
    // Short sums round less than one long one.
    for (int edge = 0; edge < plan_.feedback.size(); edge += 512) feedback_edges_.push_back(edge);
    feedback_edges_.push_back(plan_.feedback.size());
  }

  // A copy, so that the loop's memory stays the locked memory that it started with.
  Fault load(int bank, const Folded& folded) override {
    copy(folded.reconstructor, banks_[bank].reconstructor);
    copy(folded.feedback, banks_[bank].feedback);
    banks_[bank].terms.law = folded.terms.law;
    banks_[bank].calibration = folded.calibration;
    return {};
  }

  void begin(int bank, std::span<const float> shape) override {
    bank_ = &banks_[bank];
    done_ = 0;
    backwards_ = !backwards_;
    team_.run([&](Shard part) {
      const Range panels = part.of(panels_);
      const Range rows{panels.first * kPanelRows, panels.end * kPanelRows};
      std::fill_n(running_.as<float>() + rows.first, rows.size(), 0.0F);
      std::fill_n(sums_.as<float>() + rows.first, rows.size(), 0.0F);
      if (bank_->terms.law == LawKind::integrator) return;
      multiply_panels(bank_->feedback, panels, backwards_, feedback_edges_,
                      shape.data() + plan_.feedback.first, running_.as<float>());
      bank_running_sums(bank_->feedback, panels);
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
        measure_tile(tile, bank_->calibration, plan_.pixel_type, rings_[tile.sensor].values(slot),
                     slopes_.data(), flux_.data());
      }
      team_.meet();
      multiply_panels(bank_->reconstructor, part.of(panels_), backwards_, edges, slopes_.data(),
                      running_.as<float>());
      if (blocks == plan_.block_count()) bank_running_sums(bank_->reconstructor, part.of(panels_));
    });
    done_ = blocks;
  }

  bool finish() override { return true; }
  std::span<const float> sums() const override {
    return {sums_.as<float>(), std::size_t(plan_.actuators)};
  }
  std::span<const float> slopes() const override { return slopes_; }
  std::span<const float> flux() const override { return flux_; }

 private:
  static void copy(const Packed& from, Packed& to) {
    std::memcpy(to.values.data(), from.values.data(), from.values.size());
    std::ranges::copy(from.strip_scales, to.strip_scales.begin());
    std::ranges::copy(from.scales, to.scales.begin());
  }

  void bank_running_sums(const Packed& matrix, Range panels) const {
    float* running = running_.as<float>();
    float* sums = sums_.as<float>();
    const float* scales = matrix.scales.data();
    for (int row = panels.first * kPanelRows; row < panels.end * kPanelRows; ++row) {
      sums[row] += running[row] * scales[row];
      running[row] = 0;
    }
  }

  const Plan& plan_;
  std::vector<Ring> rings_;
  std::array<Folded, 2> banks_;
  int panels_;
  std::vector<int> feedback_edges_;
  std::vector<float> slopes_, flux_;
  Buffer running_, sums_;

  const Folded* bank_ = nullptr;
  int done_ = 0;
  // Every other frame goes through the panels from the other end, where the cache is still warm.
  bool backwards_ = false;
  Team team_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(const EngineSetup& setup,
                                        const ThreadOptions& thread_options) {
  return std::make_unique<CpuEngine>(setup, thread_options);
}

}  // namespace davit::rtc
