// Each fuzz target on its seeds and on mutations of them, which are the same in every run.

#include <gtest/gtest.h>

#include <random>

#include "common/log.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

std::string mutated(std::string text, std::mt19937& random) {
  const Strings awkward{std::string(1, '\0'),
                        std::string(4, '\0'),
                        std::string(8, '\xFF'),
                        "\x7F",
                        "\n",
                        "\"",
                        "[",
                        "-1",
                        "99999999999999999999",
                        "\x1b",
                        "=",
                        ",",
                        " "};
  for (auto changes = 1 + random() % 3; changes > 0 && !text.empty(); --changes) {
    const std::size_t at = random() % text.size();
    const std::size_t length = 1 + random() % 16;
    const std::string& word = awkward[random() % awkward.size()];
    const auto kind = random() % 16;
    if (kind == 0) {
      text.resize(at);
    } else if (kind < 3) {
      text.erase(at, length);
    } else if (kind < 5) {
      text.insert(random() % text.size(), text.substr(at, length));
    } else if (kind < 7) {
      text.insert(at, word);
    } else if (kind < 11) {
      text.replace(at, word.size(), word);
    } else {
      text[at] = static_cast<char>(text[at] ^ 1 << random() % 8);
    }
  }
  return text;
}

class Parser : public testing::TestWithParam<Target> {};

TEST_P(Parser, AcceptsItsSeedsAndSurvivesTheirMutations) {
  constexpr std::size_t kMutations = 150;
  log::set_level(log::Level::error);
  const Target& target = GetParam();
  const Strings seeds = target.seeds();
  for (const std::string& seed : seeds) EXPECT_TRUE(target.run(seed)) << printable(seed);

  std::mt19937 random(1);
  int refused = 0;
  for (std::size_t i = 0; i < kMutations; ++i) {
    const std::string input = mutated(seeds.at(i % seeds.size()), random);
    ASSERT_NO_THROW(refused += target.run(input) ? 0 : 1) << percent_encoded(input);
  }
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Parser, testing::ValuesIn(all_targets()),
                         [](const auto& chosen) { return chosen.param.name; });

TEST(ForgedSubmission, ADigestThatAnAgentWouldRefuseIsNeverPinned) {
  const Targets targets = lua_targets();
  const auto is_accepted = [&](char digit) {
    return std::ranges::find(targets, "lua_job", &Target::name)
        ->run(fmt::format("fpga_fw=./a\nfpga_zone=lab\nown_image={}:x_u250_a::/a",
                          std::string(64, digit)));
  };
  EXPECT_TRUE(is_accepted('b'));
  EXPECT_FALSE(is_accepted('B'));
}

}  // namespace
}  // namespace davit::fuzz
