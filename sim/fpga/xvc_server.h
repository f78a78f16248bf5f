#pragma once

#include <atomic>
#include <thread>

#include "common/os/files.h"
#include "sim/fpga/jtag_controller.h"

namespace davit::sim {

// A JTAG cable to `fabric`, as an XVC server on loopback. It takes one client at a time.
class XvcServer {
 public:
  // Any free port if `port` is 0.
  static Result<std::unique_ptr<XvcServer>> start(Fabric& fabric, TapIdentity identity = {},
                                                  const std::string& host = "127.0.0.1",
                                                  std::uint16_t port = 0);
  XvcServer(Fabric& fabric, TapIdentity identity, Fd listener, std::string address);
  ~XvcServer();

  // HOST:PORT
  const std::string& address() const { return address_; }
  std::uint64_t bits_shifted() const { return bits_; }

  enum class Fault {
    none,
    cut,     // Hangs up, once.
    dead,    // Hangs up on everybody from then on.
    stall,   // Says no more until the client goes, once.
    garble,  // Inverts a bit of TDI, once.
  };
  // It strikes when `bits` more bits have been shifted.
  void inject(Fault fault, std::uint64_t bits = 0);
  bool has_struck() const { return struck_; }

 private:
  void accept_clients();
  bool serve_message(const Fd& client);
  bool serve_shift(const Fd& client);
  bool receive(const Fd& client, void* bytes, std::size_t size) const;

  Fabric& fabric_;
  JtagController controller_;
  Fd listener_;
  std::string address_;
  std::atomic<std::uint64_t> bits_ = 0;
  std::atomic<std::uint64_t> fault_at_ = 0;
  std::atomic<Fault> fault_ = Fault::none;
  std::atomic<bool> struck_ = false;
  std::atomic<bool> ending_ = false;
  std::thread thread_;
};

}  // namespace davit::sim
