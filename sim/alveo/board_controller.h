#pragma once

#include "sim/alveo/card_log.h"
#include "sim/alveo/registers.h"

namespace davit::sim::alveo {

// A satellite controller's image has a line with this and its version.
inline constexpr std::string_view kSatelliteLabel = "davit simulated satellite: ";
inline constexpr const char* kSatelliteVersion = "4.2.0";

// The card's management processor (XMC). It shows the sensors, and speaks for the satellite
// controller, whose version is kept in `version_file`.
class BoardController : public Registers {
 public:
  BoardController(std::string serial, Path version_file, const CardLog& log);

  void write(std::uint32_t offset, std::uint32_t value) override;
  void restart();
  void set_celsius(std::uint32_t celsius);

 private:
  void set_sensor(std::uint32_t offset, std::uint32_t value);
  void answer_message();
  std::string board_info() const;

  std::string serial_;
  Path version_file_;
  const CardLog& log_;
  std::string incoming_image_;
};

// The pin that holds it in reset.
class ControllerReset : public Registers {
 public:
  explicit ControllerReset(BoardController& controller)
      : Registers{{0, 1}}, controller_(controller) {}

  void write(std::uint32_t offset, std::uint32_t value) override {
    if (offset == 0 && value == 1 && at(0) == 0) controller_.restart();
    at(offset) = value;
  }

 private:
  BoardController& controller_;
};

// It grants what is asked, and says that it is ready, which spares the driver a wait of 5 s.
class ControllerMutex : public Registers {
 public:
  std::uint32_t read(std::uint32_t offset) override { return offset == 8 ? at(0) | 2 : at(offset); }
};

}  // namespace davit::sim::alveo
