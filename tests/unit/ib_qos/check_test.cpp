#include <gmock/gmock.h>

#include <random>

#include "common/os/subprocess.h"
#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Strings said_of(const std::string& text, ib::Severity severity = ib::Severity::error) {
  Strings said;
  for (const auto& finding : ib::explain_opensm_conf(text, {}).findings) {
    if (finding.severity == severity) said.push_back(finding.code + ": " + finding.message);
  }
  return said;
}

TEST(Check, FindsWhatIsWrongWithThePapersTunedTables) {
  const std::string text = "qos TRUE\n" + paper_tuned_tables();
  EXPECT_THAT(said_of(text), ElementsAre(HasSubstr("starved: on adapters, SL 3-7,11-15 would"),
                                         HasSubstr("stray_priority: on adapters, SL 8 would")));
  const Strings warnings = said_of(text, ib::Severity::warning);
  EXPECT_THAT(warnings, Contains(HasSubstr("one_sided: switch ports keep")));
  EXPECT_THAT(warnings, Contains(HasSubstr("sl0_priority")));
  EXPECT_THAT(warnings, Contains(HasSubstr("no_effect: qos_ca_max_vls")));
  EXPECT_THAT(said_of("qos TRUE\n" + paper_plain_tables()), IsEmpty());
}

