#include "rtc/live/supervisor.h"

#include <cmath>
#include "common/text.h"
#include "rtc/live/messages.h"

namespace davit::rtc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReport, load, refusal, failure, leaving, ended, late_packets,
                                   doubled_packets, malformed_packets, written, dropped,
                                   squared_slopes, stream_faults, stream_fault, stream_broken)

namespace {

// What the leader tells the other ranks, whole, at every beat.
struct RankOrders {
  bool stop = false;
  std::string failure;
  std::uint32_t load = 0;
  std::uint32_t matrices = 0;
  std::string reconstructor, interaction;
  bool sensors = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankOrders, stop, failure, load, matrices, reconstructor,
                                   interaction, sensors)

template <class Message>
std::optional<Message> newest_from(Ranks& ranks, int rank) {
  std::optional<Message> newest;
  while (const auto text = ranks.hear(rank)) {
    if (auto message = parse_json_object(*text).and_then(decode<Message>)) newest = *message;
  }
  return newest;
}

std::string lost_rank(int rank, Duration timeout) {
  return fmt::format("rank {} is lost: nothing from it for {}", rank, format_duration(timeout));
}

Result<std::string> path_in(const Json& request, const char* key) {
  return decode<std::string>(request.value(key, Json("")));
}

Result<> outcome_of(const std::string& failure) {
  return failure.empty() ? Result<>() : fail("{}", failure);
}

bool wait_until(const std::function<bool()>& condition, Duration patience) {
  for (const Instant deadline = now() + patience; !condition(); std::this_thread::sleep_for(1ms)) {
    if (now() > deadline) return false;
  }
  return true;
}

}  // namespace

Supervisor::Supervisor(const LoopParts& parts, Ranks& ranks, Loader& loader)
    : parts_(parts),
      controls_(parts.shared.controls),
      gauges_(parts.shared.gauges),
      ranks_(ranks),
      loader_(loader),
      watch_(parts, loader),
      peers_(ranks.all().count),
      stream_faults_(ranks.all().count),
      samples_{{now(), 0, 0}} {}

std::optional<Result<>> Supervisor::tick(bool signalled) {
  RankReport own = watch_.report(signalled);
  const MutexLock lock(mutex_);
  peers_[0].report = std::move(own);
  watch_ranks();
  watch_streams();
  advance_load();
  tell_of_changes();
  samples_.push_back({now(), gauges_.frames, gauges_.total_latency});
  const Nanoseconds window = std::max<Nanoseconds>(1s, 4 * period_of(parts_.setup.rate));
  while (samples_.size() > 2 && samples_[1].time < now() - window) samples_.pop_front();

  // The others go on until the mirror is safe, in case one has to stand in.
  const RankOrders orders{peers_[0].report.ended,
                          failure_,
                          order_.id,
                          order_.matrices,
                          order_.files.reconstructor,
                          order_.files.interaction,
                          order_.sensors};
  for (const int rank : ranks_.peers()) {
    if (!peers_[rank].lost) ranks_.tell(rank, to_text(orders));
  }
  const auto gone = [](const Peer& peer) { return peer.report.ended || peer.lost; };
  if (!std::ranges::all_of(peers_, gone)) return {};
  return outcome_of(failure_);
}

void Supervisor::fail_with(const std::string& cause) {
  if (failure_.empty()) failure_ = cause;
  controls_.end = true;
}

void Supervisor::watch_ranks() {
  for (const int rank : ranks_.peers()) {
    Peer& peer = peers_[rank];
    if (peer.lost || peer.report.ended) continue;
    if (auto report = newest_from<RankReport>(ranks_, rank)) {
      peer = {std::move(*report)};
    } else if (now() - peer.heard > parts_.setup.rank_timeout) {
      peer.lost = true;
      // At once: mpirun and srun may not leave the time to end in order.
      log::error("{}", lost_rank(rank, parts_.setup.rank_timeout));
      fail_with(lost_rank(rank, parts_.setup.rank_timeout));
    }
  }
  for (std::size_t rank = 0; rank < peers_.size(); ++rank) {
    const RankReport& report = peers_[rank].report;
    if (!report.failure.empty()) fail_with(fmt::format("rank {}: {}", rank, report.failure));
    if (report.leaving) controls_.end = true;
  }
}

// Whoever made a stream anew may have moved the mirror or changed the camera, so the loop opens.
void Supervisor::watch_streams() {
  for (std::size_t rank = 0; rank < peers_.size(); ++rank) {
    const RankReport& report = peers_[rank].report;
    if (std::exchange(stream_faults_[rank], report.stream_faults) == report.stream_faults) continue;
    stream_fault_ = report.stream_fault;
    log::warning("{}", stream_fault_);
    controls_.stream_lost = true;
  }
}

std::string Supervisor::broken_stream() const {
  const auto found =
      std::ranges::find_if(peers_, [](const Peer& peer) { return peer.report.stream_broken; });
  return found == peers_.end() ? "" : found->report.stream_fault;
}

