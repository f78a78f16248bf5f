#include "rtc/io/fits.h"

#include <fcntl.h>
#include <fitsio.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <cmath>

namespace davit::rtc {
namespace {

fitsfile* raw(const FitsHandle& file) { return static_cast<fitsfile*>(file.get()); }

Result<> fits_status(int status, std::string_view action, const Path& path) {
  if (status == 0) return {};
  std::array<char, FLEN_STATUS> text{};
  fits_get_errstatus(status, text.data());
  fits_clear_errmsg();
  return fail(ErrorKind::invalid, "cannot {} {} as FITS: {}", action, path.native(), text.data());
}

Path partial(const Path& path) { return path.native() + ".part"; }

// The `diskfile` calls take a name literally, where the others would act on brackets and URLs.
Result<FitsHandle> create_fits(const Path& path) {
  // CFITSIO would not say why it cannot create a file.
  TRY(open_file(partial(path), O_WRONLY | O_CREAT, 0644));
  remove_file(partial(path));
  fitsfile* file = nullptr;
  int status = 0;
  fits_create_diskfile(&file, partial(path).c_str(), &status);
  TRY(fits_status(status, "write", path));
  return FitsHandle(file);
}

Result<> commit_fits(FitsHandle file, int status, const Path& path) {
  fits_close_file(static_cast<fitsfile*>(file.release()), &status);
  if (status != 0) remove_file(partial(path));
  TRY(fits_status(status, "write", path));
  if (::rename(partial(path).c_str(), path.c_str()) == 0) return {};
  return fail_errno("cannot write {}", path.native());
}

}  // namespace

std::string extents_text(const Extents& extents) {
  return fmt::format("{}", fmt::join(extents, " x "));
}

void CloseFits::operator()(void* file) const {
  int status = 0;
  fits_close_file(static_cast<fitsfile*>(file), &status);
}

Result<FitsImage> FitsImage::open(const Path& path) {
  struct stat info{};
  if (::stat(path.c_str(), &info) != 0) return fail_errno("cannot read {}", path.native());
  if (!S_ISREG(info.st_mode)) return fail(ErrorKind::invalid, "{} is not a file", path.native());
  TRY(open_file(path, O_RDONLY));

  FitsImage image;
  image.path_ = path;
  fitsfile* file = nullptr;
  int status = 0;
  fits_open_diskfile(&file, path.c_str(), READONLY, &status);
  TRY(fits_status(status, "read", path));
  image.file_.reset(file);
  int axes = 0;
  int kind = IMAGE_HDU;
  while (status == 0) {
    fits_get_hdu_type(file, &kind, &status);
    if (kind == IMAGE_HDU) fits_get_img_dim(file, &axes, &status);
    if (axes > 0) break;
    fits_movrel_hdu(file, 1, nullptr, &status);
  }
  if (status == END_OF_FILE) return fail(ErrorKind::invalid, "{} holds no image", path.native());
  image.extents_.resize(axes);
  int type = 0;
  fits_get_img_size(file, axes, image.extents_.data(), &status);
  fits_get_img_equivtype(file, &type, &status);
  TRY(fits_status(status, "read", path));
  std::reverse(image.extents_.begin(), image.extents_.end());
  image.holds_uint16_ = type == USHORT_IMG || type == BYTE_IMG;

  // Reading the last value finds a cut file before memory is set aside on its header's word.
  double count = 1;
  for (const long extent : image.extents_) count *= static_cast<double>(extent);
  if (count < 1 || count > 1e15) {
    return fail(ErrorKind::invalid, "{} holds an image of {}", path.native(),
                extents_text(image.extents_));
  }
  float last = 0;
  if (!image.read(image.size() - 1, {&last, 1})) {
    return fail(ErrorKind::invalid, "{} is cut short or damaged: its header promises {}",
                path.native(), extents_text(image.extents_));
  }
  return image;
}

std::size_t FitsImage::size() const {
  std::size_t count = 1;
  for (const long extent : extents_) count *= extent;
  return count;
}

Result<> FitsImage::read(std::size_t first, std::span<float> values) const {
  float blank = NAN;
  int any_blank = 0;
  int status = 0;
  fits_read_img(raw(file_), TFLOAT, static_cast<LONGLONG>(first) + 1,
                static_cast<LONGLONG>(values.size()), &blank, values.data(), &any_blank, &status);
  return fits_status(status, "read", path_);
}

Result<FitsArray> read_fits(const Path& path) {
  const FitsImage image = TRY(FitsImage::open(path));
  FitsArray array{image.extents(), std::vector<float>(image.size())};
  TRY(image.read(0, array.values));
  return array;
}

Result<Matrix> read_matrix(const Path& path) {
  FitsArray array = TRY(read_fits(path));
  if (array.extents.size() != 2 || std::ranges::max(array.extents) > INT_MAX) {
    return fail(ErrorKind::invalid, "{} is {}, but must be a matrix", path.native(),
                extents_text(array.extents));
  }
  Matrix matrix;
  matrix.rows = static_cast<int>(array.extents[0]);
  matrix.columns = static_cast<int>(array.extents[1]);
  matrix.values = std::move(array.values);
  return matrix;
}

Result<> write_fits(const Path& path, const Extents& extents, std::span<const float> values) {
  FitsHandle file = TRY(create_fits(path));
  Extents axes(extents.rbegin(), extents.rend());
  int status = 0;
  fits_create_img(raw(file), FLOAT_IMG, static_cast<int>(axes.size()), axes.data(), &status);
  fits_write_img(raw(file), TFLOAT, 1, static_cast<LONGLONG>(values.size()),
                 const_cast<float*>(values.data()), &status);
  return commit_fits(std::move(file), status, path);
}

Result<> write_matrix(const Path& path, const Matrix& matrix) {
  return write_fits(path, {matrix.rows, matrix.columns}, matrix.values);
}

Result<FitsTable> FitsTable::create(const Path& path, const std::string& name,
                                    const std::vector<Column>& columns) {
  FitsTable table;
  table.path_ = path;
  table.file_ = TRY(create_fits(path));
  const auto list = [&](std::string Column::* member) {
    std::vector<char*> texts;
    texts.reserve(columns.size());
    for (const Column& column : columns)
      texts.push_back(const_cast<char*>((column.*member).c_str()));
    return texts;
  };
  int status = 0;
  fits_create_tbl(raw(table.file_), BINARY_TBL, 0, static_cast<int>(columns.size()),
                  list(&Column::name).data(), list(&Column::form).data(),
                  list(&Column::unit).data(), name.c_str(), &status);
  TRY(fits_status(status, "write", path));
  return table;
}

Result<> FitsTable::append(std::span<const long long> numbers,
                           std::span<const std::span<const float>> arrays) {
  int status = 0;
  int column = 0;
  for (long long number : numbers) {
    fits_write_col(raw(file_), TLONGLONG, ++column, rows_ + 1, 1, 1, &number, &status);
  }
  for (const auto array : arrays) {
    fits_write_col(raw(file_), TFLOAT, ++column, rows_ + 1, 1, static_cast<LONGLONG>(array.size()),
                   const_cast<float*>(array.data()), &status);
  }
  if (status == 0) ++rows_;
  return fits_status(status, "write", path_);
}

Result<> FitsTable::close(const std::vector<Card>& cards) {
  int status = 0;
  for (const Card& card : cards) {
    fits_update_key_lng(raw(file_), card.key.c_str(), card.value, card.comment.c_str(), &status);
  }
  return commit_fits(std::move(file_), status, path_);
}

}  // namespace davit::rtc
