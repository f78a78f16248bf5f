#include "rtc/check/engine_check.h"

#include <algorithm>
#include <cmath>
#include <future>

#include "rtc/check/reference.h"
#include "rtc/core/compress.h"
#include "rtc/core/law.h"
#include "rtc/core/registration.h"

namespace davit::rtc {
namespace {

constexpr int kCheckedFrames = 10;
constexpr int kSwapFrame = 6;
constexpr double kCheckedGain = 0.6;

Model awkward_model(const Dimensions& dimensions) {
  Model model = synthetic_model(dimensions);
  model.sensors.back().alignment = {0.3, -0.2, 4, 1.02};
  model.sensors.back().threshold = 0;
  if (dimensions.actuators > 1) {
    model.mirror.dead.back() = 1;
    model.mirror.max = 0.05F;
    model.mirror.safe[0] = 0.03F;
  }
  if (dimensions.sensors == 3) {
    Sensor& ready = model.sensors[0];
    ready = {.ready_slopes = true, .width = 31, .height = 7, .grid_x = 31, .grid_y = 7};
    ready.valid.assign(217, 1);
    ready.valid[3] = ready.valid[200] = 0;
    ready.reference.assign(215, 0.1F);
    model.pixel_type = PixelType::float32;
    model.delay = 2.3;
  }
  return model;
}

// With a dark that leaves some subapertures with no more than noise.
Model recalibrated(Model model) {
  for (Sensor& sensor : model.sensors) {
    for (float& value : sensor.dark) value += 400;
    for (float& value : sensor.reference) value += 0.02F;
  }
  return model;
}

// What one bank holds.
struct Generation {
  Generation(Model given, int bank, Precision precision, bool compressed)
      : model(std::move(given)),
        matrices(compressed ? tiled_matrices(model, bank + 1)
                            : synthetic_matrices(model, bank + 1)),
        folded(Plan(model), precision) {
    if (std::ssize(model.sensors) % 2 == bank) matrices.law = LawKind::integrator;
    const Plan plan(model);
    folded = fold(model, plan, matrices, compressed ? Precision::fp32 : precision);
    if (!compressed) return;
    const Neighbours neighbours(model, plan, matrices.interaction);
    folded = compress(folded, neighbours, precision, tolerance(precision) / 5).folded;
  }

  Model model;
  Matrices matrices;
  Folded folded;
};

EngineCheck run_frames(const EngineMaker& make, std::span<const Generation> banks, int batch) {
  Model model = banks[0].model;
  const Plan plan(model);
  const LocalRings rings(model, plan);
  const Precision precision = banks[0].folded.reconstructor.precision;
  const EngineOrFault made = make({plan, rings.rings(), precision});
  EngineCheck check{made.fault ? made.fault : made.engine->load(0, banks[0].folded), 0, 0, {}};
  if (check.fault) return check;
  Engine& engine = *made.engine;
  auto loaded = std::async(std::launch::async, [&] { return engine.load(1, banks[1].folded); });

  Law law(model);
  Reference reference(model);
  Registration registration(model);
  RelativeError error;
  std::vector<float> slopes(model.slopes());
  for (int frame = 0; frame < kCheckedFrames; ++frame) {
    const int bank = frame < kSwapFrame ? 0 : 1;
    const int slot = Ring::slot_of(frame);
    if (frame == kSwapFrame) {
      check.fault = loaded.get();
      model = banks[1].model;
      registration = Registration(model);
    }
    std::vector<std::vector<float>> images;
    for (int i = 0; i < plan.sensors.size(); ++i) {
      rings.put(i, slot, images.emplace_back(synthetic_image(model.sensors[i], 100 * frame + i)));
    }
    if (frame % 4 == batch % 4) {
      engine.begin(bank, model.mirror.safe);
      engine.advance(Ring::slot_of(frame + 1), plan.block_count() / 2);
    }
    engine.begin(bank, law.prepare(banks[bank].folded.terms, kCheckedGain));
    for (int blocks = batch; blocks < plan.block_count(); blocks += batch)
      engine.advance(slot, blocks);
    engine.advance(slot, plan.block_count());
    if (!engine.finish()) check.fault = engine.fault();
    if (!check.fault && !law.close(engine.sums())) check.fault = "a sum is not finite";
    if (check.fault) return check;

    reference.step(images, banks[bank].matrices, kCheckedGain);
    error.add(law.command(), reference.command());
    registration.slopes(plan, engine.slopes(), slopes);
    for (int i = 0; i < model.slopes(); ++i) {
      check.slope_error = std::max(check.slope_error, std::abs(slopes[i] - reference.slopes()[i]));
    }
  }
  engine.begin(1, law.command());
  engine.advance(0, plan.block_count() / 2);
  check.command_error = error.value();
  check.last_command.assign(law.command().begin(), law.command().end());
  return check;
}

}  // namespace

EngineCheck check_engine(const EngineMaker& make, const Dimensions& dimensions, Precision precision,
                         std::optional<int> compressed_bank) {
  const Model model = awkward_model(dimensions);
  const Generation banks[] = {{model, 0, precision, compressed_bank == 0},
                              {recalibrated(model), 1, precision, compressed_bank == 1}};
  if (compressed_bank && !banks[*compressed_bank].folded.compressed())
    return {"the problem is too small to compress", 0, 0, {}};
  EngineCheck check = run_frames(make, banks, 1);
  if (check.fault) return check;
  EngineCheck again = run_frames(make, banks, 3);
  if (again.fault) return again;
  if (again.last_command != check.last_command) check.fault = "the bits depend on the batches";
  if (!(check.slope_error < 1e-4)) check.fault = "the slopes are wrong";
  if (!(check.command_error < tolerance(precision))) check.fault = "the commands are wrong";
  return check;
}

}  // namespace davit::rtc
