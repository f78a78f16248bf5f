#include <isa-l/crc64.h>

#include "rtc/check/synthetic.h"
#include "rtc/core/compress.h"
#include "rtc/core/frame_reader.h"
#include "rtc/cpu/cpu_engine.h"
#include "rtc/io/pack_file.h"
#include "rtc/io/ring_file.h"
#include "rtc/io/setup.h"
#include "rtc/io/udp.h"
#include "tests/fuzz/target.h"
#include "tests/support/intel_images.h"

namespace davit::fuzz {
namespace {

using rtc::Ring;

// A camera's frames, and a mirror's commands.
constexpr std::array<rtc::FrameShape, 2> kShapes{{{10, 7, 2}, {9, 1, 4}}};

// Packets, each after a byte with its length.
Strings packet_seeds() {
  Strings seeds;
  for (const rtc::FrameShape shape : kShapes) {
    std::string& seed = seeds.emplace_back();
    const auto total = static_cast<std::uint32_t>(shape.values());
    for (const auto& [first, end] : {std::pair(4U, total), {0U, 4U}}) {
      const rtc::PacketHeader header{.value_bytes = static_cast<std::uint8_t>(shape.value_bytes),
                                     .frame = 9,
                                     .first = first,
                                     .total = total};
      const std::string values((end - first) * shape.value_bytes, 'v');
      seed += static_cast<char>(sizeof header + values.size()) + test::plain_bytes(header) + values;
    }
  }
  return seeds;
}

bool assembles(std::string_view packets, rtc::FrameShape shape) {
  std::vector<std::byte> memory(Ring::bytes_for(shape));
  const Ring ring(memory.data(), shape);
  rtc::PacketCounts counts;
  rtc::Assembler assembler(ring, counts);
  while (!packets.empty()) {
    const std::string_view packet = packets.substr(1, static_cast<unsigned char>(packets[0]));
    assembler.accept(std::as_bytes(std::span(packet)), 3, {});
    packets.remove_prefix(1 + packet.size());
  }
  bool whole = false;
  for (int slot = 0; slot < Ring::kSlots; ++slot) {
    const auto [frame, rows] = ring.progress(slot);
    require(rows <= static_cast<int>(shape.height) && (rows == 0 || Ring::slot_of(frame) == slot),
            "a slot holds rows of its own frames");
    require(ring.values(slot)[shape.bytes()] == std::byte(), "nothing is written past a frame");
    whole |= rows == static_cast<int>(shape.height);
  }
  return whole;
}

bool run_packets(const std::string& input) {
  const bool frame = assembles(input, kShapes[0]);
  return assembles(input, kShapes[1]) || frame;
}

const rtc::Model& small_model() {
  static const rtc::Model model = rtc::synthetic_model({.slopes = 8, .actuators = 2, .pixels = 2});
  return model;
}

class WatchfulEngine final : public rtc::Engine {
 public:
  explicit WatchfulEngine(int blocks) : blocks_(blocks) {}
  rtc::Fault load(int /*bank*/, const rtc::Folded& /*folded*/) override { return {}; }
  void begin(int /*bank*/, std::span<const float> /*shape*/) override {}
  void advance(int slot, int blocks) override {
    require(slot >= 0 && slot < Ring::kSlots && blocks <= blocks_, "an engine stays in its ring");
  }
  bool finish() override { return true; }
  std::span<const float> sums() const override { return {}; }
  std::span<const float> slopes() const override { return {}; }
  std::span<const float> flux() const override { return {}; }

