#include "fpga/drivers/drivers.h"

#include "fpga/drivers/aocl_output.h"
#include "fpga/drivers/xrt/driver.h"
#include "fpga/formats/image_info.h"
#include "tests/unit/fpga/support.h"

namespace davit::test {
namespace {

using fpga::Wipe;

fpga::PciAddress bdf(const char* text) { return must(fpga::PciAddress::parse(text)); }

class Drivers : public testing::Test {
 protected:
  Result<fpga::DriverSettings> read_settings(const std::string& toml) const {
    fpga::DriverSettings settings;
    TRY(ConfigTable::load(scratch.write("agent.toml", toml), [&](ConfigTable& root) {
      fpga::read_drivers(root.table("drivers"), settings);
    }));
    return settings;
  }

  void configure(const std::string& toml) {
    driver = fpga::route_drivers(
        must(read_settings(toml)),
        std::make_unique<fpga::XrtDriver>(fpga::XrtDriver::Places{.sysfs = scratch / "sys"}),
        {scratch / "scratch", scratch / "sys", scratch / "dev"});
  }

  // The keys for a simulated tool, and a wipe that leaves a trace.
  std::string tool_keys(const std::string& name) const {
    return fmt::format(
        "enabled = true\nprogram = '{}'\nenvironment = ['SIM_FOLDER={}']\n"
        "wipe = ['sh', '-c', 'echo $0 >>$SIM_FOLDER/wiped']\n",
        (source_dir() / "sim/fpga" / name).native(), scratch.path().native());
  }

  // Making a device takes root, so a link to a harmless one stands in.
  void add_device(const std::string& name, const char* target = "/dev/full") const {
    must(make_folder(scratch / "dev"));
    remove_file(scratch / "dev" / name);
    std::filesystem::create_symlink(target, scratch / "dev" / name);
  }

  std::string text_of(const char* name) const { return read_file(scratch / name).value_or(""); }
  std::string uuid_on(const fpga::PciAddress& card) const { return must(driver->read(card)).uuid; }

