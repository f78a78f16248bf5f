#include "ib_qos/site/policy.h"

#include <cstdlib>
#include <functional>
#include <map>
#include <set>

#include "common/result.h"
#include "ib_qos/site/policy_tokens.h"
#include "ib_qos/tables.h"

namespace davit::ib {
namespace {

constexpr std::uint64_t kSdpServices = 0x10000;
constexpr std::uint64_t kLastPortNumber = 0xffff;

// A rule before the names in it are looked up, which may be defined further down.
struct WrittenRule {
  PolicyRule rule;
  std::string level;
  Strings sources;
  Strings destinations;
};

class PolicyParser {
 public:
  explicit PolicyParser(std::string_view text) : tokens_(policy_tokens(text)) {}

  Policy parse() {
    if (next().kind == Kind::end) return {};
    const Result<> parsed = sections().and_then([&] { return link(); });
    if (!parsed) return {.error = Flaw{line_, parsed.error().message}};
    return std::move(policy_);
  }

 private:
  using Kind = PolicyToken::Kind;
  // What to do after each keyword that may come next.
  using Handlers = std::map<std::string, std::function<Result<>()>>;

  const PolicyToken& next() const { return tokens_[at_]; }
  const std::string& take() {
    line_ = next().line;
    return tokens_[at_++].word;
  }
  bool accept(std::string_view keyword) {
    const bool found = next().kind == Kind::keyword && next().word == keyword;
    if (found) take();
    return found;
  }

  Failure unexpected(std::string_view wanted) {
    line_ = next().line;
    if (next().kind == Kind::end) return fail("the file ends where {} should come", wanted);
    if (next().word == "\r") return fail("the line ends in CR LF");
    if (next().word == "#") return fail("the last line is a comment with no newline at its end");
    if (at_ == 0 && next().word == "\xEF") return fail("the file starts with a byte-order mark");
    std::string found;
    for (std::size_t i = at_; i < tokens_.size() && tokens_[i].line == line_; ++i)
      found += tokens_[i].word;
    return fail(R"("{}" stands where {} should)", printable(found.substr(0, 40)), wanted);
  }

  Result<> expect(std::string_view keyword) {
    if (accept(keyword)) return {};
    return unexpected(fmt::format(R"("{}")", keyword));
  }

  // Reads entries up to the end of the block, and gives the keywords that it had. Those in `once`
  // may not be repeated.
  Result<std::set<std::string>> block(const std::string& name, const Handlers& handlers,
                                      const Strings& once = {}) {
    std::set<std::string> seen;
    while (!accept("end-" + name)) {
      const auto handler = handlers.find(next().word);
      if (next().kind != Kind::keyword || handler == handlers.end()) {
        return unexpected(fmt::format("an entry of {0} or end-{0}", name));
      }
      const std::string& keyword = take();
      if (!seen.insert(keyword).second && contains(once, keyword)) {
        return fail(R"(this {} has "{}" twice)", name, keyword);
      }
      TRY(handler->second());
    }
    return seen;
  }

  Result<> list_of(const std::string& name, const Handlers& handlers, bool may_be_empty = true) {
    if (TRY(block(name, handlers)).empty() && !may_be_empty) return fail("{} is empty", name);
    return {};
  }

  Result<std::uint64_t> number() {
    if (next().kind != Kind::number) return unexpected("a number");
    return std::strtoull(take().c_str(), nullptr, 0);
  }

  Result<> number_within(std::uint64_t least, std::uint64_t most) {
    const std::uint64_t value = TRY(number());
    if (value < least || value > most) return fail("{} is not within {} to {}", value, least, most);
    return {};
  }

  Result<> add_ranges(Ranges& ranges, std::uint64_t mask = UINT64_MAX) {
    do {
      const std::uint64_t one = TRY(number()) & mask;
      const std::uint64_t other = accept("-") ? TRY(number()) & mask : one;
      ranges.push_back({std::min(one, other), std::max(one, other)});
    } while (accept(","));
    return {};
  }

