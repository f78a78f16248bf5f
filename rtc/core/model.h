// What a loop is made of. This folder, gpu/ and check/ use only the standard library, so that they
// build on a GPU host that has nothing else.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace davit::rtc {

// What went wrong, if anything did. It stands in for Result, which needs two more libraries.
using Fault = std::optional<std::string>;

enum class Precision { fp32, fp16, int8 };
enum class LawKind { pseudo_open_loop, integrator };
enum class PixelType { uint16, float32 };

constexpr std::size_t size_of(Precision precision) {
  return precision == Precision::fp32 ? 4 : precision == Precision::fp16 ? 2 : 1;
}
constexpr std::size_t size_of(PixelType type) { return type == PixelType::uint16 ? 2 : 4; }

// Row-major.
struct Matrix {
  Matrix() = default;
  Matrix(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(std::size_t(row_count) * column_count) {}

  float* operator[](int row) { return values.data() + std::size_t(row) * columns; }
  const float* operator[](int row) const { return values.data() + std::size_t(row) * columns; }

  int rows = 0;
  int columns = 0;
  std::vector<float> values;
};

// Where the pupil lies on the lenslets, against where the matrices assume it.
struct Alignment {
  double shift_x = 0;  // In subapertures.
  double shift_y = 0;
  double rotation = 0;  // In degrees, from x towards y.
  double magnification = 1;
  bool operator==(const Alignment&) const = default;
};

// A Shack-Hartmann sensor. Its slopes are all x, then all y, of the valid subapertures by rows.
//
// With `ready_slopes` it is any sensor whose frames are slopes already. Its grid is then the frame,
// each valid value is one slope, and it has no pixel arrays.
struct Sensor {
  bool ready_slopes = false;
  int width = 0;
  int height = 0;
  std::vector<float> dark, flat, background, weights;  // One for each pixel.
  double threshold = 0;
  double min_flux = 0;
  double min_light = 0.03;  // Of the flux that it usually has while the loop is closed.

  int grid_x = 0;
  int grid_y = 0;
  int size = 0;     // Pixels along a subaperture's side.
  int first_x = 0;  // The corner of the grid, in pixels.
  int first_y = 0;
  std::vector<std::uint8_t> valid;
  std::vector<float> reference;  // One for each slope.
  Alignment alignment;
  int blocks = 32;  // A frame is worked on in at most so many bands.

  int slopes() const { return static_cast<int>(reference.size()); }
};

struct Mirror {
  std::vector<float> safe;         // The command of an open loop.
  std::vector<std::uint8_t> dead;  // These stay at their safe value.
  float min = std::numeric_limits<float>::lowest();
  float max = std::numeric_limits<float>::max();
  double slew = std::numeric_limits<double>::infinity();  // The largest step in one frame.

  int actuators() const { return static_cast<int>(safe.size()); }
};

struct Model {
  std::vector<Sensor> sensors;
  Mirror mirror;
  double delay = 0;  // In frames, beyond the one that every loop has.
  std::optional<double> leak;
  PixelType pixel_type = PixelType::uint16;

  // Sensors' slopes follow each other.
  int first_slope(int sensor) const {
    int first = 0;
    for (const Sensor& earlier : std::span(sensors).first(sensor)) first += earlier.slopes();
    return first;
  }
  int slopes() const { return first_slope(static_cast<int>(sensors.size())); }
  // Nothing else keeps an integrator from gathering what the sensors cannot see.
  double leak_of(LawKind law) const {
    return leak.value_or(law == LawKind::integrator ? 0.001 : 0);
  }
};

struct Range {
  int first = 0;
  int end = 0;
  constexpr int size() const { return end - first; }
};

// One of `count` workers or ranks.
struct Shard {
  int index = 0;
  int count = 1;
  constexpr Range of(int total) const {
    return {static_cast<int>(std::int64_t{total} * index / count),
            static_cast<int>(std::int64_t{total} * (index + 1) / count)};
  }
};

}  // namespace davit::rtc
