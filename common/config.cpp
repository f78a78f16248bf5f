#include "common/config.h"

#include <toml++/toml.h>

#include <map>

namespace davit {
namespace {

constexpr std::size_t kLargestConfig = 1 << 20;
constexpr std::ptrdiff_t kMostKeyDots = 4096;
constexpr std::size_t kMostMistakes = 100;

// Each dot in a key makes a table, and toml++ recurses into those without a limit. This counts
// every dot that could be in one.
std::ptrdiff_t dots_in_keys(std::string_view text) {
  std::ptrdiff_t dots = 0;
  for (const std::string& line : split(text, "\n")) {
    const std::size_t start = line.find_first_not_of(" \t");
    if (start == std::string::npos) continue;
    // toml++ skips a second byte order mark, so a table's header may follow one.
    const bool header = line[start] == '[' || static_cast<unsigned char>(line[start]) >= 0x80;
    const std::size_t end = header ? line.size() : line.rfind('=') + 1;
    dots += std::ranges::count(std::string_view(line).substr(0, end), '.');
  }
  return dots;
}

Result<> check_config_text(std::string_view text) {
  if (text.size() > kLargestConfig) {
    return fail(ErrorKind::invalid, "larger than {}", format_bytes(kLargestConfig));
  }
  if (dots_in_keys(text) > kMostKeyDots) {
    return fail(ErrorKind::invalid, "its keys have more than {} dots", kMostKeyDots);
  }
  return {};
}

// The system would cut a path or an argument short there.
bool holds_nul(const toml::node& node) {
  return node.is_string() && contains(node.as_string()->get(), '\0');
}

}  // namespace

struct ConfigTable::Document {
  Path file;
  toml::table root;
  toml::table absent;
  std::map<const toml::table*, Strings> asked;
  std::multimap<unsigned, std::string> mistakes;

  void complain(unsigned line, const std::string& message) {
    if (mistakes.size() == kMostMistakes) return;
    const std::string place = line == 0 ? file.native() : fmt::format("{}:{}", file.native(), line);
    // Two domains may read the same key.
    const decltype(mistakes)::value_type mistake(line,
                                                 fmt::format("{}: {}", place, printable(message)));
    if (!contains(mistakes, mistake)) mistakes.insert(mistake);
  }

  const toml::node* find(const void* opaque, std::string_view key) {
    const auto* table = static_cast<const toml::table*>(opaque);
    if (!contains(asked[table], key)) asked[table].emplace_back(key);
    return table->get(key);
  }

  void complain_of_unknown_keys() {
    for (const auto& [table, known] : asked) {
      for (const auto& [key, node] : *table) {
        if (contains(known, key.str()) || mistakes.size() == kMostMistakes) continue;
        std::string hint = did_you_mean(key.str(), known);
        if (hint.empty()) hint = "; known here: " + join(sorted(known), ", ");
        complain(key.source().begin.line, fmt::format(R"(unknown key "{}"{})", key.str(), hint));
      }
    }
  }