void Supervisor::advance_load() {
  const auto answered = [&](const Peer& peer)
                            DAVIT_REQUIRES(mutex_) { return peer.report.load == order_.id; };
  if (load_ == Load::loading && std::ranges::all_of(peers_, answered)) {
    for (const Peer& peer : peers_) {
      if (refusal_.empty()) refusal_ = peer.report.refusal;
    }
    const Result<> stable =
        check_gain(parts_.setup.model, controls_.terms[order_.matrices % 2], controls_.gain);
    if (refusal_.empty() && !stable) refusal_ = stable.error().message;
    load_ = refusal_.empty() ? Load::swapping : Load::refused;
    if (load_ == Load::refused) return log::warning("the old matrices stay: {}", refusal_);
    controls_.matrices = order_.matrices;
    ++controls_.revision;
  }
  if (load_ == Load::swapping && gauges_.matrices == order_.matrices) {
    load_ = Load::done;
    log::info(
        "matrices {} are in use, from {}", order_.matrices,
        order_.files.reconstructor.empty() ? "the same R" : order_.files.reconstructor.native());
  }
}

void Supervisor::tell_of_changes() {
  const Opened opened = gauges_.opened;
  if (std::exchange(told_, opened) == opened) return;
  if (opened == Opened::no) return log::info("the loop is closed");
  const bool wanted =
      opened == Opened::on_request || (opened == Opened::ending && failure_.empty());
  log::write(wanted ? log::Level::info : log::Level::warning, "the loop is open: " + reason());
}

std::string Supervisor::reason() const {
  if (!failure_.empty()) return failure_;
  if (std::string broken = broken_stream(); !broken.empty() && gauges_.opened != Opened::no)
    return broken;
  switch (gauges_.opened.load()) {
    case Opened::no:
      return "";
    case Opened::at_start:
      return "it has not been closed yet";
    case Opened::on_request:
      return "on request";
    case Opened::no_frames:
      return "frames were missing for " + format_duration(parts_.setup.frame_timeout);
    case Opened::rank_behind:
      return fmt::format("rank {} gave no sums for {}", gauges_.rank_behind.load(),
                         format_duration(parts_.setup.frame_timeout));
    case Opened::saturated:
      return "the mirror was saturated for " + counted(parts_.setup.saturation_frames, "frame");
    case Opened::not_finite:
      return "a sum was not finite";
    case Opened::no_light:
      return fmt::format("sensor {} had no light for {}", gauges_.lost_sensor.load(),
                         format_duration(parts_.setup.dark_timeout));
    case Opened::unsent:
      return fmt::format("no command could be sent to {} for {}", parts_.setup.output->text(),
                         format_duration(parts_.setup.frame_timeout));
    case Opened::stream_lost:
      return stream_fault_;
    case Opened::engine_failed:
      return "the engine failed";
    case Opened::ending:
      break;
  }
  return "it is stopping";
}

Json Supervisor::status() const {
  const MutexLock lock(mutex_);
  const auto total = [&](auto member) DAVIT_REQUIRES(mutex_) {
    auto sum = RankReport().*member;
    for (const Peer& peer : peers_) sum += peer.report.*member;
    return sum;
  };
  const Sample& first = samples_.front();
  const Sample& last = samples_.back();
  const auto frames = static_cast<double>(last.frames - first.frames);
  const double seconds = std::chrono::duration<double>(last.time - first.time).count();
  const double latency = microseconds(Nanoseconds(last.latency - first.latency));
  const Opened opened = gauges_.opened;
  const bool stopped = gauges_.ended;
  constexpr std::array kLoadStates{"none", "loading", "loading", "done", "refused"};
  return LoopStatus{
      .name = parts_.setup.name,
      .state = stopped                ? "stopped"
               : opened == Opened::no ? "closed"
                                      : "open",
      .reason = reason(),
      .tripped = !failure_.empty() || (opened >= Opened::no_frames && opened < Opened::ending),
      .gain = controls_.gain.load(),
      .engine = std::string(engine_name(parts_.setup.engine)),
      .precision = std::string(precision_name(parts_.setup.precision)),
      .ranks = peers_.size(),
      .rate = frames > 0 ? frames / seconds : 0,
      .frames = gauges_.frames.load(),
      .missed = gauges_.missed.load(),
      .late = gauges_.late.load(),
      .unsent = gauges_.unsent.load(),
      .mean_latency_us = frames > 0 ? latency / frames : 0,
      .worst_latency_us = microseconds(Nanoseconds(gauges_.worst_latency)),
      .residual = std::sqrt(total(&RankReport::squared_slopes) / parts_.setup.model.slopes()),
      .matrices = gauges_.matrices.load(),
      .load = {order_.id, kLoadStates.at(static_cast<int>(load_)), refusal_},
      .packets = {total(&RankReport::late_packets), total(&RankReport::doubled_packets),
                  total(&RankReport::malformed_packets)},
      .telemetry = {total(&RankReport::written), total(&RankReport::dropped)},
      .law = std::string(law_name(controls_.terms[gauges_.matrices % 2].law)),
      .dark = gauges_.dark.load()};
}

