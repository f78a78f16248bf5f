#include "common/hostlist.h"

#include <tuple>
#include <unordered_set>

#include "common/model/names.h"

namespace davit {
namespace {

constexpr std::size_t kMostDigits = 18;

struct NumberedHost {
  std::string_view prefix;
  std::string_view digits;
  std::uint64_t value = 0;
};

NumberedHost split_number(std::string_view host) {
  const std::size_t start = host.find_last_not_of("0123456789") + 1;
  if (host.size() - start > kMostDigits) return {.prefix = host};
  const std::string_view digits = host.substr(start);
  return {host.substr(0, start), digits, parse_integer<std::uint64_t>(digits).value_or(0)};
}

std::string padded(std::uint64_t value, std::size_t width) {
  return fmt::format("{:0{}}", value, width);
}

Failure too_many_hosts() { return fail(ErrorKind::invalid, "more than {} hosts", kMostHosts); }

Result<Strings> expand_ranges(std::string_view ranges) {
  Strings numbers;
  for (const std::string& range : split(ranges, ",")) {
    const auto dash = range.find('-');
    const std::string first = range.substr(0, dash);
    const std::string last = dash == std::string::npos ? first : range.substr(dash + 1);
    const auto low = parse_integer<std::uint64_t>(first);
    const auto high = parse_integer<std::uint64_t>(last);
    if (!low || !high || *low > *high || std::max(first.size(), last.size()) > kMostDigits) {
      return fail(ErrorKind::invalid, R"("{}" is not a range such as 1-4)", printable(range));
    }
    if (*high - *low + numbers.size() >= kMostHosts) return too_many_hosts();
    for (auto value = *low; value <= *high; ++value) numbers.push_back(padded(value, first.size()));
  }
  if (numbers.empty()) return fail(ErrorKind::invalid, "empty brackets");
  return numbers;
}

Result<Strings> expand_pattern(std::string_view pattern) {
  Strings hosts{""};
  while (!pattern.empty()) {
    const auto open = std::min(pattern.find('['), pattern.size());
    Strings endings{std::string(pattern.substr(0, open))};
    std::size_t used = open;
    if (open == 0) {
      const auto close = pattern.find(']');
      if (close == std::string_view::npos) return fail(ErrorKind::invalid, "a '[' has no ']'");
      endings = TRY(expand_ranges(pattern.substr(1, close - 1)));
      used = close + 1;
    }
    if (hosts.size() * endings.size() > kMostHosts) return too_many_hosts();
    Strings longer;
    for (const auto& host : hosts) {
      for (const auto& ending : endings) {
        TRY(check_name("host name", longer.emplace_back(host + ending)));
      }
    }
    hosts = std::move(longer);
    pattern.remove_prefix(used);
  }
  return hosts;
}

}  // namespace

Strings split_outside_brackets(std::string_view list) {
  Strings pieces(1);
  int depth = 0;
  for (const char c : list) {
    depth += static_cast<int>(c == '[' || c == '(') - static_cast<int>(c == ']' || c == ')');
    if (c == ',' && depth == 0) {
      pieces.emplace_back();
    } else {
      pieces.back() += c;
    }
  }
  std::erase(pieces, "");
  return pieces;
}

Result<Strings> expand_hostlist(std::string_view list) {
  const std::string subject = fmt::format(R"(bad host list "{}")", printable(list.substr(0, 80)));
  Strings hosts;
  std::unordered_set<std::string> seen;
  std::size_t named = 0;  // Repeats count too, since they cost as much.
  for (const auto& pattern : split_outside_brackets(list)) {
    for (auto& host : TRY(about(subject, expand_pattern(trim(pattern))))) {
      if (++named > kMostHosts) return too_many_hosts();
      if (!host.empty() && seen.insert(host).second) hosts.push_back(std::move(host));
    }
  }
  if (hosts.empty()) return fail(ErrorKind::invalid, "{}: it names no host", subject);
  return hosts;
}

bool host_less(std::string_view a, std::string_view b) {
  const auto key = [](std::string_view host) {
    const auto [prefix, digits, value] = split_number(host);
    return std::tuple(prefix, digits.size(), value);
  };
  return key(a) < key(b);
}

std::string compress_hostlist(Strings hosts) {
  std::ranges::sort(hosts, host_less);
  hosts.erase(std::unique(hosts.begin(), hosts.end()), hosts.end());
  Strings groups;
  for (std::size_t next = 0; next < hosts.size();) {
    const std::size_t group_start = next;
    const std::string_view prefix = split_number(hosts[next]).prefix;
    const auto in_group = [&] {
      if (next == hosts.size()) return false;
      const NumberedHost host = split_number(hosts[next]);
      return host.prefix == prefix && !host.digits.empty();
    };
    Strings ranges;
    while (in_group()) {
      const NumberedHost first = split_number(hosts[next++]);
      NumberedHost last = first;
      while (in_group() &&
             split_number(hosts[next]).digits == padded(last.value + 1, first.digits.size())) {
        last = split_number(hosts[next++]);
      }
      ranges.push_back(last.value == first.value ? std::string(first.digits)
                                                 : fmt::format("{}-{}", first.digits, last.digits));
    }
    next = std::max(next, group_start + 1);
    groups.push_back(next == group_start + 1 ? hosts[group_start]
                                             : fmt::format("{}[{}]", prefix, join(ranges, ",")));
  }
  return join(groups, ",");
}

}  // namespace davit
