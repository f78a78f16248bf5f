#include <libfdt.h>

#include "fpga/package/package.h"
#include "sim/image_builder.h"
#include "tests/fuzz/target.h"
#include "tests/support/intel_images.h"

namespace davit::fuzz {
namespace {

using fpga::Opcode;
using fpga::Register;

bool run_image(const std::string& input) {
  const auto image = fpga::read_image(put("image", input));
  require(image || image.error().kind == ErrorKind::invalid, "a bad image is the user's fault");
  if (!accepted(image)) return false;
  require(image->uuid.size() == 36, "an image has a UUID");
  require_printable({image->platform.name, image->platform.interface_uuid});
  require_printable(image->kernels);
  return true;
}

std::string partition_tree() {
  std::string tree(256, '\0');
  fdt_create_empty_tree(tree.data(), static_cast<int>(tree.size()));
  const int first =
      fdt_add_subnode(tree.data(), fdt_add_subnode(tree.data(), 0, "interfaces"), "0");
  fdt_setprop(tree.data(), first, "interface_uuid", "AB12", 5);
  return tree;
}

Strings xclbin_seeds() {
  constexpr std::size_t kFirstKindAt = 456;
  constexpr char kPartitionMetadata = 20;
  std::string partitioned = must(sim::build_image({.design = "a", .bitstream = partition_tree()}));
  partitioned[kFirstKindAt] = kPartitionMetadata;
  return {must(sim::build_image({.design = "vadd"})), partitioned};
}

Strings gbs_seeds() { return {test::gbs_file(std::string(32, 'a'), std::string(32, 'b'))}; }

Strings aocx_seeds() {
  return {test::aocx_file({{".acl.board", "a10_ref"},
                           {".acl.rand_hash", std::string(40, 'c')},
                           {".acl.kernel_arg_info.xml", R"(<board><kernel name="k"/></board>)"}})};
}

Strings package_seeds() {
  put("package/a.xclbin", xclbin_seeds()[0]);
  put("package/a.bit", bit_files()[0]);
  put("package/notes", "notes");
  return {R"(format = 1
name = "vadd"
version = "1.0"
description = "Adds"
accounts = ["physics"]
images = ["a.xclbin"]
files = ["notes"]
slots = { small = 1 }
[[module]]
name = "fir"
size = "small"
images = ["a.bit"]
)"};
}

bool run_package(const std::string& input) {
  static const Strings with_files = package_seeds();
  return accepted(fpga::read_packages(put("package/firmware.toml", confined(input)).parent_path()));
}

fpga::PacketWriter configuration(bool compressed) {
  constexpr std::size_t kFrame = 101;
  fpga::PacketWriter packets;
  packets.sync().command(Opcode::rcrc).write(Register::crc, 0).write(Register::idcode, 0x0362D093);
  packets.write(Register::far, 0).command(Opcode::wcfg);
  packets.write(Register::fdri, fpga::Words((compressed ? 1 : 3) * kFrame));
  if (compressed) packets.write(Register::mfwr, 0).write(Register::far, 1).write(Register::mfwr, 0);
  return packets.command(Opcode::grestore).command(Opcode::start);
}

}  // namespace

std::string bit_file(const std::string& packets) {
  std::string file("\x00\x09\x0f\xf0\x0f\xf0\x0f\xf0\x0f\xf0\x00\x00\x01", 13);
  char key = 'a';
  for (const std::string text : {"top;PARTIAL=TRUE", "7a35tcpg236", "2026/01/01", "00:00:00"}) {
    file += {key++, 0, static_cast<char>(text.size() + 1)};
    file += text + '\0';
  }
  return file + key + fpga::big_endian({static_cast<std::uint32_t>(packets.size())}) + packets;
}

Strings bit_files() {
  const auto closed = [](fpga::PacketWriter packets) {
    return packets.command(Opcode::desync).bytes();
  };
  const std::string compressed = closed(configuration(true));
  return {
      bit_file(closed(configuration(false))), bit_file(compressed),
      bit_file(closed(configuration(true).write(Register::next_slr, fpga::words_of(compressed))))};
}

Targets image_targets() {
  return {{"xclbin", xclbin_seeds, run_image},
          {"bit", bit_files, run_image},
          {"gbs", gbs_seeds, run_image},
          {"aocx", aocx_seeds, run_image},
          {"package", package_seeds, run_package}};
}

}  // namespace davit::fuzz
