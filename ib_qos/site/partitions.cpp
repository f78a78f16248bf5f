#include "ib_qos/site/partitions.h"

#include <arpa/inet.h>

#include <array>
#include <cstdlib>
#include <span>

#include "common/result.h"
#include "common/text.h"
#include "ib_qos/tables.h"

namespace davit::ib {
namespace {

// opensm takes the rest of a longer line for another.
constexpr std::size_t kLongestPartitionLine = 4094;

// A carriage return is no blank to opensm.
std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

// NAME or NAME=VALUE.
struct Setting {
  std::string name;
  std::optional<std::string> value;

  // opensm accepts any beginning of a keyword, even an empty one.
  bool is(std::string_view keyword) const { return keyword.starts_with(name); }
};

std::vector<Setting> settings_in(std::string_view list) {
  std::vector<Setting> settings;
  for (std::size_t start = 0; start <= list.size();) {
    const std::string_view item = list.substr(start, list.find(',', start) - start);
    const std::size_t equals = item.find('=');
    settings.push_back({std::string(without_blanks(item.substr(0, equals)))});
    if (equals != std::string_view::npos)
      settings.back().value = without_blanks(item.substr(equals + 1));
    start += item.size() + 1;
  }
  return settings;
}

std::optional<std::uint64_t> c_number(const std::string& text) {
  char* end = nullptr;
  const std::uint64_t number = std::strtoull(text.c_str(), &end, 0);
  return text.empty() || *end != '\0' ? std::nullopt : std::optional(number);
}

std::optional<Membership> membership_named(std::string_view word) {
  const auto abbreviates = [&](std::string_view keyword) { return keyword.starts_with(word); };
  if (abbreviates("full") || abbreviates("both")) return Membership::full;
  return abbreviates("limited") ? std::optional(Membership::limited) : std::nullopt;
}

std::string excerpt(std::string_view text) { return printable(text.substr(0, 40)); }

class PartitionReader {
 public:
  explicit PartitionReader(bool nvidia) : nvidia_(nvidia) {
    read_.list = {
        {.name = "Default",
         .pkey = kDefaultPkey,
         .members = {{Membership::limited}, {.membership = Membership::full, .self = true}}}};
  }

  Partitions read(std::string_view text) {
    for (line_ = 1; !text.empty() && !read_.error;) {
      const std::size_t length = std::min(text.find('\n'), kLongestPartitionLine - 1) + 1;
      const std::string_view line = text.substr(0, length);
      text.remove_prefix(line.size());
      if (const Result<> done = read_line(line); !done) {
        read_.error = {line_,
                       line.ends_with("\r\n") ? "the line ends in CR LF" : done.error().message};
      }
      if (line.ends_with('\n')) ++line_;
    }
    if (read_.error || !defined_any_) fall_back();
    return read_;
  }

 private:
  // The default partition keeps the SL and the groups that it got before the error.
  void fall_back() {
    read_.list.resize(1);
    Partition& only = read_.list.front();
    only.members = {{Membership::full}};
    if (!only.ipoib) only.ipoib.emplace();
  }

  Result<> read_line(std::string_view line) {
    line = line.substr(0, line.find_first_of(std::string_view("#\0", 2)));
    while (!(line = without_blanks(line)).empty()) {
      const std::size_t end = line.find(';');
      std::string_view part = line.substr(0, end);
      if (open_ && part.empty()) {
        note(
            "after a \";\" that starts a line, opensm reads on into what is left of earlier lines, "
            "and may drop the file; put it behind the last member");
      }
      if (!open_) {
        const std::size_t colon = part.find(':');
        if (colon == std::string_view::npos) {
          return fail(R"("{}" is not NAME=PKEY with a ":" behind it)", excerpt(line));
        }
        TRY(define(settings_in(part.substr(0, colon))));
        part.remove_prefix(colon + 1);
      }
      TRY(add_members(settings_in(part)));
      if (end == std::string_view::npos) break;
      open_.reset();
      line.remove_prefix(end + 1);
    }
    return {};
  }

  Result<> define(const std::vector<Setting>& header) {
    Setting title = header.front();
    if (!title.value && title.name.find_first_of("0123456789") == 0) title = {"", title.name};
    const auto pkey = c_number(title.value.value_or("0"));
    if (!pkey) return fail(R"("{}" is not a P_Key)", excerpt(*title.value));
    open_ = find_or_add(title.name, static_cast<std::uint16_t>(*pkey & kPkeyBits));
    defined_any_ = true;

    Partition& partition = read_.list[*open_];
    const auto flags = std::span(header).subspan(1);
    partition.sl = sl_among(flags, 0);
    partition.line = line_;
    usual_membership_ = Membership::limited;
    for (const Setting& flag : flags) {
      if (flag.name.empty()) continue;
      if (flag.is("ipoib") && !partition.ipoib) partition.ipoib = {partition.sl, line_};
      if (flag.is("defmember") && flag.value) {
        usual_membership_ = membership_named(*flag.value).value_or(usual_membership_);
      }
    }
    return {};
  }

