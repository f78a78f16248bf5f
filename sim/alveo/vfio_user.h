// The device's end of vfio-user, through which QEMU hands a PCI function to another process.
#pragma once

#include <map>

#include "common/os/files.h"

namespace davit::sim::alveo {

inline constexpr unsigned kInterruptVectors = 32;
inline constexpr unsigned kConfigRegion = 7;  // 0 to 5 are the BARs.

// What a PCI function can do to its host.
class PciHost {
 public:
  virtual ~PciHost() = default;
  // Empty unless all of it is the guest's RAM.
  virtual std::span<char> memory(std::uint64_t address, std::uint64_t size) = 0;
  virtual void interrupt(unsigned vector) = 0;
};

// What a host can do to a PCI function.
class PciDevice {
 public:
  virtual ~PciDevice() = default;
  virtual std::uint64_t region_size(unsigned region) const = 0;
  virtual void read(unsigned region, std::uint64_t offset, std::span<char> bytes) = 0;
  virtual void write(unsigned region, std::uint64_t offset, std::string_view bytes) = 0;
  virtual void reset() = 0;
};

// Serves one function to one QEMU.
class VfioUserServer : public PciHost {
 public:
  Result<> listen(const Path& socket);
  // When this can be read, call `serve`.
  int fd() const { return (client_ ? client_ : listener_).get(); }
  // Takes the connection or one message. Returns false once QEMU has gone.
  bool serve(PciDevice& device);

  std::span<char> memory(std::uint64_t address, std::uint64_t size) override;
  void interrupt(unsigned vector) override;

 private:
  struct Message;
  bool receive(Message& message) const;
  // The body of the reply. None for a command that is not supported.
  std::optional<std::string> answer(Message& message, PciDevice& device);
  void map(const Message& message);
  void unmap(const Message& message);
  void set_interrupts(Message& message);

  Fd listener_;
  Fd client_;
  std::map<std::uint64_t, std::span<char>> ram_;  // By address.
  std::map<unsigned, Fd> vectors_;
};

}  // namespace davit::sim::alveo
