#include "sim/rtc/rig.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "rtc/io/udp.h"

namespace davit::sim {
namespace {

Result<> write_sensor(const Path& folder, const rtc::Sensor& sensor) {
  TRY(make_folder(folder));
  const rtc::Extents frame{sensor.height, sensor.width};
  TRY(rtc::write_fits(folder / "dark.fits", frame, sensor.dark));
  TRY(rtc::write_fits(folder / "flat.fits", frame, sensor.flat));
  TRY(rtc::write_fits(folder / "background.fits", frame, sensor.background));
  TRY(rtc::write_fits(folder / "weights.fits", frame, sensor.weights));
  TRY(rtc::write_fits(folder / "ref_slopes.fits", {sensor.slopes()}, sensor.reference));
  const rtc::FitsArray mask = mask_of(sensor);
  return rtc::write_fits(folder / "valid.fits", mask.extents, mask.values);
}

}  // namespace

Result<> write_folder(const Path& folder, const Optics& optics, const FolderOptions& options) {
  Strings taken;
  const auto endpoint = [&](const std::string& name) -> Result<std::string> {
    if (options.milk)
      return fmt::format("milk:{}-{}",
                         std::filesystem::absolute(folder / "").parent_path().filename().native(),
                         name);
    if (!options.udp) return fmt::format("ring:{}.ring", name);
    std::string text;
    while (text.empty() || contains(taken, text)) text = TRY(rtc::free_loopback_port()).text();
    return taken.emplace_back(text);
  };
  const rtc::Model& model = optics.model();
  std::string text =
      fmt::format(R"(version = 1
rate = 500
delay = {}
dedicated = false
{}
[mirror]
output = "{}"
actuators = {}
min = {}
max = {}
{})",
                  model.delay, options.loop, TRY(endpoint("mirror")), model.mirror.actuators(),
                  model.mirror.min, model.mirror.max, options.mirror);
  for (std::size_t i = 0; i < model.sensors.size(); ++i) {
    const rtc::Sensor& sensor = model.sensors[i];
    const rtc::Alignment& pupil = sensor.alignment;
    const std::string name = fmt::format("sensor{}", i);
    TRY(write_sensor(folder / name, sensor));
    text += fmt::format(R"(
[[sensor]]
folder = "{0}"
weights = "{0}/weights.fits"
input = "{1}"
threshold = {2}
blocks = {3}
)",
                        name, TRY(endpoint(name)), sensor.threshold, sensor.blocks);
    if (pupil == rtc::Alignment()) continue;
    text += fmt::format("shift_x = {}\nshift_y = {}\nrotation = {}\nmagnification = {}\n",
                        pupil.shift_x, pupil.shift_y, pupil.rotation, pupil.magnification);
  }
  TRY(rtc::write_matrix(folder / "actuators.fits", Optics::actuator_map()));
  return replace_file(folder / "loop.toml", text);
}

std::vector<std::uint16_t> digitised(const std::vector<float>& image) {
  std::vector<std::uint16_t> pixels;
  pixels.reserve(image.size());
  for (const float pixel : image) pixels.push_back(static_cast<std::uint16_t>(std::lround(pixel)));
  return pixels;
}

Result<Hardware> Hardware::connect(const rtc::Setup& setup) {
  TRY(setup.check_live());
  Hardware hardware;
  for (std::size_t i = 0; i < setup.places.size(); ++i) {
    const rtc::Sensor& sensor = setup.model.sensors[i];
    hardware.cameras_.push_back(TRY(rtc::Sender::open(*setup.places[i].input, shape_of(sensor))));
    hardware.heights_.push_back(sensor.height);
  }
  // As a real driver does, this end makes the stream.
  if (!setup.output->milk.empty() && !path_exists(setup.output->file()))
    TRY(rtc::Sender::open(*setup.output, shape_of(setup.model.mirror)));
  hardware.mirror_ =
      TRY(rtc::Receiver::open(*setup.output, shape_of(setup.model.mirror), *hardware.counts_));
  hardware.newest_.values = setup.model.mirror.safe;
  return hardware;
}

void Hardware::send(rtc::FrameNumber frame, const Images& images) const {
  constexpr int kBands = 4;
  for (std::size_t i = 0; i < cameras_.size(); ++i) {
    const std::vector<std::uint16_t> pixels = digitised(images[i]);
    for (int band = 0; band < kBands; ++band) {
      cameras_[i]->send(frame, pixels.data(), rtc::Shard{band, kBands}.of(heights_[i]), {});
    }
  }
}

std::vector<Hardware::Command> Hardware::receive() {
  mirror_->receive({});
  const rtc::Ring ring = mirror_->ring();
  std::vector<Command> fresh;
  for (int slot = 0; slot < rtc::Ring::kSlots; ++slot) {
    const auto [number, rows] = ring.progress(slot);
    if (rows == 0 || number <= newest_.number) continue;
    const auto* values = reinterpret_cast<const float*>(ring.values(slot));
    Command command{number, ring.origin(slot), {values, values + ring.shape().width}};
    if (ring.still_holds(number)) fresh.push_back(std::move(command));
  }
  std::ranges::sort(fresh, {}, &Command::number);
  if (!fresh.empty()) newest_ = fresh.back();
  return fresh;
}

}  // namespace davit::sim
