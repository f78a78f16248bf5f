#include "ib_qos/site/own_rules.h"

#include "ib_qos/site/policy.h"

namespace davit::ib {
namespace {

constexpr std::string_view kBeginMark = "# BEGIN davit";
constexpr std::string_view kEndMark = "# END davit";
constexpr std::string_view kIpoib = "ipoib";

std::optional<std::uint64_t> service_id_in(std::string_view text) {
  const bool hex = text.starts_with("0x");
  return hex ? parse_integer<std::uint64_t>(text.substr(2), 16) : std::nullopt;
}

std::optional<Range> service_ids_named(std::string_view traffic) {
  if (traffic == "lustre") return Range{kLustreService, kLustreService};
  const std::size_t dash = traffic.find('-');
  const auto first = service_id_in(trim(traffic.substr(0, dash)));
  const auto last =
      dash == std::string_view::npos ? first : service_id_in(trim(traffic.substr(dash + 1)));
  if (!first || !last || *first > *last) return std::nullopt;
  return Range{*first, *last};
}

std::string marked(const std::string& rules) {
  return fmt::format("{}: from manager.toml. `davit qos apply` rewrites these lines.\n{}{}\n",
                     kBeginMark, rules, kEndMark);
}

Failure unpaired_marks() {
  return fail(ErrorKind::invalid,
              R"(the lines "{}" and "{}" are not in pairs; remove Davit's rules with their marks)",
              kBeginMark, kEndMark);
}

// Only a match rule can go before the site's match rules.
std::string service_rules(const Storage& storage) {
  std::string levels;
  std::string rules;
  for (const StorageClass& one : storage) {
    Strings ids;
    for (const auto& [first, last] : service_ids_of(one)) {
      ids.push_back(first == last ? fmt::format("{:#x}", first)
                                  : fmt::format("{:#x}-{:#x}", first, last));
    }
    if (ids.empty()) continue;
    levels +=
        fmt::format("  qos-level\n    name: davit_sl_{0}\n    sl: {0}\n  end-qos-level\n", one.sl);
    rules += fmt::format(
        "  qos-match-rule  # {}\n    service-id: {}\n    qos-level-name: davit_sl_{}\n  "
        "end-qos-match-rule\n",
        one.name, join(ids, ", "), one.sl);
  }
  if (rules.empty()) return "";
  return marked(fmt::format(
      "qos-levels\n{}end-qos-levels\nqos-match-rules\n{}end-qos-match-rules\n", levels, rules));
}

std::string partition_rules(const Storage& storage, const Partitions& partitions,
                            bool site_has_policy) {
  const StorageClass* ipoib = class_of_ipoib(storage);
  const int usual = partitions.list.front().sl;
  std::string rules;
  for (const Partition& partition : partitions.list) {
    // "ipoib, pkey" would have opensm drop the policy whenever the partition is short of members.
    const auto add = [&](int sl, std::string_view why) {
      rules += fmt::format("  any, pkey {:#06x} : {}  # {}\n", partition.pkey, sl, why);
    };
    if (ipoib != nullptr && partition.ipoib) {
      add(ipoib->sl, "IPoIB, in " + ipoib->name);
    } else if (!site_has_policy && partition.sl != usual) {
      add(partition.sl, "as in partitions.conf");
    }
  }
  if (!site_has_policy) rules += fmt::format("  default : {}\n", usual);
  // The site's last line may lack its newline.
  return rules.empty() ? "" : "\n" + marked("qos-ulps\n" + rules + "end-qos-ulps\n");
}

}  // namespace

Result<> check_storage(const Storage& storage) {
  std::vector<std::pair<Range, std::string>> taken;
  for (const StorageClass& one : storage) {
    for (const std::string& traffic : one.traffic) {
      if (traffic == kIpoib) {
        if (class_of_ipoib(storage) == &one) continue;
        return fail(R"(class "{}" has IPoIB already)", class_of_ipoib(storage)->name);
      }
      const auto ids = service_ids_named(traffic);
      if (!ids) {
        return fail(
            R"("{}" is not lustre, ipoib, a service id such as 0x1061144, or a range of those{})",
            printable(traffic), did_you_mean(lowercase(traffic), {"lustre", "ipoib"}));
      }
      for (const auto& [other, owner] : taken) {
        if (owner != one.name && ids->first <= other.last && other.first <= ids->last) {
          return fail(R"(class "{}" has {} already)", owner, traffic);
        }
      }
      taken.emplace_back(*ids, one.name);
    }
  }
  return {};
}

Ranges service_ids_of(const StorageClass& one) {
  Ranges ranges;
  for (const std::string& traffic : one.traffic) {
    if (const auto ids = service_ids_named(traffic)) ranges.push_back(*ids);
  }
  return ranges;
}

const StorageClass* class_of_ipoib(const Storage& storage) {
  const auto found =
      std::ranges::find_if(storage, [](const auto& one) { return contains(one.traffic, kIpoib); });
  return found == storage.end() ? nullptr : &*found;
}

OwnRules own_rules_for(const Storage& storage, const Partitions& partitions, bool site_has_policy) {
  if (storage.empty()) return {};
  return {service_rules(storage), partition_rules(storage, partitions, site_has_policy)};
}

Result<SitePolicy> site_part_of(std::string_view policy) {
  SitePolicy site;
  bool inside = false;
  bool adds_newline = false;
  while (!policy.empty()) {
    const std::string_view line =
        policy.substr(0, std::min(policy.find('\n'), policy.size() - 1) + 1);
    policy.remove_prefix(line.size());
    const bool begins = line.starts_with(kBeginMark);
    const bool ends = line.starts_with(kEndMark);
    if (inside ? begins : ends) return unpaired_marks();
    if (!inside && !begins) {
      site.bytes += line;
      site.in_place += line;
      continue;
    }
    site.in_place += '\n';
    inside = !ends;
    adds_newline = !begins && (adds_newline || line == "qos-ulps\n");
    // The newline before the last rules is Davit's too, unless the site's lines need it by now.
    const bool spare = policy.empty() || site.bytes == "\n" || site.bytes.ends_with("\n\n");
    if (ends && adds_newline && spare && !site.bytes.empty()) site.bytes.pop_back();
  }
  if (inside) return unpaired_marks();
  return site;
}

}  // namespace davit::ib
