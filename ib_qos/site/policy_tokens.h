// The words of qos-policy.conf, cut as opensm 3.3 cuts them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace davit::ib {

struct PolicyToken {
  enum class Kind { keyword, number, text, end };

  Kind kind = Kind::end;
  // A keyword is in lower case and without blanks, such as "sl:" or "any,pkey". Punctuation and
  // node types count as keywords.
  std::string word;
  int line = 0;
};

// The last one is an `end`. Whatever opensm does not know is text, however it is spaced, so a
// misspelt keyword can become a part of the name on the line before.
std::vector<PolicyToken> policy_tokens(std::string_view text);

}  // namespace davit::ib
