#include "rtc/live/telemetry.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <cmath>

namespace davit::rtc {
namespace {

constexpr int kTelemetryVersion = 1;
constexpr std::size_t kQueueBytes = 256 << 20;

}  // namespace

Telemetry::Telemetry(const Setup& setup, const Plan& plan, Shard rank)
    : plan_(plan),
      settings_(setup.telemetry),
      registration_(setup.model),
      stem_(fmt::format("{}-{:%Y%m%dT%H%M%SZ}-{}{}", setup.name, fmt::gmtime(std::time(nullptr)),
                        ::getpid(), rank.count > 1 ? fmt::format("-rank{}", rank.index) : "")),
      to_wall_(std::chrono::system_clock::now().time_since_epoch() - monotonic()),
      slopes_(plan.columns()) {
  if (settings_.folder.empty()) settings_.every = std::max(1, static_cast<int>(setup.rate / 20));
  const Record blank{{}, slopes_, std::vector<float>(rank.index == 0 ? plan.actuators : 0)};
  // Two seconds of frames, for a disk that stalls.
  const auto wanted = static_cast<std::size_t>(2 * setup.rate / settings_.every);
  const std::size_t room = kQueueBytes / sizeof(float) / (slopes_.size() + blank.command.size());
  queue_.assign(std::max<std::size_t>(16, std::min(wanted, room)), blank);
}

Telemetry::~Telemetry() {
  writer_.stop();
  drain();
  if (file_) log::if_failed(close_file());
}

Result<> Telemetry::start() {
  if (!settings_.folder.empty()) TRY(make_folder(settings_.folder));
  writer_.start([this] {
    drain();
    return 20ms;
  });
  return {};
}

void Telemetry::record(const FrameFacts& facts, std::span<const float> slopes,
                       std::span<const float> command) {
  if (offered_++ % settings_.every != 0) return;
  const std::uint64_t next = pushed_.load(std::memory_order_relaxed);
  if (next - popped_.load(std::memory_order_acquire) == queue_.size()) {
    if (!settings_.folder.empty()) ++dropped_;
    return;
  }
  Record& record = queue_[next % queue_.size()];
  record.facts = facts;
  std::ranges::copy(slopes, record.slopes.begin());
  std::ranges::copy(command, record.command.begin());
  pushed_.store(next + 1, std::memory_order_release);
}

void Telemetry::drain() {
  for (const std::uint64_t end = pushed_; popped_ < end; ++popped_) {
    const Record& record = queue_[popped_ % queue_.size()];
    registration_.slopes(plan_, record.slopes, slopes_);
    double squares = 0;
    for (const float slope : slopes_) squares += slope * slope;
    residual_ = std::sqrt(squares / plan_.columns());
    if (!settings_.folder.empty()) outage_.observe(write(record));
  }
}

Result<> Telemetry::write(const Record& record) {
  std::vector<std::span<const float>> arrays{slopes_};
  if (!record.command.empty()) arrays.emplace_back(record.command);
  if (!file_) {
    std::vector<FitsTable::Column> columns{
        {"FRAME", "K", ""},     {"TIME", "K", "ns"},
        {"LATENCY", "K", "ns"}, {"CLOSED", "B", ""},
        {"MATRICES", "J", ""},  {"SLOPES", fmt::format("{}E", slopes_.size()), "pixel"}};
    if (arrays.size() > 1)
      columns.push_back({"COMMANDS", fmt::format("{}E", arrays[1].size()), ""});
    auto created = FitsTable::create(settings_.folder / fmt::format("{}-{:06}.fits", stem_, files_),
                                     "TELEMETRY", columns);
    if (!created) ++dropped_;
    file_ = TRY(std::move(created));
  }
  const FrameFacts& facts = record.facts;
  const std::array<long long, 5> numbers{static_cast<long long>(facts.frame),
                                         (facts.arrival + to_wall_).count(), facts.latency.count(),
                                         facts.closed ? 1 : 0, facts.matrices};
  Result<> appended = file_->append(numbers, arrays);
  ++(appended ? written_ : dropped_);
  if (appended && file_->rows() < settings_.frames_per_file) return {};
  Result<> closed = close_file();
  return appended ? closed : appended;
}

Result<> Telemetry::close_file() {
  Result<> closed = file_->close(
      {{"VERSION", kTelemetryVersion, "of this layout"},
       {"SLOPE0", plan_.slopes.first, "the number of the first slope"},
       {"DROPPED", static_cast<long long>(dropped_), "frames that this run has not recorded"}});
  if (closed) {
    ++files_;
  } else {
    written_ -= file_->rows();
    dropped_ += file_->rows();
  }
  file_.reset();
  return closed;
}

}  // namespace davit::rtc