  Scratch scratch;
  std::unique_ptr<fpga::Driver> driver;
};

TEST_F(Drivers, MistakesInTheTablesAreNamedWithTheirLines) {
  EXPECT_THAT(
      error_of(read_settings(R"([drivers.dfl]
enabled = true
[[drivers.jtag]]
card = "01:00.0"
xvc = "cable"
part = "ep4ce22"
wipe = []
[[drivers.command]]
command = []
cards = ["0000:01:00.0"]
)")),
      AllOf(HasSubstr(":1: drivers.dfl.wipe: this key is required"),
            HasSubstr(":5: drivers.jtag.xvc"), HasSubstr(":6: drivers.jtag.part"),
            HasSubstr(":9: drivers.command.command"),
            HasSubstr(":10: drivers.command.cards: card 0000:01:00.0 is given to a driver twice")));
  EXPECT_EQ(must(read_settings("[drivers.aocl]\nboard = 'x'\nwipe = []")), fpga::DriverSettings());
}

TEST_F(Drivers, ASiteCommandGetsItsCardsAndXrtTheRest) {
  for (const char* card : {"0000:01:00.1", "0000:02:00.1"}) {
    scratch.write(Path("sys/bus/pci/drivers/xocl") / card / "user_pf", "");
    scratch.write(Path("sys/bus/pci/drivers/xocl") / card / "rom.0/VBNV", "xilinx_u250_1");
  }
  configure(fmt::format("[[drivers.command]]\ncommand = ['{}', '{}']\ncards = ['02:00.1']",
                        (source_dir() / "sim/fpga/site-driver").native(), scratch.path().native()));
  const fpga::PciAddress card = bdf("02:00.1");
  scratch.write("0000:02:00.1.json",
                R"({"shell": "acme_x1_2", "uuid": "AB", "celsius": 40, "watts": null,
                    "devices": ["/dev/nul?"], "flashed": "acme_x1_3"})");
  EXPECT_THAT(driver->discover(), ElementsAre(bdf("01:00.1"), card));
  EXPECT_EQ(must(driver->read(bdf("01:00.1"))).shell.name, "xilinx_u250_1");
  EXPECT_THAT(error_of(driver->read(bdf("09:00.1"))), HasSubstr("vanished"));
  const fpga::Reading reading = must(driver->read(card));
  EXPECT_EQ(reading.shell.board(), "x1");
  EXPECT_EQ(reading.uuid, "ab");
  EXPECT_EQ(reading.sensors, (fpga::Sensors{40, {}}));
  EXPECT_EQ(reading.flashed, "acme_x1_3");
  EXPECT_THAT(reading.devices, ElementsAre(DeviceFile{"/dev/null", 1, 3}));

  scratch.write("log", "");
  must(driver->load(card, "/bin/sh", Wipe::yes, soon()));
  must(driver->load_slot(card, "/bin/sh", soon()));
  must(driver->flash(card, "acme_x1_3", soon()));
  must(driver->reset(card, soon()));
  EXPECT_EQ(text_of("log"),
            "load 0000:02:00.1 /bin/sh\nwipe 0000:02:00.1 \nload-slot 0000:02:00.1 /bin/sh\n"
            "flash 0000:02:00.1 acme_x1_3\nreset 0000:02:00.1 \n");
  EXPECT_EQ(error_of(driver->load(card, "/absent", Wipe::no, soon())),
            "site-driver failed: cannot read /absent");
  for (const char* answer : {"ready", "{}", R"({"shell": 7})"}) {
    scratch.write("0000:02:00.1.json", answer);
    EXPECT_THAT(error_of(driver->read(card)), HasSubstr("the answer of"));
  }
}

class Dfl : public Drivers {
 protected:
  void SetUp() override { SKIP_WITHOUT_OUTSIDE_DATA(); }
  void unpack(const char* board) {
    shell(fmt::format("tar xzf {}/fpga/mock_sys_dfl_{}_nlb0.tar.gz --strip-components=1 -C {}",
                      outside_data().native(), board, scratch.path().native()));
    add_device("dfl-port.0");
    configure("[drivers.dfl]\n" + tool_keys("fpgaconf"));
  }
};

TEST_F(Dfl, AD5005IsReadFromItsTreeAndProgrammed) {
  unpack("d5005");
  const fpga::PciAddress card = bdf("05:00.0");
  ASSERT_THAT(driver->discover(), ElementsAre(card));
  const fpga::Reading reading = must(driver->read(card));
  const std::string interface = "9346116d-a52d-5ca8-b06a-a9a389ef7c8d";
  EXPECT_EQ(reading.shell, (fpga::Shell{"intel_d5005_0x202000200000237", {interface}}));
  EXPECT_EQ(reading.uuid, "f7df405c-bd7a-cf72-22f1-44b0b93acd18");
  EXPECT_EQ(reading.trouble, "");
  EXPECT_GT(reading.sensors.celsius, 22);  // Which is the inlet's.

  const std::string wanted = "11111111-2222-3333-4444-555555555555";
  const Path image = scratch.write("image", gbs_file(interface, wanted));
  scratch.write("fault", "lies");
  must(driver->load(card, image, Wipe::no, soon()));
  EXPECT_EQ(uuid_on(card), reading.uuid);
  scratch.write("fault", "fails");
  EXPECT_THAT(error_of(driver->load(card, image, Wipe::yes, soon())),
              HasSubstr("reconfiguration error"));
  scratch.write("fault", "");
  must(driver->load(card, image, Wipe::yes, soon()));
  EXPECT_EQ(uuid_on(card), wanted);
  EXPECT_EQ(text_of("wiped"), "0000:05:00.0\n");

  const Path foreign = outside_data() / "fpga/nlb0-header-only.gbs";
  EXPECT_THAT(error_of(driver->load(card, foreign, Wipe::no, soon())),
              HasSubstr("built for 69528db6"));
  shell("cd " + scratch.path().native() +
        "; echo 0x40 | tee sys/class/*/region0/*fme.0/errors/catfatal_errors");
  EXPECT_EQ(must(driver->read(card)).trouble, "the card reports fatal errors 0x40");
  remove_file(scratch / "sys/bus/pci/devices/0000:05:00.0");
  EXPECT_THAT(error_of(driver->read(card)), HasSubstr("vanished"));
}

TEST_F(Dfl, AnN6000IsOneCardThatCannotBeReadBack) {
  unpack("n6000_sku0");
  ASSERT_THAT(driver->discover(), ElementsAre(bdf("01:00.0")));
  const fpga::Reading reading = must(driver->read(bdf("01:00.0")));
  EXPECT_EQ(reading.shell.board(), "n6000");
  EXPECT_THAT(reading.shell.interface_uuids, ElementsAre("98b4d5bc-98ba-5f4b-98d9-a2841ccf11b0"));
  EXPECT_NEAR(reading.sensors.watts.value_or(0), 50.909, 1e-6);
  EXPECT_GE(reading.sensors.celsius, 50);
  EXPECT_THAT(reading.trouble, HasSubstr("virtual functions"));
}

TEST(AoclOutput, Release17GivesItsKnownAnswer) {
  SKIP_WITHOUT_OUTSIDE_DATA();
  const auto devices =
      fpga::parse_aocl_diagnose(must(read_file(outside_data() / "fpga/aocl-diagnose-17.0.txt")));
  ASSERT_EQ(devices.size(), 1);
  EXPECT_EQ(devices[0].name, "acl0");
  EXPECT_EQ(devices[0].physical_name, "aclnalla_pcie0");
  EXPECT_EQ(devices[0].status, "Passed");
  EXPECT_EQ(devices[0].address, bdf("02:00.0"));
  EXPECT_EQ(devices[0].sensors, (fpga::Sensors{54.4, 31.7}));
}

class Aocl : public Drivers {
 protected:
  void SetUp() override {
    for (const char* name : {"0000:29:00.0", "0000:3b:00.0"}) {
      scratch.write(Path("sys/bus/pci/devices") / name / "vendor", "");
    }
    add_device("pac_1");
    add_device("pac_2");
    scratch.write("diagnose", entry(0, "pac_1 Passed", "29") + entry(1, "pac_2 Passed", "3b"));
    configure("[drivers.aocl]\nboard = 'pac_s10'\n" + tool_keys("aocl"));
    ASSERT_THAT(driver->discover(), ElementsAre(bdf("29:00.0"), card));
  }

