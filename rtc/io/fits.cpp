#include "rtc/io/fits.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "rtc/cpu/kernels.h"
#include "rtc/io/fits_calls.h"

namespace davit::rtc {
namespace {

Path partial(const Path& path) { return path.native() + ".part"; }

// What any product of extents must stay under.
constexpr double kMostValues = 1e15;

double count_of(const Extents& extents) {
  double count = 1;
  for (const long extent : extents) count *= static_cast<double>(extent);
  return count;
}

struct ImageHdu {
  int number;
  Extents extents;
  std::string series;  // Its name, without a number at the end.
  bool holds_uint16;
};

// From the current HDU on.
Result<std::vector<ImageHdu>> list_images(fitsfile* file, const Path& path, std::size_t most) {
  std::vector<ImageHdu> images;
  int status = 0;
  for (; status == 0; fits_movrel_hdu(file, 1, nullptr, &status)) {
    ImageHdu image{0, image_extents(file, status), text_keyword(file, "EXTNAME"), false};
    if (image.extents.empty()) continue;
    if (count_of(image.extents) < 1 || count_of(image.extents) > kMostValues) {
      return fail(ErrorKind::invalid, "{} holds an image of {}", path.native(),
                  extents_text(image.extents));
    }
    int type = 0;
    fits_get_hdu_num(file, &image.number);
    fits_get_img_equivtype(file, &type, &status);
    image.holds_uint16 = type == USHORT_IMG || type == BYTE_IMG;
    image.series.erase(image.series.find_last_not_of("0123456789") + 1);
    images.push_back(std::move(image));
    if (images.size() == most) break;
  }
  if (status != END_OF_FILE) TRY(fits_status(status, "read", path));
  fits_clear_errmsg();
  if (images.empty()) return fail(ErrorKind::invalid, "{} holds no image", path.native());
  return images;
}

Extents as_frames(Extents extents) {
  while (extents.size() > 3 && extents[0] == 1) extents.erase(extents.begin());
  while (extents.size() < 3) extents.insert(extents.begin(), 1);
  return extents;
}

// SCI, ERR and DQ have one shape too, so the names must agree. A primary HDU often has none.
bool is_series(const std::vector<ImageHdu>& images) {
  return std::ranges::all_of(images, [&](const ImageHdu& image) {
    const ImageHdu& last = images.back();
    const bool named_alike =
        image.series == last.series || (image.number == 1 && images.size() > 2);
    return named_alike && std::ranges::equal(std::span(image.extents).subspan(1),
                                             std::span(last.extents).subspan(1));
  });
}

}  // namespace

Result<> fits_status(int status, std::string_view action, const Path& path) {
  if (status == 0) return {};
  std::array<char, FLEN_STATUS> text{};
  fits_get_errstatus(status, text.data());
  fits_clear_errmsg();
  return fail(ErrorKind::invalid, "cannot {} {} as FITS: {}", action, path.native(), text.data());
}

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

Result<FitsHandle> open_fits(const Path& path) {
  struct stat info{};
  if (::stat(path.c_str(), &info) != 0) return fail_errno("cannot read {}", path.native());
  if (!S_ISREG(info.st_mode)) return fail(ErrorKind::invalid, "{} is not a file", path.native());
  TRY(open_file(path, O_RDONLY));
  fitsfile* file = nullptr;
  int status = 0;
  fits_open_diskfile(&file, path.c_str(), READONLY, &status);
  TRY(fits_status(status, "read", path));
  return FitsHandle(file);
}

Extents image_extents(fitsfile* file, int& status) {
  int kind = IMAGE_HDU;
  int axes = 0;
  fits_get_hdu_type(file, &kind, &status);
  if (kind == IMAGE_HDU) fits_get_img_dim(file, &axes, &status);
  Extents extents(axes);
  if (axes > 0) fits_get_img_size(file, axes, extents.data(), &status);
  return {extents.rbegin(), extents.rend()};
}

std::string text_keyword(fitsfile* file, const char* key) {
  std::array<char, FLEN_VALUE> text{};
  int status = 0;
  fits_read_key_str(file, key, text.data(), nullptr, &status);
  return status == 0 ? text.data() : "";
}

void write_cards(fitsfile* file, const std::vector<FitsCard>& cards, int& status) {
  for (const auto& [key, value, comment] : cards) {
    if (const auto* whole = std::get_if<long long>(&value)) {
      fits_update_key_lng(file, key.c_str(), *whole, comment.c_str(), &status);
    } else if (const auto* real = std::get_if<double>(&value)) {
      fits_update_key_dbl(file, key.c_str(), *real, -15, comment.c_str(), &status);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      fits_update_key_longstr(file, key.c_str(), text->c_str(), comment.c_str(), &status);
    }
  }
}

void append_image(fitsfile* file, const Extents& extents, std::span<const float> values,
                  int& status) {
  Extents axes(extents.rbegin(), extents.rend());
  fits_create_img(file, FLOAT_IMG, static_cast<int>(axes.size()), axes.data(), &status);
  fits_write_img(file, TFLOAT, 1, static_cast<LONGLONG>(values.size()),
                 const_cast<float*>(values.data()), &status);
}

Extents without_ones(Extents extents) {
  std::erase(extents, 1);
  return extents;
}

Path find_fits(const Path& path) {
  for (const char* ending : {"", ".gz", ".fz"}) {
    if (path_exists(path.native() + ending)) return path.native() + ending;
  }
  return path;
}

std::string extents_text(const Extents& extents) {
  return fmt::format("{}", fmt::join(extents, " x "));
}

void CloseFits::operator()(void* file) const {
  int status = 0;
  fits_close_file(static_cast<fitsfile*>(file), &status);
}

Result<FitsImage> FitsImage::open(const Path& path) {
  FitsImage image;
  image.path_ = find_fits(path);
  image.file_ = TRY(open_fits(image.path_));
  const ImageHdu first = TRY(list_images(raw(image.file_), image.path_, 1)).front();
  image.parts_ = {{first.number, 0}};
  image.extents_ = first.extents;
  image.holds_uint16_ = first.holds_uint16;
  image.find_plain_floats();
  TRY(image.check_length());
  return image;
}

Result<FitsImage> FitsImage::open_frames(const Path& path) {
  FitsImage stack = TRY(open(path));
  std::vector<ImageHdu> images = TRY(list_images(raw(stack.file_), stack.path_, SIZE_MAX));
  // Rows of times or counters are no frames.
  std::erase_if(images, [&](const ImageHdu& image) {
    return image.extents.size() == 1 && stack.extents_.size() > 1;
  });
  for (ImageHdu& image : images) image.extents = as_frames(image.extents);
  stack.extents_ = images[0].extents;
  if (stack.extents_.size() != 3) {
    return fail(ErrorKind::invalid, "{} is {}, but must be frames x height x width",
                stack.path_.native(), extents_text(stack.extents_));
  }
  stack.has_strays_ = !is_series(images);
  for (const ImageHdu& image : std::span(images).subspan(stack.has_strays_ ? images.size() : 1)) {
    stack.parts_.push_back({image.number, stack.size()});
    stack.extents_[0] += image.extents[0];
    stack.holds_uint16_ = stack.holds_uint16_ && image.holds_uint16;
  }
  TRY(stack.check_length());
  return stack;
}

// Reading the last value finds a cut file before memory is set aside on its header's word.
Result<> FitsImage::check_length() const {
  float last = 0;
  if (read(size() - 1, {&last, 1})) return {};
  return fail(ErrorKind::invalid, "{} is cut short or damaged: its header promises {}",
              path_.native(), extents_text(extents_));
}

// CFITSIO converts those several times more slowly than the kernel copies them.
void FitsImage::find_plain_floats() {
  fitsfile* file = raw(file_);
  int status = 0;
  int type = 0;
  long long header = 0;
  long long end = 0;
  std::array<char, FLEN_FILENAME> driver{};
  fits_url_type(file, driver.data(), &status);
  fits_get_img_type(file, &type, &status);
  fits_get_hduaddrll(file, &header, &plain_start_, &end, &status);
  const auto number = [&](const char* key, double value) {
    int absent = 0;
    double found = 0;
    return fits_read_key_dbl(file, key, &found, nullptr, &absent) == 0 ? found : value;
  };
  const bool plain = std::string_view(driver.data()) == "file://" && type == FLOAT_IMG &&
                     fits_is_compressed_image(file, &status) == 0 && number("BSCALE", 1) == 1 &&
                     number("BZERO", 0) == 0;
  fits_clear_errmsg();
  if (!plain || status != 0) return;
  if (Result<Fd> opened = open_file(path_, O_RDONLY)) plain_ = std::move(*opened);
}

Result<> FitsImage::read_plain_floats(std::size_t first, std::span<float> values) const {
  constexpr std::size_t kCached = 64 << 10;
  for (std::size_t at = 0; at < values.size(); at += kCached) {
    const std::span<float> piece = values.subspan(at, std::min(kCached, values.size() - at));
    const ssize_t count = ::pread(plain_.get(), piece.data(), piece.size_bytes(),
                                  static_cast<off_t>(plain_start_ + sizeof(float) * (first + at)));
    if (count < 0) return fail_errno("cannot read {}", path_.native());
    if (std::cmp_less(count, piece.size_bytes()))
      return fail(ErrorKind::invalid, "{} is cut short", path_.native());
    decode_fits_floats(piece);
  }
  return {};
}

std::size_t FitsImage::size() const { return static_cast<std::size_t>(count_of(extents_)); }

std::string FitsImage::keyword(const char* key) const {
  for (const int hdu : {parts_[0].hdu, 1}) {
    int status = 0;
    fits_movabs_hdu(raw(file_), hdu, nullptr, &status);
    if (std::string text = text_keyword(raw(file_), key); !text.empty()) return text;
  }
  return {};
}

Result<> FitsImage::read(std::size_t first, std::span<float> values) const {
  const Part& part = *std::prev(std::ranges::upper_bound(parts_, first, {}, &Part::first));
  if (plain_ && part.first == 0) return read_plain_floats(first, values);
  float blank = NAN;
  int any_blank = 0;
  int status = 0;
  fits_movabs_hdu(raw(file_), part.hdu, nullptr, &status);
  fits_read_img(raw(file_), TFLOAT, static_cast<LONGLONG>(first - part.first) + 1,
                static_cast<LONGLONG>(values.size()), &blank, values.data(), &any_blank, &status);
  return fits_status(status, "read", path_);
}

Result<FitsArray> read_fits(const Path& path) {
  const FitsImage image = TRY(FitsImage::open(path));
  FitsArray array{image.extents(), std::vector<float>(image.size())};
  TRY(image.read(0, array.values));
  return array;
}

Result<> write_fits(const Path& path, const Extents& extents, std::span<const float> values,
                    const std::vector<FitsCard>& cards) {
  FitsHandle file = TRY(create_fits(path));
  int status = 0;
  append_image(raw(file), extents, values, status);
  write_cards(raw(file), cards, status);
  return commit_fits(std::move(file), status, path);
}

Result<> write_matrix(const Path& path, const Matrix& matrix, const std::vector<FitsCard>& cards) {
  return write_fits(path, {matrix.rows, matrix.columns}, matrix.values, cards);
}

}  // namespace davit::rtc
