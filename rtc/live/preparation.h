// From files to what an engine's bank holds.
#pragma once

#include "rtc/core/compress.h"
#include "rtc/core/engine.h"
#include "rtc/io/setup.h"

namespace davit::rtc {

// What a generation of matrices is made from.
struct Sources {
  MatrixFiles files;
  std::vector<Sensor>
      sensors;  // As the matrices know them: their masks may be smaller than the loop's.
};

// The loop's model with other darks and references. Subapertures that `sensors` lack get no weight.
Result<Model> model_with(const Setup& setup, const std::vector<Sensor>& sensors);

// Reads, checks and folds matrices on `threads` threads, or reads them from a pack.
Result<Folded> prepare(const Setup& setup, Shard rank, const Sources& sources, int threads);

// Prepares them, and puts them in one of the engine's banks.
Result<Terms> load_matrices(const Setup& setup, Shard rank, const Sources& sources, int threads,
                            Engine& engine, int bank);

struct PackOptions {
  int ranks = 1;
  double error = 0;  // As `compress` takes it. 0 for dense matrices.
};

// Prepares the matrices of `setup` for each rank, and writes them to a file. Without an error, no
// tiles are counted.
Result<TileForms> pack(const Setup& setup, const PackOptions& options, const Path& path);

// Refuses a gain at which the loop would oscillate.
Result<> check_gain(const Model& model, const Terms& terms, double gain);

}  // namespace davit::rtc