  Result<> ranges_up_to(Ranges& ranges, std::uint64_t most) {
    TRY(add_ranges(ranges));
    const std::uint64_t last = std::ranges::max(ranges, {}, &Range::last).last;
    if (last > most) return fail("{} is over {}", last, most);
    return {};
  }

  Result<> read_name(std::string& name) {
    if (next().kind != Kind::text) return unexpected("a name");
    std::string joined;
    while (next().kind == Kind::text) joined += take();
    name = trim(joined);
    return {};
  }

  Result<> add_names(Strings& names) {
    do {
      TRY(read_name(names.emplace_back()));
    } while (accept(","));
    return {};
  }

  Result<> skip_name() {
    std::string ignored;
    return read_name(ignored);
  }

  Result<> sections() {
    while (next().kind != Kind::end) {
      if (accept("qos-ulps")) {
        TRY(ulps());
      } else if (accept("port-groups")) {
        TRY(list_of("port-groups", {{"port-group", [&] { return port_group(); }}}, false));
      } else if (accept("qos-levels")) {
        TRY(list_of("qos-levels", {{"qos-level", [&] { return level(); }}}));
      } else if (accept("qos-match-rules")) {
        TRY(list_of("qos-match-rules", {{"qos-match-rule", [&] { return match_rule(); }}}));
      } else if (accept("qos-setup")) {
        TRY(setup());
      } else {
        return unexpected("a section");
      }
    }
    return {};
  }

  Result<> port_group() {
    PolicyGroup group;
    const auto seen = TRY(block("port-group",
                                {{"name:", [&] { return read_name(group.name); }},
                                 {"use:", [&] { return skip_name(); }},
                                 {"port-guid:", [&] { return add_ranges(group.guids); }},
                                 {"port-name:", [&] { return add_port_names(group); }},
                                 {"pkey:", [&] { return add_ranges(group.pkeys, kPkeyBits); }},
                                 {"partition:", [&] { return add_names(group.partitions); }},
                                 {"node-type:", [&] { return add_node_types(group); }}},
                                {"name:", "use:"}));
    if (!seen.contains("name:")) return fail("this port-group has no name");
    group_places_.emplace(lowercase(group.name), policy_.groups.size());
    policy_.groups.push_back(std::move(group));
    return {};
  }

  Result<> add_port_names(PolicyGroup& group) {
    Strings names;
    TRY(add_names(names));
    for (const std::string& name : names) {
      const std::size_t slash = lowercase(name).rfind("/p");
      const bool shaped = slash != std::string::npos && slash == name.rfind('/');
      const auto port = shaped ? static_cast<int>(std::strtoul(&name[slash + 2], nullptr, 0)) : 0;
      if (port == 0) return fail(R"("{}" is not NODE/PNUMBER)", printable(name.substr(0, 80)));
      group.ports.push_back({name.substr(0, slash), port, line_});
    }
    return {};
  }

  Result<> add_node_types(PolicyGroup& group) {
    using enum NodeType;
    do {
      if (accept("ca")) {
        group.types.push_back(adapter);
      } else if (accept("switch")) {
        group.types.push_back(switch_node);
      } else if (accept("router")) {
        group.types.push_back(router);
      } else if (accept("all")) {
        group.types = {adapter, switch_node, router};
      } else if (accept("self")) {
        group.self = true;
      } else {
        return unexpected("CA, SWITCH, ROUTER, SELF or ALL");
      }
    } while (accept(","));
    return {};
  }

