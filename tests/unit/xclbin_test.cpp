#include "fpga/formats/xclbin.h"

#include <experimental/xrt_xclbin.h>
#include <gmock/gmock.h>
#include <libfdt.h>
#include <xclbin.h>

#include <random>

#include "common/json.h"
#include "common/os/subprocess.h"
#include "sim/image_builder.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using testing::HasSubstr;

class Xclbin : public testing::Test {
 protected:
  Result<fpga::Xclbin> read(std::string_view bytes) const {
    return fpga::read_xclbin(scratch.write("x", bytes));
  }

  axlf& top() { return *reinterpret_cast<axlf*>(image.data()); }
  axlf_section_header& entry(axlf_section_kind kind) {
    return *const_cast<axlf_section_header*>(xclbin::get_axlf_section(&top(), kind));
  }
  template <class T>
  T& section(axlf_section_kind kind) {
    return *reinterpret_cast<T*>(&image[entry(kind).m_sectionOffset]);
  }

  Scratch scratch;
  std::string image = must(sim::build_image({.design = "vadd"}));
};

void expect_xrt_agrees(const Path& file) {
  const fpga::Xclbin ours = must(fpga::read_xclbin(file));
  const xrt::xclbin theirs(file.native());
  Strings kernels;
  for (const auto& kernel : theirs.get_kernels()) kernels.push_back(kernel.get_name());
  EXPECT_EQ(ours.uuid, theirs.get_uuid().to_string());
  EXPECT_EQ(ours.platform.name, theirs.get_xsa_name());
  EXPECT_THAT(ours.kernels, testing::UnorderedElementsAreArray(kernels));
}

TEST_F(Xclbin, XrtReadsTheSandboxsImagesAsDavitDoes) {
  expect_xrt_agrees(scratch.write("vadd.xclbin", image));
  EXPECT_EQ(must(read(image)).banks.at(0).size, 64 << 20);
}

TEST_F(Xclbin, EveryTruncationIsRefused) {
  for (std::size_t size = 0; size < image.size(); ++size) {
    ASSERT_THAT(error_of(read(image.substr(0, size))),
                HasSubstr(size < 8 ? "not an xclbin" : "truncated xclbin"));
  }
}

TEST_F(Xclbin, EachKindOfDamageIsNamed) {
  const std::vector<std::pair<std::function<void()>, std::string>> cases{
      {[&] { top().m_header.m_numSections = 1000; }, "claims 1000 sections"},
      {[&] { top().m_header.m_length = 10; }, "a length of 10 bytes"},
      {[&] { entry(BITSTREAM).m_sectionSize = UINT64_MAX; }, "section 0 lies outside"},
      {[&] { entry(IP_LAYOUT).m_sectionOffset = image.size(); }, "section 2 lies outside"},
      {[&] { entry(BITSTREAM).m_sectionKind = IP_LAYOUT; }, "repeats an earlier one"},
      {[&] { entry(BITSTREAM).m_sectionKind = PARTITION_METADATA; }, "not a device tree"},
      {[&] { section<ip_layout>(IP_LAYOUT).m_count = -1; }, "IP layout has no room"},
      {[&] { section<mem_topology>(MEM_TOPOLOGY).m_count = 2; }, "memory topology has no room"},
      {[&] { section<connectivity>(CONNECTIVITY).m_connection[0].mem_data_index = 1; },
       "does not exist"},
      {[&] { entry(EMBEDDED_METADATA).m_sectionSize -= 20; }, "metadata is not XML"}};
  const std::string sound = image;
  for (const auto& [damage, message] : cases) {
    damage();
    EXPECT_THAT(error_of(read(image)), HasSubstr(message));
    image = sound;
  }
  EXPECT_EQ(error_of(fpga::read_xclbin(scratch.path())), "not a regular file");
}

// XRT may still throw on these. It must not crash, or read outside the image under ASan.
TEST_F(Xclbin, WhatPassesTheCheckDoesNotCrashXrt) {
  std::mt19937 random(1);
  int passed = 0;
  int thrown = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string mutant = image;
    for (int i = 0; i < 3; ++i) mutant[300 + (random() % 800)] = static_cast<char>(random());
    if (!read(mutant)) continue;
    ++passed;
    try {
      std::ignore = xrt::xclbin(std::vector(mutant.begin(), mutant.end())).get_kernels();
    } catch (const std::exception&) {
      ++thrown;
    }
  }
  EXPECT_GT(passed - thrown, 100);
  EXPECT_LT(passed, 2900);
}

TEST_F(Xclbin, APartitionedShellIsMatchedByItsInterfaceAndNotItsName) {
  const std::string interface = "807a580e5f507d48484d26c2217ea787";
  std::string tree(256, '\0');
  fdt_create_empty_tree(tree.data(), static_cast<int>(tree.size()));
  const int first =
      fdt_add_subnode(tree.data(), fdt_add_subnode(tree.data(), 0, "interfaces"), "@0");
  ASSERT_EQ(fdt_setprop(tree.data(), first, "interface_uuid", interface.c_str(), 33), 0);
  image = must(sim::build_image({.design = "vadd", .padding = tree.size()}));
  image.replace(entry(USER_METADATA).m_sectionOffset, tree.size(), tree);
  entry(USER_METADATA).m_sectionKind = PARTITION_METADATA;

  const fpga::Platform platform = must(read(image)).platform;
  EXPECT_TRUE((fpga::Shell{"xilinx_u250_gen3x16_xdma_shell_4_1", {"0", interface}}.runs(platform)));
  EXPECT_FALSE((fpga::Shell{platform.name, {"0"}}.runs(platform)));
  EXPECT_TRUE(fpga::Shell{platform.name}.runs(platform));
}

class VendorImages : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_OUTSIDE_DATA(); }
  Json inspect(const char* name) const {
    return Json::parse(must(output_of(
        {{build_dir() / "bin/davit", "fw", "inspect", "--json", folder / name}}, now() + 1min)));
  }
  Path folder = outside_data() / "fpga";
};

TEST_F(VendorImages, InspectGivesTheKnownAnswers) {
  const Json smartcam = inspect("kv260-smartcam.xclbin");
  EXPECT_EQ(smartcam["format"], "xclbin");
  EXPECT_EQ(smartcam["uuid"], "d0af154e-769f-dc2d-8555-420ae4a7919b");
  EXPECT_THAT(smartcam["kernels"].get<Strings>(),
              testing::UnorderedElementsAre("DPUCZDX8G", "pp_pipeline_accel"));
  const Json pynq = inspect("pynq-default.xclbin");
  EXPECT_EQ(pynq["uuid"], "5fc9fd7e-642c-4b41-a762-5ee6f5f7ac29");
  EXPECT_EQ(pynq["platform"], "");
  EXPECT_EQ(pynq["kernels"], Json::array());
}

TEST_F(VendorImages, XrtAgrees) {
  for (const char* name :
       {"kv260-smartcam.xclbin", "dpu_RP_0.xclbin", "kv260-benchmark-b4096.xclbin"}) {
    SCOPED_TRACE(name);
    expect_xrt_agrees(folder / name);
  }
}

}  // namespace
}  // namespace davit::test
