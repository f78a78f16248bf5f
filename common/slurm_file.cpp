#include "common/slurm_file.h"

#include <cstdlib>

namespace davit {
namespace {

constexpr std::string_view kSlurmBlanks = " \t\r\v\f";
constexpr int kMostIncludedFiles = 1000;

// `places` has the place in the file of each character of `line`.
std::vector<SlurmWord> slurm_words(std::string_view line, const std::vector<std::size_t>& places) {
  const auto skip_blanks = [&](std::size_t at) {
    return std::min(line.find_first_not_of(kSlurmBlanks, at), line.size());
  };
  const auto next = [&](std::string_view stops, std::size_t at) {
    return std::min(line.find_first_of(stops, at), line.size());
  };
  std::vector<SlurmWord> words;
  for (std::size_t at = skip_blanks(0); at < line.size(); at = skip_blanks(at)) {
    const std::size_t begin = at;
    at = next("= \t\r\v\f", at);
    SlurmWord word{.key = std::string(line.substr(begin, at - begin)), .begin = places[begin]};
    if (const std::size_t equals = skip_blanks(at); line.substr(equals).starts_with('=')) {
      const std::size_t start = skip_blanks(equals + 1);
      const bool quoted = line.substr(start).starts_with('"');
      const std::size_t first = quoted ? start + 1 : start;
      at = next(quoted ? "\"" : kSlurmBlanks, first);
      word.value = line.substr(first, at - first);
      if (quoted && at < line.size()) ++at;
    }
    word.end = places[at - 1] + 1;
    words.push_back(std::move(word));
  }
  return words;
}

Result<> read_with_includes(const Path& path, SlurmFile& into, int& files_left) {
  if (files_left-- < 0) {
    return fail(ErrorKind::invalid, "{} includes itself, or more than {} files", into.path.native(),
                kMostIncludedFiles);
  }
  const auto text = read_file(path);
  if (!text) return text.error().kind == ErrorKind::not_found ? Result<>() : fail(text.error());
  // The places of words count a byte order mark, since the file is edited with it in place.
  const std::size_t start = text->size() - TRY(about(path.native(), plain_text(*text))).size();
  for (const SlurmLine& line : parse_slurm_lines(*text, path, start)) {
    into.lines.push_back(line);
    if (line.words.size() != 2 || !line.words[0].is("include")) continue;
    std::string pattern = line.words[1].key;
    if (const auto at = pattern.find("%c"); at != std::string::npos) {
      pattern.replace(at, 2, lowercase(into.value("ClusterName")));
    }
    // Slurm 22.05 looks beside the including file. What it would not find there may be meant to lie
    // beside the main one.
    const Path named = path.parent_path() / pattern;
    std::vector<Path> matches = expand_glob(named);
    if (matches.empty()) matches = expand_glob(into.path.parent_path() / pattern);
    if (matches.empty() && !contains(pattern, '*')) into.missing.push_back(named);
    for (const Path& included : matches) {
      TRY(read_with_includes(included, into, files_left));
    }
  }
  return {};
}

// Adds the line text[start, end) to `joined`, without its comment and its escaping backslashes.
// Returns whether the next line continues it.
bool join_slurm_line(std::string_view text, std::size_t start, std::size_t end, std::string& joined,
                     std::vector<std::size_t>& places) {
  for (std::size_t at = start; at < end && text[at] != '#'; ++at) {
    if (text[at] == '\\') {
      const std::string_view rest = text.substr(at + 1, end - at - 1);
      const std::size_t next = rest.find_first_not_of(kSlurmBlanks);
      if (next == std::string_view::npos || (next > 0 && rest[next] == '#')) return true;
      ++at;
    }
    joined += text[at];
    places.push_back(at);
  }
  return false;
}

}  // namespace

Path find_slurm_conf() {
  if (const char* given = std::getenv("SLURM_CONF")) return given;
  const Path usual = "/etc/slurm/slurm.conf";
  // Where slurmd keeps what it fetched in a configless cluster.
  const Path fetched = "/run/slurm/conf/slurm.conf";
  return !path_exists(usual) && path_exists(fetched) ? fetched : usual;
}

const SlurmWord* SlurmLine::find(std::string_view key) const {
  const auto found =
      std::find_if(words.rbegin(), words.rend(), [&](const auto& word) { return word.is(key); });
  return found == words.rend() ? nullptr : &*found;
}

std::string SlurmLine::value(std::string_view key) const {
  const SlurmWord* word = find(key);
  return word == nullptr ? "" : word->value;
}

std::vector<SlurmLine> parse_slurm_lines(std::string_view text, const Path& file,
                                         std::size_t start) {
  std::vector<SlurmLine> lines;
  std::string joined;
  std::vector<std::size_t> places;
  while (start < text.size()) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    const bool continued = join_slurm_line(text, start, end, joined, places);
    start = end + 1;
    if (continued && start < text.size()) continue;
    if (auto words = slurm_words(joined, places); !words.empty()) {
      lines.push_back({file, std::move(words)});
    }
    joined.clear();
    places.clear();
  }
  return lines;
}

Result<SlurmFile> SlurmFile::read(const Path& path) {
  SlurmFile file{path};
  int files_left = kMostIncludedFiles;
  TRY(read_with_includes(path, file, files_left));
  return file;
}

const SlurmLine* SlurmFile::setter(std::string_view key) const {
  const auto found = std::find_if(lines.rbegin(), lines.rend(),
                                  [&](const auto& line) { return line.find(key) != nullptr; });
  return found == lines.rend() ? nullptr : &*found;
}

std::string SlurmFile::value(std::string_view key) const {
  const SlurmLine* line = setter(key);
  return line == nullptr ? "" : line->value(key);
}

std::vector<GresCardLine> card_lines(const SlurmFile& gres_conf) {
  std::vector<GresCardLine> found;
  for (const SlurmLine& line : gres_conf.lines) {
    if (lowercase(line.value("Name")) != "fpga") continue;
    GresCardLine cards{.file = line.file};
    if (const SlurmWord* nodes = line.find("NodeName")) cards.nodes = nodes->value;
    const SlurmWord* given = line.find("Count");
    const auto count = parse_integer<std::uint16_t>(given != nullptr ? given->value : "1");
    if (count && line.find("File") == nullptr) cards.board = line.value("Type");
    cards.count = count.value_or(1);
    if (cards.count > 0) found.push_back(std::move(cards));
  }
  return found;
}

}  // namespace davit