  // In the layout of later releases.
  static std::string entry(int number, const char* status, const char* bus) {
    return fmt::format(
        "-----\nDevice Name:\nacl{}\n\nPhysical Dev Name   Status   Information\n\n"
        "{}   A platform\n      PCIe {}:00.0\n\nDIAGNOSTIC_PASSED\n",
        number, status, bus);
  }
  Result<> load(Instant deadline = soon()) {
    return driver->load(card, image, Wipe::yes, deadline);
  }

  fpga::PciAddress card = bdf("3b:00.0");
  Path image = scratch.write("image", aocx_file({{".acl.board", "pac_s10"}}));
};

TEST_F(Aocl, ALoadGoesToTheBoardsPresentName) {
  EXPECT_EQ(uuid_on(card), "");
  must(load());
  EXPECT_EQ(uuid_on(card), must(fpga::read_image(image)).uuid);
  EXPECT_EQ(must(driver->read(card)).shell.board(), "pacs10");
  scratch.write("diagnose", entry(0, "pac_2 Passed", "3b"));
  must(load());
  EXPECT_EQ(text_of("log"), fmt::format("acl1 {0}\nacl0 {0}\n", image.native()));
  EXPECT_EQ(text_of("wiped"), "0000:3b:00.0\n0000:3b:00.0\n");
  EXPECT_THAT(must(driver->read(bdf("29:00.0"))).trouble, HasSubstr("no longer lists"));
  must(driver->reset(card, soon()));
  EXPECT_EQ(uuid_on(card), "");
}

TEST_F(Aocl, NeitherItsStatusNorItsLastLineIsBelieved) {
  must(load());
  scratch.write("fault", "lies");
  EXPECT_THAT(error_of(load()), HasSubstr("unable to reprogram"));
  EXPECT_EQ(uuid_on(card), "");
  scratch.write("fault", "hangs");
  EXPECT_EQ(load(now() + 300ms).error().kind, ErrorKind::timeout);
  scratch.write("fault", "breaks");
  EXPECT_EQ(error_of(load()), "the card fails aocl diagnose");
  scratch.write("fault", "");
  scratch.write("diagnose", entry(0, "pac_2 Uninitialized", "3b"));
  EXPECT_THAT(error_of(load()), HasSubstr("uninitialized"));
  image = scratch.write("other", aocx_file({{".acl.board", "pac_a10"}}));
  EXPECT_THAT(error_of(load()), HasSubstr("built for aocl:pac-a10"));
}

// With the real openFPGALoader, and a real bitstream whose frames the small device mostly ignores.
class Jtag : public Drivers {
 protected:
  void plug_in(std::uint32_t idcode, const std::string& keys = "") {
    silicon.part = "7a35tcpg236";
    silicon.dies[0].idcode = idcode;
    board = Board::make(silicon);
    configure(fmt::format(
        "[[drivers.jtag]]\ncard = '01:00.0'\nxvc = '{}'\npart = 'xc7a35tcpg236-1'\nwipe = []\n{}",
        board->cable->address(), keys));
  }
  Result<> load() { return driver->load(card, image, Wipe::yes, soon()); }

