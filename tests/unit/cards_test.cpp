#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/fpga/images/catalog.h"
#include "fpga/allocation.h"
#include "fpga/drivers/unclaimed.h"
#include "fpga/drivers/xrt/driver.h"
#include "fpga/holders.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using fpga::CardAction;
using testing::ElementsAre;

const fpga::Shell kU250{"xilinx_u250_xdma_201830_2"};

fpga::Image image_named(const std::string& name) {
  return {.firmware = {name, "1"}, .digest = name, .platform = {kU250.name}};
}

std::vector<fpga::Card> free_cards(int count) {
  std::vector<fpga::Card> cards(
      count, {.shell = kU250, .scrubbed = true, .holders_checked = true, .ready = true});
  for (int i = 0; i < count; ++i) cards[i].index = i;
  return cards;
}

TEST(Allocation, PrefersTheImageThenAnEmptyCardThenTheLeastRecentlyUsed) {
  auto cards = free_cards(5);
  cards[0].image = cards[1].image = image_named("other");
  cards[0].last_used = from_unix_ms(2);
  cards[1].last_used = from_unix_ms(1);
  cards[3].image = cards[4].image = image_named("vadd");
  cards[3].scrubbed = false;
  EXPECT_THAT(choose_cards(cards, "u250", {.image = image_named("vadd")}, 9),
              ElementsAre(4, 3, 2, 1, 0));
}

TEST(Allocation, PassesOverCardsThatAreTakenOutOfServiceOrDoNotFit) {
  auto cards = free_cards(7);
  cards[0].lease.emplace();
  cards[1].fault = "broken";
  cards[2].drain = "fan";
  cards[3].holder = "process 1";
  cards[4].shell.name = "xilinx_u250_qdma_201920_1";
  cards[5].shell.name = "xilinx_u280_xdma_201920_3";
  EXPECT_THAT(choose_cards(cards, "u250", {.image = image_named("vadd")}, 9), ElementsAre(6));
  EXPECT_THAT(choose_cards(cards, "u250", {}, 9), ElementsAre(4, 6));
}

TEST(Chores, NoneTouchesACardThatAJobHasWhateverElseIsDue) {
  fpga::Card card{.fault = "broken", .order = fpga::Order{.id = 1}, .ready = true};
  for (const auto phase : {fpga::Lease::Phase::ready, fpga::Lease::Phase::granted}) {
    card.lease = {.phase = phase};
    EXPECT_EQ(next_action(card, {true, true}), CardAction::none);
  }
}

TEST(Chores, ComeInTheOrderThatKeepsACardSafe) {
  fpga::Card card{
      .lease = fpga::Lease(), .fault = "broken", .order = fpga::Order{.id = 1}, .ready = true};
  const auto next = [&] { return next_action(card, {true, true}); };
  EXPECT_EQ(next(), CardAction::evict_holders);
  card.holders_checked = true;
  EXPECT_EQ(next(), CardAction::run_order);
  card.last_order.id = 1;
  EXPECT_EQ(next(), CardAction::recheck);
  card.fault.clear();
  EXPECT_EQ(next(), CardAction::prepare_lease);
  card.lease.reset();
  EXPECT_EQ(next(), CardAction::scrub);
  card.drain = "the administrator is working on it";
  EXPECT_EQ(next(), CardAction::none);
}

TEST(Chores, AJobWaitsWhileItsCardRecoversAndTheCardStaysInService) {
  fpga::Card card{.lease = fpga::Lease(), .recovery = fpga::Recovery::wait};
  EXPECT_TRUE(card.in_service());
  EXPECT_EQ(next_action(card, {}), CardAction::none);
  card.recovery = fpga::Recovery::reset;
  EXPECT_EQ(next_action(card, {}), CardAction::evict_holders);
  card.holders_checked = true;
  EXPECT_EQ(next_action(card, {}), CardAction::recover);
  card.fault = "a reset failed";
  EXPECT_EQ(next_action(card, {}), CardAction::none);
  EXPECT_EQ(next_action(card, {.recheck = true}), CardAction::recover);
}

TEST(Offer, CountsWhatSlurmMayHandOutAndNamesWhatRunsAndIsLoaded) {
  const std::vector<agent::CatalogEntry> catalog{{{"vadd", "1"}, "vadd", {kU250.name}},
                                                 {{"fft", "1"}, "fft", {"other"}}};
  auto cards = free_cards(3);
  cards[0].image = image_named("vadd");
  cards[1].fault = cards[2].fault = "broken";
  cards[2].lease = {.phase = fpga::Lease::Phase::granted};
  EXPECT_EQ(offer_of(cards, catalog),
            (batch::Offer{{"davit_can_vadd@1", "davit_fw_vadd@1"}, {{"u250", 2}}}));
  cards[0].drain = "fan";
  cards[2].lease.reset();
  EXPECT_EQ(offer_of(cards, catalog), (batch::Offer{{"davit_can_vadd@1"}, {}}));
  cards[0].shell.name = "xilinx_u250_qdma_201920_1";
  EXPECT_EQ(offer_of(cards, catalog), batch::Offer());
}

