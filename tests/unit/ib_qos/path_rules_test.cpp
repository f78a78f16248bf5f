// Our reading of qos-policy.conf and partitions.conf, against opensm's own.
#include <gmock/gmock.h>

#include <random>

#include "ib_qos/site/site_files.h"
#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {
namespace {

// Files as people might write them: mostly right, with a slip here and there.
class RandomSite {
 public:
  RandomSite(unsigned seed, ib::Subnet subnet) : random_(seed), subnet_(std::move(subnet)) {}

  std::string partitions() {
    if (one_in(6)) return pick({"", "# None yet.\n"});
    std::string text = one_in(4) ? ""
                                 : "Default=0x7fff" + flags() + " : " +
                                       pick({"ALL=full", "ALL=full", "ALL, SELF=full"}) + ";\n";
    text += repeat(3, "", [&] {
      const std::string title =
          pick({"blue=0x10", "red = 0x8020", "0x100", "green", "blue", "=0x10", "Default"});
      const std::string members =
          repeat(3, pick({", ", ",", ",\n  ", "\n  "}), [&] { return member(); });
      const std::string group = one_in(8) ? "\n  mgid=ff12::1,sl=3\n  " : " ";
      return title + flags() + " :" + group + members + pick({";\n", ";\n", " ; # Ours.\n", "; "});
    });
    return spoilt(text + "\n",
                  {{";", ""}, {":", " "}, {"\n", "\r\n"}, {"ALL", "all"}, {"0x10", "0x1O"}});
  }

  std::string policy() {
    if (one_in(4)) return "";
    Strings sections{levels(), groups(),
                     wrap("qos-match-rules", repeat(4, "", [&] { return match_rule(); }))};
    if (!one_in(3)) sections.push_back(wrap("qos-ulps", repeat(4, "", [&] { return ulp(); })));
    if (one_in(8)) sections.push_back(setup());
    std::rotate(sections.begin(), sections.begin() + below(3), sections.end());
    return spoilt(join(sections, pick({"", "\n", "# More.\n"})), {{"\n", "\r\n"},
                                                                  {"end-qos-level\n", ""},
                                                                  {"sl:", "SL:"},
                                                                  {"name:", "name"},
                                                                  {"source:", "src:"},
                                                                  {"sl: ", "sl: 1\nsl: "},
                                                                  {"fast", "fats"},
                                                                  {"\n", " \"\n"},
                                                                  {": ", ": 0"},
                                                                  {"\n", " "},
                                                                  {"sl:", "mtu-limit: 6\nsl:"},
                                                                  {"sl:", "rate-limit: 22\nsl:"},
                                                                  {"/P1", "/1"},
                                                                  {",", " "},
                                                                  {"ipoib", "IPoIB"},
                                                                  {"servers", "qos-level"},
                                                                  {"port-num", "PORT-NUM"}});
  }

  // Every other one aims at a rule or a partition.
  ib::PathQuery query(const std::vector<ib::PathQuery>& samples) {
    if (!samples.empty() && one_in(2)) return samples.at(below(samples.size()));
    ib::PathQuery query{port(), port()};
    if (one_in(2))
      query.service_id = std::array{0x10603db, 0x1060cbc, 0x10648ca, 0x10050, 6}.at(below(5));
    if (one_in(3)) query.qos_class = std::array<std::uint16_t, 3>{8, 32, 64}.at(below(3));
    if (one_in(2))
      query.pkey = std::array<std::uint16_t, 6>{0x7fff, 0x7fff, 0x10, 0x20, 0x100, 1}.at(below(6));
    return query;
  }

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int count) { return below(count) == 0; }
  std::string pick(const Strings& choices) { return choices.at(below(choices.size())); }
  const ib::EndPort& port() { return subnet_.at(below(subnet_.size())); }
  std::string guid() { return fmt::format("{:#x}", one_in(10) ? 0xdead : port().guid); }
  std::string sl() {
    return one_in(25) ? pick({"16", "010", "0xc", "09"}) : std::to_string(below(16));
  }

  std::string repeat(int most, std::string_view separator,
                     const std::function<std::string()>& make) {
    Strings items(1 + below(most));
    std::ranges::generate(items, make);
    return join(items, separator);
  }

  static std::string wrap(std::string_view name, std::string_view body) {
    return fmt::format("{0}\n{1}end-{0}\n", name, body);
  }

  std::string spoilt(std::string text,
                     const std::vector<std::pair<std::string, std::string>>& slips) {
    if (!one_in(4)) return text;
    if (one_in(12)) return one_in(2) ? "\xEF\xBB\xBF" + text : text + "# No newline.";
    const auto& [right, wrong] = slips.at(below(slips.size()));
    const std::size_t at = text.find(right, below(text.size()));
    return at == std::string::npos ? text : text.replace(at, right.size(), wrong);
  }

  std::string flags() {
    return repeat(3, "", [&] {
      return pick({",sl=" + sl(), ", sl = " + sl(), ", ipoib", ",defmember=full", ",def=f",
                   ",mtu=4", ",SL=5", ",s=2", ""});
    });
  }

  std::string member() {
    const std::string who =
        pick({guid(), guid(), "ALL", "ALL", "ALL_CAS", "ALL_SWITCHES", "SELF", "ALL_C"});
    return who + pick({"=full", "=full", " = both", "=limited", "", "=f", "=Full"});
  }

