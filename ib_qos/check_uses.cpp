#include "ib_qos/check_uses.h"

#include <set>

namespace davit::ib {
namespace {

// What becomes of one SL, on any kind of port.
struct Fate {
  bool silenced = false;
  bool has_priority = false;
  std::optional<int> joins;  // An SL in use that has another lane today.
};

const ServiceClass* class_on(const Classes& classes, int sl) {
  const auto found = std::ranges::find(classes, sl, &ServiceClass::sl);
  return found == classes.end() ? nullptr : &*found;
}

Fate fate_of(int sl, const std::set<int>& in_use, const Classes& classes, const TableKeys& before,
             const Plan& plan) {
  Fate fate;
  for (const PortKind kind : kDataPortKinds) {
    const PortShape& shape = kind == PortKind::adapter ? plan.adapter : plan.switch_port;
    const LaneMap old_lanes = as_programmed(tables_of(before)[kind], shape).sl2vl;
    const Tables tables = as_programmed(tables_of(plan.keys)[kind], shape);
    const int lane = tables.sl2vl.at(sl);
    fate.silenced |= is_starved(tables, shape, sl);
    fate.has_priority |= preempts(tables, shape, sl);
    for (const int other : in_use) {
      if (tables.sl2vl.at(other) != lane) continue;
      // Below a high limit of 255, priority is not strict.
      const ServiceClass* neighbour = class_on(classes, other);
      fate.has_priority |=
          neighbour != nullptr && neighbour->priority && has_weight(tables.high, lane);
      if (!fate.joins && old_lanes.at(other) != old_lanes.at(sl)) fate.joins = other;
    }
  }
  return fate;
}

std::optional<Finding> judge_use(const SlUse& use, const Fate& fate, const ServiceClass* own) {
  const auto finding = [&](Severity severity, const char* code, const std::string& trouble) {
    return Finding{severity, code,
                   fmt::format("{} uses SL {} ({}), {}", use.place, use.sl, use.traffic, trouble)};
  };
  if (own != nullptr && own->enforce) {
    return finding(Severity::error, "use_enforced",
                   fmt::format(R"(so class "{}" is not enforced, which would cut that off; move )"
                               "the class or that traffic to another SL",
                               own->name));
  }
  if (fate.silenced)
    return finding(Severity::error, "use_starved", "which these tables never send");
  if (fate.has_priority && own == nullptr) {
    return finding(Severity::error, "use_priority",
                   "which has priority over jobs; move that traffic, or give the SL a class with "
                   "allow_site_traffic = true");
  }
  if (fate.has_priority && !own->allow_site_traffic) {
    return finding(
        Severity::error, "use_priority",
        fmt::format(
            R"(where class "{}" gives it priority over jobs; move the class or that traffic )"
            "to another SL, or set allow_site_traffic = true",
            own->name));
  }
  // SL 0 is what the default class is for.
  if (own != nullptr || use.sl == 0) return std::nullopt;
  const std::string way_out = fmt::format("add a [[qos.class]] with sl = {}", use.sl);
  if (!fate.joins)
    return finding(Severity::warning, "use_unclassed", "which has no class; " + way_out);
  return finding(Severity::error, "use_merged",
                 fmt::format("which would lose its lane and join SL {}; {}", *fate.joins, way_out));
}

}  // namespace

Findings check_uses(const std::vector<SlUse>& uses, const Classes& classes, const TableKeys& before,
                    const Plan& plan) {
  std::set<int> in_use{0};
  for (const ServiceClass& one : classes) in_use.insert(one.sl);
  // These come from another host.
  std::vector<SlUse> valid = uses;
  std::erase_if(valid, [](const SlUse& use) { return use.sl < 0 || use.sl >= kServiceLevels; });
  for (const SlUse& use : valid) in_use.insert(use.sl);
  Findings findings;
  for (const SlUse& use : valid) {
    const auto finding =
        judge_use(use, fate_of(use.sl, in_use, classes, before, plan), class_on(classes, use.sl));
    if (finding) append(findings, {*finding});
  }
  return findings;
}

}  // namespace davit::ib
