#include "ib_qos/check.h"

namespace davit::ib {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::size_t kShownOfAKey = 40;

// Unlike split, keeps empty pieces, but for one after a last comma.
std::vector<std::string_view> list_items(std::string_view list) {
  std::vector<std::string_view> items;
  while (!list.empty()) {
    items.push_back(list.substr(0, list.find(',')));
    list.remove_prefix(std::min(items.back().size() + 1, list.size()));
  }
  return items;
}

// Why opensm would not read `text` as the number that a person sees, or nothing.
std::string number_flaw(std::string_view text, std::string_view what, unsigned most) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (text.ends_with(' ') || text.ends_with('\t')) {
    return fmt::format("the blank after {} {} shifts all that follows", what,
                       printable(trim(text)));
  }
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  const auto number = parse_integer<std::uint64_t>(text.substr(hex ? 2 : 0), hex ? 16 : 10);
  if (!number) return fmt::format(R"("{}" is not a {})", printable(text.substr(0, 40)), what);
  if (!hex && text.starts_with('0') && *number > 7) {
    return fmt::format("{} {} is taken for octal", what, text);
  }
  if (*number > most) return fmt::format("{} {} is over {}", what, text, most);
  return "";
}

std::string arbitration_flaw(std::string_view value) {
  const auto entries = list_items(value);
  if (entries.empty()) return "it is empty";
  for (const std::string_view entry : entries) {
    const std::size_t colon = entry.find(':');
    if (colon == std::string_view::npos) {
      return fmt::format(R"("{}" is not VL:WEIGHT)", printable(entry.substr(0, 40)));
    }
    std::string flaw = number_flaw(entry.substr(0, colon), "VL", kDropLane - 1);
    if (flaw.empty()) flaw = number_flaw(entry.substr(colon + 1), "weight", 255);
    if (!flaw.empty()) return flaw;
  }
  return entries.size() > 64 ? "it has more than 64 entries" : "";
}

std::string lane_map_flaw(std::string_view value) {
  const auto lanes = list_items(value);
  for (const std::string_view lane : lanes) {
    std::string flaw = number_flaw(lane, "VL", kDropLane);
    if (!flaw.empty()) return flaw;
  }
  if (lanes.size() == kServiceLevels) return "";
  return fmt::format("it lists {} for the 16 SLs", counted(lanes.size(), "VL"));
}

// What is wrong with the value, and what opensm makes of it.
std::pair<std::string, std::string> flaw_and_reading(const ConfLine& line) {
  if (line.key.ends_with("high_limit")) {
    const auto limit = parse_high_limit(line.value);
    if (line.value == "-1") return {};
    return {number_flaw(line.value, "limit", kUnlimited), limit ? std::to_string(*limit) : "unset"};
  }
  if (line.value == "(null)") return {};
  if (line.key.ends_with("sl2vl")) {
    return {lane_map_flaw(line.value), table_text(parse_lane_map(line.value))};
  }
  return {arbitration_flaw(line.value), table_text(parse_arbitration(line.value))};
}

std::optional<Finding> check_value(const ConfLine& line) {
  const auto misread = [&](const std::string& what) {
    return Finding{Severity::error, "misread", fmt::format("{}: {}", line.key, what), line.number};
  };
  if (line.overlong) return misread("opensm cuts this line at 1022 characters");
  if (line.key == "qos") {
    if (line.value == "TRUE" || line.value == "FALSE") return std::nullopt;
    return misread("opensm takes anything but TRUE, in capitals, for FALSE");
  }
  if (line.key == "max_op_vls") {
    if (number_flaw(line.value, "code", 5).empty() && line.value != "0") return std::nullopt;
    return misread("this is a code: 1, 2, 3, 4 or 5 for 1, 2, 4, 8 or 15 lanes");
  }
  const auto [flaw, reading] = flaw_and_reading(line);
  if (flaw.empty()) return std::nullopt;
  return misread(fmt::format("{}; opensm reads it as {}", flaw, reading));
}

// opensm takes the mark for a part of the first word. No value is shown, since it may be the M_Key.
Finding check_byte_order_mark(std::string_view rest, const Strings& known) {
  const std::vector<ConfLine> lines = conf_lines(rest);
  Finding finding{Severity::warning, "unknown_key", "the file starts with a byte-order mark, ", 1};
  if (lines.empty() || lines[0].number != 1) {
    finding.message += "which does no harm only while the first line sets nothing";
    return finding;
  }
  const std::string& key = lines[0].key;
  finding.message += fmt::format(R"(so opensm ignores "{}" on this line, and reads the others)",
                                 printable(key.substr(0, std::min(key.find('='), kShownOfAKey))));
  if (contains(known, key) && std::ranges::count(lines, key, &ConfLine::key) == 1) {
    finding.severity = Severity::error;
  }
  return finding;
}

std::optional<Finding> check_other_key(const ConfLine& line, const Strings& known) {
  if (!lowercase(line.key).starts_with("qos") || line.key == "qos_policy_file") return std::nullopt;
  if (line.key == "qos_config_vl_enabled") {
    if (line.value != "TRUE") return std::nullopt;
    return Finding{Severity::warning, "overridden",
                   "with qos_config_vl_enabled, device_configuration_file can set other weights",
                   line.number};
  }
  if (line.key.ends_with("_max_vls")) {
    if (line.value == "0") return std::nullopt;
    return Finding{Severity::warning, "no_effect",
                   printable(line.key) + " does nothing; max_op_vls limits the lanes", line.number};
  }
  // Vendors' builds have keys of their own, so only what looks like a slip is an error.
  const std::string hint = did_you_mean(lowercase(line.key.substr(0, line.key.find('='))), known);
  return Finding{
      hint.empty() ? Severity::warning : Severity::error, "unknown_key",
      fmt::format(R"(opensm ignores "{}"{})", printable(line.key.substr(0, kShownOfAKey)), hint),
      line.number};
}

}  // namespace

Findings check_lines(std::string_view text) {
  Strings known = table_key_names();
  known.insert(known.end(), {"qos", "max_op_vls"});
  Findings findings;
  if (contains(text, '\r') && !contains(text, '\n')) {
    findings.push_back({Severity::error, "misread",
                        "the lines end in CR alone, so opensm takes the file for one line"});
  }
  if (text.starts_with(kByteOrderMark)) {
    findings.push_back(check_byte_order_mark(text.substr(kByteOrderMark.size()), known));
  }
  std::map<std::string, ConfLine> last;
  for (const ConfLine& line : conf_lines(text)) {
    if (!contains(known, line.key)) {
      if (const auto finding = check_other_key(line, known)) findings.push_back(*finding);
      continue;
    }
    if (last.contains(line.key) && last[line.key].value != line.value) {
      findings.push_back({Severity::warning, "overridden",
                          fmt::format("{} is set again on line {}", line.key, line.number),
                          last[line.key].number});
    }
    last[line.key] = line;
  }
  for (const auto& [key, line] : last) {
    if (const auto finding = check_value(line)) findings.push_back(*finding);
  }
  std::ranges::sort(findings, {}, &Finding::line);
  return findings;
}

}  // namespace davit::ib
