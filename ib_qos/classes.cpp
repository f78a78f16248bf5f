#include "ib_qos/classes.h"

#include "common/model/service_level.h"
#include "ib_qos/site/own_rules.h"

namespace davit::ib {
namespace {

ServiceClass read_class(ConfigTable& table) {
  ServiceClass added;
  table.read("name", added.name);
  table.read("sl", added.sl, 0, kServiceLevels - 1);
  table.read("priority", added.priority);
  table.read("share", added.share, 1, 100);
  table.read("default", added.is_default);
  table.read("max_jobs", added.max_jobs, 1, kMostJobsInAClass);
  table.read("users", added.users);
  table.read("groups", added.groups);
  table.read("storage", added.storage);
  table.read("allow_site_traffic", added.allow_site_traffic);
  added.tos = default_tos(added.sl);
  table.read("tos", added.tos, 0, 255);
  table.read("enforce", added.enforce);
  if (added.enforce && (added.sl == 0 || added.is_default || !added.storage.empty())) {
    table.check("enforce",
                fail("this would cut off {}; enforce a class that only jobs use",
                     added.sl == 0      ? "all unmarked traffic, which has SL 0"
                     : added.is_default ? "nothing, since every SL without a class has this lane"
                                        : "storage"));
  }
  if (added.priority && added.share > 0) {
    table.check("share", fail("a class has either priority or a share"));
  }
  if (added.priority && added.is_default) {
    table.check("default", fail("this would give priority to every SL that has no class"));
  }
  return added;
}

}  // namespace

Strings licenses_for(const Classes& classes) {
  Strings licenses;
  for (const ServiceClass& one : classes) {
    if (one.max_jobs == 0) continue;
    licenses.push_back(fmt::format("{}:{}", license_name(one.sl), kLicenseSize));
  }
  return licenses;
}

Classes read_classes(ConfigTable& qos) {
  Classes classes;
  int total = 0;
  for (ConfigTable& table : qos.tables("class")) {
    const ServiceClass added = read_class(table);
    if (added.is_default && std::ranges::any_of(classes, &ServiceClass::is_default)) {
      table.check("default", fail("another class is the default already"));
    }
    for (const ServiceClass& other : classes) {
      if (other.sl == added.sl || other.tos >> 2 != added.tos >> 2) continue;
      table.check("tos", fail(R"(class "{}" has DSCP {} too, so RoCE could not tell them apart; )"
                              "give one of them another tos",
                              other.name, added.tos >> 2));
    }
    classes.push_back(added);
    if (!added.storage.empty()) table.check("storage", check_storage(storage_of(classes)));
    total += added.share;
    if (added.share > 0 && total > 100)
      table.check("share", fail("with this one, the shares add up to {}", total));
  }
  return classes;
}

Storage storage_of(const Classes& classes) {
  Storage storage;
  for (const ServiceClass& one : classes) {
    if (!one.storage.empty()) storage.push_back({one.name, one.sl, one.storage});
  }
  return storage;
}

LevelMask enforced_levels(const Classes& classes) {
  LevelMask levels = 0;
  for (const ServiceClass& one : classes) levels |= one.enforce ? level_bit(one.sl) : 0;
  return levels;
}

std::string license_name(int sl) { return fmt::format("davit_sl_{}", sl); }

std::optional<std::string> why_not_carried(const ServiceClass& wanted, const Classes& all,
                                           const Tables& programmed, const PortShape& shape) {
  const int lane = programmed.sl2vl.at(wanted.sl);
  if (lane == kDropLane) return fmt::format("SL {} is dropped", wanted.sl);
  if (is_starved(programmed, shape, wanted.sl)) return fmt::format("VL{} has no weight", lane);
  if (!wanted.priority && wanted.share == 0) return std::nullopt;
  for (const ServiceClass& other : all) {
    if (other.sl != wanted.sl && programmed.sl2vl.at(other.sl) == lane) {
      return fmt::format(R"(it shares VL{} with class "{}")", lane, other.name);
    }
  }
  if (wanted.priority && !has_weight(programmed.high, lane)) {
    return fmt::format("VL{} is not in the high table", lane);
  }
  return std::nullopt;
}

}  // namespace davit::ib