 private:
  int blocks_;
};

constexpr std::size_t kRingHeader = 64;
constexpr std::size_t kRingStamps = 64 * Ring::kSlots;

// A ring's header, and then its slots' stamps as the loop finds them at each look.
Strings ring_seeds() {
  const rtc::FrameShape shape = shape_of(small_model().sensors[0]);
  std::string seed = test::plain_bytes(Ring::header_for(shape));
  seed.resize(kRingHeader);
  std::string memory(Ring::bytes_for(shape), '\0');
  const Ring ring(reinterpret_cast<std::byte*>(memory.data()), shape);
  for (const auto rows : {shape.height / 2, shape.height}) {
    ring.publish(5, static_cast<int>(rows), 1ms);
    seed += memory.substr(kRingHeader, kRingStamps);
  }
  return {seed};
}

bool run_ring(const std::string& input) {
  static const rtc::Plan plan(small_model());
  const rtc::FrameShape shape = shape_of(small_model().sensors[0]);
  std::string file = input.substr(0, kRingHeader);
  if (file.size() == kRingHeader) file.resize(Ring::bytes_for(shape));
  const auto receiver = open_ring_receiver(put("ring", file), shape);
  if (!accepted(receiver)) return false;
  const Ring ring = (*receiver)->ring();
  std::byte* const start = ring.values(Ring::kSlots) - Ring::bytes_for(shape);
  WatchfulEngine engine(plan.block_count());
  rtc::FrameReader frame_reader(plan, {ring}, engine,
                                [](bool) { return std::span<const float>(); });
  frame_reader.expect({}, 0);
  bool whole = false;
  for (std::size_t at = kRingHeader; at < input.size(); at += kRingStamps) {
    input.copy(reinterpret_cast<char*>(start + kRingHeader), kRingStamps, at);
    if (frame_reader.poll() != rtc::FrameReader::Step::whole) continue;
    whole = true;
    frame_reader.expect(frame_reader.frame(), 0);
  }
  return whole;
}

const rtc::Model& packed_model() {
  static const rtc::Model model =
      rtc::synthetic_model({.slopes = 40, .actuators = 20, .pixels = 2, .blocks = 2});
  return model;
}

// A dense one, and one with a tile of rank 1.
Strings matrix_pack_seeds() {
  const rtc::Model& model = packed_model();
  const rtc::Plan plan(model);
  const rtc::Matrices matrices = rtc::tiled_matrices(model, 1);
  const rtc::Folded exact = fold(model, plan, matrices, rtc::Precision::fp32);
  const Path path = put("matrices.pack", "");
  Strings seeds;
  for (const rtc::Folded& folded :
       {fold(model, plan, matrices, rtc::Precision::int8),
        compress(exact, {model, plan, matrices.interaction}, rtc::Precision::int8, 0.1).folded}) {
    rtc::PackWriter writer = must(rtc::PackWriter::create(path));
    must(writer.append(model, {}, folded));
    must(writer.commit());
    seeds.push_back(must(read_file(path)));
  }
  return seeds;
}

// The checksum is made right, so that changes reach the tables.
bool run_matrix_pack(const std::string& input) {
  static const rtc::Plan plan(packed_model());
  std::string file = input;
  if (file.size() > 16) {
    const auto* checked = reinterpret_cast<const unsigned char*>(&file[16]);
    file.replace(8, 8, test::plain_bytes(crc64_ecma_refl(0, checked, file.size() - 16)));
  }
  const auto folded = read_pack(put("matrices.pack", file), packed_model(), plan, {});
  if (!accepted(folded)) return false;
  static const rtc::LocalRings rings(packed_model(), plan);
  const auto engine = rtc::make_cpu_engine({plan, rings.rings()});
  engine->load(0, *folded);
  engine->begin(0, packed_model().mirror.safe);
  engine->advance(0, plan.block_count());
  return engine->finish();
}

Strings loop_seeds() {
  const Path folder = put("loop/loop.toml", "").parent_path();
  const std::vector<float> ones(64, 1);
  for (const char* name : {"dark.fits", "flat.fits", "background.fits", "R.fits"}) {
    must(rtc::write_fits(folder / name, {8, 8}, ones));
  }
  must(rtc::write_fits(folder / "valid.fits", {2, 2}, std::span(ones).first(4)));
  must(rtc::write_fits(folder / "ref_slopes.fits", {8}, std::span(ones).first(8)));
  return {R"(version = 1
name = "bench"
rate = 1000
gain = 0.25
engine = "cpu"
precision = "fp32"
frame_timeout = "7ms"
telemetry = { folder = "night", every = 2 }
[mirror]
output = "udp:127.0.0.1:7100"
min = -1.5
max = 1.5
slew = 0.01
safe = "ref_slopes.fits"
[[sensor]]
input = "ring:camera"
weights = "flat.fits"
threshold = 5
blocks = 2
subaperture = 3
first_x = 1
rotation = 2
)"};
}

bool run_loop(const std::string& input) {
  static const Strings with_files = loop_seeds();
  const auto setup = rtc::Setup::load(put("loop/loop.toml", confined(input)));
  if (!accepted(setup)) return false;
  require(rtc::Plan(setup->model).columns() == setup->model.slopes(), "each slope has a column");
  return accepted(setup->check_live());
}

}  // namespace

Targets rtc_targets() {
  return {{"rtc_packets", packet_seeds, run_packets},
          {"rtc_ring", ring_seeds, run_ring},
          {"rtc_pack", matrix_pack_seeds, run_matrix_pack},
          {"loop_toml", loop_seeds, run_loop}};
}

}  // namespace davit::fuzz
