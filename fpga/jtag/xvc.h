#pragma once

#include "common/clock.h"
#include "common/os/files.h"

namespace davit::fpga {

struct XvcAddress {
  std::string host;  // An IPv4 address, which is all that openFPGALoader takes.
  std::uint16_t port = 0;

  // Reads 127.0.0.1:2542.
  static Result<XvcAddress> parse(std::string_view text);
  std::string text() const { return fmt::format("{}:{}", host, port); }
  bool operator==(const XvcAddress&) const = default;
};

// A JTAG cable behind a Xilinx Virtual Cable 1.0 server. Most servers take one client at a time.
// Once a call has failed, so do all later ones, since the two sides are then out of step.
class XvcCable {
 public:
  // `deadline` holds for all calls.
  static Result<XvcCable> connect(const XvcAddress& address, Instant deadline);

  // Clocks `bits` bits, from the low bit of the first byte on, and returns what TDO gave.
  Result<std::string> shift(std::string_view tms, std::string_view tdi, std::size_t bits);

 private:
  XvcCable(const XvcAddress& address, Fd socket, Instant deadline)
      : name_("XVC server " + address.text()), socket_(std::move(socket)), deadline_(deadline) {}
  Result<> greet();
  Result<> wait_for(short events);
  Result<> send(std::string_view bytes);
  Result<> receive(std::span<char> bytes);
  Failure lost(ErrorKind kind, std::string_view cause);

  std::string name_;
  Fd socket_;
  Instant deadline_;
  std::size_t longest_ = 0;  // In bytes of TDI.
};

}  // namespace davit::fpga
