#include "ib_qos/site/site_files.h"

#include "common/os/files.h"
#include "ib_qos/site/own_rules.h"

namespace davit::ib {
namespace {

SiteFile read_site_file(const std::string& path) {
  if (path.empty()) return {};
  const auto text = read_file(path);
  if (text || text.error().kind == ErrorKind::not_found) return {path, text.value_or("")};
  return {path, "", text.error().message};
}

std::string place_in(const SiteFile& file, int line) {
  return fmt::format("{}:{}", printable(file.path), line);
}

// Whether `earlier` is sure to match every query that `later` does.
bool hides(const PolicyRule& earlier, const PolicyRule& later) {
  const auto covers = [](const Ranges& wide, const Ranges& narrow) {
    const auto is_covered = [&](const Range& part) {
      return std::ranges::any_of(
          wide, [&](const Range& one) { return one.first <= part.first && part.last <= one.last; });
    };
    return wide.empty() || (!narrow.empty() && std::ranges::all_of(narrow, is_covered));
  };
  return earlier.sources.empty() && earlier.destinations.empty() &&
         covers(earlier.service_ids, later.service_ids) &&
         covers(earlier.qos_classes, later.qos_classes) && covers(earlier.pkeys, later.pkeys);
}

// Those that some query can reach, behind a rule for the service ids of `storage`.
std::vector<PolicyRule> reachable_rules(const Policy& policy, const Storage& storage) {
  PolicyRule own;
  for (const StorageClass& one : storage)
    std::ranges::copy(service_ids_of(one), std::back_inserter(own.service_ids));
  std::vector<PolicyRule> reachable;
  for (const PolicyRule& rule : policy.rules) {
    if (!own.service_ids.empty() && hides(own, rule)) continue;
    if (std::ranges::none_of(reachable, [&](const auto& one) { return hides(one, rule); }))
      reachable.push_back(rule);
  }
  return reachable;
}

std::string traffic_of(const PolicyRule& rule) {
  Strings parts;
  const auto add = [&](std::string_view what, const Ranges& ranges, bool hex) {
    if (ranges.empty()) return;
    const auto [first, last] = ranges[0];
    parts.push_back(fmt::format("{} {}{}", what,
                                hex ? fmt::format("{:#x}", first) : std::to_string(first),
                                ranges.size() > 1 || last > first ? " and others" : ""));
  };
  if (is_within(rule.service_ids, kLustreService)) parts.emplace_back("Lustre");
  if (rule.ipoib) parts.emplace_back("IPoIB");
  add("service id", rule.service_ids, true);
  add("QoS class", rule.qos_classes, false);
  add("partition", rule.pkeys, true);
  if (!rule.sources.empty()) parts.emplace_back("from some ports");
  if (!rule.destinations.empty()) parts.emplace_back("to some ports");
  return parts.empty() ? "all other paths" : join(parts, ", ");
}

void add_policy(SiteReport& report, const SiteFile& file, const Policy& policy,
                const Storage& storage) {
  if (policy.error) {
    append(report.findings,
           {{Severity::error, "policy_dropped",
             fmt::format("{}: {}, so opensm drops the whole policy",
                         place_in(file, policy.error->line), policy.error->cause)}});
  }
  for (const PolicyRule& rule : reachable_rules(policy, storage)) {
    if (rule.level.sl < kServiceLevels) {
      report.uses.push_back({rule.level.sl, place_in(file, rule.line), traffic_of(rule)});
      continue;
    }
    append(report.findings,
           {{Severity::error, "misread",
             fmt::format("{}: there is no SL {}, so opensm answers no query for {}",
                         place_in(file, rule.level.line), rule.level.sl, traffic_of(rule))}});
  }
}

// A policy overrides a partition's SL for paths, but not for its multicast groups.
void add_partitions(SiteReport& report, const SiteFile& file, const Partitions& partitions,
                    bool has_policy) {
  if (partitions.error) {
    append(report.findings,
           {{Severity::error, "partitions_dropped",
             fmt::format("{}: {}, so opensm drops the file, and puts all ports in one partition",
                         place_in(file, partitions.error->line), partitions.error->cause)}});
  }
  for (const Flaw& slip : partitions.slips) {
    report.findings.push_back(
        {Severity::warning, "partition_slip", place_in(file, slip.line) + ": " + slip.cause});
  }
  for (const Partition& partition : partitions.list) {
    const auto add = [&](int sl, int line, std::string_view what) {
      if (line == 0) return;
      report.uses.push_back({sl, place_in(file, line),
                             fmt::format("{} in partition {}", what, printable(partition.name))});
    };
    if (!has_policy) add(partition.sl, partition.line, "paths");
    if (partition.ipoib) add(partition.ipoib->sl, partition.ipoib->line, "IPoIB's broadcast");
    for (const MulticastGroup& group : partition.other_groups)
      add(group.sl, group.line, "multicast");
  }
}

SiteReport describe(const SiteFiles& files, const PathRules& rules, const Storage& storage) {
  SiteReport report{.policy_file = files.policy.path};
  for (const SiteFile* file : {&files.policy, &files.partitions}) {
    if (!file->error.empty())
      report.findings.push_back({Severity::error, "unreadable", file->error});
  }
  add_policy(report, files.policy, rules.policy(), storage);
  add_partitions(report, files.partitions, rules.partitions(), !rules.policy().rules.empty());
  if (files.sm_sl != 0) report.uses.push_back({files.sm_sl, "sm_sl", "queries to opensm"});
  std::multimap<int, SlUse> by_sl;
  for (const SlUse& use : report.uses) by_sl.emplace(use.sl, use);
  std::ranges::transform(by_sl, report.uses.begin(), [](const auto& one) { return one.second; });
  return report;
}

// Davit's rule for IPoIB comes after the site's.
Result<> check_ipoib(const SiteFiles& files, const PathRules& rules, const StorageClass& wanted) {
  bool any = false;
  for (const Partition& partition : rules.partitions().list) {
    if (!partition.ipoib) continue;
    any = true;
    const auto& all = rules.policy().rules;
    const PolicyRule ipoib{.pkeys = {{partition.pkey, partition.pkey}}};
    const auto first =
        std::ranges::find_if(all, [&](const auto& rule) { return hides(rule, ipoib); });
    if (first == all.end() || &*first == &all.back() || first->level.sl == wanted.sl) continue;
    return fail(
        R"({} gives IPoIB SL {}, not that of class "{}"; remove that rule, or give the class its SL)",
        place_in(files.policy, first->line), first->level.sl, wanted.name);
  }
  if (any) return {};
  return fail(R"(class "{}" has IPoIB, but no partition in {} has the flag ipoib)", wanted.name,
              printable(files.partitions.path));
}

// The policy, taken apart.
struct PolicyEdit {
  SitePolicy site;
  PathRules site_rules;
  OwnRules own;

