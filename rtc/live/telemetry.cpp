#include "rtc/live/telemetry.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include "rtc/io/matrix_files.h"

namespace davit::rtc {
namespace {

constexpr std::size_t kQueueBytes = 256 << 20;
constexpr std::size_t kRecentBytes = 32 << 20;
constexpr std::size_t kRecentRows = 600;
constexpr int kRecentRate = 20;  // Rows a second.

std::size_t bytes_in(const TelemetryRow& row) {
  return sizeof(float) * (row.slopes.size() + row.flux.size() + row.command.size());
}

}  // namespace

Telemetry::Telemetry(const Setup& setup, const Plan& plan, Shard rank)
    : setup_(setup),
      plan_(plan),
      settings_(setup.telemetry),

      stem_(fmt::format("{}-{:%Y%m%dT%H%M%SZ}-{}{}", setup.name, fmt::gmtime(std::time(nullptr)),
                        ::getpid(), rank.count > 1 ? fmt::format("-rank{}", rank.index) : "")),
      to_wall_(std::chrono::system_clock::now().time_since_epoch() - monotonic()),
      row_{{},
           std::vector<float>(plan.columns()),
           std::vector<float>(plan.subapertures),
           std::vector<float>(rank.index == 0 ? plan.actuators : 0)} {
  announce(0, {Registration(setup.model), setup.matrices});
  if (settings_.folder.empty())
    settings_.every = std::max(1, static_cast<int>(setup.rate / kRecentRate));
  // Two seconds of frames, for a disk that stalls.
  const auto wanted = static_cast<std::size_t>(2 * setup.rate / settings_.every);
  queue_.assign(std::max<std::size_t>(16, std::min(wanted, kQueueBytes / bytes_in(row_))), row_);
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

// A few are kept, for the frames that wait in the queue.
void Telemetry::announce(std::uint32_t number, Generation generation) {
  const MutexLock lock(mutex_);
  generations_[number] = std::make_shared<const Generation>(std::move(generation));
  if (generations_.size() > 8) generations_.erase(generations_.begin());
}

std::shared_ptr<const Telemetry::Generation> Telemetry::generation_of(std::uint32_t number) const {
  const MutexLock lock(mutex_);
  const auto found = generations_.find(number);
  return (found != generations_.end() ? found : generations_.begin())->second;
}

void Telemetry::record(const FrameFacts& facts, const Engine& engine,
                       std::span<const float> command) {
  if (offered_++ % settings_.every != 0) return;
  const std::uint64_t next = pushed_.load(std::memory_order_relaxed);
  if (next - popped_.load(std::memory_order_acquire) == queue_.size()) {
    if (!settings_.folder.empty()) ++dropped_;
    return;
  }
  TelemetryRow& record = queue_[next % queue_.size()];
  record.facts = facts;
  std::ranges::copy(engine.slopes(), record.slopes.begin());
  std::ranges::copy(engine.flux(), record.flux.begin());
  std::ranges::copy(command, record.command.begin());
  pushed_.store(next + 1, std::memory_order_release);
}

void Telemetry::drain() {
  for (const std::uint64_t end = pushed_; popped_ < end; ++popped_) {
    const TelemetryRow& record = queue_[popped_ % queue_.size()];
    row_.facts = record.facts;
    row_.facts.arrival += to_wall_;
    row_.command = record.command;
    generation_of(record.facts.matrices)->registration.slopes(plan_, record.slopes, row_.slopes);
    float* flux = row_.flux.data();
    for (int i = 0; i < plan_.sensors.size(); ++i) flux = plan_.copy_flux(i, record.flux, flux);
    residual_ = rms(row_.slopes);
    remember();
    if (!settings_.folder.empty()) outage_.observe(write());
  }
}

void Telemetry::remember() {
  const MutexLock lock(mutex_);
  const bool due = recent_.empty() || row_.facts.arrival - recent_.back().facts.arrival >
                                          period_of(1.25 * kRecentRate);
  if (!due) return;
  if (recent_.size() >= std::clamp<std::size_t>(kRecentBytes / bytes_in(row_), 1, kRecentRows))
    recent_.pop_front();
  recent_.push_back(row_);
}

Result<> Telemetry::dump(const Path& path) const {
  if (!path.is_absolute() || path_exists(path))
    return fail(ErrorKind::invalid, R"("{}" is not the whole path of a new file)", path.native());
  const std::deque<TelemetryRow> rows = [&] {
    const MutexLock lock(mutex_);
    return recent_;
  }();
  if (rows.empty()) return fail(ErrorKind::not_found, "the loop has had no frame yet");
  TelemetryFile file = TRY(TelemetryFile::create(path, rows.back()));
  for (const TelemetryRow& row : rows) TRY(file.append(row));
  return close(file, rows.back().facts.matrices);
}

// A file has one generation, so that its header holds for all rows.
Result<> Telemetry::write() {
  if (file_ && file_matrices_ != row_.facts.matrices) log::if_failed(close_file());
  if (!file_) {
    auto created =
        TelemetryFile::create(settings_.folder / fmt::format("{}-{:06}.fits", stem_, files_), row_);
    if (!created) ++dropped_;
    file_ = TRY(std::move(created));
    file_matrices_ = row_.facts.matrices;
  }
  Result<> appended = file_->append(row_);
  ++(appended ? written_ : dropped_);
  if (appended && file_->rows() < settings_.frames_per_file) return {};
  Result<> closed = close_file();
  return appended ? closed : appended;
}

Result<> Telemetry::close(TelemetryFile& file, std::uint32_t matrices) const {
  Geometry geometry{{}, setup_.actuator_map};
  for (int i = plan_.sensors.first; i < plan_.sensors.end; ++i) {
    geometry.sensors.push_back(
        {mask_of(setup_.model.sensors[i]), setup_.model.sensors[i].ready_slopes});
  }
  const auto generation = generation_of(matrices);
  return file.close(
      {{"SLOPE0", static_cast<long long>(plan_.slopes.first), "the number of the first slope"},
       {"DROPPED", static_cast<long long>(dropped_), "frames that this run has not recorded"},
       {"LOOP", setup_.name, ""},
       {"RATE", setup_.rate, "frames a second"},
       law_card(generation->law),
       {"DELAY", setup_.model.delay, "frames"},
       {"LEAK", setup_.model.leak_of(generation->law), ""},
       {"ENGINE", std::string(engine_name(setup_.engine)), ""},
       {"STORAGE", std::string(precision_name(setup_.precision)), "the matrices' precision"},
       {"R_FILE", generation->files.reconstructor.native(), ""},
       {"D_FILE", generation->files.interaction.native(), ""}},
      geometry, setup_.text);
}

Result<> Telemetry::close_file() {
  Result<> closed = close(*file_, file_matrices_);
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
