#include "common/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <cstdlib>

#include "common/text.h"

namespace davit::log {
namespace {

struct LevelInfo {
  std::string_view name;
  spdlog::level::level_enum spdlog_level;
  std::string_view journal_prefix;
};
constexpr std::array<LevelInfo, 4> kLevels{{{"debug", spdlog::level::debug, "<7>"},
                                            {"info", spdlog::level::info, "<6>"},
                                            {"warning", spdlog::level::warn, "<4>"},
                                            {"error", spdlog::level::err, "<3>"}}};

const LevelInfo& info_of(Level level) { return kLevels.at(static_cast<std::size_t>(level)); }

struct Output {
  Output() { logger.set_pattern(to_journal ? "%v" : "%Y-%m-%dT%T.%e %l: %v"); }
  const bool to_journal = std::getenv("JOURNAL_STREAM") != nullptr;
  spdlog::logger logger{"davit", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
};

Output& output() {
  static Output instance;
  return instance;
}

}  // namespace

std::optional<Level> parse_level(std::string_view name) {
  const auto* found = std::ranges::find(kLevels, name, &LevelInfo::name);
  if (found == kLevels.end()) return std::nullopt;
  return static_cast<Level>(found - kLevels.begin());
}

std::string_view level_name(Level level) { return info_of(level).name; }

void set_level(Level level) { output().logger.set_level(info_of(level).spdlog_level); }

void write(Level level, std::string_view message) {
  output().logger.log(info_of(level).spdlog_level, "{}{}",
                      output().to_journal ? info_of(level).journal_prefix : "", printable(message));
}

void if_failed(const Result<>& result) {
  if (!result) write(Level::error, result.error().message);
}

void Outage::update(const std::string& message) {
  if (message == last_message_) return;
  last_message_ = message;
  if (message.empty()) {
    info("{}: works again", subject_);
  } else {
    warning("{}: {}", subject_, message);
  }
}

}  // namespace davit::log
