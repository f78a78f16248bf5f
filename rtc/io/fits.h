// FITS files, through CFITSIO. Shapes are in C order, as numpy gives them: NAXIS1 comes last.
#pragma once

#include <memory>
#include <variant>

#include "common/os/files.h"
#include "rtc/core/model.h"

namespace davit::rtc {

using Extents = std::vector<long>;
// "97 x 160".
std::string extents_text(const Extents& extents);

// Axes of length 1 do not count, so a column is as good as a row.
Extents without_ones(Extents extents);

// `path`, or if only that exists, the same with .gz or .fz appended.
Path find_fits(const Path& path);

struct FitsCard {
  std::string key;
  std::variant<long long, double, std::string> value;
  std::string comment;
};

struct CloseFits {
  void operator()(void* file) const;
};
using FitsHandle = std::unique_ptr<void, CloseFits>;

// The first image in a file, of any BITPIX, scaled or compressed. Blank values read as NaN.
class FitsImage {
 public:
  static Result<FitsImage> open(const Path& path);
  // As frames x height x width, from one HDU or from a series of HDUs that are named alike.
  static Result<FitsImage> open_frames(const Path& path);

  const Extents& extents() const { return extents_; }
  std::size_t size() const;
  bool holds_uint16() const { return holds_uint16_; }
  // Whether `open_frames` has passed over images that might be frames too.
  bool has_strays() const { return has_strays_; }
  // From the image's header, or else from the primary one. Empty if neither has it.
  std::string keyword(const char* key) const;
  // The values must lie in one frame, if there are several HDUs.
  Result<> read(std::size_t first, std::span<float> values) const;

 private:
  struct Part {
    int hdu;
    std::size_t first;
  };

  Result<> check_length() const;
  void find_plain_floats();
  Result<> read_plain_floats(std::size_t first, std::span<float> values) const;

  std::vector<Part> parts_;
  bool has_strays_ = false;
  Path path_;
  FitsHandle file_;
  Extents extents_;
  bool holds_uint16_ = false;
  // Open if the first part lies in the file as bare float32, from that byte on.
  Fd plain_;
  long long plain_start_ = 0;
};

struct FitsArray {
  Extents extents;
  std::vector<float> values;
};

Result<FitsArray> read_fits(const Path& path);

// Files appear whole or not at all.
Result<> write_fits(const Path& path, const Extents& extents, std::span<const float> values,
                    const std::vector<FitsCard>& cards = {});
Result<> write_matrix(const Path& path, const Matrix& matrix,
                      const std::vector<FitsCard>& cards = {});

}  // namespace davit::rtc
