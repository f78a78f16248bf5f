// What the ports of a fabric hold, and how that differs from what they should.
#pragma once

#include <functional>
#include <optional>

#include "common/text.h"
#include "ib_qos/tables.h"

namespace davit::ib {

struct PortId {
  std::uint64_t guid = 0;  // The node's.
  int number = 0;
  std::string node;  // Its description, which need not be unique.

  std::string text() const;
  bool operator==(const PortId& other) const { return (*this <=> other) == 0; }
  std::strong_ordering operator<=>(const PortId& other) const {
    return std::pair(guid, number) <=> std::pair(other.guid, other.number);
  }
};
using PortIds = std::vector<PortId>;

// The first few by name, and the number of the others.
std::string some_ports(const PortIds& ports);

struct PortContent {
  PortKind kind = PortKind::adapter;
  PortShape shape;
  Tables tables;
  // A switch port has a map for each port that packets come in by. These are the ones that differ.
  std::vector<LaneMap> other_maps;
  auto operator<=>(const PortContent&) const = default;
};

struct PortGroup {
  PortContent content;
  PortIds ports;
};

struct UnreadPort {
  PortId port;
  std::string cause;
};

// The adapters whose switch lets an enforced service level in.
struct OpenLevel {
  int sl = 0;
  PortIds ports;
};

struct Survey {
  std::vector<PortGroup> groups;  // As if no enforced level were closed.
  std::vector<UnreadPort> unread;
  std::vector<OpenLevel> open;

  std::size_t ports_read() const;
};

// In the words of opensm's keys.
inline constexpr std::array<std::string_view, 4> kTableFields{"sl2vl", "vlarb_high", "vlarb_low",
                                                              "high_limit"};

struct Difference {
  std::string field;
  std::string expected;
  std::string found;
  PortIds ports;
};
using Differences = std::vector<Difference>;

// With no ports filled in. Fields named in `unverifiable` are passed over.
Differences compare(const PortContent& found, const Tables& expected, const Strings& unverifiable);

// What a port should hold, as programmed. Nothing if that is not known.
using Expectation = std::function<std::optional<Tables>(const PortId&, const PortContent&)>;
Expectation expect_configured(const FabricTables& configured);
Expectation expect_as_in(const Survey& earlier);

Differences compare(const Survey& survey, const Expectation& expected, const Strings& unverifiable);
// Sorted, and each once.
PortIds ports_of(const Differences& differences);

}  // namespace davit::ib
