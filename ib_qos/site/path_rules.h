// Which SL opensm gives to a path, by its policy and its partitions together.
#pragma once

#include "ib_qos/site/partitions.h"
#include "ib_qos/site/policy.h"

namespace davit::ib {

struct PathQuery {
  EndPort source;
  EndPort destination;
  std::optional<std::uint64_t> service_id;
  std::optional<std::uint16_t> qos_class;
  std::optional<std::uint16_t> pkey;

  std::string text() const;
};

class PathRules {
 public:
  // `subnet` is empty if it is not known. Every port that the files name is then taken to exist.
  PathRules(Policy policy, Partitions partitions, Subnet subnet);

  // It has an error, and no rules, also if it does not fit the subnet.
  const Policy& policy() const { return policy_; }
  const Partitions& partitions() const { return partitions_; }

  // Nothing if opensm gives no path. That holds with QoS on, and a routing engine that owns no SL.
  std::optional<int> sl_of(const PathQuery& query) const;
  // One for each rule and each partition that connects two of the subnet's ports.
  std::vector<PathQuery> sample_queries() const;

 private:
  std::optional<Flaw> misfit() const;
  bool can_carry_ipoib(std::uint64_t pkey) const;
  // Any port is among no groups.
  bool is_among(const EndPort& port, const std::vector<std::size_t>& groups) const;
  bool is_in(const EndPort& port, const PolicyGroup& group) const;
  bool matches(const PolicyRule& rule, const PathQuery& query) const;
  // The first that opensm finds. Empty `pkeys` allow any.
  const Partition* shared_partition(const EndPort& one, const EndPort& other,
                                    const Ranges& pkeys = {}) const;
  std::optional<PathQuery> sample_for(const PolicyRule& rule) const;

  Policy policy_;
  Partitions partitions_;
  Subnet subnet_;
};

}  // namespace davit::ib
