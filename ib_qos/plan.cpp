#include "ib_qos/plan.h"

#include <bit>
#include <cmath>

#include "ib_qos/weights.h"

namespace davit::ib {
namespace {

constexpr double kMostShareError = 1.0;  // In points.
// No class can have this name.
constexpr const char* kUnclassed = "(others)";

// One class of each lane, in the order of the lanes. The default class comes first, since VL0 is
// the one lane that every port has.
Result<std::vector<PlannedClass>> assign_lanes(const Classes& classes) {
  const bool chosen = std::ranges::any_of(classes, &ServiceClass::is_default);
  std::vector<PlannedClass> lanes;
  for (const ServiceClass& wish : classes) {
    const bool is_default = chosen ? wish.is_default : wish.sl == 0 && !wish.priority;
    lanes.push_back({wish.name, wish.sl, wish.priority, is_default, 1.0 * wish.share});
  }
  if (std::ranges::none_of(lanes, &PlannedClass::is_default)) {
    int sl = 0;
    while (std::ranges::count(classes, sl, &ServiceClass::sl) > 0) ++sl;
    if (sl < kServiceLevels) lanes.push_back({.name = kUnclassed, .sl = sl, .is_default = true});
  }
  std::ranges::sort(lanes, {}, [](const auto& one) { return std::pair(!one.is_default, one.sl); });

  double left = 100;
  Strings without_share;
  for (const PlannedClass& one : lanes) {
    left -= one.asked_percent;
    if (!one.priority && one.asked_percent == 0) without_share.push_back(one.name);
  }
  if (without_share.empty() && left > 0) {
    return fail(ErrorKind::invalid,
                "the shares add up to {}; make that 100, or leave one out to give it the rest",
                100 - left);
  }
  if (!without_share.empty() && left <= 0) {
    const bool unclassed = without_share.front() == kUnclassed;
    return fail(ErrorKind::invalid, "the shares add up to 100, which leaves nothing for {}",
                unclassed ? "SLs that have no class; lower one, or give a class default = true"
                          : join(without_share, " and ") + "; lower one");
  }
  for (PlannedClass& one : lanes) {
    if (contains(without_share, one.name)) {
      one.asked_percent = left / static_cast<double>(without_share.size());
    }
  }
  return lanes;
}

// The shape that fits all ports of `kind` that have `lanes` lanes. The others go into `narrow`.
std::optional<PortShape> common_shape(const Survey& fabric, PortKind kind, int lanes,
                                      PortIds& narrow) {
  std::optional<PortShape> common;
  for (const auto& [content, ports] : fabric.groups) {
    const PortShape& shape = content.shape;
    if ((is_switch_port(content.kind) ? PortKind::switch_port : content.kind) != kind) continue;
    if (shape.lanes < lanes) {
      narrow.insert(narrow.end(), ports.begin(), ports.end());
      continue;
    }
    const PortShape so_far = common.value_or(shape);
    // The largest packets are the coarsest steps, and what suits them suits smaller ones.
    common = {std::min(so_far.lanes, shape.lanes),
              std::min(usable_entries(so_far.high_entries), usable_entries(shape.high_entries)),
              std::min(usable_entries(so_far.low_entries), usable_entries(shape.low_entries)),
              std::max(so_far.mtu, shape.mtu), std::min(so_far.megabits, shape.megabits)};
  }
  return common;
}

// One old adapter should not decide for the whole fabric, so narrow ports only get a warning.
Result<> measure(Plan& plan, const Survey& fabric, int lanes) {
  PortIds narrow;
  const auto adapter = common_shape(fabric, PortKind::adapter, lanes, narrow);
  if (!adapter && (!narrow.empty() || lanes > PortShape().lanes)) {
    return fail(ErrorKind::invalid,
                "the classes need {} lanes, and no adapter has as many in operation; "
                "merge classes, or set max_op_vls to {} in opensm.conf, which resets the links",
                lanes, std::bit_width(static_cast<unsigned>(lanes) - 1) + 1);
  }
  plan.adapter = adapter.value_or(PortShape());
  plan.switch_port =
      common_shape(fabric, PortKind::switch_port, lanes, narrow).value_or(plan.adapter);
  if (!narrow.empty()) {
    plan.findings.push_back(
        {Severity::warning, "narrow_ports",
         fmt::format("classes share lanes on the {} with fewer than {}: {}",
                     counted(narrow.size(), "port"), lanes, some_ports(narrow))});
  }
  return {};
}

Result<Tables> tables_for(const std::vector<PlannedClass>& lanes, int high_limit,
                          const PortShape& shape, PortKind kind) {
  Tables tables;
  std::vector<LaneShare> shares;
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    const auto lane = static_cast<std::uint8_t>(i);
    tables.sl2vl.at(lanes[i].sl) = lane;
    if (lanes[i].priority) {
      // One full packet a turn, so that priority classes wait as little as can be for each other.
      tables.high.push_back({lane, static_cast<std::uint8_t>(shape.mtu / kCreditBytes)});
      tables.high_limit = high_limit;
    } else {
      shares.push_back({lane, lanes[i].asked_percent});
    }
  }
  tables.low = weigh(shares, shape);
  if (tables.low.empty() || std::ssize(tables.high) > shape.high_entries) {
    return fail(ErrorKind::invalid,
                "{} have room for {} priority classes and {} others; merge classes",
                plural_name(kind), shape.high_entries, shape.low_entries);
  }
  return tables;
}

void add_forecasts(Plan& plan) {
  const FabricTables configured = tables_of(plan.keys);
  const Tables adapter = as_programmed(configured[PortKind::adapter], plan.adapter);
  const Tables switch_port = as_programmed(configured[PortKind::switch_port], plan.switch_port);
  std::vector<int> levels;
  levels.reserve(plan.classes.size());
  for (const PlannedClass& one : plan.classes) levels.push_back(one.sl);
  for (PlannedClass& one : plan.classes) {
    one.on_adapters = forecast(adapter, plan.adapter, levels, one.sl);
    one.on_switches = forecast(switch_port, plan.switch_port, levels, one.sl);
  }
}

// Shares are of what priority classes leave, whatever the high limit.
Findings check_shares(const Plan& plan, PortKind kind, const PortShape& shape) {
  LaneSet busy;
  for (std::size_t i = 0; i < plan.classes.size(); ++i) busy[i] = !plan.classes[i].priority;
  const PerLane shares =
      saturated_shares(as_programmed(tables_of(plan.keys)[kind], shape), shape, busy);
  bool missed = false;
  Strings nearest;
  for (std::size_t i = 0; i < plan.classes.size(); ++i) {
    if (!busy[i]) continue;
    const double percent = 100 * shares.at(i);
    missed |= std::abs(percent - plan.classes[i].asked_percent) > kMostShareError + 1e-9;
    nearest.push_back(fmt::format("{} {:.1f}", plan.classes[i].name, percent));
  }
  if (!missed) return {};
  return {{Severity::error, "share_missed",
           fmt::format("{} have {} entries for packets of {} bytes, too few to give these shares "
                       "within a point; the nearest are {}",
                       plural_name(kind), shape.low_entries, shape.mtu, join(nearest, ", "))}};
}

Result<Plan> plan_classes(const QosPolicy& policy, const Survey& fabric) {
  if (policy.classes.empty()) {
    return fail(ErrorKind::invalid, "there is nothing to plan; add [[qos.class]] to manager.toml");
  }
  Plan plan{.classes = TRY(assign_lanes(policy.classes))};
  TRY(measure(plan, fabric, static_cast<int>(plan.classes.size())));
  const Tables adapter =
      TRY(tables_for(plan.classes, policy.high_limit, plan.adapter, PortKind::adapter));
  const Tables switch_port =
      TRY(tables_for(plan.classes, policy.high_limit, plan.switch_port, PortKind::switch_port));
  set_keys(plan.keys, std::nullopt, adapter);
  append(plan.findings, check_shares(plan, PortKind::adapter, plan.adapter));
  if (switch_port != adapter) {
    set_keys(plan.keys, PortKind::switch_port, switch_port);
    append(plan.findings, check_shares(plan, PortKind::switch_port, plan.switch_port));
  }
  return plan;
}

Result<Plan> plan_raw(const QosPolicy& policy, const Survey& fabric) {
  Plan plan{.keys = parse_opensm_conf(policy.raw_tables).keys};
  append(plan.findings, check_lines(policy.raw_tables));
  TRY(measure(plan, fabric, 1));
  const Tables adapter = as_programmed(tables_of(plan.keys)[PortKind::adapter], plan.adapter);
  for (const ServiceClass& wish : policy.classes) {
    plan.classes.push_back({wish.name, wish.sl, wish.priority});
    if (const auto cause = why_not_carried(wish, policy.classes, adapter, plan.adapter)) {
      plan.findings.push_back(
          {Severity::error, "not_carried",
           fmt::format(R"(no node would run jobs of class "{}": {})", wish.name, *cause)});
    }
  }
  return plan;
}

}  // namespace

