#include <algorithm>
#include <cmath>

#include "rtc/tools/bench.h"
#include "rtc/tools/svg.h"

namespace davit::rtc {
namespace {

constexpr int kBinsPerDecade = 24;
// The plot's edges, in a picture of 720 x 400.
constexpr double kLeft = 70;
constexpr double kRight = 690;
constexpr double kTop = 50;
constexpr double kBottom = 345;

}  // namespace

std::string histogram_svg(const Samples& latency, double deadline, const std::string& title) {
  const auto decade_of = [](double value) { return std::log10(std::max(value, 0.1)); };
  const auto low =
      static_cast<int>(std::floor(decade_of(std::min(latency.percentile(0), deadline))));
  const int high =
      static_cast<int>(std::floor(decade_of(std::max(latency.percentile(1), deadline)))) + 1;
  std::vector<int> bins(std::size_t(high - low) * kBinsPerDecade);
  for (const double value : latency.values()) {
    ++bins.at(static_cast<std::size_t>((decade_of(value) - low) * kBinsPerDecade));
  }
  const int top = static_cast<int>(decade_of(std::max(1, std::ranges::max(bins)))) + 1;
  const auto x_of = [&](double decade) {
    return std::lerp(kLeft, kRight, (decade - low) / (high - low));
  };
  // The axis starts below 1, or one frame would have no height.
  const auto y_of = [&](double decade) {
    return std::lerp(kBottom, kTop, (decade + 0.5) / (top + 0.5));
  };

  std::string svg = svg_start(720, 400);
  svg += svg_text(360, 22, "middle", title);
  for (int decade = low; decade <= high; ++decade) {
    svg += svg_line(x_of(decade), kTop, x_of(decade), kBottom, "#ddd");
    svg += svg_text(x_of(decade), kBottom + 18, "middle", fmt::format("{}", std::pow(10, decade)));
  }
  for (int decade = 0; decade <= top; ++decade) {
    svg += svg_line(kLeft, y_of(decade), kRight, y_of(decade), "#ddd");
    svg += svg_text(kLeft - 6, y_of(decade) + 4, "end", fmt::format("{}", std::pow(10, decade)));
  }
  const double width = (kRight - kLeft) / static_cast<double>(bins.size());
  for (std::size_t bin = 0; bin < bins.size(); ++bin) {
    if (bins[bin] == 0) continue;
    const double y = y_of(decade_of(bins[bin]));
    svg += fmt::format(
        "<rect x='{:.1f}' y='{:.1f}' width='{:.1f}' height='{:.1f}' fill='#36a'>"
        "<title>{}</title></rect>\n",
        kLeft + width * static_cast<double>(bin), y, width, kBottom - y, bins[bin]);
  }
  const double due = x_of(decade_of(deadline));
  svg += svg_line(due, kTop, due, kBottom, "#c22") + svg_text(due, kTop - 6, "middle", "deadline");
  svg += svg_text(kLeft - 6, kTop - 14, "end", "frames");
  return svg + svg_text(380, 388, "middle", "last pixel to command, in microseconds") + "</svg>\n";
}

}  // namespace davit::rtc