TEST(Offer, ALeasedCardSoonStopsAttractingJobs) {
  const std::vector<agent::CatalogEntry> catalog{{{"vadd", "1"}, "vadd", {kU250.name}}};
  auto cards = free_cards(1);
  cards[0].image = image_named("vadd");
  cards[0].lease = {.phase = fpga::Lease::Phase::granted};
  const auto preferred_after = [&](Duration time) {
    return offer_of(cards, catalog, cards[0].last_used + time).features.contains("davit_fw_vadd@1");
  };
  EXPECT_TRUE(preferred_after(1s));
  EXPECT_FALSE(preferred_after(agent::kPreferenceGrace));
}

TEST(Shell, NamesItsBoardSoThatSlurmTakesItAsAType) {
  EXPECT_EQ(fpga::Shell{"xilinx_U55C_gen3x16_xdma_base_3"}.board(), "u55c");
  EXPECT_EQ(fpga::Shell{"xilinx:aws-vu9p-f1:4ddr-xpr-2pr:4.0"}.board(), "awsvu9pf1");
  EXPECT_EQ(fpga::Shell{"bittware_250soc_base"}.board(), "board250soc");
}

TEST(PciAddress, TakesLspcisSpellingToo) {
  EXPECT_EQ(must(fpga::PciAddress::parse("3B:00.1")).text(), "0000:3b:00.1");
  for (const char* text : {"", "3b:00", "3b:00:1", "3b:20.1", "3b:00.8", "new_id"})
    EXPECT_FALSE(fpga::PciAddress::parse(text)) << text;
}

TEST(XrtDriver, ReadsASparseSysfsAndPassesOverWhatIsNoCard) {
  const Scratch root;
  const Path card = "bus/pci/drivers/xocl/0000:3b:00.1";
  root.write("bus/pci/drivers/xocl/new_id", "");
  root.write("bus/pci/drivers/xocl/0000:3b:00.0/mgmt_pf", "");
  root.write(card / "user_pf", "");
  root.write(card / "ready", "0x0\n");
  root.write(card / "rom.u.17825792/VBNV", kU250.name + "\n");
  root.write(card / "xclbinuuid", "0 D0AF154E-769f-dc2d-8555-420ae4a7919b\n");
  root.write(card / "xmc.u.18874368/xmc_power", "31700000\n");
  fpga::XrtDriver driver({.sysfs = root.path(), .dev = root / "dev"});

  const auto found = driver.discover();
  ASSERT_EQ(found.size(), 1);
  const fpga::Reading reading = must(driver.read(found[0]));
  EXPECT_EQ(reading.shell, kU250);
  EXPECT_EQ(reading.uuid, "d0af154e-769f-dc2d-8555-420ae4a7919b");
  EXPECT_EQ(reading.sensors, (fpga::Sensors{std::nullopt, 31.7}));
  EXPECT_EQ(reading.trouble, "the card is not ready");
}

class Xocl : public testing::Test {
 protected:
  void SetUp() override {
    set("user_pf", "");
    set("ready", "0x1\n");
    set("dev_offline", "0\n");
    set("rom.u.0/VBNV", kU250.name);
    set("drm/renderD128/dev", "");
    root.write("bus/pci/devices/0000:3b:00.0/mgmt_pf", "");
    must(make_folder(root / "dev/dri"));
    std::filesystem::create_symlink("/dev/full", root / "dev/dri/renderD128");
  }
  Path set(const char* name, std::string_view text) const {
    return root.write(Path("bus/pci/drivers/xocl/0000:3b:00.1") / name, text);
  }
  fpga::Reading read() { return must(driver.read(driver.discover().at(0))); }

  Scratch root;
  fpga::XrtDriver driver{{.helper = "true", .sysfs = root.path(), .dev = root / "dev"}};
};

TEST_F(Xocl, WhatAJobLeavesBehindNeedsAResetButALatchedTripDoesNot) {
  set("firewall.u.0/detected_status", "4\n");
  set("kds_custat_raw", "0,0,vadd:vadd_1,0x1800000,0x4,7\n");
  EXPECT_EQ(read().trouble, "");
  // As release 2.25 writes it, and as 2.13 does.
  for (const char* unit :
       {"0,0,vadd:vadd_1,0x1800000,0x1,7\n", "0,vadd:vadd_1,0x1800000,0x1,7\n"}) {
    set("kds_custat_raw", unit);
    EXPECT_EQ(read().recovery, fpga::Recovery::reset) << unit;
  }
  set("kds_custat_raw", "");
  set("device_bad_state", "1\n");
  EXPECT_EQ(read().recovery, fpga::Recovery::reset);
}

