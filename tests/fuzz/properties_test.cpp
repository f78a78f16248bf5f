// What is written can be read. ctest fixes the seed; run by hand, each run draws a new one.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "batch/constraint.h"
#include "batch/gres.h"
#include "batch/request.h"
#include "ckpt/config/settings.h"
#include "ckpt/store/model.h"
#include "common/config.h"
#include "common/json.h"
#include "fpga/formats/image_info.h"
#include "fpga/state/design_lists.h"
#include "ib_qos/opensm_conf.h"
#include "rtc/io/udp.h"
#include "sim/image_builder.h"
#include "tests/fuzz/target.h"
#include "tests/support/intel_images.h"

namespace davit::fuzz {
namespace {

// RapidCheck's templates are slow to compile, so all values are drawn through this one.
int draw(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

std::string draw_text(std::string_view letters) {
  std::string text(draw(1, 12), ' ');
  for (char& c : text) c = letters[draw(0, static_cast<int>(letters.size()) - 1)];
  return text;
}

std::string draw_name() { return "n" + draw_text("abXY019_.-"); }
std::string draw_awkward() { return draw_text("a1 \t\n%;,=:\"'\\[{}]$\x1b\xc3\xff"); }

// As some editor would save these lines.
std::string saved(const Strings& lines) {
  const char* ending = draw(0, 1) == 1 ? "\r\n" : "\n";
  const std::string mark = draw(0, 1) == 1 ? "\xEF\xBB\xBF" : "";
  return mark + join(lines, ending) + (draw(0, 1) == 1 ? ending : "");
}

void always(const std::function<void()>& property) {
  EXPECT_TRUE(rc::check([&] { property(); }));
}

TEST(Property, ADurationReadsAsItIsPrinted) {
  always([] {
    const Duration duration = Duration(draw(0, 30000)) * std::array{1, 1000, 3600000}[draw(0, 2)];
    require(parse_duration(format_duration(duration)) == duration, "it is the same");
  });
}

TEST(Property, BracketsInJsonStringsDoNotCountAsNesting) {
  always([] {
    const int levels = draw(14, 18);
    Json json = printable(draw_awkward());
    for (int i = 0; i < levels; ++i) json = Json::object({{printable(draw_awkward()), json}});
    require(parse_json_object(to_text(json)).has_value() == (levels <= 16), "16 levels pass");
  });
}

TEST(Property, APinCarriesAnyPath) {
  always([] {
    const std::string path = draw_awkward();
    const std::string shell = draw_awkward();
    const int cards = draw(1, 1024);
    const auto request = must(batch::parse_request(
        fmt::format("{} davit:1;cards={};board=b;file={};image={:064};shells={}", draw_awkward(),
                    cards, percent_encoded(path), 0, percent_encoded(shell))));
    require(request && request->file == path && request->shells == Strings{shell} &&
                request->cards == cards,
            "the fields are the same");
  });
}

TEST(Property, MergedGresHasTheCardsAndKeepsTheRest) {
  always([] {
    const std::string board = draw_name();
    const std::string other = fmt::format("gpu:{}:{}", draw_name(), draw(1, 8));
    const int cards = draw(1, 8);
    const int most = draw(1, 8);
    const std::string merged =
        batch::merge_gres("fpga:old:3," + other + "(S:0,1)", {{board, cards}}, {{board, most}});
    require(merged.starts_with(other + ","), "the GPUs stay");
    batch::CardCounts counts = batch::cards_in(merged);
    require(counts[board] == std::min(cards, most), "the count is within the configured one");
    require(counts[board] + counts[""] == most, "the total is the configured one");
  });
}

TEST(Property, AConstraintIsReadFromLeftToRight) {
  always([] {
    const auto term = [](std::string& text, bool& value, const std::string& word, bool holds) {
      const bool either = !text.empty() && draw(0, 1) == 1;
      text += (text.empty() ? "" : either ? "|" : "&") + word;
      value = either ? value || holds : value && holds;
    };
    std::string text;
    bool value = true;
    for (int groups = draw(1, 4); groups > 0; --groups) {
      std::string inner;
      bool inner_value = true;
      for (const char letter : draw_text("yn")) term(inner, inner_value, {letter}, letter == 'y');
      term(text, value, inner.size() == 1 ? inner : "(" + inner + ")", inner_value);
    }
    require(batch::meets(text, [](const std::string& name) { return name == "y"; }) == value,
            "it has the value that it was built with");
  });
}

TEST(Property, FilesReadAlikeHoweverTheyWereSaved) {
  always([] {
    const std::string name = draw_name();
    const int count = draw(1, 1000);
    std::string found;
    must(ConfigTable::load(put("a.toml", saved({fmt::format("name = '{}'", name), "# end"})),
                           [&](ConfigTable& root) { root.read("name", found); }));
    require(found == name, "TOML does");

    const Path gres =
        put("gres.conf", saved({"Name=fpga \\", fmt::format("Type=t Count={}", count)}));
    require(batch::configured_cards(gres, "n1") == batch::CardCounts{{"t", count}},
            "gres.conf does");

    const Path windows = put("windows", saved({fmt::format("{:#x} {}K", count, count), ""}));
    require(must(fpga::read_windows(windows, {{"bank", 0, 1 << 30}})) ==
                std::vector{fpga::Extent{std::uint64_t(count), std::uint64_t(count) << 10}},
            "a list of windows does");

    const Path folder = put(".scrconf", saved({"SCR_JOB_ID = " + name, "#"})).parent_path();
    const ckpt::Config config =
        must(ckpt::make_config(must(ckpt::read_config_files({}, {}, folder)), {}, {}));
    require(must(config.query("SCR_JOB_ID")) == name, "SCR's configuration does");
  });
}

TEST(Property, AnImageNamesWhatItWasBuiltWith) {
  always([] {
    const std::string kernel = draw_name();
    const std::string board = draw_name();
    const auto xclbin = must(fpga::read_image(
        put("image", must(sim::build_image({.design = kernel, .shell = {board, 1}})))));
    require(xclbin.kernels == Strings{kernel} && xclbin.platform.name == board, "an xclbin does");

    const std::string uuid = fmt::format("{:0>32}", draw_text("0123456789abcdef"));
    const auto gbs = must(fpga::read_image(put("image", test::gbs_file(uuid, uuid))));
    require(gbs.uuid == fpga::as_uuid(uuid), "a gbs does");
    const auto aocx = must(fpga::read_image(
        put("image",
            test::aocx_file({{".acl.board", board}, {".acl.rand_hash", uuid}, {kernel, ""}}))));
    require(aocx.uuid == gbs.uuid, "an aocx does");
  });
}

TEST(Property, NoImageThatIsCutShortIsAccepted) {
  Strings images = bit_files();
  images.push_back(must(sim::build_image({.design = "vadd"})));
  images.push_back(test::aocx_file({{".acl.board", "a10"}}));
  always([&] {
    const std::string& image = images.at(draw(0, static_cast<int>(images.size()) - 1));
    const std::string cut = image.substr(0, draw(0, static_cast<int>(image.size()) - 1));
    require(!fpga::read_image(put("image", cut)), "it is refused");
  });
}

TEST(Property, ConfigurationPacketsAreFoundAsTheyWereWritten) {
  always([] {
    std::vector<std::uint64_t> sizes;
    fpga::PacketWriter packets;
    packets.sync();
    for (int count = draw(0, 4); count > 0; --count) {
      // A packet of more than 2,047 words has another header.
      const fpga::Words words(draw(0, 1) * 2040 + draw(1, 16), draw(0, 1) * fpga::kSyncWord);
      packets.idle(draw(0, 2)).write(fpga::Register::fdri, words);
      sizes.push_back(4 * words.size());
    }
    const auto file =
        must(fpga::ImageFile::open(put("packets", packets.command(fpga::Opcode::desync).bytes())));
    std::vector<std::uint64_t> found;
    must(walk_packets(file, file.whole(), [&](const fpga::Packet& packet) {
      if (packet.target == fpga::Register::fdri) found.push_back(packet.payload.size);
      return Result<>();
    }));
    require(found == sizes, "they have the same sizes");
  });
}

TEST(Property, OpensmsTablesReadAsTheyAreWritten) {
  always([] {
    ib::Tables tables{.high_limit = draw(0, 255)};
    for (std::uint8_t& lane : tables.sl2vl) lane = static_cast<std::uint8_t>(draw(0, 15));
    for (ib::Arbitration* table : {&tables.high, &tables.low}) {
      table->resize(draw(1, 64));
      for (auto& entry : *table) entry = {std::uint8_t(draw(0, 14)), std::uint8_t(draw(0, 255))};
    }
    ib::TableKeys keys;
    set_keys(keys, {}, tables);
    const std::string text = must(ib::with_table_keys(draw_awkward(), keys));
    require(ib::tables_of(ib::parse_opensm_conf(text).keys)[ib::PortKind::router] == tables,
            "they are the same");
  });
}

TEST(Property, ACheckpointsRecordComesBackWholeOrNotAtAll) {
  always([] {
    ckpt::Record record{{.name = draw_awkward(), .ranks = draw(1, 1000)}};
    for (int files = draw(0, 3); files > 0; --files) record.part.files.push_back({draw_awkward()});
    std::string bytes = to_bytes(record);
    require(to_bytes(must(ckpt::from_bytes<ckpt::Record>(bytes))) == bytes, "it is the same");
    char& changed = bytes[draw(0, static_cast<int>(bytes.size()) - 1)];
    changed = static_cast<char>(changed ^ draw(1, 255));
    require(!ckpt::from_bytes<ckpt::Record>(bytes), "a changed byte is seen");
  });
}

TEST(Property, AFrameAssemblesFromPacketsOfAnySizeInAnyOrder) {
  always([] {
    const rtc::FrameShape shape{std::uint32_t(draw(1, 20)), std::uint32_t(draw(1, 8)), 2};
    std::string frame;
    Strings packets;
    while (frame.size() < shape.bytes()) {
      const rtc::PacketHeader header{.value_bytes = 2,
                                     .first = std::uint32_t(frame.size() / 2),
                                     .total = std::uint32_t(shape.values())};
      const std::string values(std::min<std::size_t>(2 * draw(1, 70), shape.bytes() - frame.size()),
                               static_cast<char>(draw(1, 127)));
      frame += values;
      packets.insert(packets.begin() + draw(0, static_cast<int>(packets.size())), draw(1, 2),
                     test::plain_bytes(header) + values);
    }
    std::vector<std::byte> memory(rtc::Ring::bytes_for(shape));
    const rtc::Ring ring(memory.data(), shape);
    rtc::PacketCounts counts;
    rtc::Assembler assembler(ring, counts);
    for (const auto& packet : packets) assembler.accept(std::as_bytes(std::span(packet)), {}, {});
    require(ring.progress(0).rows == static_cast<int>(shape.height), "all rows are published");
    require(std::memcmp(ring.values(0), frame.data(), frame.size()) == 0,
            "the values are the same");
  });
}

}  // namespace
}  // namespace davit::fuzz
