// Puts actuators and slopes in groups that are compact in the pupil. Between two such groups that
// lie apart, a reconstructor is smooth, and so of low rank.
#pragma once

#include "rtc/core/interaction.h"
#include "rtc/core/plan.h"

namespace davit::rtc {

// Each group has at most kSlabRows members.
using Groups = std::vector<std::vector<int>>;

struct Neighbours {
  // An actuator's place is where D says that the sensors see it.
  Neighbours(const Model& model, const Plan& plan, const Interaction& interaction);

  Groups actuators;  // Only the last is not full.
  Groups feedback;   // Of the plan's columns of E.
  // Of the plan's columns of R, by the block with which their last one comes.
  std::vector<Groups> slopes;
};

}  // namespace davit::rtc