TEST(Check, SaysWhatOpensmMakesOfEachSlip) {
  const std::vector<std::pair<std::string, std::string>> slips{
      {"qos_vlarb_high 0:300", "weight 300 is over 255; opensm reads it as 0:44"},
      {"qos_vlarb_high 15:4", "VL 15 is over 14; opensm reads it as 0:4"},
      {"qos_vlarb_high 0:010", "taken for octal; opensm reads it as 0:8"},
      {"qos_vlarb_high 0:4 ,1:4", "the blank after weight 4 shifts"},
      {"qos_vlarb_high", "it is empty"},
      {"qos_sl2vl 0,1,2", "it lists 3 VLs for the 16 SLs"},
      {"qos_high_limit 256", "opensm reads it as unset"},
      {"qos_vlarb_hihg 0:4", R"(did you mean "qos_vlarb_high")"},
      {"qos true", "anything but TRUE"},
      {"max_op_vls 8", "this is a code"},
      {"qos_sl2vl 15,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "sl0_starved"},
      {"qos_vlarb_high 0:4" + std::string(1100, ' ') + ",1:4", "cuts this line"}};
  for (const auto& [line, said] : slips) {
    EXPECT_THAT(said_of("qos TRUE\n" + line + "\n"), Contains(HasSubstr(said))) << line;
  }
  EXPECT_THAT(said_of("# Old Mac.\rqos TRUE\r"), Contains(HasSubstr("CR alone")));
  EXPECT_THAT(said_of("qos TRUE\nrouting_engine ftree,dfsssp\n", ib::Severity::warning),
              Contains(HasSubstr("routing engine dfsssp")));
}

TEST(Check, TrustsOnlyTheRoutingEnginesThatAreKnownToLeaveLanesAlone) {
  for (const char* engines : {"", "minhop", "ar_ftree,ar_updn", "ftree, updn,no_fallback"}) {
    EXPECT_THAT(ib::check_routing(engines, ib::Severity::error), IsEmpty()) << engines;
  }
  for (const char* engines : {"lash", "ar_torus", "dfp2", "kdor-hc", "ftree,chain", "next-years"}) {
    EXPECT_TRUE(ib::has_error(ib::check_routing(engines, ib::Severity::error))) << engines;
  }
}

TEST(Check, ReadsCrlfTabsQuotesAndComments) {
  const std::string text =
      "# qos FALSE\r\n\tqos\tTRUE\r\nqos_vlarb_high \t'0:4, 1:0x10'  # 2:9\r\nmax_op_vls 2#two\r\n";
  const auto read = ib::explain_opensm_conf(text, {});
  EXPECT_EQ(ib::table_text(read.programmed[ib::PortKind::switch_port].high), "0:4,1:16");
  EXPECT_EQ(read.shape.lanes, 2);
  EXPECT_THAT(said_of(text), IsEmpty());
}

TEST(Check, AByteOrderMarkCostsTheFirstLineAndNoOther) {
  const std::string mark = "\xEF\xBB\xBF";
  const std::string marked = mark + "qos TRUE\nqos_high_limit 7\n";
  const Scratch scratch;
  must(output_of({{DAVIT_OPENSM, "-F", scratch.write("in", marked), "-c", scratch / "out"}},
                 now() + 1min));
  EXPECT_THAT(split(must(read_file(scratch / "out")), "\n"),
              testing::IsSupersetOf({"qos FALSE", "qos_high_limit 7"}));
  const ib::OpensmConf read = ib::parse_opensm_conf(marked);
  EXPECT_FALSE(read.enabled);
  EXPECT_EQ(read.keys, (ib::TableKeys{{"qos_high_limit", "7"}}));
  EXPECT_THAT(said_of(marked), Contains(HasSubstr(R"(byte-order mark, so opensm ignores "qos")")));

  const std::string applied = must(ib::with_table_keys(marked, read.keys));
  EXPECT_EQ(applied, marked + "qos TRUE\n");
  EXPECT_THAT(said_of(applied), IsEmpty());
  EXPECT_THAT(said_of(mark + "# Ours.\nqos TRUE\n"), IsEmpty());
  EXPECT_THAT(said_of(mark + " m_key 0x1234\nqos TRUE\n", ib::Severity::warning),
              Contains(testing::EndsWith(R"(ignores "m_key" on this line, and reads the others)")));
}

TEST(Check, ReadsOtherPeoplesFiles) {
  const Path folder = outside_data() / "ib";
  SKIP_WITHOUT_OUTSIDE_DATA();
  const std::string repeats = must(read_file(folder / "gillon-opensm.conf"));
  const ib::Tables tables = ib::explain_opensm_conf(repeats, {}).programmed[ib::PortKind::adapter];
  EXPECT_EQ(ib::table_text(tables.low), "1:128,1:128,1:128,1:128,1:128,1:128,2:64,2:64");
  EXPECT_EQ(tables.high_limit, 255);
  EXPECT_THAT(said_of(repeats), Contains(HasSubstr("qos_off")));
  EXPECT_THAT(said_of(repeats), Contains(HasSubstr("starved: SL 3-7,11-15")));

  const std::string dump = must(read_file(folder / "qnib-opensm.conf"));
  EXPECT_THAT(ib::parse_opensm_conf(dump).keys, IsEmpty());
  EXPECT_THAT(said_of(dump), IsEmpty());
  EXPECT_THAT(said_of(dump, ib::Severity::warning), ElementsAre(HasSubstr("qos_off")));
}

TEST(Editing, ChangesOnlyTheValuesOfQosKeys) {
  const std::string before =
      "# caf\xE9\r\nm_key 0x5\r\n  qos\tFALSE  # why\r\nqos_ca_sl2vl \"1,2\"\r\nqos_sl2vl \r\n"
      "qos_ca_high_limit 3\r\n#qos_vlarb_low 1:1\r\nqos_max_vls 4";
  EXPECT_EQ(must(ib::with_table_keys(before, {{"qos_sl2vl", "0,1"}, {"qos_vlarb_low", "0:9"}})),
            "# caf\xE9\r\nm_key 0x5\r\n  qos\tTRUE  # why\r\nqos_ca_sl2vl (null)\r\n"
            "qos_sl2vl 0,1 \r\nqos_ca_high_limit -1\r\n#qos_vlarb_low 1:1\r\nqos_max_vls 4\r\n"
            "qos_vlarb_low 0:9\r\n");
  EXPECT_THAT(error_of(ib::with_table_keys("", {{"m_key", "1"}})), HasSubstr("not a QoS table"));
  EXPECT_FALSE(ib::with_table_keys("", {{"qos_sl2vl", "0\nm_key 1"}}));
}

// Files as people might write them: mostly right, with a slip here and there.
class RandomConf {
 public:
  explicit RandomConf(unsigned seed) : random_(seed) {}

  std::string text(int lane_code) {
    const std::string end = one_in(4) ? "\r\n" : "\n";
    std::string text = one_in(10) ? "\xEF\xBB\xBF" : "";
    Strings keys = ib::table_key_names();
    std::erase_if(keys, ib::is_switch_link_key);
    for (int lines = below(12); lines >= 0; --lines) {
      const std::string& key = keys.at(below(static_cast<int>(keys.size())));
      text += pick({"", "", "", "", " ", "\t", "#"});
      text += key;
      text += pick({" ", " ", " ", "\t", " \t ", "="});
      text += value(key);
      text += pick({"", "", "", " ", " # 1:2,3", "#"});
      text += end;
    }
    return text + fmt::format("max_op_vls {}{}qos {}", lane_code, end,
                              one_in(12) ? pick({"FALSE", "true", "1"}) : "TRUE");
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int count) { return below(count) == 0; }
  std::string pick(const Strings& choices) {
    return choices.at(below(static_cast<int>(choices.size())));
  }

  std::string number(int limit) {
    if (!sloppy_ || !one_in(5)) return std::to_string(below(limit));
    return pick({"15", "16", "256", "300", "-1", "-7", "010", "09", "0x1f", "0x", "", "x", "2.5",
                 "+3", " 4", "4 ", "4294967297", "99999999999999999999999"});
  }

  std::string value(const std::string& key) {
    sloppy_ = one_in(2);
    if (one_in(12)) return pick({"(null)", "", "\"\"", "-1", "\""});
    if (key.ends_with("limit")) return number(256);
    const bool map = key.ends_with("sl2vl");
    std::string list;
    for (int count = map && !sloppy_ ? 16 : one_in(15) ? 250 : 1 + below(18); count > 0; --count) {
      list += map ? number(16) : number(15) + (sloppy_ && one_in(20) ? "" : ":") + number(256);
      if (count > 1) list += sloppy_ && one_in(8) ? pick({", ", " ,", ";", " ", ",,"}) : ",";
    }
    const std::string quote = pick({"", "", "", "", "\"", "'"});
    return quote + list + quote;
  }

  std::mt19937 random_;
  bool sloppy_ = false;
};

TEST(Check, PredictsWhatRealOpensmProgramsForRandomFiles) {
  PrivateFabric fabric("qos TRUE\n", sim::fat_tree(2, 1, 1));
  // LeakSanitizer would take most of the time of these many runs. The other tests keep it.
  Strings& command = fabric.program().command;
  command.insert(command.end() - 1, "LSAN_OPTIONS=detect_leaks=0");
  int with_errors = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    // A switch's ports get their lanes after their tables, so a new number takes two sweeps.
    const int lane_code = std::array{5, 4, 3, 2, 1, 5, 3, 4}.at(seed / 50);
    if (seed % 50 == 0) fabric.load(fmt::format("max_op_vls {}\n", lane_code));
    const std::string text = RandomConf(seed).text(lane_code);
    const ib::Explanation predicted = ib::explain_opensm_conf(text, {.lanes = 8});
    with_errors += ib::has_error(predicted.findings) ? 1 : 0;
    const ib::Expectation expected =
        predicted.conf.enabled
            ? [&](const auto&, const auto& port) { return predicted.programmed[port.kind]; }
            : ib::expect_as_in(fabric.survey());

    fabric.load(text);
    const ib::Survey survey = fabric.survey();
    ASSERT_EQ(survey.ports_read(), 8);
    for (const auto& [content, ports] : survey.groups) {
      ASSERT_EQ(content.shape.lanes, predicted.shape.lanes);
      ib::Tables tables = *expected(ports[0], content);
      tables.high_limit = 0;  // ibsim does not keep it.
      ASSERT_EQ(Json(content.tables), Json(tables)) << "seed " << seed << "\n" << text;
      ASSERT_THAT(content.other_maps, IsEmpty());
    }
  }
  EXPECT_GT(with_errors, 200);
}

TEST(Check, ReadsHighLimitsAsOpensmsOwnDumpDoes) {
  const Scratch scratch;
  int limits = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    const std::string text = RandomConf(seed).text(5) + "\nqos TRUE\n";
    must(output_of({{DAVIT_OPENSM, "-F", scratch.write("in", text), "-c", scratch / "out"}},
                   now() + 1min));
    std::map<std::string, int> dumped;
    for (const std::string& line : split(must(read_file(scratch / "out")), "\n")) {
      const Strings words = split(line, " ");
      if (words.size() == 2 && words[0].ends_with("high_limit") && words[1] != "-1") {
        dumped[words[0]] = parse_integer<int>(words[1]).value();
      }
    }
    std::map<std::string, int> read;
    for (const auto& [key, value] : ib::parse_opensm_conf(text).keys) {
      if (key.ends_with("high_limit")) read[key] = ib::parse_high_limit(value).value();
    }
    ASSERT_EQ(read, dumped) << text;
    limits += static_cast<int>(read.size());
  }
  EXPECT_GT(limits, 50);
}

}  // namespace
}  // namespace davit::test
