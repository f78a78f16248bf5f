#include "fpga/formats/image_info.h"
#include "tests/unit/fpga/support.h"

namespace davit::test {
namespace {

Json inspect(const Path& file) {
  const Finished finished = run_davit({"fw", "inspect", "--json", file});
  EXPECT_EQ(finished.status, 0) << finished.err;
  return must(parse_json_object(finished.out));
}

const std::map<std::string, std::string> kAocxSections{
    {".acl.board", "a10_ref"},
    {".acl.fpga.bin", "bits"},
    {".acl.rand_hash", "0123456789abcdef0123456789abcdef01234567"},
    {".acl.kernel_arg_info.xml", R"(<board><kernel name="fir"/><kernel name="fft"/></board>)"}};

TEST(Inspect, VendorFilesGiveTheirKnownAnswers) {
  SKIP_WITHOUT_OUTSIDE_DATA();
  const Path data = outside_data() / "fpga";
  const Json plain = inspect(data / "configuration_test.bit");
  EXPECT_EQ(plain["format"], "bit");
  EXPECT_EQ(plain["part"], "7a50tfgg484");
  EXPECT_EQ(plain["data_size"], 2192012);
  EXPECT_EQ(plain["compressed"], false);
  EXPECT_EQ(plain["crc_checks"], 2);
  const Json compressed = inspect(data / "kr260-gps-1588-ptp.bit");
  EXPECT_EQ(compressed["part"], "xck26-sfvc784-2LV-c");
  EXPECT_EQ(compressed["compressed"], true);
  EXPECT_EQ(compressed["partial"], false);
  const Json partial = inspect(data / "k26-fir-slot1-partial.bit");
  EXPECT_EQ(partial["partial"], true);
  EXPECT_EQ(partial["platform"], compressed["platform"]);
  EXPECT_EQ(partial["crc_checks"], 6);
  const Json gbs = inspect(data / "nlb0-header-only.gbs");
  EXPECT_EQ(gbs["format"], "gbs");
  EXPECT_EQ(gbs["interface_uuid"], "69528db6-eb31-577a-8c36-68f9faa081f6");
  EXPECT_EQ(gbs["uuid"], "d8424dc4-a4a3-c413-f89e-433683f9040b");
  const Json xclbin = inspect(data / "kv260-smartcam.xclbin");
  EXPECT_EQ(xclbin["uuid"], "d0af154e-769f-dc2d-8555-420ae4a7919b");
  EXPECT_EQ(xclbin["kernels"], Json({"DPUCZDX8G", "pp_pipeline_accel"}));
}

TEST(Inspect, AnAocxGivesItsBoardKernelsAndHash) {
  const Scratch scratch;
  const Json aocx = inspect(scratch.write("no-extension", aocx_file(kAocxSections)));
  EXPECT_EQ(aocx["format"], "aocx");
  EXPECT_EQ(aocx["platform"], "aocl:a10-ref");
  EXPECT_EQ(aocx["kernels"], Json({"fir", "fft"}));
  EXPECT_EQ(aocx["uuid"], "01234567-89ab-cdef-0123-456789abcdef");
}

TEST(Inspect, WhatIsNoImageExitsWithOneAndNamesTheFile) {
  const Scratch scratch;
  const Path emulated = scratch.write(
      "emulated", aocx_file({{".acl.board", "a10"}, {".acl.emulator_object.linux", "x"}}));
  for (const auto& [file, cause] : std::map<Path, std::string>{
           {scratch.write("empty", ""), "it is empty"},
           {scratch.write("text", "module top;"), "not an xclbin, bit, gbs or aocx"},
           {"/bin/sh", "names no board"},
           {emulated, "emulator"},
           {scratch.write("bad.gbs", gbs_file("zz", std::string(32, 'a'))), "interface-uuid"},
           {scratch.path(), "not a regular file"},
           {scratch / "absent", "No such file"}}) {
    const Finished finished = run_davit({"fw", "inspect", file});
    EXPECT_EQ(finished.status, 1);
    EXPECT_THAT(finished.err, AllOf(HasSubstr(file.native()), HasSubstr(cause)));
  }
}

TEST(BitFile, EachSlrOfARealBitstreamIsChecked) {
  const Scratch scratch;
  const Path file = debian_bitstream(scratch, "xcvu9p-flga2104");
  const fpga::BitFile bit = must(fpga::read_image(file)).bit.value();
  EXPECT_THAT(bit.idcodes, ElementsAre(0x04b31093, 0x04b22093, 0x04b24093));
  EXPECT_EQ(bit.crc_checks, 6);

  // The last SLR's IDCODE is under its first CRC.
  std::string bytes = must(read_file(file));
  bytes.at(bytes.rfind("\x04\xb2\x40\x93") + 2) ^= 1;
  EXPECT_THAT(error_of(fpga::read_image(scratch.write("bad.bit", bytes))), HasSubstr("the CRC at"));
}

TEST(BitFile, OlderPartsAreDescribedButNotChecked) {
  const Scratch scratch;
  const Json json = inspect(debian_bitstream(scratch, "xc6slx9tqg144"));
  EXPECT_EQ(json["part"], "6slx9tqg144");
  EXPECT_EQ(json["crc_checks"], 0);
}

TEST(BitFile, AFlippedBitAnywhereAmongTheFramesIsCaught) {
  const Scratch scratch;
  const std::string bytes = must(read_file(debian_bitstream(scratch, "xc7a35tcpg236")));
  const std::size_t first = bytes.find("\xAA\x99\x55\x66") + 400;
  for (std::size_t at = first; at < bytes.size() - 3000; at += 2311) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
    EXPECT_THAT(error_of(fpga::read_image(scratch.write("bad.bit", damaged))),
                HasSubstr("damaged bitstream"))
        << at;
  }
}

TEST(Images, NoneIsAcceptedCutShort) {
  const Scratch scratch;
  const std::string gbs = gbs_file(std::string(32, 'a'), std::string(32, 'b'));
  for (const std::string& whole :
       {sim::counter_files(sim::small_silicon(sim::Generation::ultra, 3)).bit,
        aocx_file(kAocxSections), gbs.substr(0, gbs.size() - 4)}) {
    ASSERT_TRUE(fpga::read_image(scratch.write("image", whole)));
    for (std::size_t size = 0; size < whole.size(); size += 1 + (size / 16)) {
      const auto image = fpga::read_image(scratch.write("image", whole.substr(0, size)));
      ASSERT_FALSE(image) << size;
      EXPECT_EQ(image.error().kind, ErrorKind::invalid);
    }
  }
}

TEST(Parts, SpellingsOfOnePartAgree) {
  using fpga::Family;
  EXPECT_EQ(fpga::plain_part("7a35tcpg236"), fpga::plain_part("XC7A35T-CPG236-1L"));
  EXPECT_EQ(fpga::plain_part("xc7a35tcpg236-L1"), "xc7a35tcpg236");
  EXPECT_EQ(fpga::family_of("xc7z020clg400"), Family::series7);
  EXPECT_EQ(fpga::family_of("xcku040-ffva1156-2-e"), Family::ultrascale);
  for (const char* part : {"xcku5p-ffvb676", "xcvu13p", "xcu250-figd2104", "xczu9eg", "xck26"}) {
    EXPECT_EQ(fpga::family_of(part), Family::ultrascale_plus) << part;
  }
  EXPECT_FALSE(fpga::family_of("6slx9tqg144"));
}

}  // namespace
}  // namespace davit::test
