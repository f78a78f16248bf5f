#include "agent/ib_qos/port_watch.h"

#include <gmock/gmock.h>

namespace davit::test {
namespace {

TEST(PortWatch, TellsOnceOfEachLossReturnAndSpellOfWaiting) {
  const ib::Classes classes{{"usual", 0}, {"urgent", 1, true}};
  const ib::OwnPort good{.name = "a:1",
                         .active = true,
                         .content = {.tables = {{0, 1}, {{1, 9}}, {{0, 9}}}},
                         .lanes = {{}, {.wait = 5}}};
  ib::OwnPort waiting = good;
  ib::OwnPort drifted = good;
  drifted.content.tables.high = {};
  const ib::OwnPort down{.name = "b:1"};

  agent::PortWatch watch;
  const auto events = [&](const std::vector<ib::OwnPort>& ports) {
    Strings kinds;
    for (const Event& event : watch.observe(agent::assess_ports(ports, classes), classes)) {
      kinds.push_back(event.kind);
    }
    return join(kinds, " ");
  };
  EXPECT_EQ(events({good, down}), "");
  waiting.lanes[1].wait = 6;
  EXPECT_EQ(events({waiting}), "qos_congested");
  waiting.lanes[1].wait = 7;
  EXPECT_EQ(events({waiting}), "");
  // The counter sticks at the top, and is cleared after each look.
  for (const auto& [waits, event] : {std::pair(7U, ""),
                                     {ib::kCounterTop, "qos_congested"},
                                     {ib::kCounterTop, ""},
                                     {0U, ""},
                                     {ib::kCounterTop, "qos_congested"},
                                     {3U, ""},
                                     {3U, ""}}) {
    waiting.lanes[1].wait = waits;
    EXPECT_EQ(events({waiting}), event) << waits;
  }
  EXPECT_EQ(events({waiting, {.name = "vf:1", .active = true, .unmanaged = true}}), "");
  EXPECT_EQ(events({good, drifted}), "qos_class_lost");
  EXPECT_EQ(events({good, drifted}), "");
  EXPECT_EQ(events({good}), "qos_class_carried");
  EXPECT_EQ(events({down}), "qos_class_lost qos_class_lost");
}

}  // namespace
}  // namespace davit::test
