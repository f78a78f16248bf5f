#pragma once

#include <gtest/gtest.h>

#include "rtc/core/law.h"
#include "rtc/core/registration.h"
#include "rtc/cpu/cpu_engine.h"
#include "rtc/tools/invert.h"
#include "sim/rtc/optics.h"
#include "tests/support/scratch.h"

namespace davit::rtc {

// One engine and the law, frame by frame.
struct Pipeline {
  Pipeline(const Model& model, const Matrices& matrices, Precision precision)
      : plan(model),
        rings(model, plan),
        folded(fold(model, plan, matrices, precision)),
        engine(make_cpu_engine({plan, rings.rings(), precision})),
        registration(model),
        law(model),
        slopes(model.slopes()) {
    engine->load(0, folded);
  }
  void step(const sim::Images& images, double gain) {
    for (int i = 0; i < plan.sensors.size(); ++i) rings.put(i, 0, images[i]);
    engine->begin(0, law.prepare(folded.terms, gain));
    engine->advance(0, plan.block_count());
    ASSERT_TRUE(engine->finish() && law.close(engine->sums()));
    registration.slopes(plan, engine->slopes(), slopes);
  }

  Plan plan;
  LocalRings rings;
  Folded folded;
  std::unique_ptr<Engine> engine;
  Registration registration;
  Law law;
  std::vector<float> slopes;
};

inline Matrices true_matrices(const sim::Optics& optics) {
  return {test::must(reconstructor_for(optics.interaction(), 0.03)), optics.interaction()};
}

inline Model with_float_pixels(Model model) {
  model.pixel_type = PixelType::float32;
  return model;
}

}  // namespace davit::rtc