  static Strings sorted(Strings keys) {
    std::ranges::sort(keys);
    return keys;
  }
};

Result<> ConfigTable::load(const Path& file, const std::function<void(ConfigTable&)>& describe) {
  const std::string text = TRY(read_text_file(file));
  TRY(about(file.native(), check_config_text(text)));
  Document document{.file = file};
  try {
    document.root = toml::parse(text);
    ConfigTable root(document, &document.root, "");
    describe(root);
    document.complain_of_unknown_keys();
  } catch (const toml::parse_error& error) {
    document.complain(error.source().begin.line, std::string(error.description()));
  }
  Strings lines;
  for (const auto& [line, mistake] : document.mistakes) lines.push_back(mistake);
  if (!lines.empty()) return fail(ErrorKind::invalid, "{}", join(lines, "\n"));
  return {};
}

std::string ConfigTable::full_name(std::string_view key) const {
  return name_.empty() ? std::string(key) : fmt::format("{}.{}", name_, key);
}

void ConfigTable::check(std::string_view key, const Result<>& result) {
  if (result) return;
  const toml::node* node = document_->find(table_, key);
  if (node == nullptr) node = static_cast<const toml::table*>(table_);
  document_->complain(node->source().begin.line,
                      fmt::format("{}: {}", full_name(key), result.error().message));
}

bool ConfigTable::is_list(std::string_view key) {
  const toml::node* node = document_->find(table_, key);
  return node != nullptr && node->is_array();
}

bool ConfigTable::require(std::string_view key) {
  const bool present = document_->find(table_, key) != nullptr;
  if (!present) check(key, fail("this key is required"));
  return present;
}

ConfigTable ConfigTable::table(std::string_view key) {
  const toml::node* node = document_->find(table_, key);
  if (node != nullptr && !node->is_table()) check(key, fail("expected a table, [{}]", key));
  const bool found = node != nullptr && node->is_table();
  return {*document_, found ? node->as_table() : &document_->absent, full_name(key)};
}

std::vector<ConfigTable> ConfigTable::tables(std::string_view key) {
  std::vector<ConfigTable> found;
  const toml::node* node = document_->find(table_, key);
  if (node == nullptr) return found;
  if (!node->is_array_of_tables()) {
    check(key, fail("expected tables written as [[{}]]", full_name(key)));
    return found;
  }
  for (const toml::node& element : *node->as_array()) {
    found.push_back({*document_, element.as_table(), full_name(key)});
  }
  return found;
}

template <class T>
std::optional<T> ConfigTable::value(std::string_view key, std::string_view expected) {
  const toml::node* node = document_->find(table_, key);
  if (node == nullptr) return std::nullopt;
  auto found = holds_nul(*node) ? std::nullopt : node->value_exact<T>();
  if (!found) check(key, fail("expected {}", expected));
  return found;
}

void ConfigTable::read(std::string_view key, bool& target) {
  target = value<bool>(key, "true or false").value_or(target);
}

void ConfigTable::read(std::string_view key, std::optional<bool>& target) {
  target = value<bool>(key, "true or false");
}

void ConfigTable::read(std::string_view key, std::string& target) {
  target = value<std::string>(key, "a string in quotes").value_or(target);
}

void ConfigTable::read(std::string_view key, std::optional<Strings>& target) {
  const toml::node* node = document_->find(table_, key);
  if (node == nullptr) return;
  const toml::array* array = node->as_array();
  if (array == nullptr || !(array->empty() || array->is_homogeneous<std::string>()) ||
      std::any_of(array->begin(), array->end(), holds_nul)) {
    check(key, fail(R"(expected a list of strings, such as ["a", "b"])"));
    return;
  }
  target.emplace();
  for (const toml::node& element : *array) target->push_back(element.as_string()->get());
}

void ConfigTable::read(std::string_view key, Strings& target) {
  std::optional<Strings> found;
  read(key, found);
  if (found) target = std::move(*found);
}

void ConfigTable::read(std::string_view key, Path& target) {
  const auto text = value<std::string>(key, "a path in quotes");
  if (!text) return;
  if (text->empty()) check(key, fail("the path is empty"));
  target = (document_->file.parent_path() / *text).lexically_normal();
}

void ConfigTable::read(std::string_view key, Duration& target) {
  const auto text = value<std::string>(key, R"(a duration in quotes, such as "30s")");
  if (!text) return;
  const auto duration = parse_duration(*text);
  if (!duration) {
    check(key, fail(duration.error()));
  } else if (*duration == 0ms) {
    check(key, fail("must be at least 1ms"));
  } else {
    target = *duration;
  }
}

void ConfigTable::read(std::string_view key, log::Level& target) {
  constexpr std::string_view kChoices = R"("debug", "info", "warning" or "error")";
  const auto text = value<std::string>(key, kChoices);
  if (!text) return;
  const auto level = log::parse_level(*text);
  if (!level) check(key, fail("expected {}", kChoices));
  target = level.value_or(target);
}

void ConfigTable::read(std::string_view key, int& target, int least, int most) {
  const std::string expected = fmt::format("a whole number from {} to {}", least, most);
  const auto found = value<std::int64_t>(key, expected);
  if (!found) return;
  if (*found < least || *found > most) {
    check(key, fail("expected {}", expected));
  } else {
    target = static_cast<int>(*found);
  }
}

void ConfigTable::read(std::string_view key, double& target, double least, double most) {
  const toml::node* node = document_->find(table_, key);
  if (node == nullptr) return;
  const auto found = node->value<double>();
  if (found && *found >= least && *found <= most) {
    target = *found;
  } else {
    check(key, fail("expected a number from {:g} to {:g}", least, most));
  }
}

}  // namespace davit
