#pragma once

#include "rtc/io/telemetry_file.h"

namespace davit::rtc {

// The last frame's slopes, flux and mirror, and the residual and latency over time.
std::string plot_svg(const TelemetrySummary& telemetry);

}  // namespace davit::rtc
