#include "rtc/tools/plot.h"

#include <algorithm>
#include <cmath>

#include "rtc/io/model_files.h"
#include "rtc/tools/svg.h"

namespace davit::rtc {
namespace {

// The picture is a grid of square panels, with room round each for its labels.
constexpr int kPanelsAcross = 4;
constexpr double kPanelPitch = 270;
constexpr double kPanelSide = 200;
constexpr std::size_t kMostPoints = 1000;

struct Box {
  double x, y, width;
};

Box box_at(int place, int panels) {
  const int row = place / kPanelsAcross;
  return {place % kPanelsAcross * kPanelPitch + 60, row * kPanelPitch + 35,
          kPanelSide + (panels - 1) * kPanelPitch};
}

// Of the finite ones.
std::pair<double, double> range_of(std::span<const float> values) {
  double least = INFINITY;
  double most = -INFINITY;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    most = std::max(most, value);
  }
  return least <= most ? std::pair(least, most) : std::pair(0.0, 0.0);
}

std::string caption(Box box, std::string_view title, std::string_view below) {
  const double middle = box.x + box.width / 2;
  return svg_text(middle, box.y - 10, "middle", title) +
         svg_text(middle, box.y + kPanelSide + 18, "middle", below);
}

// From blue at -1 through grey to red at 1.
std::string colour_of(double share) {
  if (!std::isfinite(share)) return "#000";
  const auto channel = [&](double blue, double red) {
    return std::lround(std::lerp(232, share < 0 ? blue : red, std::abs(share)));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(33, 178), channel(102, 24), channel(172, 43));
}

// Row 0 is at the bottom, as FITS viewers have it. Grey is zero, or if `centred` the middle of the
// range.
std::string draw_map(Box box, std::string_view title, const FitsArray& mask,
                     std::span<const float> values, bool centred) {
  const auto [least, most] = range_of(values);
  const double zero = centred ? (least + most) / 2 : 0;
  const double reach = std::max({most - zero, zero - least, 1e-300});
  const double side = kPanelSide / static_cast<double>(std::ranges::max(mask.extents));
  std::string svg = "<g shape-rendering='crispEdges'>\n";
  auto value = values.begin();
  for (const int place : places_in(mask)) {
    const auto [row, column] = std::div(place, static_cast<int>(mask.extents[1]));
    svg +=
        fmt::format("<rect x='{0:.2f}' y='{1:.2f}' width='{2:.2f}' height='{2:.2f}' fill='{3}'/>\n",
                    box.x + side * column, box.y + kPanelSide - side * (row + 1), side,
                    colour_of((*value++ - zero) / reach));
  }
  return svg + "</g>\n" + caption(box, title, fmt::format("{:.3g} to {:.3g}", least, most));
}

// `along` runs from 0 to 1. Where points are left out, the highest stays, so that a spike shows.
std::string draw_curve(Box box, std::string_view title, std::span<const float> along,
                       std::span<const float> values, std::string_view axis) {
  const auto [least, most] = range_of(values);
  const double bottom = std::min(least, 0.0);
  const double top = most > bottom ? most : bottom + 1;
  std::string svg = fmt::format(
      "<rect x='{}' y='{}' width='{}' height='{}' fill='none' stroke='#bbb'/>\n<polyline "
      "fill='none' stroke='#36a' points='",
      box.x, box.y, box.width, kPanelSide);
  const std::size_t stride = values.size() / kMostPoints + 1;
  for (std::size_t at = 0; at < values.size(); at += stride) {
    const double value = std::ranges::max(values.subspan(at, std::min(stride, values.size() - at)));
    if (!std::isfinite(value)) continue;
    svg += fmt::format("{:.1f},{:.1f} ", box.x + box.width * along[at],
                       box.y + kPanelSide * (top - value) / (top - bottom));
  }
  return svg + "'/>\n" + caption(box, title, axis) +
         svg_text(box.x - 4, box.y + 10, "end", fmt::format("{:.3g}", top)) +
         svg_text(box.x - 4, box.y + kPanelSide, "end", fmt::format("{:.3g}", bottom));
}

class Figure {
 public:
  // As a map if `mask` is one of these values, and otherwise by their number.
  void add_values(std::string_view title, const FitsArray& mask, std::span<const float> values,
                  bool centred = false) {
    if (values.empty()) return;
    const Box box = box_at(places_++, 1);
    if (mask.extents.size() == 2 && std::ranges::min(mask.extents) > 1 &&
        places_in(mask).size() == values.size()) {
      svg_ += draw_map(box, title, mask, values, centred);
      return;
    }
    std::vector<float> along(values.size());
    for (std::size_t i = 0; i < along.size(); ++i)
      along[i] = static_cast<float>(i) / static_cast<float>(along.size());
    svg_ += draw_curve(box, title, along, values, fmt::format("number 0 to {}", values.size() - 1));
  }

  void add_history(std::string_view title, const std::vector<TelemetrySummary::Sample>& samples,
                   double TelemetrySummary::Sample::* member) {
    const double seconds = samples.back().seconds - samples.front().seconds;
    std::vector<float> along;
    std::vector<float> values;
    for (const auto& sample : samples) {
      along.push_back(seconds > 0
                          ? static_cast<float>((sample.seconds - samples.front().seconds) / seconds)
                          : 0);
      values.push_back(static_cast<float>(sample.*member));
    }
    places_ += places_ % 2;
    svg_ += draw_curve(box_at(places_, 2), title, along, values,
                       fmt::format("{} frames over {:.3g} s", samples.size(), seconds));
    places_ += 2;
  }

  std::string finish() const {
    const int rows = (places_ + kPanelsAcross - 1) / kPanelsAcross;
    return svg_start(kPanelsAcross * kPanelPitch + 20, rows * kPanelPitch) + svg_ + "</svg>\n";
  }

 private:
  std::string svg_;
  int places_ = 0;
};

// Cuts up to `count` values off the front.
std::span<const float> next_values(std::span<const float>& values, std::size_t count) {
  const auto front = values.first(std::min(count, values.size()));
  values = values.subspan(front.size());
  return front;
}

}  // namespace

std::string plot_svg(const TelemetrySummary& telemetry) {
  Figure figure;
  std::span<const float> slopes = telemetry.last.slopes;
  std::span<const float> flux = telemetry.last.flux;
  int number = 0;
  for (const auto& [valid, ready_slopes] : telemetry.geometry.sensors) {
    const std::string sensor = fmt::format("Sensor {}: ", number++);
    const std::size_t count = places_in(valid).size();
    figure.add_values(sensor + (ready_slopes ? "slopes" : "x slopes, pixels"), valid,
                      next_values(slopes, count));
    if (ready_slopes) continue;
    figure.add_values(sensor + "y slopes, pixels", valid, next_values(slopes, count));
    figure.add_values(sensor + "flux, counts", valid, next_values(flux, count));
  }
  figure.add_values("Slopes", {}, slopes);
  figure.add_values("Mirror", telemetry.geometry.actuators, telemetry.last.command, true);
  figure.add_history("Residual, pixels RMS", telemetry.samples,
                     &TelemetrySummary::Sample::residual);
  figure.add_history("Latency, microseconds", telemetry.samples,
                     &TelemetrySummary::Sample::latency_us);
  return figure.finish();
}

}  // namespace davit::rtc
