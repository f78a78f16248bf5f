#include "rtc/tools/replay.h"

#include "rtc/core/law.h"
#include "rtc/core/light_meter.h"
#include "rtc/core/registration.h"
#include "rtc/io/pack_file.h"
#include "rtc/live/engines.h"
#include "rtc/live/preparation.h"
#include "rtc/live/ranks.h"

namespace davit::rtc {
namespace {

class Replay {
 public:
  explicit Replay(const Ranks& ranks) : ranks_(ranks) {}

  Result<> prepare(const Path& path, const std::function<void(Setup&)>& adjust, const Path& out) {
    setup_ = TRY(Setup::load(path));
    // With no optical feedback, rounding errors add up.
    if (!setup_.precision_given) setup_.precision = Precision::fp32;
    if (is_pack(setup_.matrices.reconstructor))
      setup_.precision = TRY(summarise_pack(setup_.matrices.reconstructor)).precision;
    adjust(setup_);
    TRY(check_rank_count(setup_.model, ranks_.all()));
    TRY(open_recordings());
    plan_.emplace(setup_.model, ranks_.all());
    rings_.emplace(setup_.model, *plan_);
    const EngineMaker make = engine_maker(setup_.engine, {setup_.threads}, ranks_.on_host().index);
    engine_ = TRY(start_engine(make, {*plan_, rings_->rings(), setup_.precision}));
    terms_ = TRY(load_matrices(setup_, ranks_.all(), {setup_.matrices, setup_.model.sensors},
                               setup_.threads, *engine_, 0));
    return ranks_.leads() ? make_folder(out) : Result<>();
  }

  Result<Replayed> run(const Path& out) {
    TRY(check_own_gpus(ranks_, engine_->device_id()));
    const int actuators = plan_->actuators;
    const Registration registration(setup_.model);
    Law law(setup_.model);
    LightMeter light(setup_.model, *plan_);
    int held = 0;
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
      const float own_dark = light.dark_sensor(engine_->flux(), true) ? 1 : 0;
      const bool dark = contains(ranks_.gather({&own_dark, 1}), 1.0F);
      if (dark) law.hold();
      held += dark ? 1 : 0;
      const bool finite = !ranks_.leads() || dark || law.close(sums);
      TRY(ranks_.agree(finite ? Result<>() : fail("frame {}: a sum is not finite", frame)));
      if (!ranks_.leads()) continue;
      std::ranges::copy(all_slopes, slopes[frame]);
      std::ranges::copy(law.command(), commands[frame]);
    }
    if (ranks_.leads()) {
      TRY(write_matrix(out / "slopes.fits", slopes));
      TRY(write_matrix(out / "commands.fits", commands));
    }
    return Replayed{ranks_.leads(), frames_, slopes.columns, actuators, held};
  }

 private:
  Result<> open_recordings() {
    for (std::size_t i = 0; i < setup_.places.size(); ++i) {
      const Path path = setup_.places[i].files.folder / "frames.fits";
      const FitsImage& recording = recordings_.emplace_back(TRY(FitsImage::open_frames(path)));
      const Sensor& sensor = setup_.model.sensors[i];
      if (recording.has_strays()) {
        return fail(
            ErrorKind::invalid,
            "{} holds images of different sizes or names, so it is not clear which are frames",
            path.native());
      }
      const Extents& found = recording.extents();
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
      pixels_.resize(shape_of(setup_.model.sensors[i]).values());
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
