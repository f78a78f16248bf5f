// What is said of a site's policy and partitions, and what Davit adds to them.
#include <gmock/gmock.h>

#include "ib_qos/check_uses.h"
#include "ib_qos/fabric/opensm_options.h"
#include "ib_qos/site/own_rules.h"
#include "ib_qos/site/site_files.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr const char* kLustreOnOne =
    "qos-ulps\n default : 0\n any, service-id 0x10603DB : 1\n ipoib : 4\nend-qos-ulps\n";

ib::SiteFiles site_with(const std::string& policy, const std::string& partitions = "") {
  return {{"policy", policy}, {"partitions", partitions}};
}

Strings lines_of(const ib::Findings& findings) {
  Strings lines;
  for (const ib::Finding& one : findings) lines.push_back(one.code + ": " + one.message);
  return lines;
}

Strings uses_in(const ib::SiteReport& report) {
  Strings lines;
  for (const auto& [sl, place, traffic] : report.uses)
    lines.push_back(fmt::format("{} {} {}", sl, place, traffic));
  return lines;
}

TEST(SiteFiles, APolicyOverridesAPartitionsSlForPathsButNotForMulticast) {
  const std::string partitions =
      "Default=0x7fff,ipoib,sl=3: ALL=full;\nblue=0x10,sl=5:\n mgid=ff12::1,sl=6\n ALL=full;\n";
  EXPECT_THAT(uses_in(ib::report_on(site_with("", partitions), {})),
              ElementsAre("3 partitions:1 paths in partition Default",
                          "3 partitions:1 IPoIB's broadcast in partition Default",
                          "5 partitions:2 paths in partition blue",
                          "6 partitions:3 multicast in partition blue"));
  EXPECT_THAT(uses_in(ib::report_on(site_with(kLustreOnOne, partitions), {})),
              ElementsAre("0 policy:2 all other paths", "1 policy:3 Lustre, service id 0x10603db",
                          StartsWith("3 partitions:1 IPoIB's"),
                          "4 policy:4 IPoIB, partition 0x7fff", StartsWith("6 partitions:3")));
}

TEST(SiteFiles, NamesTheLineForWhichOpensmDropsAFile) {
  const std::vector<std::array<std::string, 3>> cases{
      {"qos-ulps\r\ndefault: 0\r\nend-qos-ulps\r\n", "",
       "policy_dropped: policy:1: the line ends in CR LF"},
      {"\xEF\xBB\xBFqos-ulps\n", "", "policy:1: the file starts with a byte-order mark"},
      {kLustreOnOne + std::string("# End"), "",
       "policy:6: the last line is a comment with no newline"},
      {"qos-ulps\ndefault: 0\nlustre: 1\nend-qos-ulps\n", "",
       R"(policy:3: "lustre:1" stands where)"},
      {"qos-ulps\nsdp: 1\nend-qos-ulps\n", "", "no qos-level named DEFAULT"},
      {kLustreOnOne, "Default=0x7fff,ipoib: ALL, SELF=full;\n",
       "policy:4: IPoIB needs a partition 0x7fff with two full"},
      {"", "a=1: ALL\nb=2: ALL;\n",
       R"(partitions_dropped: partitions:2: "b" is not a port's GUID)"},
      {"", "a=1: ALL;\r\n", "partitions:1: the line ends in CR LF"},
      {"", "a=1,sl=16: ALL;\n", R"(partition_slip: partitions:1: opensm ignores "sl=16")"},
      {"", "a=1: ALL\n;\n", R"(partition_slip: partitions:2: after a ";")"}};
  for (const auto& [policy, partitions, said] : cases) {
    EXPECT_THAT(lines_of(ib::report_on(site_with(policy, partitions), {}).findings),
                ElementsAre(HasSubstr(said)));
  }
  EXPECT_THAT(ib::report_on(site_with("# Later.\n", "# Later.\n"), {}).findings, IsEmpty());
}

