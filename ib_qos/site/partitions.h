// partitions.conf, read as opensm 3.3 reads it with QoS on.
#pragma once

#include <optional>
#include <string_view>

#include "ib_qos/site/subnet.h"

namespace davit::ib {

enum class Membership { none, limited, full };

// All ports, unless one of the last three narrows it.
struct PartitionMember {
  Membership membership = Membership::limited;
  std::optional<NodeType> type;
  std::optional<std::uint64_t> guid;
  bool self = false;
};

struct MulticastGroup {
  int sl = 0;
  int line = 0;
};

struct Partition {
  std::string name;
  std::uint16_t pkey = 0;
  int sl = 0;
  int line = 0;  // Of the definition that set `sl`. Zero if opensm made the partition itself.
  std::optional<MulticastGroup> ipoib;  // Its broadcast group.
  std::vector<MulticastGroup> other_groups;
  std::vector<PartitionMember> members;  // The last that names a port counts.

  Membership membership_of(const EndPort& port) const;
  // It takes two members, of which at least one is full.
  bool connects(const EndPort& one, const EndPort& other) const;
};

struct Partitions {
  std::vector<Partition> list;  // The default partition is the first.
  std::optional<Flaw> error;    // opensm then drops the file, and makes all ports full members.
  std::vector<Flaw> slips;      // What it goes past.
};

// An absent file is the same as an empty one.
Partitions parse_partitions(std::string_view text, bool nvidia = false);

}  // namespace davit::ib