QosPolicy read_policy(ConfigTable& qos) {
  QosPolicy policy{.classes = read_classes(qos)};
  qos.read("high_limit", policy.high_limit, 0, kUnlimited);
  qos.read("raw_tables", policy.raw_tables);
  const Strings names = table_key_names();
  for (const ConfLine& line : conf_lines(policy.raw_tables)) {
    if (contains(names, line.key) || (line.key == "qos" && line.value == "TRUE") ||
        (line.key.starts_with("qos_") && line.key.ends_with("_max_vls"))) {
      continue;
    }
    qos.check("raw_tables", fail(R"("{}" is not one of opensm's QoS tables{})",
                                 line.key.substr(0, 40), did_you_mean(line.key, names)));
  }
  return policy;
}

Result<Plan> make_plan(const QosPolicy& policy, const Survey& fabric) {
  const bool raw = !conf_lines(policy.raw_tables).empty();
  Plan plan = TRY(raw ? plan_raw(policy, fabric) : plan_classes(policy, fabric));
  add_forecasts(plan);
  for (PlannedClass& one : plan.classes) {
    const auto wish = std::ranges::find(policy.classes, one.sl, &ServiceClass::sl);
    if (wish != policy.classes.end()) one.tos = wish->tos;
  }
  append(plan.findings,
         check_tables(tables_of(plan.keys), plan.adapter, plan.switch_port, plan.switch_port));
  const auto unlimited = [](const ServiceClass& wish) {
    return wish.priority && wish.max_jobs == 0;
  };
  if (!raw && std::ranges::none_of(policy.classes, unlimited)) {
    // Strict priority was asked for, and Slurm bounds its use.
    std::erase_if(plan.findings,
                  [](const Finding& one) { return one.code == "unbounded_priority"; });
  }
  return plan;
}

}  // namespace davit::ib
