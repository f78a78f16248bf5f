#include "sim/alveo/board_controller.h"

#include "common/log.h"
#include "common/text.h"
#include "sim/card/designs.h"

namespace davit::sim::alveo {
namespace {

constexpr std::uint32_t kXmcMagic = 0x000;
constexpr std::uint32_t kXmcVersion = 0x004;
constexpr std::uint32_t kXmcStatus = 0x008;
constexpr std::uint32_t kXmcControl = 0x018;
constexpr std::uint32_t kXmcConfirmStop = 0x01c;
constexpr std::uint32_t kXmcTemperature = 0x0f8;
constexpr std::uint32_t kXmcMessagePointer = 0x300;
constexpr std::uint32_t kXmcSensorsReady = 0x30c;
constexpr std::uint32_t kXmcCoreVersion = 0xc4c;
constexpr std::uint32_t kXmcMessage = 0x1000;

constexpr std::uint32_t kXmcRunning = 1 | 1 << 28;
constexpr std::uint32_t kXmcStopped = 1 << 1;
constexpr std::uint32_t kXmcStop = 1 << 3;
constexpr std::uint32_t kXmcMessageWaits = 1 << 5;

enum class Operation { section_start = 1, section_data = 2, image_end = 3, board_info = 4 };

}  // namespace

BoardController::BoardController(std::string serial, Path version_file, const CardLog& log)
    : serial_(std::move(serial)), version_file_(std::move(version_file)), log_(log) {
  restart();
}

void BoardController::restart() {
  store(kXmcMagic, "test");
  at(kXmcVersion) = at(kXmcCoreVersion) = 0x0c010002;
  at(kXmcStatus) = kXmcRunning;
  at(kXmcControl) = at(kXmcConfirmStop) = 0;
  at(kXmcMessagePointer) = kXmcMessage;
  at(kXmcSensorsReady) = 1;
  // The two 12 V rails, in mV and mA.
  for (const std::uint32_t volts : {0x20, 0x44}) set_sensor(volts, 12000);
  for (const std::uint32_t amperes : {0xc8, 0xd4}) set_sensor(amperes, 1000);
}

void BoardController::set_celsius(std::uint32_t celsius) { set_sensor(kXmcTemperature, celsius); }

// The highest, the mean and the current value.
void BoardController::set_sensor(std::uint32_t offset, std::uint32_t value) {
  at(offset) = at(offset + 4) = at(offset + 8) = value;
}

void BoardController::write(std::uint32_t offset, std::uint32_t value) {
  at(offset) = value;
  if (offset == kXmcConfirmStop && value != 0 && (at(kXmcControl) & kXmcStop) != 0) {
    at(kXmcStatus) |= kXmcStopped;
  }
  if (offset == kXmcControl && (value & kXmcMessageWaits) != 0) {
    answer_message();
    at(kXmcControl) &= ~kXmcMessageWaits;
  }
}

// A header has the operation in its top byte, and the size of what follows in its low 12 bits.
void BoardController::answer_message() {
  const std::uint32_t header = at(kXmcMessage);
  switch (static_cast<Operation>(header >> 24)) {
    case Operation::board_info: {
      const std::string info = board_info();
      at(kXmcMessage) = (header & 0xff000000) | static_cast<std::uint32_t>(info.size());
      store(kXmcMessage + 4, info);
      break;
    }
    case Operation::section_start:
    case Operation::section_data:
      incoming_image_ += load(kXmcMessage + 4, header & 0xfff);
      break;
    case Operation::image_end: {
      const std::string version(labelled(incoming_image_, kSatelliteLabel));
      incoming_image_.clear();
      log::if_failed(replace_file(version_file_, version));
      log_.add("satellite {}", version);
      break;
    }
  }
}

std::string BoardController::board_info() const {
  const std::string version(trim(read_file(version_file_).value_or(kSatelliteVersion)));
  std::string info;
  const auto add = [&](char key, const std::string& value) {
    info += std::string{key, static_cast<char>(value.size())} + value;
  };
  add(0x21, serial_ + '\0');
  add(0x22, std::string("00:0A:35:00:00:01") + '\0');
  add(0x23, std::string("00:0A:35:00:00:02") + '\0');
  add(0x26, std::string("1") + '\0');         // The board's revision,
  add(0x27, std::string("EMULATED") + '\0');  // and its name.
  add(0x28, version + '\0');
  add(0x29, "\2");  // Its class of power,
  add(0x2a, "P");   // that it has a fan,
  add(0x2b, "\7");  // and how it is configured.
  return info;
}

}  // namespace davit::sim::alveo
