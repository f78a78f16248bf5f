#include "ib_qos/opensm_conf.h"

#include <cstdlib>

namespace davit::ib {
namespace {

constexpr std::size_t kLongestLine = 1022;
constexpr std::string_view kBlanks = " \t\n\v\f\r";
constexpr std::array<std::string_view, kPortKinds.size()> kKindPrefixes{
    "qos_ca_", "qos_swe_", "qos_sw0_", "qos_rtr_", "qos_sw2sw_"};

// Where the parts of a line are. The value is without blanks, but with its quotes.
struct LineParts {
  std::string_view key;
  std::size_t value_start = 0;
  std::size_t value_end = 0;
};

LineParts parts_of(std::string_view line) {
  line = line.substr(0, line.find_first_of(std::string_view("#\0", 2)));
  const std::size_t start = std::min(line.find_first_not_of(" \t\n"), line.size());
  const std::size_t end = std::min(line.find_first_of(" \t\n", start), line.size());
  const std::size_t value = line.find_first_not_of(kBlanks, end);
  if (value == std::string_view::npos) return {line.substr(start, end - start), end, end};
  return {line.substr(start, end - start), value, line.find_last_not_of(kBlanks) + 1};
}

std::string_view unquoted(std::string_view value) {
  const bool quoted = (value.starts_with('"') && value.ends_with('"')) ||
                      (value.starts_with('\'') && value.ends_with('\''));
  return quoted ? value.substr(1, std::max<std::size_t>(value.size(), 2) - 2) : value;
}

// Removes from `text` what one of opensm's reads would return.
std::string_view take_line(std::string_view& text) {
  const std::size_t length = std::min(std::min(text.find('\n'), text.size() - 1) + 1, kLongestLine);
  const std::string_view line = text.substr(0, length);
  text.remove_prefix(length);
  return line;
}

std::optional<std::uint64_t> whole_number(const std::string& value) {
  char* end = nullptr;
  errno = 0;
  const std::uint64_t number = std::strtoull(value.c_str(), &end, 0);
  if (value.empty() || *end != '\0' || errno != 0) return std::nullopt;
  return number;
}

// opensm reads a number and skips one character, whatever that is. Past the end it reads zeros.
unsigned take_number(const char*& cursor) {
  char* end = nullptr;
  const auto number = static_cast<unsigned>(std::strtoul(cursor, &end, 0));
  cursor = *end == '\0' ? end : end + 1;
  return number;
}

bool is_limit_key(std::string_view key) { return key.ends_with("high_limit"); }

bool is_unset(const ConfLine& line) {
  return is_limit_key(line.key) ? !parse_high_limit(line.value) : line.value == "(null)";
}

std::string_view prefix_of(PortKind kind) {
  return kKindPrefixes.at(static_cast<std::size_t>(kind));
}

std::string value_for(const TableKeys& keys, PortKind kind, std::string_view field,
                      std::string_view otherwise) {
  const PortKind wider = kind == PortKind::switch_link ? PortKind::switch_port : kind;
  for (const auto prefix : {prefix_of(kind), prefix_of(wider), {"qos_"}}) {
    const auto found = keys.find(fmt::format("{}{}", prefix, field));
    if (found != keys.end()) return found->second;
  }
  return std::string(otherwise);
}

// NVIDIA's opensm has a limit for each kind of node, and a link has the lanes of its narrower end.
void limit_lanes(OpensmConf& conf, const std::vector<ConfLine>& lines) {
  const auto lanes = [&](std::string_view key, int otherwise) {
    for (const ConfLine& line : lines) {
      const auto code = line.key == key ? whole_number(line.value).value_or(0) : 0;
      if (code >= 1 && code <= 255) otherwise = lanes_of_code(static_cast<int>(code));
    }
    return otherwise;
  };
  const int anywhere = lanes("max_op_vls", conf.nvidia ? 2 : kDropLane);
  conf.most_lanes_between_switches = lanes("max_op_vls_sw", anywhere);
  conf.most_lanes = std::min(lanes("max_op_vls_ca", anywhere), conf.most_lanes_between_switches);
}

}  // namespace

std::vector<ConfLine> conf_lines(std::string_view text) {
  std::vector<ConfLine> lines;
  for (int number = 1; !text.empty();) {
    const std::string_view line = take_line(text);
    const auto [key, start, end] = parts_of(line);
    const bool ended = line.ends_with('\n');
    if (!key.empty()) {
      lines.push_back({number, std::string(key),
                       std::string(unquoted(line.substr(start, end - start))),
                       !ended && !text.empty() && line.find('#') == std::string_view::npos});
    }
    if (ended) ++number;
  }
  return lines;
}

OpensmConf parse_opensm_conf(std::string_view text, std::optional<bool> nvidia) {
  OpensmConf conf;
  const Strings names = table_key_names();
  const std::vector<ConfLine> lines = conf_lines(text);
  conf.nvidia = nvidia.value_or(std::ranges::any_of(
      lines, [](const ConfLine& line) { return is_switch_link_key(line.key); }));
  limit_lanes(conf, lines);
  for (const ConfLine& line : lines) {
    const bool null = line.value == "(null)";
    if (line.key == "qos") {
      conf.enabled = line.value == "TRUE";
    } else if (line.key == "routing_engine") {
      conf.routing_engine = null ? "" : printable(line.value);
    } else if (line.key == "qos_policy_file") {
      conf.policy_file = null ? "" : line.value;
    } else if (line.key == "partition_config_file") {
      conf.partitions_file = null ? OpensmConf().partitions_file : line.value;
    } else if (line.key == "sm_sl") {
      conf.sm_sl = static_cast<int>(whole_number(line.value).value_or(0) % kServiceLevels);
    } else if (line.key == "ar_sl_mask") {
      conf.adaptive_levels = static_cast<std::uint16_t>(whole_number(line.value).value_or(0xffff));
    } else if (contains(names, line.key)) {
      conf.keys[line.key] = line.value;
      if (is_unset(line)) conf.keys.erase(line.key);
    }
  }
  return conf;
}

std::uint64_t management_key_in(std::string_view text) {
  std::uint64_t key = 0;
  for (const ConfLine& line : conf_lines(text)) {
    if (line.key == "m_key") key = whole_number(line.value).value_or(key);
  }
  return key;
}

Arbitration parse_arbitration(const std::string& value) {
  Arbitration table;
  for (const char* cursor = value.c_str(); *cursor != '\0' && table.size() < 64;) {
    const auto lane = static_cast<std::uint8_t>(take_number(cursor) % kDropLane);
    table.push_back({lane, static_cast<std::uint8_t>(take_number(cursor))});
  }
  return table;
}

LaneMap parse_lane_map(const std::string& value) {
  LaneMap map{};
  const char* cursor = value.c_str();
  for (std::uint8_t& lane : map) lane = static_cast<std::uint8_t>(take_number(cursor) % 16);
  return map;
}

std::optional<int> parse_high_limit(const std::string& value) {
  const auto limit = static_cast<std::int32_t>(std::strtol(value.c_str(), nullptr, 0));
  return limit >= 0 && limit <= kUnlimited ? std::optional(limit) : std::nullopt;
}

FabricTables tables_of(const TableKeys& keys) {
  constexpr std::string_view kDefaultMap = "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7";
  constexpr std::string_view kDefaultLow =
      "0:0,1:4,2:4,3:4,4:4,5:4,6:4,7:4,8:4,9:4,10:4,11:4,12:4,13:4,14:4";
  FabricTables tables;
  for (const PortKind kind : kPortKinds) {
    tables[kind] = {
        .sl2vl = parse_lane_map(value_for(keys, kind, "sl2vl", kDefaultMap)),
        .high = parse_arbitration(value_for(keys, kind, "vlarb_high", "0:4")),
        .low = parse_arbitration(value_for(keys, kind, "vlarb_low", kDefaultLow)),
        .high_limit = parse_high_limit(value_for(keys, kind, "high_limit", "0")).value_or(0)};
  }
  return tables;
}

Strings table_key_names() {
  Strings names;
  for (const char* field : {"high_limit", "vlarb_high", "vlarb_low", "sl2vl"}) {
    names.push_back(fmt::format("qos_{}", field));
    for (const auto prefix : kKindPrefixes) names.push_back(fmt::format("{}{}", prefix, field));
  }
  return names;
}

bool is_switch_link_key(std::string_view key) {
  return key.starts_with(prefix_of(PortKind::switch_link));
}

void set_keys(TableKeys& keys, std::optional<PortKind> kind, const Tables& tables) {
  const std::string prefix(kind ? prefix_of(*kind) : "qos_");
  keys[prefix + "high_limit"] = std::to_string(tables.high_limit);
  keys[prefix + "vlarb_high"] = table_text(tables.high);
  keys[prefix + "vlarb_low"] = table_text(tables.low);
  keys[prefix + "sl2vl"] = table_text(tables.sl2vl);
}

std::string keys_text(const TableKeys& keys) {
  std::string text = "qos TRUE\n";
  for (const auto& [key, value] : keys) text += fmt::format("{} {}\n", key, value);
  return text;
}

Result<std::string> with_table_keys(std::string_view text, const TableKeys& keys) {
  const Strings names = table_key_names();
  for (const auto& [key, value] : keys) {
    if (!contains(names, key) || value.find('\n') != std::string::npos) {
      return fail(ErrorKind::invalid, "{} is not a QoS table on one line", printable(key));
    }
  }
  TableKeys wanted = keys;
  wanted["qos"] = "TRUE";
  TableKeys missing = wanted;
  const std::string_view newline = text.find("\r\n") == std::string_view::npos ? "\n" : "\r\n";

  std::string edited;
  while (!text.empty()) {
    std::string line(take_line(text));
    const auto [key_in_line, start, end] = parts_of(line);
    const std::string key(key_in_line);
    if (key == "qos" || contains(names, key)) {
      const char* unset = is_limit_key(key) ? "-1" : "(null)";
      const std::string value = wanted.contains(key) ? wanted[key] : unset;
      line.replace(start, end - start, start == end && !value.empty() ? " " + value : value);
      missing.erase(key);
    }
    edited += line;
  }
  if (!missing.empty() && !edited.empty() && !edited.ends_with('\n')) edited += newline;
  for (const auto& [key, value] : missing) edited += fmt::format("{} {}{}", key, value, newline);

  const OpensmConf result = parse_opensm_conf(edited);
  if (!result.enabled || result.keys != keys) {
    return fail(ErrorKind::invalid,
                "opensm would not read the new tables as they are meant; "
                "it cuts lines at {} characters",
                kLongestLine);
  }
  return edited;
}

}  // namespace davit::ib
