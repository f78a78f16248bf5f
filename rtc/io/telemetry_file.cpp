#include "rtc/io/telemetry_file.h"

#include <cmath>

#include "common/text.h"
#include "rtc/io/fits_calls.h"

namespace davit::rtc {
namespace {

constexpr long long kTelemetryVersion = 1;

struct TableColumn {
  std::string name, form, unit;
};

void append_table(fitsfile* file, const char* name, std::vector<TableColumn> columns, int& status) {
  const auto list = [&](std::string TableColumn::* member) {
    std::vector<char*> texts;
    texts.reserve(columns.size());
    for (TableColumn& column : columns) texts.push_back((column.*member).data());
    return texts;
  };
  fits_create_tbl(file, BINARY_TBL, 0, static_cast<int>(columns.size()),
                  list(&TableColumn::name).data(), list(&TableColumn::form).data(),
                  list(&TableColumn::unit).data(), name, &status);
}

// In the order of their columns, which follow those with whole numbers.
std::vector<std::pair<const char*, std::span<const float>>> arrays_of(const TelemetryRow& row) {
  std::vector<std::pair<const char*, std::span<const float>>> arrays{
      {"SLOPES", row.slopes},
      {"COMMANDS", row.command},
      {"FLUX", row.flux},
      {"GAIN", {&row.facts.gain, 1}}};
  std::erase_if(arrays, [](const auto& array) { return array.second.empty(); });
  return arrays;
}

// FITS allows only printable ASCII.
void append_text(fitsfile* file, const char* name, const std::string& text, int& status) {
  Strings lines = split(text, "\r\n");
  std::size_t width = 1;
  for (const std::string& line : lines) width = std::max(width, line.size());
  append_table(file, name, {{"LINE", fmt::format("{}A", width), ""}}, status);
  long long row = 0;
  for (std::string& line : lines) {
    std::ranges::replace_if(line, [](char letter) { return letter < ' ' || letter > '~'; }, ' ');
    char* start = line.data();
    fits_write_col_str(file, 1, ++row, 1, 1, &start, &status);
  }
}

// Empty if there is no such column.
template <class T>
std::vector<T> read_cell(fitsfile* file, std::string name, long long row, int& status) {
  constexpr long kMostInACell = 1 << 26;
  int column = 0;
  int missing = 0;
  long count = 0;
  if (fits_get_colnum(file, CASESEN, name.data(), &column, &missing) != 0) return {};
  fits_get_coltype(file, column, nullptr, &count, nullptr, &status);
  std::vector<T> values(std::clamp(count, 0L, kMostInACell));
  fits_read_col(file, std::is_same_v<T, float> ? TFLOAT : TDOUBLE, column, row + 1, 1,
                std::ssize(values), nullptr, values.data(), nullptr, &status);
  return values;
}

Geometry read_geometry(fitsfile* file) {
  Geometry geometry;
  for (int status = 0; fits_movrel_hdu(file, 1, nullptr, &status) == 0;) {
    FitsArray image{image_extents(file, status), {}};
    if (image.extents.size() != 2 || std::ranges::max(image.extents) > 0x7fff) continue;
    image.values.resize(image.extents[0] * image.extents[1]);
    fits_read_img(file, TFLOAT, 1, std::ssize(image.values), nullptr, image.values.data(), nullptr,
                  &status);
    if (text_keyword(file, "EXTNAME") == "ACTUATORS") {
      geometry.actuators = std::move(image);
    } else {
      geometry.sensors.push_back({std::move(image), text_keyword(file, "KIND") == "slopes"});
    }
  }
  return geometry;
}

Result<> add_to_summary(const Path& path, TelemetrySummary& summary) {
  const FitsHandle handle = TRY(open_fits(path));
  fitsfile* file = raw(handle);
  const auto foreign = fail(ErrorKind::invalid, "{} is not a loop's telemetry", path.native());
  int status = 0;
  LONGLONG version = 0;
  LONGLONG rows = 0;
  fits_movnam_hdu(file, BINARY_TBL, std::string("TELEMETRY").data(), 0, &status);
  fits_read_key_lnglng(file, "VERSION", &version, nullptr, &status);
  fits_get_num_rowsll(file, &rows, &status);
  if (status != 0) return foreign;
  if (version > kTelemetryVersion)
    return fail(ErrorKind::conflict, "{} needs a later release of Davit", path.native());
  for (long long row = 0; row < rows; ++row) {
    const auto time = read_cell<double>(file, "TIME", row, status);
    const auto latency = read_cell<double>(file, "LATENCY", row, status);
    summary.last.slopes = read_cell<float>(file, "SLOPES", row, status);
    TRY(fits_status(status, "read", path));
    if (time.empty() || latency.empty() || summary.last.slopes.empty()) return foreign;
    summary.samples.push_back({time[0] / 1e9, rms(summary.last.slopes), latency[0] / 1e3});
  }
  if (rows == 0) return {};
  summary.last.flux = read_cell<float>(file, "FLUX", rows - 1, status);
  summary.last.command = read_cell<float>(file, "COMMANDS", rows - 1, status);
  summary.geometry = read_geometry(file);
  return fits_status(status, "read", path);
}

}  // namespace

Result<TelemetryFile> TelemetryFile::create(const Path& path, const TelemetryRow& like) {
  std::vector<TableColumn> columns{{"FRAME", "K", ""},
                                   {"TIME", "K", "ns"},
                                   {"LATENCY", "K", "ns"},
                                   {"CLOSED", "B", ""},
                                   {"MATRICES", "J", ""}};
  for (const auto& [name, values] : arrays_of(like)) {
    columns.push_back({name, fmt::format("{}E", values.size()),
                       values.data() == like.slopes.data() ? "pixel" : ""});
  }
  TelemetryFile table;
  table.path_ = path;
  table.file_ = TRY(create_fits(path));
  int status = 0;
  append_table(raw(table.file_), "TELEMETRY", std::move(columns), status);
  TRY(fits_status(status, "write", path));
  return table;
}

Result<> TelemetryFile::append(const TelemetryRow& row) {
  const FrameFacts& facts = row.facts;
  const std::array<long long, 5> numbers{static_cast<long long>(facts.frame), facts.arrival.count(),
                                         facts.latency.count(), facts.closed ? 1 : 0,
                                         facts.matrices};
  int status = 0;
  int column = 0;
  for (long long number : numbers) {
    fits_write_col(raw(file_), TLONGLONG, ++column, rows_ + 1, 1, 1, &number, &status);
  }
  for (const auto& [name, values] : arrays_of(row)) {
    fits_write_col(raw(file_), TFLOAT, ++column, rows_ + 1, 1, std::ssize(values),
                   const_cast<float*>(values.data()), &status);
  }
  if (status == 0) ++rows_;
  return fits_status(status, "write", path_);
}

Result<> TelemetryFile::close(const std::vector<FitsCard>& cards, const Geometry& geometry,
                              const std::string& settings) {
  fitsfile* file = raw(file_);
  int status = 0;
  write_cards(file, {{"VERSION", kTelemetryVersion, "of this layout"}}, status);
  write_cards(file, cards, status);
  append_text(file, "SETTINGS", settings, status);
  long long number = 0;
  for (const auto& [valid, ready_slopes] : geometry.sensors) {
    append_image(file, valid.extents, valid.values, status);
    write_cards(file,
                {{"EXTNAME", "VALID", ""},
                 {"EXTVER", ++number, ""},
                 {"KIND", ready_slopes ? "slopes" : "pixels", "what its frames hold"}},
                status);
  }
  if (!geometry.actuators.values.empty()) {
    append_image(file, geometry.actuators.extents, geometry.actuators.values, status);
    write_cards(file, {{"EXTNAME", "ACTUATORS", ""}}, status);
  }
  return commit_fits(std::move(file_), status, path_);
}

Result<TelemetrySummary> summarise_telemetry(const std::vector<Path>& files) {
  TelemetrySummary summary;
  for (const Path& file : files) TRY(add_to_summary(file, summary));
  if (summary.samples.empty()) return fail(ErrorKind::not_found, "the telemetry has no frame yet");
  std::ranges::sort(summary.samples, {}, &TelemetrySummary::Sample::seconds);
  return summary;
}

double rms(std::span<const float> values) {
  double squares = 0;
  for (const float value : values) squares += double{value} * value;
  return std::sqrt(squares / static_cast<double>(values.size()));
}

}  // namespace davit::rtc