  Result<> level() {
    std::string name;
    PolicyLevel read;
    Ranges ignored;
    const auto set_sl = [&](std::uint64_t sl) {
      read.sl = static_cast<std::uint8_t>(sl);
      read.line = line_;
    };
    const auto seen =
        TRY(block("qos-level",
                  {{"name:", [&] { return read_name(name); }},
                   {"use:", [&] { return skip_name(); }},
                   {"sl:", [&] { return number().map(set_sl); }},
                   {"mtu-limit:", [&] { return number_within(1, 5); }},
                   {"rate-limit:", [&] { return number_within(2, 22); }},
                   {"packet-life:", [&] { return number_within(0, UINT64_MAX); }},
                   {"path-bits:", [&] { return add_ranges(ignored); }},
                   {"pkey:", [&] { return add_ranges(read.pkeys, kPkeyBits); }}},
                  {"name:", "use:", "sl:", "mtu-limit:", "rate-limit:", "packet-life:"}));
    if (!seen.contains("sl:") || !seen.contains("name:"))
      return fail("a qos-level needs a name and an sl");
    levels_.emplace(lowercase(name), read);
    return {};
  }

  Result<> match_rule() {
    WrittenRule written{{line_}};
    PolicyRule& rule = written.rule;
    const auto seen = TRY(block("qos-match-rule",
                                {{"use:", [&] { return skip_name(); }},
                                 {"qos-level-name:", [&] { return read_name(written.level); }},
                                 {"source:", [&] { return add_names(written.sources); }},
                                 {"destination:", [&] { return add_names(written.destinations); }},
                                 {"qos-class:", [&] { return add_ranges(rule.qos_classes); }},
                                 {"service-id:", [&] { return add_ranges(rule.service_ids); }},
                                 {"pkey:", [&] { return add_ranges(rule.pkeys, kPkeyBits); }}},
                                {"use:", "qos-level-name:"}));
    if (!seen.contains("qos-level-name:")) return fail("this rule has no qos-level-name");
    match_rules_.push_back(std::move(written));
    return {};
  }

  Result<> ulps() {
    Handlers handlers;
    for (const std::string& keyword : split(
             "default: any,service-id any,pkey any,target-port-guid any,source-port-guid "
             "any,source-target-port-guid sdp: sdp,port-num rds: rds,port-num iser: iser,port-num "
             "srp,target-port-guid ipoib: ipoib,pkey",
             " ")) {
      handlers[keyword] = [this, keyword] { return ulp(keyword); };
    }
    return list_of("qos-ulps", handlers, false);
  }

  Result<> ulp(const std::string& keyword) {
    PolicyRule rule{.line = line_, .ipoib = keyword.starts_with("ipoib")};
    TRY(ulp_condition(keyword, rule));
    if (!keyword.ends_with(':')) TRY(expect(":"));
    const std::uint64_t sl = TRY(number());
    if (sl >= kServiceLevels) return fail("there is no SL {}", sl);
    rule.level = {static_cast<int>(sl), line_};
    if (keyword == "default:") {
      ulp_default_ = rule.level;
    } else {
      ulp_rules_.push_back(std::move(rule));
    }
    return {};
  }

  Result<> ulp_condition(std::string_view keyword, PolicyRule& rule) {
    if (keyword.ends_with("service-id")) return add_ranges(rule.service_ids);
    if (keyword.ends_with("pkey")) return add_ranges(rule.pkeys, kPkeyBits);
    if (keyword.ends_with("port-guid")) {
      if (keyword.find("source") != std::string_view::npos) rule.sources = {policy_.groups.size()};
      if (keyword.find("target") != std::string_view::npos)
        rule.destinations = {policy_.groups.size()};
      return add_ranges(policy_.groups.emplace_back().guids);
    }
    if (keyword == "ipoib:") rule.pkeys = {{kDefaultPkey, kDefaultPkey}};
    // The others name ports of a protocol.
    Ranges ports;
    if (keyword == "sdp:") ports = {{0, kLastPortNumber}};
    if (keyword == "rds:") ports = {{18634, 18634}};
    if (keyword == "iser:") ports = {{3260, 3260}};
    if (keyword.ends_with("port-num")) TRY(ranges_up_to(ports, kLastPortNumber));
    const std::uint64_t base = keyword.starts_with("sdp") ? kSdpServices : kRdmaCmServices;
    for (const auto& [first, last] : ports) rule.service_ids.push_back({base + first, base + last});
    return {};
  }