  std::string levels() {
    std::string text;
    for (const std::string& name :
         {pick({"DEFAULT", "DEFAULT", "default", "DEFAULT", "usual"}), std::string("fast"),
          std::string("bulk 2"), pick({"FAST", "scale-out"})}) {
      const std::string more = pick({"", "", "", "", "", "use: sl: 3, as for all\n",
                                     "mtu-limit: 4\n", "pkey: 0x8010, 0x7fff\n", "pkey: 0x20\n"});
      text += wrap("qos-level", fmt::format("  name: {}\n  sl: {}  # Why.\n{}", name, sl(), more));
    }
    return wrap("qos-levels", text);
  }

  std::string groups() {
    std::string text;
    for (const char* name : {"servers", "Clients"}) {
      const std::string members = repeat(2, "", [&] {
        return pick({"port-guid: " + guid(), "port-guid : 0x100000-0x100004",
                     "port-name: n2/P1, n3/p1", "port-name: \"n4/P1\", gone/P1", "node-type: CA",
                     "node-type: switch, SELF", "node-type: ALL", "partition: blue, 0100",
                     "pkey: 0x8020-0x10"}) +
               "\n";
      });
      text += wrap("port-group", fmt::format("name: {}\n{}", name, members));
    }
    return wrap("port-groups", text);
  }

  std::string match_rule() {
    const std::string conditions = repeat(2, "", [&] {
      return pick({"source: servers", "destination: clients", "source: servers, clients",
                   "destination:servers", "qos-class: 32", "qos-class: 9-7, 64",
                   "service-id: 0x00000000010603DB", "service-id: 6, 0x10000-0x1ffff",
                   "pkey: 0x8010", "pkey: 0xffff, 0x20"}) +
             "\n";
    });
    return wrap("qos-match-rule",
                conditions + "qos-level-name: " + pick({"fast", "Fast", "bulk2"}) + "\n");
  }

  std::string ulp() {
    const std::string what =
        pick({"default", "default", "ipoib", "ipoib, pkey 0x8010", "sdp", "sdp, port-num 80", "rds",
              "iser", "rds , port-num 900-999", "any, service-id 0x10603DB", "ANY,pkey 0x20",
              "any, target-port-guid " + guid(), "srp, target-port-guid " + guid(),
              "any, source-port-guid " + guid(), "any, source-target-port-guid 0x100000-0x100004"});
    return fmt::format("\t{} : {}\n", what, sl());
  }

  std::string setup() {
    const std::string table =
        pick({"0,1,2,3,4,5,6,7,0,1,2,3,4,5,6,7", "0,1,2,3,4,5,6,7,0,1,2,3,4,5,6,15", "0,1"});
    return wrap(
        "qos-setup",
        wrap("sl2vl-tables", wrap("sl2vl-scope", "group: servers\nfrom: *\nto: 1-3\nsl2vl-table: " +
                                                     table + "\n")) +
            wrap("vlarb-tables",
                 wrap("vlarb-scope", "across: x\nvlarb-low: 0:4, 1:8\nvl-high-limit: 3\n")));
  }

  std::mt19937 random_;
  ib::Subnet subnet_;
};

TEST(PathRules, PredictWhatSaqueryGetsFromRealOpensmForRandomFiles) {
  const std::string conf = "qos TRUE\n";
  PrivateFabric fabric(conf);
  const Path folder = fabric.sim().folder();
  const ib::Subnet subnet = fabric.subnet();
  const auto load = [&](const std::string& policy, const std::string& partitions) {
    must(replace_file(folder / "qos-policy.conf", policy));
    must(replace_file(folder / "partitions.conf", partitions));
    fabric.load(conf);
  };
  std::map<std::string, int> seen;
  for (unsigned seed = 0; seed < 300; ++seed) {
    RandomSite random(seed, subnet);
    const ib::SiteFiles files{{.text = random.policy()}, {.text = random.partitions()}};
    SCOPED_TRACE(fmt::format("seed {}\n{}\n{}", seed, files.policy.text, files.partitions.text));
    // opensm carries names and rules over from one reading to the next.
    load("\nqos-ulps\ndefault: 0\nend-qos-ulps\n", "Default=0x7fff: ALL=full;\n");
    load(files.policy.text, files.partitions.text);

    const ib::PathRules rules = files.rules(subnet);
    const std::vector<ib::PathQuery> samples = rules.sample_queries();
    ++seen[rules.policy().error ? "policy dropped" : "policy taken"];
    ++seen[rules.partitions().error ? "partitions dropped" : "partitions taken"];
    for (int count = 0; count < 4; ++count) {
      const ib::PathQuery query = random.query(samples);
      const std::optional<int> sl = fabric.saquery(query);
      ASSERT_EQ(rules.sl_of(query), sl) << query.text();
      ++seen[!sl ? "no path" : sl == 0 ? "SL 0" : "another SL"];
    }
  }
  EXPECT_EQ(seen.size(), 7);
  for (const auto& [what, count] : seen) {
    RecordProperty(join(split(what, " "), "_"), count);
    EXPECT_GE(count, 20) << what;
  }
}

}  // namespace
}  // namespace davit::test