TEST_F(Xocl, ACardWhoseAttributesAreGoneIsBeingReset) {
  remove_file(set("ready", ""));
  remove_file(set("dev_offline", ""));
  EXPECT_EQ(read().recovery, fpga::Recovery::wait);
}

TEST_F(Xocl, ABaseWithoutAnInstalledSecondStageSaysSo) {
  set("interface_uuids", "b1\n");
  root.write("bus/pci/devices/0000:3b:00.0/logic_uuids", "25\n");
  EXPECT_THAT(read().trouble, testing::HasSubstr("install the package of a second stage"));
  set("dma.xdma.u.1/channel_stat_raw", "");
  EXPECT_EQ(read().trouble, "");
}

TEST_F(Xocl, AVersalCardHasItsSensorsElsewhere) {
  set("hwmon_sdm.u.1/temp_sensors_raw",
      "PCB,41,40,45,1,0\ndevice,635,60,70,1,-1\nqsfp,255,0,0,0,0\n");
  set("hwmon/hwmon3/power1_label", "Total Power\n");
  set("hwmon/hwmon3/power1_input", "31500\n");
  set("hwmon/hwmon3/power1_unitm", "-3\n");
  EXPECT_EQ(read().sensors, (fpga::Sensors{63.5, 31.5}));
}

TEST(UnclaimedFpgas, AreNamedOnceForEachCardWithWhatTheyNeed) {
  const Scratch root;
  const auto add = [&](const char* address, const char* vendor, const char* device,
                       const Path& driver) {
    const Path folder = Path("bus/pci/devices") / address;
    root.write(folder / "vendor", vendor);
    root.write(folder / "device", device);
    if (!driver.empty()) std::filesystem::create_symlink(".." / driver, root / folder / "driver");
  };
  add("0000:01:00.0", "0x10ee", "0x50b4", "ami");
  add("0000:01:00.1", "0x10ee", "0x50b5", "");
  add("0000:02:00.0", "0x8086", "0x09c4", "intel-fpga-pci");
  add("0000:03:00.0", "0x10ee", "0x5000", "");
  add("0000:04:00.0", "0x8086", "0x0b2b", "dfl-pci");
  add("0000:05:00.0", "0x8086", "0x1572", "");
  Strings found;
  for (const auto& one : fpga::unclaimed_fpgas(root.path(), {"0000:04:00.0"})) {
    found.push_back(one.description + ": " + one.need);
  }
  EXPECT_THAT(found, ElementsAre(testing::ContainsRegex("V80 0000:01:00.0 .* ami.*drivers.command"),
                                 testing::ContainsRegex("Arria 10 .*intel-fpga-pci.*dfl-pci"),
                                 testing::ContainsRegex("no driver .*03:00.0.*modprobe")));
}

TEST(Holders, AProcessThatHasSinceGotAHoldersIdIsNotKilled) {
  const Scratch scratch;
  const Fd file = must(open_file(scratch.write("card", "x"), O_RDONLY));
  struct stat status{};
  ::fstat(file.get(), &status);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(::pause());
  const auto is_the_card = [&](const struct statx& held) { return held.stx_ino == status.st_ino; };
  EXPECT_FALSE(fpga::kill_holder({child, ::getuid()}, [](const struct statx&) { return false; }));
  EXPECT_FALSE(fpga::kill_holder({child, ::getuid() + 1}, is_the_card));
  EXPECT_EQ(::waitpid(child, nullptr, WNOHANG), 0);
  ASSERT_TRUE(fpga::kill_holder({child, ::getuid()}, is_the_card));
  int ending = 0;
  ::waitpid(child, &ending, 0);
  EXPECT_EQ(WTERMSIG(ending), SIGKILL);
}

TEST(Holders, AreFoundByDescriptorAndByMappingAlone) {
  const Scratch scratch;
  const Path file = scratch.write("card", "x");
  struct stat status{};
  ::stat(file.c_str(), &status);
  const auto holds = [&] {
    const auto holders =
        fpga::find_holders([&](const struct statx& held) { return held.stx_ino == status.st_ino; });
    return std::ranges::count(holders, ::getpid(), &fpga::Holder::pid) == 1;
  };
  EXPECT_FALSE(holds());
  Fd fd = must(open_file(file, O_RDWR));
  EXPECT_TRUE(holds());
  void* mapping = ::mmap(nullptr, 4096, PROT_READ, MAP_SHARED, fd.get(), 0);
  fd = Fd();
  EXPECT_EQ(holds(), ::geteuid() == 0);  // Only root may look at mappings.
  ::munmap(mapping, 4096);
  EXPECT_FALSE(holds());
}

}  // namespace
}  // namespace davit::test
