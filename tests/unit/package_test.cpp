#include "fpga/package/package.h"

#include <gmock/gmock.h>

#include "daemon/settings.h"
#include "sim/image_builder.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using testing::HasSubstr;

class Packages : public testing::Test {
 protected:
  Packages() { scratch.write("repo/a.xclbin", must(sim::build_image({.design = "vadd"}))); }

  Result<std::vector<fpga::Package>> read(const std::string& rest) const {
    scratch.write("repo/p/firmware.toml",
                  "format = 1\nname = 'p'\nimages = ['../a.xclbin']\n" + rest);
    return fpga::read_packages(scratch / "repo");
  }

  Scratch scratch;
};

TEST_F(Packages, ComeWithTheNewestVersionLast) {
  scratch.write("repo/a/firmware.toml",
                "\xEF\xBB\xBF"
                "format = 1\r\nname = 'p'\r\nversion = '1.10'\r\nimages = ['../a.xclbin']\r\n");
  const auto packages = must(read("version = '1.9'"));
  EXPECT_EQ(packages.at(0).id.version, "1.9");
  EXPECT_EQ(packages.at(1).id.version, "1.10");
  EXPECT_THAT(error_of(read("")), HasSubstr("give each a version of its own"));
}

TEST_F(Packages, MistakesAreNamedWithTheirFile) {
  scratch.write("secret", "x");
  scratch.write("repo/p/big.mem", "version https://git-lfs.github.com/spec/v1\n");
  std::filesystem::create_symlink(scratch / "secret", scratch / "repo/p/link");
  const std::vector<std::pair<const char*, const char*>> cases{
      {"file = []", R"(firmware.toml:4: unknown key "file"; did you mean "files"?)"},
      {"files = ['gone']", "gone: No such file"},
      {"files = ['.']", "is not a file"},
      {"files = ['../../secret']", "lies outside"},
      {"files = ['link']", "lies outside"},
      {"files = ['big.mem']", "git lfs pull"},
      {"[[module]]\nname = 'm'\nsize = 'small'", "module m: the firmware has no small slot"},
      {"slots.small = 2\n[[module]]\nname = 'm'\nsize = 'small'\nimages = ['../a.xclbin']",
       "one image for each of the 2 small slots"},
      {"[[module]]\nname = 'm'\n[[module]]\nname = 'm'", "named twice"}};
  for (const auto& [text, complaint] : cases)
    EXPECT_THAT(error_of(read(text)), HasSubstr(complaint));
}

TEST(ZoneSettings, MistakesAreNamedWithTheirLine) {
  const Scratch scratch;
  const std::vector<std::pair<const char*, const char*>> cases{
      {"auto_flash = true", ":3: zone.auto_flash: list the shells"},
      {"[[zone]]\nname = 'b'", R"(zone "a" has all other nodes)"},
      {"nodes = 'n[1-3]'\n[[zone]]\nname = 'b'\nnodes = 'n3'",
       R"(:6: zone.nodes: n3 is in zone "a" too)"},
      {"flash_accounts = []", "set auto_flash = false"}};
  for (const auto& [text, complaint] : cases) {
    const Path file = scratch.write("m.toml", fmt::format("[[zone]]\nname = 'a'\n{}", text));
    EXPECT_THAT(error_of(manager::load_settings(file)), HasSubstr(complaint));
  }
}

}  // namespace
}  // namespace davit::test
