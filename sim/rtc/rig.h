#pragma once

#include "rtc/io/setup.h"
#include "sim/rtc/optics.h"

namespace davit::sim {

struct FolderOptions {
  bool udp = false;    // On free ports of the loopback interface. Otherwise rings, in the folder.
  std::string loop;    // More lines for loop.toml,
  std::string mirror;  // and for its [mirror].
  bool milk = false;   // ImageStreamIO streams, named after the folder.
};

// A loop's folder for these optics, without R and D.
Result<> write_folder(const Path& folder, const Optics& optics, const FolderOptions& options = {});

// The other ends of a loop's streams: its cameras, and its mirror's driver.
class Hardware {
 public:
  struct Command {
    rtc::FrameNumber number = 0;
    rtc::Origin origin;
    std::vector<float> values;
  };

  static Result<Hardware> connect(const rtc::Setup& setup);

  void send(rtc::FrameNumber frame, const Images& images) const;
  // The commands that have come since the last call, in order.
  std::vector<Command> receive();
  const Command& newest() const { return newest_; }

 private:
  std::unique_ptr<rtc::PacketCounts> counts_ = std::make_unique<rtc::PacketCounts>();
  std::vector<std::unique_ptr<rtc::Sender>> cameras_;
  std::vector<int> heights_;
  std::unique_ptr<rtc::Receiver> mirror_;
  Command newest_;
};

std::vector<std::uint16_t> digitised(const std::vector<float>& image);

}  // namespace davit::sim