  static constexpr std::uint32_t kArtix35 = 0x0362d093;
  sim::Silicon silicon = sim::small_silicon(sim::Generation::seven, 1);
  fpga::PciAddress card = bdf("01:00.0");
  Path image = debian_bitstream(scratch, "xc7a35tcpg236");
  std::unique_ptr<Board> board;
};

TEST_F(Jtag, OpenFpgaLoaderProgramsTheCard) {
  plug_in(kArtix35);
  EXPECT_EQ(uuid_on(card), "");
  must(load());
  EXPECT_TRUE(board->fabric->done());
  EXPECT_EQ(uuid_on(card), must(fpga::read_image(image)).uuid);
  must(driver->reset(card, soon()));
  EXPECT_FALSE(board->fabric->done());
  EXPECT_EQ(uuid_on(card), "");
}

TEST_F(Jtag, ABitstreamForTheWrongPartIsCaught) {
  plug_in(0x0362c093);  // An xc7a50t, whatever the configuration says.
  EXPECT_THAT(error_of(load()), HasSubstr("the bitstream is for another part"));
  // The tool alone takes it for a success.
  const fpga::XvcAddress cable = must(fpga::XvcAddress::parse(board->cable->address()));
  shell(fmt::format("openFPGALoader -c xvc-client --ip {} --port {} {}", cable.host, cable.port,
                    image.native()));
  EXPECT_THAT(error_of(fpga::check_started(*must(board->open_port(soon())))),
              HasSubstr("another part"));
  image = debian_bitstream(scratch, "xc7a35tcsg324");
  EXPECT_THAT(error_of(load()), HasSubstr("built for xc7a35tcsg324"));
}

TEST_F(Jtag, AToolThatDoesNothingIsCaughtThoughTheOldDesignRan) {
  plug_in(kArtix35, "program = 'true'");
  must(board->load(image, soon()));
  ASSERT_TRUE(board->fabric->done());
  EXPECT_THAT(error_of(load()), HasSubstr("DONE is low"));
}

TEST_F(Jtag, ABadCableIsCaught) {
  plug_in(kArtix35);
  board->cable->inject(sim::XvcServer::Fault::garble, 1'000'000);
  EXPECT_THAT(error_of(load()), HasSubstr("did not start"));
  must(load());
  board->cable->inject(sim::XvcServer::Fault::dead);
  EXPECT_THAT(must(driver->read(card)).trouble, HasSubstr("XVC server 127.0.0.1:"));
  board->cable->inject(sim::XvcServer::Fault::none);
  EXPECT_EQ(uuid_on(card), "");
}

TEST_F(Jtag, APartialBitstreamGoesIntoTheRunningImage) {
  plug_in(kArtix35);
  const Path partial = scratch.write("partial.bit", sim::counter_files(silicon).bit);
  EXPECT_THAT(error_of(driver->load(card, partial, Wipe::no, soon())), HasSubstr("partial"));
  EXPECT_THAT(error_of(driver->load_slot(card, partial, soon())), HasSubstr("holds no image"));
  must(load());
  EXPECT_THAT(error_of(driver->load_slot(card, image, soon())), HasSubstr("not a partial"));
  must(driver->load_slot(card, partial, soon()));
  EXPECT_TRUE(board->run(1));
  EXPECT_EQ(uuid_on(card), must(fpga::read_image(image)).uuid);
}

}  // namespace
}  // namespace davit::test
