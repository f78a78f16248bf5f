#include "ckpt/config/config.h"

#include <unistd.h>

#include <array>

namespace davit::ckpt {
namespace {

constexpr std::array<std::string_view, 8> kEntryKeys{
    "STORE", "STOREDESC", "CACHEDESC", "CKPT", "CKPTDESC", "GROUPS", "CNTLDIR", "CACHEDIR"};
constexpr std::string_view kBlanks = " \t\r";

struct Pair {
  std::string key;
  std::optional<std::string> value;
};

bool starts_with_pair(std::string_view line) {
  const auto end =
      std::ranges::find_if(line, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return end != line.begin() && end != line.end() && *end == '=';
}

// Blanks may stand on either side of "=", and a value may contain "=". A comment starts where a
// word could.
Result<std::vector<Pair>> read_pairs(std::string_view line) {
  const auto skip_blanks = [&] {
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(kBlanks)));
  };
  const auto take_until = [&](std::string_view ends) {
    const std::string_view word = line.substr(0, line.find_first_of(ends));
    line.remove_prefix(word.size());
    skip_blanks();
    return word;
  };
  std::vector<Pair> pairs;
  skip_blanks();
  while (!line.empty() && !line.starts_with('#') && !line.starts_with("//")) {
    Pair& pair = pairs.emplace_back(Pair{uppercase(take_until(" \t\r=#"))});
    if (pair.key.empty()) return fail(ErrorKind::invalid, R"(a stray "="; expected KEY=VALUE)");
    if (!line.starts_with('=')) continue;
    line.remove_prefix(1);
    const bool spaced = line.find_first_of(kBlanks) == 0;
    skip_blanks();
    if (!line.starts_with('"') && !line.starts_with('\'')) {
      const bool empty =
          line == "//" || line.starts_with("// ") || (spaced && starts_with_pair(line));
      pair.value = empty ? "" : take_until(" \t\r#");
      continue;
    }
    const std::size_t end = line.find(line[0], 1);
    if (end == std::string_view::npos) return fail(ErrorKind::invalid, "a quote is not closed");
    pair.value = line.substr(1, end - 1);
    line.remove_prefix(end + 1);
    skip_blanks();
  }
  return pairs;
}

std::string expand_variables(std::string_view text, const Environment& environment,
                             Strings& unset) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string expanded;
  while (!text.empty()) {
    const bool braced = text.starts_with("${");
    const std::string_view rest = text.substr(braced ? 2 : 1);
    const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, in_name));
    if (text[0] != '$' || name.empty() || (braced && !rest.substr(name.size()).starts_with('}'))) {
      expanded += text[0];
      text.remove_prefix(1);
      continue;
    }
    const auto found = environment.find(name);
    if (found == environment.end()) unset.emplace_back(name);
    if (found != environment.end()) expanded += found->second;
    text = rest.substr(name.size() + (braced ? 1 : 0));
  }
  return expanded;
}

void assign(std::map<std::string, Setting>& settings, const std::string& key, Setting setting) {
  if (const auto old = settings.find(key); old != settings.end()) {
    if (old->second.source > setting.source) return;
    // Unsetting takes back only what the same source has set.
    if (setting.value.empty() && old->second.source == setting.source) settings.erase(old);
  }
  if (!setting.value.empty()) settings[key] = std::move(setting);
}

}  // namespace

Environment own_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

Path working_directory() {
  std::error_code ignored;
  return "/" / std::filesystem::current_path(ignored);
}

std::string uppercase(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return upper;
}

Result<> Config::add_line(std::string_view line, const Setting& where,
                          const Environment& environment) {
  Strings unset;
  std::vector<std::pair<std::string, Setting>> settings;
  for (const Pair& pair : TRY(read_pairs(line))) {
    if (!pair.value) {
      return fail(ErrorKind::invalid, R"(expected KEY=VALUE, not "{}")", printable(pair.key));
    }
    settings.emplace_back(pair.key, where).second.value =
        expand_variables(*pair.value, environment, unset);
  }
  for (const std::string& name : unset) {
    warnings_.push_back(fmt::format("{}: ${} is not set", where.origin, name));
  }
  if (settings.empty()) return {};

  const auto& [key, name] = settings[0];
  if (!contains(kEntryKeys, key)) {
    for (const auto& [scalar, setting] : settings) assign(scalars_, scalar, setting);
  } else if (name.value.empty()) {
    std::erase_if(entries_[key],
                  [&](const auto& old) { return old.second.name.source == where.source; });
  } else {
    Entry& entry = entries_[key][name.value];
    if (entry.name.source <= name.source) entry.name = name;
    for (std::size_t i = 1; i < settings.size(); ++i) {
      assign(entry.attributes, settings[i].first, settings[i].second);
    }
  }
  return {};
}

Result<> Config::add_text(Source source, std::string_view text, const std::string& origin,
                          const Environment& environment) {
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.size(), text.find_first_of("\r\n"));
    const Setting where{"", source,
                        source == Source::program ? origin : fmt::format("{}:{}", origin, number)};
    TRY(about(where.origin, add_line(text.substr(0, end), where, environment)));
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  }
  return {};
}

void Config::add_environment(const Environment& environment) {
  for (const auto& [key, value] : environment) {
    if (key.starts_with("SCR_")) {
      assign(scalars_, key, {value, Source::environment, "the environment"});
    }
  }
}

bool Config::is_query(std::string_view line) {
  const auto pairs = read_pairs(line);
  return pairs && !pairs->empty() && !pairs->back().value;
}

Result<std::optional<std::string>> Config::query(std::string_view line) const {
  const std::vector<Pair> pairs = TRY(read_pairs(line));
  const auto value_in = [&](const std::map<std::string, Setting>& settings) {
    const auto found = settings.find(pairs.back().key);
    return found == settings.end() ? std::nullopt : std::optional(found->second.value);
  };
  const auto named = entries_.find(pairs.at(0).key);
  if (pairs.size() == 1) {
    if (named == entries_.end() || named->second.empty()) return value_in(scalars_);
    if (named->second.size() > 1) return std::nullopt;
    return named->second.begin()->first;
  }
  if (pairs.size() > 2 || !pairs[0].value) {
    return fail(ErrorKind::invalid, R"(cannot ask "{}"; ask "KEY" or "CKPT=0 KEY")", line);
  }
  if (named == entries_.end() || !named->second.contains(*pairs[0].value)) return std::nullopt;
  return value_in(named->second.at(*pairs[0].value).attributes);
}

}  // namespace davit::ckpt
