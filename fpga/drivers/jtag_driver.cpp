// A board on a JTAG cable. openFPGALoader programs it, but does not notice when that fails, and a
// bitstream has no identity to read back. So the proof of a load is that DONE, which this driver
// has seen low, is high afterwards.

#include "fpga/drivers/vendors.h"
#include "fpga/jtag/jtag_port.h"

namespace davit::fpga {
namespace {

class JtagDriver : public Driver {
 public:
  explicit JtagDriver(JtagSettings settings) : settings_(std::move(settings)) {}

  std::vector<PciAddress> discover() override { return {settings_.card}; }

  Result<Reading> read(const PciAddress& /*card*/) override {
    const Result<bool> done = is_done();
    // While nobody could look, anything may have been loaded.
    if (!done.value_or(false)) loaded_.clear();
    return Reading{.shell = shell(),
                   .devices = find_devices(settings_.devices),
                   .uuid = loaded_,
                   .blind = true,
                   .trouble = done ? "" : done.error().message,
                   .slot_uuids = loaded_.empty() ? Strings() : slots_};
  }

  Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) override {
    const ImageInfo info = TRY(read_image_for(shell(), ImageFormat::bit, image));
    if (info.partial) {
      return fail(ErrorKind::invalid, "the bitstream is partial, and can only go into a slot");
    }
    {
      const auto port = TRY(open_for(*info.bit, deadline));
      loaded_.clear();
      TRY(port->erase());
    }
    const Finished finished = TRY(
        run_tool(settings_.tool,
                 {"--cable", "xvc-client", "--ip", settings_.xvc.host, "--port",
                  std::to_string(settings_.xvc.port), "--file-type", "bit", "--write-sram", image},
                 deadline));
    if (finished.status != 0) return tool_failure(settings_.tool.program, finished);
    TRY(check_started(*TRY(JtagPort::open(settings_.xvc, deadline))));
    TRY(wipe_if_asked(settings_.tool, card, wipe, deadline));
    loaded_ = info.uuid;
    slots_.clear();
    return {};
  }

  // Not through openFPGALoader, which always erases the device first.
  Result<> load_slot(const PciAddress& /*card*/, const Path& image, Instant deadline) override {
    const ImageInfo info = TRY(read_image_for(shell(), ImageFormat::bit, image));
    if (!info.partial) return fail(ErrorKind::invalid, "the bitstream is not a partial one");
    const auto port = TRY(open_for(*info.bit, deadline));
    if (!TRY(port->done())) return fail("the card holds no image to load a slot of");
    const std::string whole = std::exchange(loaded_, {});
    TRY(port->load(TRY(ImageFile::open(image)), *info.bit));
    TRY(check_started(*port));
    loaded_ = whole;
    if (!contains(slots_, info.uuid)) slots_.push_back(info.uuid);
    return {};
  }

  Result<> reset(const PciAddress& /*card*/, Instant deadline) override {
    loaded_.clear();
    return TRY(JtagPort::open(settings_.xvc, deadline))->erase();
  }

 private:
  Shell shell() const { return {settings_.part}; }

  Result<bool> is_done() const {
    return TRY(JtagPort::open(settings_.xvc, now() + kReadPatience))->done();
  }

  Result<std::unique_ptr<JtagPort>> open_for(const BitFile& bit, Instant deadline) const {
    auto port = TRY(JtagPort::open(settings_.xvc, deadline));
    if (!bit.idcodes.empty() && !same_device(bit.idcodes[0], port->idcode())) {
      return fail(ErrorKind::invalid,
                  "the bitstream is for another part: {} has IDCODE {:#010x}, and the FPGA on the "
                  "cable {:#010x}",
                  bit.part, bit.idcodes[0], port->idcode());
    }
    return port;
  }

  JtagSettings settings_;
  std::string loaded_;
  Strings slots_;  // What has gone into slots since. It cannot tell which replaced which.
};

}  // namespace

std::unique_ptr<Driver> jtag_driver(const JtagSettings& settings) {
  return std::make_unique<JtagDriver>(settings);
}

}  // namespace davit::fpga
