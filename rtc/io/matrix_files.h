// R and D, in the shapes in which labs save them.
#pragma once

#include "rtc/core/interaction.h"
#include "rtc/io/setup.h"

namespace davit::rtc {

// Slopes x actuators, or a cube with one map of slopes for each actuator.
Result<Matrix> read_interaction(const Setup& setup, const Path& path);

// Refuses what `check_matrices` refuses, and then applies the modal gains. The law is that of
// loop.toml, or else the one that R's header asks for. For the pseudo-open-loop law,
// `check_strength` is left to the caller, since it is quicker after folding.
Result<Matrices> read_matrices(const Setup& setup, const MatrixFiles& files);
// A check's fault, with the files' names.
Failure refuse_matrices(const std::string& fault, const MatrixFiles& files);

// For R's header.
FitsCard law_card(LawKind law);

}  // namespace davit::rtc
