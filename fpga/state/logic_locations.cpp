#include "fpga/state/logic_locations.h"

#include <unordered_map>

#include "fpga/state/line_reader.h"

namespace davit::fpga {
namespace {

// The words of one line. It does without std::from_chars and find_first_of, with which reading
// takes several times as long.
class LineCursor {
 public:
  explicit LineCursor(std::string_view line) : at_(line.data()), end_(at_ + line.size()) {}

  bool skip(std::string_view prefix) {
    const char* at = skip_blanks();
    if (static_cast<std::size_t>(end_ - at) < prefix.size() ||
        std::memcmp(at, prefix.data(), prefix.size()) != 0) {
      return false;
    }
    at_ = at + prefix.size();
    return true;
  }

  std::string_view word() {
    const char* const start = skip_blanks();
    const char* at = start;
    while (at != end_ && !is_blank(*at)) ++at;
    at_ = at;
    return {start, at};
  }

  // A bad number clears `good`, so that a whole line is judged at once.
  template <unsigned Base>
  std::uint64_t number() {
    constexpr std::ptrdiff_t kMostDigits = Base == 16 ? 8 : 18;
    const char* const start = skip_blanks();
    const char* at = start;
    std::uint64_t value = 0;
    for (; at != end_; ++at) {
      unsigned digit = static_cast<unsigned char>(*at) - unsigned{'0'};
      if (digit > 9) {
        digit = (static_cast<unsigned char>(*at) | 0x20U) - unsigned{'a'};
        if (Base == 10 || digit > 5) break;
        digit += 10;
      }
      value = (value * Base) + digit;
    }
    good &= at != start && at - start <= kMostDigits && (at == end_ || is_blank(*at));
    at_ = at;
    return value;
  }

  bool good = true;

 private:
  static bool is_blank(char c) { return static_cast<unsigned char>(c) <= ' '; }
  const char* skip_blanks() {
    const char* at = at_;
    while (at != end_ && is_blank(*at)) ++at;
    return at_ = at;
  }

  const char* at_;
  const char* end_;
};

class LocationReader {
 public:
  LocationReader(Family family, const std::vector<StateCell>& cells,
                 const std::function<Result<>(std::size_t, const BitPlace&)>& found)
      : frame_bits_(32 * words_per_frame(family)), cells_(cells), found_(found) {
    for (std::size_t i = 0; i < cells.size(); ++i) by_site_[cells[i].site].push_back(i);
  }

  Result<> take(std::string_view line) {
    LineCursor cursor(line);
    if (revision_ != 0 && cursor.skip("Bit")) return take_bit(cursor);
    const std::string_view first = cursor.word();
    if (first.empty() || first.starts_with(';')) return {};
    if (revision_ != 0) return first == "Info" ? Result<>() : fail("expected a Bit or Info line");
    if (first != "Revision") return fail(R"(not a .ll file: it does not start with "Revision")");
    revision_ = cursor.number<10>();
    if (cursor.good && (revision_ == 3 || revision_ == 4)) return {};
    return fail("only revisions 3 and 4 can be read");
  }

 private:
  Result<> take_bit(LineCursor& cursor) {
    const std::uint64_t offset = cursor.number<10>();
    cursor.good &= cursor.skip("0x");
    const std::uint64_t address = cursor.number<16>();
    const std::uint64_t bit = cursor.number<10>();
    std::uint64_t slr_name = 0;
    std::uint64_t slr_number = 0;
    if (revision_ == 4) {
      cursor.good &= cursor.skip("SLR");
      slr_name = cursor.number<10>();
      slr_number = cursor.number<10>();
    }
    if (!cursor.good || slr_name >= kMostSlrs || slr_number >= kMostSlrs) {
      return fail("expected: Bit OFFSET 0xFRAME FRAME_OFFSET {}Block=SITE ...",
                  revision_ == 4 ? "SLR_NAME SLR_NUMBER " : "");
    }
    if (bit >= frame_bits_ || offset < bit || (offset - bit) % frame_bits_ != 0) {
      return fail("the offsets do not fit frames of {} bits; is this the .ll file of the image?",
                  frame_bits_);
    }
    LineCursor pairs = cursor;
    while (!cursor.skip("Block=")) {
      if (cursor.word().empty()) return fail("the line names no Block");
    }
    const std::vector<std::size_t>* cells = cells_at(cursor.word());
    if (cells == nullptr) return {};
    const FramePlace frame{static_cast<int>(slr_number), static_cast<int>(slr_name),
                           static_cast<std::uint32_t>(address)};
    return take_pairs(pairs, *cells, {frame, static_cast<std::uint32_t>(bit)});
  }

  // Lines of one site come in runs.
  const std::vector<std::size_t>* cells_at(std::string_view site) {
    if (site != last_site_) {
      last_site_ = site;
      const auto found = by_site_.find(site);
      last_cells_ = found == by_site_.end() ? nullptr : &found->second;
    }
    return last_cells_;
  }

  Result<> take_pairs(LineCursor pairs, const std::vector<std::size_t>& cells,
                      const BitPlace& place) const {
    for (std::string_view pair = pairs.word(); !pair.empty(); pair = pairs.word()) {
      const bool latch = pair.starts_with("Latch=");
      if (!latch && !pair.starts_with("Ram=") && !pair.starts_with("RAM=")) continue;
      pair.remove_prefix(pair.find('=') + 1);
      for (const std::size_t i : cells) {
        const bool flip_flop = cells_[i].kind == StateCell::Kind::flip_flop;
        if (latch == flip_flop && cells_[i].element == pair.substr(0, pair.find(':'))) {
          return found_(i, place);
        }
      }
    }
    return {};
  }

  std::uint64_t frame_bits_;
  const std::vector<StateCell>& cells_;
  const std::function<Result<>(std::size_t, const BitPlace&)>& found_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> by_site_;
  std::uint64_t revision_ = 0;
  std::string last_site_;
  const std::vector<std::size_t>* last_cells_ = nullptr;
};

}  // namespace

Result<> locate_cells(const Path& file, Family family, const std::vector<StateCell>& cells,
                      const std::function<Result<>(std::size_t, const BitPlace&)>& found) {
  LocationReader reader(family, cells, found);
  return for_each_line(file, [&](std::string_view line, auto) { return reader.take(line); });
}

}  // namespace davit::fpga