  // opensm programs no table from this section, but a mistake in it counts like any other.
  Result<> setup() {
    const Handlers vlarb{{"vlarb-scope", [&] { return vlarb_scope(); }}};
    const Handlers sl2vl{{"sl2vl-scope", [&] { return sl2vl_scope(); }}};
    return list_of("qos-setup", {{"vlarb-tables", [&] { return list_of("vlarb-tables", vlarb); }},
                                 {"sl2vl-tables", [&] { return list_of("sl2vl-tables", sl2vl); }}});
  }

  Result<> vlarb_scope() {
    Strings groups;
    const auto names = [&] { return add_names(groups); };
    const auto pairs = [&]() -> Result<> {
      do {
        TRY(number());
        TRY(expect(":"));
        TRY(number());
      } while (accept(","));
      return {};
    };
    TRY(list_of("vlarb-scope", {{"group:", names},
                                {"across:", names},
                                {"vlarb-high:", pairs},
                                {"vlarb-low:", pairs},
                                {"vl-high-limit:", [&] { return number_within(0, UINT64_MAX); }}}));
    if (groups.empty()) return fail("this vlarb-scope names no port group");
    return {};
  }

  Result<> sl2vl_scope() {
    Strings groups;
    Ranges ignored;
    int lanes = 0;
    const auto names = [&] { return add_names(groups); };
    const auto ports = [&] { return accept("*") ? Result<>() : ranges_up_to(ignored, 127); };
    const auto table = [&]() -> Result<> {
      do {
        TRY(number_within(0, kDropLane));
        ++lanes;
      } while (accept(","));
      return {};
    };
    TRY(block("sl2vl-scope",
              {{"group:", names},
               {"across:", names},
               {"across-from:", names},
               {"across-to:", names},
               {"from:", ports},
               {"to:", ports},
               {"sl2vl-table:", table}},
              {"sl2vl-table:"}));
    if (lanes != kServiceLevels) return fail("this sl2vl-scope needs an sl2vl-table of 16 lanes");
    if (groups.empty()) return fail("this sl2vl-scope names no port group");
    return {};
  }

  template <class T>
  static Result<T> look_up(const std::map<std::string, T>& defined, const std::string& name,
                           std::string_view what) {
    const auto found = defined.find(lowercase(name));
    if (found != defined.end()) return found->second;
    return fail(R"(there is no {} "{}")", what, printable(name.substr(0, 80)));
  }

  // Match rules go before those of qos-ulps, wherever they stand.
  Result<> link() {
    const auto usual =
        levels_.contains("default") ? std::optional(levels_.at("default")) : ulp_default_;
    if (!usual) return fail(R"(there is no qos-level named DEFAULT, and no "default" in qos-ulps)");
    for (WrittenRule& written : match_rules_) {
      PolicyRule& rule = written.rule;
      line_ = rule.line;
      rule.level = TRY(look_up(levels_, written.level, "qos-level"));
      for (const auto& [names, places] : {std::pair(&written.sources, &rule.sources),
                                          std::pair(&written.destinations, &rule.destinations)}) {
        for (const std::string& name : *names) {
          const std::size_t place = TRY(look_up(group_places_, name, "port-group"));
          places->push_back(place);
        }
      }
      policy_.rules.push_back(std::move(rule));
    }
    policy_.rules.insert(policy_.rules.end(), ulp_rules_.begin(), ulp_rules_.end());
    policy_.rules.push_back({usual->line, *usual});
    return {};
  }

  std::vector<PolicyToken> tokens_;
  std::size_t at_ = 0;
  int line_ = 0;  // Where a failure is reported.
  Policy policy_;
  // By their names in lower case. The first of a name counts.
  std::map<std::string, PolicyLevel> levels_;
  std::map<std::string, std::size_t> group_places_;
  std::vector<WrittenRule> match_rules_;
  std::vector<PolicyRule> ulp_rules_;
  std::optional<PolicyLevel> ulp_default_;
};

}  // namespace

Policy parse_policy(std::string_view text) { return PolicyParser(text).parse(); }

}  // namespace davit::ib
