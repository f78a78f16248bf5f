#include "rtc/tools/replay.h"

#include "rtc/core/law.h"
#include "rtc/core/registration.h"
#include "rtc/live/engines.h"
#include "rtc/live/ranks.h"

namespace davit::rtc {
namespace {

class Replay {
 public:
  explicit Replay(const Ranks& ranks) : ranks_(ranks) {}

  Result<> prepare(const Path& path, const std::function<void(Setup&)>& adjust, const Path& out) {
    setup_ = TRY(Setup::load(path));
    adjust(setup_);
    TRY(check_rank_count(setup_.model, ranks_.all()));
    TRY(open_recordings());
    plan_.emplace(setup_.model, ranks_.all());
    rings_.emplace(setup_.model, *plan_);
    const EngineMaker make = engine_maker(setup_.engine, {setup_.threads}, ranks_.on_host().index);
    engine_ = TRY(start_engine(make, {*plan_, rings_->rings(), setup_.precision}));
    terms_ = TRY(load_matrices(setup_, *plan_, setup_.matrices, setup_.threads, *engine_, 0));
    return ranks_.leads() ? make_folder(out) : Result<>();
  }

  Result<Replayed> run(const Path& out) {
    const int actuators = plan_->actuators;
    const Registration registration(setup_.model);
    Law law(setup_.model);
    Matrix slopes(ranks_.leads() ? frames_ : 0, setup_.model.slopes());
    Matrix commands(slopes.rows, actuators);
    std::vector<float> shape(actuators);
    std::vector<float> own_slopes(plan_->columns());
    for (int frame = 0; frame < frames_; ++frame) {
      std::ranges::copy(law.prepare(terms_, setup_.gain), shape.begin());
      ranks_.spread(shape);
      TRY(ranks_.agree(work_on(frame, shape)));
      registration.slopes(*plan_, engine_->slopes(), own_slopes);
      const std::vector<float> all_slopes = ranks_.gather(own_slopes);
      std::vector<float> sums = ranks_.gather(engine_->sums());
      for (std::size_t i = actuators; i < sums.size(); ++i) sums[i % actuators] += sums[i];
      const bool finite = !ranks_.leads() || law.close(sums);
      TRY(ranks_.agree(finite ? Result<>() : fail("frame {}: a sum is not finite", frame)));
      if (!ranks_.leads()) continue;
      std::ranges::copy(all_slopes, slopes[frame]);
      std::ranges::copy(law.command(), commands[frame]);
    }
    if (ranks_.leads()) {
      TRY(write_matrix(out / "slopes.fits", slopes));
      TRY(write_matrix(out / "commands.fits", commands));
    }
    return Replayed{ranks_.leads(), frames_, slopes.columns, actuators};
  }

 private:
  Result<> open_recordings() {
    for (std::size_t i = 0; i < setup_.places.size(); ++i) {
      const Path path = setup_.places[i].folder / "frames.fits";
      const FitsImage& recording = recordings_.emplace_back(TRY(FitsImage::open(path)));
      const Sensor& sensor = setup_.model.sensors[i];
      Extents found = recording.extents();
      if (found.size() == 2) found.insert(found.begin(), 1);
      if (i == 0) frames_ = static_cast<int>(found[0]);
      if (const Extents wanted{frames_, sensor.height, sensor.width}; found != wanted) {
        return fail(ErrorKind::invalid, "{} is {}, but must be {} (frames x height x width)",
                    path.native(), extents_text(recording.extents()), extents_text(wanted));
      }
      if (!recording.holds_uint16()) setup_.model.pixel_type = PixelType::float32;
    }
    return {};
  }

  Result<> work_on(int frame, std::span<const float> shape) {
    for (int i = plan_->sensors.first; i < plan_->sensors.end; ++i) {
      pixels_.resize(setup_.model.sensors[i].dark.size());
      TRY(recordings_[i].read(frame * pixels_.size(), pixels_));
      rings_->put(i - plan_->sensors.first, 0, pixels_);
    }
    engine_->begin(0, shape);
    engine_->advance(0, plan_->block_count());
    return engine_->finish() ? Result<>() : fail("{}", engine_->fault());
  }

  const Ranks& ranks_;
  Setup setup_;
  std::vector<FitsImage> recordings_;
  int frames_ = 0;
  std::optional<Plan> plan_;
  std::optional<LocalRings> rings_;
  std::unique_ptr<Engine> engine_;
  Terms terms_;
  std::vector<float> pixels_;
};

}  // namespace

Result<Replayed> replay(const Path& path, const std::function<void(Setup&)>& adjust,
                        const Path& out) {
  Ranks ranks = TRY(Ranks::join());
  Replay work(ranks);
  Result<Replayed> done =
      ranks.agree(work.prepare(path, adjust, out)).and_then([&] { return work.run(out); });
  ranks.leave();
  return done;
}

}  // namespace davit::rtc
