#include "ib_qos/classes.h"

#include "common/names.h"

namespace davit::ib {
namespace {

void check_against_others(ConfigTable& table, const ServiceClass& added, const Classes& others) {
  for (const ServiceClass& other : others) {
    if (other.name == added.name) table.check("name", fail("another class has this name"));
    if (other.sl == added.sl && added.sl >= 0) {
      table.check("sl", fail(R"(class "{}" has this SL)", other.name));
    }
    if (other.is_default && added.is_default) {
      table.check("default", fail(R"(class "{}" is the default already)", other.name));
    }
  }
}

void read_class(ConfigTable& table, Classes& classes) {
  ServiceClass added{.sl = -1};
  const bool named = table.require("name");
  table.require("sl");
  table.read("name", added.name);
  table.read("sl", added.sl, 0, kServiceLevels - 1);
  table.read("priority", added.priority);
  table.read("share", added.share, 1, 100);
  table.read("default", added.is_default);
  table.read("max_jobs", added.max_jobs, 1, kMostJobsInAClass);
  table.read("users", added.users);
  table.read("groups", added.groups);
  if (added.priority && added.share > 0) {
    table.check("share", fail("a class has either priority or a share"));
  }
  if (added.priority && added.is_default) {
    table.check("default", fail("this would give priority to every SL that has no class"));
  }
  if (!named) return;
  table.check("name", check_name("class name", added.name));
  if (parse_integer<std::uint64_t>(added.name)) {
    table.check("name", fail("must not be a number, which --ib-sl would take for an SL"));
  }
  check_against_others(table, added, classes);
  classes.push_back(added);
}

}  // namespace

Classes read_classes(ConfigTable& qos) {
  Classes classes;
  int total = 0;
  for (ConfigTable& table : qos.tables("class")) {
    const std::size_t before = classes.size();
    read_class(table, classes);
    if (classes.size() == before || classes.back().share == 0) continue;
    total += classes.back().share;
    if (total > 100) table.check("share", fail("with this one, the shares add up to {}", total));
  }
  return classes;
}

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
