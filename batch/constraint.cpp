#include "batch/constraint.h"

namespace davit::batch {
namespace {

using Has = std::function<bool(const std::string&)>;

// Takes what it has read off the front of `rest`.
bool read_expression(std::string_view& rest, const Has& has, int depth) {
  constexpr int kDeepest = 4;
  bool value = true;
  char joint = '&';
  while (!rest.empty()) {
    const std::size_t length = std::max<std::size_t>(rest.find_first_of("&|,()[]"), 1);
    const char first = rest.front();
    const bool is_sign = std::string_view("&|,()[]").find(first) != std::string_view::npos;
    const std::string_view word = rest.substr(0, is_sign ? 1 : length);
    rest.remove_prefix(word.size());
    if (first == ')' || first == ']') break;
    if (first == '&' || first == '|' || first == ',') {
      joint = first;
    } else if (first != '*') {
      const bool term = is_sign ? depth < kDeepest && read_expression(rest, has, depth + 1)
                                : has(std::string(word.substr(0, word.find('*'))));
      value = joint == '|' ? value || term : value && term;
    }
  }
  return value;
}

bool share_a_word(const std::string& list, const std::string& other) {
  const Strings words = split(list, ",");
  return std::ranges::any_of(split(other, ","), [&](auto& word) { return contains(words, word); });
}

}  // namespace

bool meets(std::string_view constraint, const Has& has) {
  return read_expression(constraint, has, 0);
}

bool fits_but_for_firmware(const Job& job, const Node& node) {
  const JobRequirements& needs = job.needs;
  const bool fixed_elsewhere =
      needs.named_nodes.size() >= job.node_count && !contains(needs.named_nodes, node.name);
  const auto has = [&](const std::string& feature) {
    return is_firmware_feature(feature) || contains(node.capacity.features, feature);
  };
  const auto has_resource = [&](const std::string& name) {
    return contains(node.capacity.resources, name);
  };
  return !fixed_elsewhere && !contains(needs.excluded_nodes, node.name) &&
         share_a_word(job.partition, node.capacity.partitions) && meets(job.constraint, has) &&
         needs.processors <= node.capacity.processors &&
         needs.memory_mib <= node.capacity.memory_mib &&
         std::ranges::all_of(needs.resources, has_resource);
}

}  // namespace davit::batch