  // With no P_Key, a definition continues the one of that name, or takes the first that is free.
  std::size_t find_or_add(const std::string& name, std::uint16_t pkey) {
    std::vector<Partition>& list = read_.list;
    const auto with_pkey = [&] { return std::ranges::find(list, pkey, &Partition::pkey); };
    const auto found = pkey == 0 ? std::ranges::find(list, name, &Partition::name) : with_pkey();
    if (found != list.end()) return found - list.begin();
    while (pkey == 0 || with_pkey() != list.end()) pkey = ++last_free_pkey_;
    list.push_back({name.empty() ? fmt::format("{:04x}", pkey) : name, pkey});
    return list.size() - 1;
  }

  int sl_among(std::span<const Setting> flags, int sl) {
    for (const Setting& flag : flags) {
      if (flag.name != "sl" && flag.name != "SL") continue;
      const std::string value = flag.value.value_or("");
      const auto number = c_number(value.substr(0, value.find_first_of(" \t\r")));
      if (flag.name == "sl" && number && *number < kServiceLevels) {
        sl = static_cast<int>(*number);
      } else {
        note(fmt::format(R"(opensm ignores "{}={}"; it takes sl=0 to sl=15)", flag.name,
                         excerpt(value)));
      }
    }
    return sl;
  }

  Result<> add_members(const std::vector<Setting>& settings) {
    for (auto setting = settings.begin(); setting != settings.end(); ++setting) {
      if (setting->name == "mgid") {
        add_group(setting->value.value_or(""), {setting + 1, settings.end()});
        break;
      }
      if (setting->is("NONE") || (nvidia_ && setting->name == "ALL_VCAS")) continue;
      const PartitionMember member = TRY(member_named(*setting));
      read_.list[*open_].members.push_back(member);
    }
    return {};
  }

  Result<PartitionMember> member_named(const Setting& setting) const {
    const Membership membership =
        setting.value ? membership_named(*setting.value).value_or(Membership::limited)
                      : usual_membership_;
    if (setting.is("ALL")) return PartitionMember{membership};
    if (setting.is("ALL_CAS")) return PartitionMember{membership, NodeType::adapter};
    if (setting.is("ALL_SWITCHES")) return PartitionMember{membership, NodeType::switch_node};
    if (setting.is("ALL_ROUTERS")) return PartitionMember{membership, NodeType::router};
    if (setting.is("SELF")) return PartitionMember{.membership = membership, .self = true};
    const std::uint64_t guid = c_number(setting.name).value_or(0);
    if (guid != 0) return PartitionMember{.membership = membership, .guid = guid};
    return fail(R"("{}" is not a port's GUID; is a ";" missing before it?)", excerpt(setting.name));
  }

  void add_group(const std::string& mgid, std::span<const Setting> flags) {
    std::array<std::uint8_t, 16> address{};
    if (::inet_pton(AF_INET6, mgid.c_str(), address.data()) != 1 || address[0] != 0xff) {
      return note(
          fmt::format(R"(opensm ignores "{}", which is no multicast address)", excerpt(mgid)));
    }
    Partition& partition = read_.list[*open_];
    partition.other_groups.push_back({sl_among(flags, partition.sl), line_});
  }

  void note(std::string cause) { read_.slips.push_back({line_, std::move(cause)}); }

  bool nvidia_;
  Partitions read_;
  int line_ = 0;
  bool defined_any_ = false;
  std::optional<std::size_t> open_;  // The partition whose ";" has not come yet.
  Membership usual_membership_ = Membership::limited;
  std::uint16_t last_free_pkey_ = 0;
};

}  // namespace

Membership Partition::membership_of(const EndPort& port) const {
  const auto last = std::find_if(members.rbegin(), members.rend(), [&](const auto& member) {
    return member.guid.value_or(port.guid) == port.guid &&
           member.type.value_or(port.type) == port.type && (!member.self || port.runs_opensm);
  });
  return last == members.rend() ? Membership::none : last->membership;
}

bool Partition::connects(const EndPort& one, const EndPort& other) const {
  const auto [lower, higher] = std::minmax({membership_of(one), membership_of(other)});
  return lower != Membership::none && higher == Membership::full;
}

Partitions parse_partitions(std::string_view text, bool nvidia) {
  return PartitionReader(nvidia).read(text);
}

}  // namespace davit::ib