TEST(Uses, AnSlKeepsItsLaneAndGetsNoPriorityUntilAClassSaysSo) {
  ib::Classes classes{{"usual", 0}, {"urgent", 1, true}};
  ib::TableKeys before{{"qos_sl2vl", "0,1,0,0,2,0,0,0,0,0,0,0,0,0,0,0"}};
  const auto said = [&](int high_limit = ib::kUnlimited) {
    const ib::SiteReport site = ib::report_on(site_with(kLustreOnOne), {}, ib::storage_of(classes));
    return lines_of(
        ib::check_uses(site.uses, classes, before, must(ib::make_plan({classes, high_limit}, {}))));
  };
  const auto priority = StartsWith("use_priority: policy:3 uses SL 1 (Lustre");
  EXPECT_THAT(said(), ElementsAre(priority, StartsWith("use_merged: policy:4 uses SL 4 (IPoIB")));
  EXPECT_THAT(said(4), Contains(priority));
  before = {{"qos_sl2vl", "0,1"}};
  EXPECT_THAT(said(), ElementsAre(priority, StartsWith("use_unclassed")));
  classes.push_back({"ip", 4});
  EXPECT_THAT(said(), ElementsAre(priority));
  classes[1].allow_site_traffic = true;
  EXPECT_THAT(said(), IsEmpty());
  // Davit's rule then takes Lustre before the site's does.
  classes[1].allow_site_traffic = false;
  classes[2].storage = {"lustre"};
  EXPECT_THAT(said(), IsEmpty());

  const ib::Plan dropping{{{"qos_sw2sw_sl2vl", "0,0,0,0,15"}}};
  EXPECT_THAT(lines_of(ib::check_uses({{4, "here", "all"}}, classes, {}, dropping)),
              ElementsAre(StartsWith("use_starved")));
}

TEST(OwnRules, ComeAndGoWithoutChangingAByteOfTheSites) {
  const ib::Storage storage{{"files", 2, {"lustre", "0x10-0x20"}}, {"ip", 4, {"ipoib"}}};
  for (const std::string site :
       {"", "\n", "# caf\xE9\n\n", kLustreOnOne, "qos-ulps default: 0 end-qos-ulps"}) {
    for (const ib::Storage& wanted : {storage, {storage[0]}, {storage[1]}}) {
      const std::string with = must(ib::policy_with(site_with(site), {}, wanted));
      EXPECT_THAT(with, HasSubstr(site));
      EXPECT_FALSE(ib::parse_policy(with).error) << with;
      EXPECT_EQ(must(ib::policy_with(site_with(with), {}, wanted)), with);
      EXPECT_EQ(must(ib::policy_with(site_with(with), {}, {})), site);
    }
  }
  const std::string with = must(ib::policy_with(site_with(kLustreOnOne), {}, storage));
  EXPECT_EQ(must(ib::policy_with(site_with("# Above.\n" + with + "# Below.\n"), {}, {})),
            fmt::format("# Above.\n{}# Below.\n", kLustreOnOne));
  EXPECT_THAT(error_of(ib::policy_with(site_with(with.substr(1)), {}, {})),
              HasSubstr("not in pairs"));
}

TEST(OwnRules, AreRefusedWhereTheyWouldNotHold) {
  const auto said = [](const ib::SiteFiles& files) {
    return lines_of(ib::report_on(files, {}, {{"ip", 2, {"ipoib"}}}).findings);
  };
  EXPECT_THAT(said(site_with(kLustreOnOne)),
              ElementsAre(HasSubstr("policy:4 gives IPoIB SL 4, not that of")));
  EXPECT_THAT(said(site_with("", "a=1: ALL;")), ElementsAre(HasSubstr("has the flag ipoib")));
  EXPECT_THAT(said(site_with("qos-ulps")), Contains(HasSubstr("storage gets no rules until")));
  EXPECT_THAT(said({}), ElementsAre(HasSubstr("set qos_policy_file")));
  EXPECT_THAT(error_of(ib::check_storage({{"a", 1, {"Lustre"}}})),
              HasSubstr(R"(did you mean "lustre")"));
  EXPECT_THAT(
      error_of(ib::check_storage({{"a", 1, {"lustre"}}, {"b", 2, {"0x1060000-0x106ffff"}}})),
      HasSubstr(R"(class "a" has)"));
  EXPECT_FALSE(ib::check_storage({{"a", 1, {"ipoib"}}, {"b", 2, {"ipoib"}}}));
}

TEST(OpensmOptions, AreReadInEverySpellingThatOpensmTakes) {
  for (const char* spelling : {"-R lash", "-Rlash", "-QR lash", "--routing_engine=lash",
                               "-routing lash", "-R updn --daemon -R lash"}) {
    EXPECT_EQ(
        ib::parse_opensm_options(split(std::string("opensm ") + spelling, " ")).routing_engine,
        "lash")
        << spelling;
  }
  ib::OpensmConf conf = ib::parse_opensm_conf("qos_policy_file (null)\npartition_config_file /p\n");
  EXPECT_EQ(conf.policy_file, "");
  ib::parse_opensm_options(split("opensm -f -Rx --qos -Y /y --sm_sl 3", " ")).apply_to(conf);
  EXPECT_EQ(std::tie(conf.enabled, conf.routing_engine, conf.policy_file, conf.partitions_file,
                     conf.sm_sl),
            std::tuple(true, "", "/y", "/p", 3));
}

}  // namespace
}  // namespace davit::test
