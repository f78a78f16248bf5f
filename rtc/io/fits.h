// FITS files, through CFITSIO. Shapes are in C order, as numpy gives them: NAXIS1 comes last.
#pragma once

#include <memory>

#include "common/os/files.h"
#include "rtc/core/model.h"

namespace davit::rtc {

using Extents = std::vector<long>;
// "97 x 160".
std::string extents_text(const Extents& extents);

struct CloseFits {
  void operator()(void* file) const;
};
using FitsHandle = std::unique_ptr<void, CloseFits>;

// The first image in a file, of any BITPIX, scaled or compressed. Blank values read as NaN.
class FitsImage {
 public:
  static Result<FitsImage> open(const Path& path);

  const Extents& extents() const { return extents_; }
  std::size_t size() const;
  bool holds_uint16() const { return holds_uint16_; }
  Result<> read(std::size_t first, std::span<float> values) const;

 private:
  Path path_;
  FitsHandle file_;
  Extents extents_;
  bool holds_uint16_ = false;
};

struct FitsArray {
  Extents extents;
  std::vector<float> values;
};

Result<FitsArray> read_fits(const Path& path);
Result<Matrix> read_matrix(const Path& path);
// Files appear whole or not at all.
Result<> write_fits(const Path& path, const Extents& extents, std::span<const float> values);
Result<> write_matrix(const Path& path, const Matrix& matrix);

// A binary table that grows by rows, under the name PATH.part until it is closed.
class FitsTable {
 public:
  struct Column {
    std::string name;
    std::string form;  // TFORM
    std::string unit;
  };
  struct Card {
    std::string key;
    long long value;
    std::string comment;
  };

  static Result<FitsTable> create(const Path& path, const std::string& name,
                                  const std::vector<Column>& columns);
  // Whole numbers for the first columns, and then arrays for the rest.
  Result<> append(std::span<const long long> numbers,
                  std::span<const std::span<const float>> arrays);
  long long rows() const { return rows_; }
  Result<> close(const std::vector<Card>& cards);

 private:
  Path path_;
  FitsHandle file_;
  long long rows_ = 0;
};

}  // namespace davit::rtc
