#include "fpga/formats/image_info.h"
#include "fpga/state/logic_locations.h"
#include "tests/unit/fpga/design.h"

namespace davit::test {
namespace {

class StateMaps : public testing::Test {
 protected:
  Finished run_command_line() const {
    return run_davit({"fw", "state-map", inputs.image, "--cells", inputs.cells, "--ll",
                      inputs.locations, "--windows", inputs.windows, "--out", mapped, "--json"});
  }

  // With `file` changed by `sed_script` for the while.
  std::string error_with(const Path& file, const std::string& sed_script) const {
    const std::string before = must(read_file(file));
    shell(fmt::format("sed -i '{}' {}", sed_script, file.native()));
    std::string error = error_of(fpga::add_state_map(inputs, mapped));
    must(replace_file(file, before));
    return error;
  }

  Scratch scratch;
  sim::Silicon silicon = sim::small_silicon(sim::Generation::ultra_plus, 3);
  fpga::MapInputs inputs = counter_inputs(scratch, silicon);
  Path mapped = scratch / "mapped.xclbin";
};

TEST_F(StateMaps, TheCommandStoresTheMapInAnImageThatIsOtherwiseTheSame) {
  shell("echo 'DSP48E2 - - top/mac' >>" + inputs.cells.native());
  const Finished finished = run_command_line();
  ASSERT_EQ(finished.status, 0) << finished.err;
  const Json json = must(parse_json_object(finished.out));
  EXPECT_EQ(json["bits"], 85 + 32768);
  EXPECT_EQ(json["frames"], 2 + 2 + 32);
  EXPECT_EQ(json["window_bytes"], 64 + 4096);
  EXPECT_THAT(finished.err, AllOf(HasSubstr("1 DSP cell"), HasSubstr("top/mac")));

  EXPECT_EQ(must(fpga::read_image(mapped)).uuid, must(fpga::read_image(inputs.image)).uuid);
  const auto has_map = [](const Path& file) {
    return must(parse_json_object(run_davit({"fw", "inspect", "--json", file}).out))["state_map"];
  };
  EXPECT_EQ(has_map(mapped), true);
  EXPECT_EQ(has_map(inputs.image), false);
  inputs.image = mapped;
  EXPECT_THAT(run_command_line().err, HasSubstr("has a state map already"));
}

TEST_F(StateMaps, FilesFromWindowsGiveTheSameMap) {
  const fpga::StateMap plain = must(fpga::add_state_map(inputs, mapped)).map;
  for (const Path& file : {inputs.cells, inputs.locations, inputs.windows}) {
    shell(R"(sed -i 's/$/\r/; 1s/^/\xef\xbb\xbf/' )" + file.native() + "; truncate -s -2 " +
          file.native());
  }
  EXPECT_TRUE(must(fpga::add_state_map(inputs, mapped)).map == plain);
}

TEST_F(StateMaps, ABadLineOfTheLocationFileIsNamed) {
  for (const auto& [script, message] : std::map<std::string, std::string>{
           {"1s/4/5/", "counter.ll:1: only revisions 3 and 4"},
           {"1d", "counter.ll:2: not a .ll file"},
           {"9s/0x/0y/", "counter.ll:9: expected: Bit"},
           {"9s/SLR1 0/SLR1/", "counter.ll:9: expected: Bit"},
           {"9s/Bit */Bit 99999999999999999999/", "counter.ll:9: expected: Bit"},
           {"9s/Bit */Bit 1/", "counter.ll:9: the offsets do not fit frames of 2976 bits"},
           {"9s/Block=.*//", "counter.ll:9: the line names no Block"},
           {"9s/Bit/Byte/", "counter.ll:9: expected a Bit or Info line"},
           {"9p", "counter.ll:10: an earlier line gives the same bit"},
           {"9d", "counter.cells:7: "},
           {"$d", "has 32767 of the 32768 bits of table_ram/"}}) {
    EXPECT_THAT(error_with(inputs.locations, script), HasSubstr(message));
  }
  EXPECT_FALSE(path_exists(mapped));
}

TEST_F(StateMaps, BadWindowsAndCellsAreNamed) {
  for (const auto& [line, message] : std::map<std::string, std::string>{
           {"0x1FFF 1", "counter.windows:3: the window overlaps that of line 2"},
           {"64 4033", "counter.windows:3: the window overlaps that of line 2"},
           {"63M 1025K",
            "counter.windows:3: the window is out of range: bank0 is 0x0 to 0x3ffffff"},
           {"0xFFFFFFFFFFFFFFFF 2", "counter.windows:3: the window is out of range"},
           {"1M 0", "counter.windows:3: the window is empty"},
           {"1M -1", R"(counter.windows:3: "-1" is not a number)"},
           {"1M", "counter.windows:3: expected an address and a size"},
           {"64 4032 # touches both", "(no error)"}}) {
    EXPECT_THAT(error_with(inputs.windows, "$a" + line), HasSubstr(message));
  }
  EXPECT_THAT(error_with(inputs.windows, "s/^/#/"), HasSubstr("it lists no window"));
  EXPECT_THAT(error_with(inputs.cells, "1d"), HasSubstr("counter.cells:1: expected"));
  EXPECT_THAT(error_with(inputs.cells, "3s/SLICEL.BFF/OUTFF/"),
              HasSubstr("counter.cells:3: a FDRE"));
  EXPECT_THAT(error_with(inputs.cells, "/davit_hold/d"), HasSubstr("needs a davit_clock_gate"));
}

TEST(LogicLocations, RealLinesOfTwoFamiliesAreRead) {
  SKIP_WITHOUT_OUTSIDE_DATA();
  using Kind = fpga::StateCell::Kind;
  const Scratch scratch;
  const auto locate = [&](const char* lines, fpga::Family family,
                          const std::vector<fpga::StateCell>& cells) {
    shell(fmt::format("(echo Revision 4; sed -n {}p {}/fpga/ultrascale-kinds.excerpt.ll) >{}",
                      lines, outside_data().native(), (scratch / "ll").native()));
    Strings found;
    must(fpga::locate_cells(
        scratch / "ll", family, cells, [&](std::size_t cell, const fpga::BitPlace& at) {
          found.push_back(fmt::format("{}: SLR{} {} {:x} {}", cell, at.frame.slr_name,
                                      at.frame.slr_number, at.frame.address, at.bit));
          return Result<>();
        }));
    return found;
  };
  EXPECT_THAT(
      locate("1,3", fpga::Family::ultrascale_plus,
             {{Kind::flip_flop, "SLICE_X53Y0", "AQ"}, {Kind::lut_ram, "SLICE_X118Y249", "F"}}),
      ElementsAre("0: SLR0 1 670c 2", "1: SLR1 0 e403 475"));
  EXPECT_THAT(locate("4,6", fpga::Family::ultrascale, {{Kind::block_ram, "RAMB36_X2Y0", "B"}}),
              ElementsAre("0: SLR0 0 800100 0", "0: SLR0 0 800100 253"));
}

TEST_F(StateMaps, ADamagedMapIsRefused) {
  const Json good =
      must(parse_json_object(state_map_text(must(fpga::add_state_map(inputs, mapped)).map)));
  const auto error_with_member = [&](const char* pointer, const Json& value) {
    Json bad = good;
    bad[Json::json_pointer(pointer)] = value;
    return error_of(fpga::parse_state_map(to_text(bad)));
  };
  EXPECT_THAT(error_with_member("/version", 2), HasSubstr("a later release"));
  EXPECT_THAT(error_with_member("/frames/0/state", std::string(8 * 94, '0')),
              HasSubstr("wrong length"));
  EXPECT_THAT(error_with_member("/frames/0/state", std::string(8 * 93, 'f')),
              HasSubstr("check bits"));
  EXPECT_THAT(error_with_member("/frames/1", good["frames"][0]), HasSubstr("out of order"));
  EXPECT_THAT(error_with_member("/windows/1/address", 63), HasSubstr("overlap"));
  EXPECT_THAT(error_with_member("/hold/bit", 1 << 20), HasSubstr("clock gate"));
  EXPECT_THAT(error_with_member("/probe", 7), HasSubstr("unusable state map"));
}

TEST_F(StateMaps, AnImageThatTheBoardCannotRestoreIsRefusedBeforeAnyCapture) {
  const auto refusal = [&](const sim::Silicon& device, const std::string& settings) {
    must(fpga::add_state_map(inputs, mapped));
    return error_of(fpga::StatePlan::make(
        mapped, must(fpga::read_profile(write_profile(scratch, device, settings)))));
  };
  EXPECT_EQ(refusal(silicon, ""), "(no error)");
  EXPECT_THAT(refusal(silicon, "block_ram = false"), HasSubstr("block RAM"));
  sim::Silicon other = silicon;
  other.dies[0].idcode += 0x100000;
  EXPECT_THAT(refusal(other, ""), HasSubstr("not the part"));
  EXPECT_THAT(refusal(sim::small_silicon(silicon.generation, 1), ""),
              HasSubstr("SLRs are not those"));
  inputs = counter_inputs(scratch, silicon, {.partial = false});
  EXPECT_THAT(refusal(silicon, ""), HasSubstr("from the PCIe bus"));
  inputs = counter_inputs(scratch, silicon, {.grestore = false});
  EXPECT_THAT(refusal(silicon, ""), HasSubstr("see add_grestore"));
}

TEST_F(StateMaps, MistakesInAProfileAreNamed) {
  EXPECT_THAT(
      error_of(fpga::read_profile(write_profile(
          scratch, silicon, "capture = 'icap'\njtag = 'pcie'\npartial_only = false"))),
      AllOf(HasSubstr("profile.toml:4: capture"), HasSubstr("profile.toml:6: partial_only")));
  EXPECT_THAT(error_of(fpga::read_profile(
                  write_profile(scratch, silicon, "", scratch.write("g.json", "{}")))),
              HasSubstr("g.json: not a geometry"));
}

}  // namespace
}  // namespace davit::test
