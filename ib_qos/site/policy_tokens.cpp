#include "ib_qos/site/policy_tokens.h"

#include <cctype>

#include "common/text.h"

namespace davit::ib {
namespace {

// What the rest of the line is taken for, once a keyword has been seen on it.
enum class LineMode { unchanged, names, node_types, description };

struct PolicyKeyword {
  std::string word;
  LineMode mode = LineMode::unchanged;
  bool any_case = false;  // Up to the first comma.
};

std::vector<PolicyKeyword> policy_keywords() {
  std::vector<PolicyKeyword> keywords{{"use:", LineMode::description},
                                      {"node-type:", LineMode::node_types}};
  const auto add = [&](std::string_view words, LineMode mode, bool any_case) {
    for (const std::string& word : split(words, " ")) keywords.push_back({word, mode, any_case});
  };
  for (const std::string& section :
       split("qos-ulps port-groups port-group qos-setup vlarb-tables vlarb-scope sl2vl-tables "
             "sl2vl-scope qos-levels qos-level qos-match-rules qos-match-rule",
             " ")) {
    keywords.insert(keywords.end(), {{section}, {"end-" + section}});
  }
  add("name: port-name: partition: qos-level-name: group: across: across-to: across-from: source: "
      "destination:",
      LineMode::names, false);
  add("port-guid: vlarb-high: vlarb-low: vl-high-limit: to: from: sl2vl-table: sl: mtu-limit: "
      "rate-limit: packet-life: path-bits: qos-class: service-id: pkey:",
      LineMode::unchanged, false);
  add("default: any,service-id any,pkey any,target-port-guid any,source-port-guid "
      "any,source-target-port-guid sdp: sdp,port-num rds: rds,port-num iser: iser,port-num "
      "srp,target-port-guid ipoib: ipoib,pkey ca switch router self all",
      LineMode::unchanged, true);
  return keywords;
}

std::size_t end_of_run(std::string_view text, std::string_view characters, std::size_t from) {
  return std::min(text.find_first_not_of(characters, from), text.size());
}

// How much of the start of `text` is this keyword, with any blanks around its ":" or ",".
std::size_t keyword_length(std::string_view text, const PolicyKeyword& keyword) {
  std::size_t at = 0;
  bool any_case = keyword.any_case;
  for (const char wanted : keyword.word) {
    const bool punctuation = wanted == ':' || wanted == ',';
    if (punctuation) at = end_of_run(text, " \t", at);
    if (at == text.size()) return 0;
    const auto found = static_cast<unsigned char>(text[at++]);
    if ((any_case ? std::tolower(found) : found) != wanted) return 0;
    if (punctuation) at = end_of_run(text, " \t", at);
    any_case &= !punctuation;
  }
  return at;
}

std::size_t number_length(std::string_view text) {
  const bool prefixed = text.starts_with("0x") || text.starts_with("0X");
  const std::size_t hex = prefixed ? end_of_run(text, "0123456789abcdefABCDEF", 2) : 0;
  return hex > 2 ? hex : end_of_run(text, "0123456789", 0);
}

class PolicyScanner {
 public:
  explicit PolicyScanner(std::string_view text) : rest_(text) {}

  std::vector<PolicyToken> scan() {
    while (!rest_.empty()) {
      if (!scan_space() && !scan_keyword()) scan_other();
    }
    tokens_.push_back({Kind::end, "", tokens_.empty() ? 1 : tokens_.back().line});
    return std::move(tokens_);
  }

 private:
  using Kind = PolicyToken::Kind;

  void skip(std::size_t length) {
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
    rest_.remove_prefix(length);
  }

  void emit(Kind kind, std::string_view word, std::size_t length) {
    tokens_.push_back({kind, std::string(word), line_});
    skip(length);
  }

  // A comment needs its newline, so one at the very end of the file is text.
  bool scan_space() {
    const std::size_t end = rest_[0] == '#' ? rest_.find('\n') : end_of_run(rest_, " \t", 0);
    if (end == std::string_view::npos) return false;
    if (end < rest_.size() && rest_[end] == '\n') {
      in_names_ = in_node_types_ = in_description_ = false;
      skip(end + 1);
      return true;
    }
    skip(end);
    return end > 0;
  }

  // The longest one, even in the middle of a name.
  bool scan_keyword() {
    const PolicyKeyword* best = nullptr;
    std::size_t length = 0;
    for (const PolicyKeyword& keyword : keywords_) {
      const std::size_t matched = keyword_length(rest_, keyword);
      if (matched <= length) continue;
      best = &keyword;
      length = matched;
    }
    if (best == nullptr) return false;
    const bool node_type = best->word.find_first_of(":,-") == std::string::npos;
    if (node_type ? !in_node_types_ : in_description_) {
      emit(Kind::text, rest_.substr(0, length), length);
      return true;
    }
    in_names_ |= best->mode == LineMode::names;
    in_node_types_ |= best->mode == LineMode::node_types;
    in_description_ |= best->mode == LineMode::description;
    emit(Kind::keyword, best->word, length);
    return true;
  }

  void scan_other() {
    const bool wordy = in_names_ || in_description_;
    if (const std::size_t length = number_length(rest_); length > 0) {
      return emit(wordy ? Kind::text : Kind::number, rest_.substr(0, length), length);
    }
    const char first = rest_[0];
    if (const std::size_t end = first == '"' ? rest_.find('"', 1) : 0;
        end != 0 && end != std::string_view::npos) {
      return emit(Kind::text, rest_.substr(1, end - 1), end + 1);
    }
    const bool punctuation =
        first == ',' ? !in_description_ : !wordy && contains(std::string_view("-:*"), first);
    emit(punctuation ? Kind::keyword : Kind::text, rest_.substr(0, 1), 1);
  }

  const std::vector<PolicyKeyword> keywords_ = policy_keywords();
  std::string_view rest_;
  int line_ = 1;
  bool in_names_ = false;
  bool in_node_types_ = false;
  bool in_description_ = false;
  std::vector<PolicyToken> tokens_;
};

}  // namespace

std::vector<PolicyToken> policy_tokens(std::string_view text) { return PolicyScanner(text).scan(); }

}  // namespace davit::ib