Result<> Supervisor::check_closable() const {
  if (const std::string broken = broken_stream(); !broken.empty())
    return fail(ErrorKind::conflict, "the loop cannot close: {}", broken);
  if (!gauges_.flowing)
    return fail(ErrorKind::conflict, "the loop cannot close while no whole frames arrive");
  if (const int sensor = gauges_.dark_sensor; sensor >= 0 && gauges_.opened != Opened::no) {
    return fail(ErrorKind::conflict,
                "the loop cannot close while sensor {} has no light; for a faint star, set "
                "threshold or min_flux",
                sensor);
  }
  return {};
}

Result<> Supervisor::set(const Json& request) {
  const auto gain = TRY(decode<std::optional<double>>(request.value("gain", Json())));
  const auto closed = TRY(decode<std::optional<bool>>(request.value("closed", Json())));
  if (gain && (*gain < 0 || *gain > 1)) return fail(ErrorKind::invalid, "the gain must be 0 to 1");
  const MutexLock lock(setting_);
  if (controls_.end) return fail(ErrorKind::conflict, "the loop is stopping");
  {
    // So that no swap comes between the check and the gain.
    const MutexLock state(mutex_);
    if (closed == true) TRY(check_closable());
    if (gain) TRY(check_gain(parts_.setup.model, controls_.terms[controls_.matrices % 2], *gain));
    if (gain) controls_.gain = *gain;
  }
  if (closed) (*closed ? controls_.close : controls_.open) = true;
  const std::uint64_t revision = ++controls_.revision;
  if (wait_until([&] { return gauges_.revision >= revision || gauges_.ended; }, 8s)) return {};
  // A loop must not close long after the user was told that it had not.
  controls_.close = false;
  return fail(ErrorKind::timeout, "the loop has not reached a frame boundary");
}

Result<> Supervisor::load(const Json& request) {
  MatrixFiles files{TRY(path_in(request, "reconstructor")), TRY(path_in(request, "interaction"))};
  const bool sensors = TRY(decode<bool>(request.value("sensors", Json(false))));
  const MutexLock lock(mutex_);
  if (load_ == Load::loading || load_ == Load::swapping) {
    return fail(ErrorKind::conflict, "the loop is still busy with an earlier load");
  }
  order_ = {order_.id + 1, gauges_.matrices + 1, std::move(files), sensors};
  load_ = Load::loading;
  refusal_.clear();
  loader_.order(order_);
  return {};
}

Result<Json> Supervisor::handle(const Json& request) {
  const Json verb = request.value("verb", Json());
  if (verb == "set") {
    TRY(set(request));
  } else if (verb == "load") {
    TRY(load(request));
  } else if (verb == "dump") {
    TRY(parts_.telemetry.dump(TRY(path_in(request, "file"))));
  } else if (verb == "stop") {
    controls_.end = true;
    wait_until([&] { return gauges_.ended.load(); }, 8s);
  } else if (verb != "status") {
    return fail(ErrorKind::invalid, "this release's loop does not know {}", to_text(verb));
  }
  return status();
}

std::optional<Result<>> FollowerSupervisor::tick(bool signalled) {
  Controls& controls = parts_.shared.controls;
  if (const auto orders = newest_from<RankOrders>(ranks_, 0)) {
    heard_ = now();
    loader_.order({orders->load,
                   orders->matrices,
                   {orders->reconstructor, orders->interaction},
                   orders->sensors});
    if (failure_.empty()) failure_ = orders->failure;
    if (orders->stop) controls.end = true;
  } else if (!controls.end && now() - heard_ > parts_.setup.rank_timeout) {
    stand_in();
  }
  const RankReport report = watch_.report(signalled);
  if (!controls.leader_lost) ranks_.tell(0, to_text(report));
  if (!report.ended) return {};
  return outcome_of(failure_.empty() ? report.failure : failure_);
}

void FollowerSupervisor::stand_in() {
  failure_ = lost_rank(0, parts_.setup.rank_timeout);
  const Path file = parts_.setup.output->file();
  if (ranks_.all().index == 1) {
    log::error("{}; rank 1 opens the loop", failure_);
    Result<Output> output = fail("{} is not on this host", file.native());
    if (file.empty() || path_exists(file)) output = Output::open(parts_.setup);
    log::if_failed(about("cannot make the mirror safe",
                         output.map([&](Output& opened) { parts_.output = std::move(opened); })));
  }
  parts_.shared.controls.leader_lost = true;
  parts_.shared.controls.end = true;
}

}  // namespace davit::rtc
