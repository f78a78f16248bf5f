#pragma once

#include <map>

#include "common/model/usage.h"

namespace davit {

// Sums up the rows that have the same user, firmware, account, node and zone, and sorts by those.
inline std::vector<UsageRow> sum_alike(std::vector<UsageRow> rows) {
  std::map<std::tuple<std::optional<uid_t>, std::string, std::string, std::string, std::string>,
           UsageRow>
      sums;
  for (const UsageRow& row : rows) {
    const auto [sum, is_new] =
        sums.try_emplace({row.user, row.firmware, row.account, row.node, row.zone}, row);
    if (!is_new) sum->second.usage += row.usage;
  }
  rows.clear();
  for (auto& [subject, row] : sums) rows.push_back(std::move(row));
  return rows;
}

}  // namespace davit