  std::string text() const { return own.first + site.bytes + own.last; }
};

Result<PolicyEdit> edit_for(const SiteFiles& files, const Subnet& subnet, const Storage& storage) {
  const SitePolicy site = TRY(about(files.policy.path, site_part_of(files.policy.text)));
  const PathRules rules(parse_policy(site.in_place),
                        parse_partitions(files.partitions.text, files.nvidia), subnet);
  return PolicyEdit{site, rules,
                    own_rules_for(storage, rules.partitions(), !rules.policy().rules.empty())};
}

}  // namespace

PathRules SiteFiles::rules(Subnet subnet) const {
  return {parse_policy(policy.text), parse_partitions(partitions.text, nvidia), std::move(subnet)};
}

SiteFiles read_site_files(const OpensmConf& conf) {
  return {read_site_file(conf.policy_file), read_site_file(conf.partitions_file), conf.nvidia,
          conf.sm_sl};
}

SiteReport report_on(const SiteFiles& files, const Subnet& subnet) {
  return describe(files, files.rules(subnet), {});
}

SiteReport report_on(const SiteFiles& files, const Subnet& subnet, const Storage& storage) {
  const auto edit = edit_for(files, subnet, storage);
  SiteReport report = edit ? describe(files, edit->site_rules, storage) : report_on(files, subnet);
  Result<> possible = policy_with(files, subnet, storage).map([&](const std::string& text) {
    report.own_rules = split(edit->own.first + edit->own.last, "\n");
    report.own_rules_differ = text != files.policy.text;
  });
  if (const StorageClass* ipoib = class_of_ipoib(storage); possible && ipoib != nullptr) {
    possible = check_ipoib(files, edit->site_rules, *ipoib);
  }
  if (!possible) append(report.findings, {{Severity::error, "storage", possible.error().message}});
  return report;
}

Result<std::string> policy_with(const SiteFiles& files, const Subnet& subnet,
                                const Storage& storage) {
  const PolicyEdit edit = TRY(edit_for(files, subnet, storage));
  if (storage.empty()) return edit.text();
  if (files.policy.path.empty()) {
    return fail(ErrorKind::invalid,
                "storage needs a policy, and opensm reads none; set qos_policy_file in "
                "opensm.conf, and restart opensm");
  }
  if (!files.policy.error.empty() || !files.partitions.error.empty() ||
      edit.site_rules.policy().error) {
    return fail(ErrorKind::invalid,
                "storage gets no rules until {} and {} are sound; see: davit qos plan",
                printable(files.policy.path), printable(files.partitions.path));
  }
  return edit.text();
}

}  // namespace davit::ib
