#include "rtc/live/rank_watch.h"

#include <cmath>

namespace davit::rtc {

RankReport RankWatch::report(bool signalled) {
  const Result<> inputs = parts_.inputs.follow();
  const Result<> output = parts_.output.follow();
  monitors_.observe(parts_.monitors.follow());
  const Result<>& streams = inputs ? output : inputs;
  if (!streams && (!report_.stream_broken || report_.stream_fault != streams.error().message)) {
    ++report_.stream_faults;
    report_.stream_fault = streams.error().message;
  }
  report_.stream_broken = !streams;

  const Gauges& gauges = parts_.shared.gauges;
  const Loader::Outcome outcome = loader_.outcome();
  const double residual = parts_.telemetry.residual();
  report_.load = outcome.id;
  report_.refusal = outcome.refusal;
  report_.leaving = signalled;
  report_.ended = gauges.ended;
  if (report_.ended) report_.failure = parts_.engine.fault();
  if (report_.ended && !gauges.delivered)
    report_.failure = "the safe command could not be sent to " + parts_.setup.output->text();
  report_.late_packets = gauges.packets.late;
  report_.doubled_packets = gauges.packets.doubled;
  report_.malformed_packets = gauges.packets.malformed;
  report_.written = parts_.telemetry.written();
  report_.dropped = parts_.telemetry.dropped();
  // JSON has no NaN, which ready slopes may be, and a report that does not parse is no sign of
  // life.
  report_.squared_slopes =
      std::isfinite(residual) ? residual * residual * parts_.plan.columns() : 0;
  return report_;
}

}  // namespace davit::rtc
