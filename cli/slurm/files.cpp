#include "cli/slurm/files.h"

#include <cstdlib>

#include "common/hostlist.h"

namespace davit::cli {
namespace {

constexpr std::string_view kBlanks = " \t\r";
constexpr int kMostIncludedFiles = 1000;

// `places` has the place in the file of each character of `line`.
std::vector<SlurmWord> slurm_words(std::string_view line, const std::vector<std::size_t>& places) {
  const auto skip_blanks = [&](std::size_t at) {
    return std::min(line.find_first_not_of(kBlanks, at), line.size());
  };
  const auto next = [&](std::string_view stops, std::size_t at) {
    return std::min(line.find_first_of(stops, at), line.size());
  };
  std::vector<SlurmWord> words;
  for (std::size_t at = skip_blanks(0); at < line.size(); at = skip_blanks(at)) {
    const std::size_t begin = at;
    at = next("= \t\r", at);
    SlurmWord word{.key = std::string(line.substr(begin, at - begin)), .begin = places[begin]};
    if (const std::size_t equals = skip_blanks(at); line.substr(equals).starts_with('=')) {
      const std::size_t start = skip_blanks(equals + 1);
      const bool quoted = line.substr(start).starts_with('"');
      const std::size_t first = quoted ? start + 1 : start;
      at = next(quoted ? "\"" : kBlanks, first);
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
      pattern.replace(at, 2, into.value("ClusterName"));
    }
    for (const Path& included : expand_glob(into.path.parent_path() / pattern)) {
      TRY(read_with_includes(included, into, files_left));
    }
  }
  return {};
}

Path usual_slurm_conf() {
  if (const char* given = std::getenv("SLURM_CONF")) return given;
  // Where slurmd keeps what it fetched in a configless cluster.
  const Path fetched = "/run/slurm/conf/slurm.conf";
  const Path usual = "/etc/slurm/slurm.conf";
  return !path_exists(usual) && path_exists(fetched) ? fetched : usual;
}

}  // namespace

const SlurmWord* SlurmLine::find(std::string_view key) const {
  const auto found = std::ranges::find_if(words, [&](const auto& word) { return word.is(key); });
  return found == words.end() ? nullptr : &*found;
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
    std::string_view piece = text.substr(start, end - start);
    piece = piece.substr(0, piece.find('#'));
    piece = piece.substr(0, piece.find_last_not_of(kBlanks) + 1);
    const bool continued = piece.ends_with('\\');
    if (continued) piece.remove_suffix(1);
    joined += piece;
    for (std::size_t i = 0; i < piece.size(); ++i) places.push_back(start + i);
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

Result<SlurmFiles> SlurmFiles::read(Path slurm_conf) {
  if (slurm_conf.empty()) slurm_conf = usual_slurm_conf();
  if (!path_exists(slurm_conf)) {
    return fail(ErrorKind::not_found, "there is no {}", slurm_conf.native());
  }
  const Path folder = slurm_conf.parent_path();
  SlurmFiles files{.job_submit = folder / "job_submit.lua"};
  files.slurm = TRY(SlurmFile::read(slurm_conf));
  files.gres = TRY(SlurmFile::read(folder / "gres.conf"));
  files.cgroup = TRY(SlurmFile::read(folder / "cgroup.conf"));
  const std::string plugstack = files.slurm.value("PlugStackConfig");
  files.plugstack =
      TRY(SlurmFile::read(folder / (plugstack.empty() ? "plugstack.conf" : plugstack)));
  return files;
}

Result<std::vector<NodeLine>> node_lines(const SlurmFile& slurm) {
  std::vector<NodeLine> found;
  std::string inherited;
  for (const SlurmLine& line : slurm.lines) {
    if (!line.words[0].is("NodeName")) continue;
    const std::string gres = line.find("Gres") != nullptr ? line.value("Gres") : inherited;
    if (lowercase(line.words[0].value) == "default") {
      inherited = gres;
      continue;
    }
    Strings names = TRY(about(line.file.native(), expand_hostlist(line.words[0].value)));
    found.push_back({&line, std::move(names), gres});
  }
  return found;
}

BoardCounts cards_in_gres_list(std::string_view gres) {
  BoardCounts cards;
  for (const std::string& entry : split(gres, ",")) {
    Strings fields = split(entry, ":");
    if (fields.empty() || lowercase(fields[0]) != "fpga") continue;
    const auto count = parse_integer<std::uint16_t>(fields.back());
    if (count) fields.pop_back();
    cards[fields.size() > 1 ? fields[1] : ""] += count.value_or(1);
  }
  return cards;
}

std::map<std::string, BoardCounts> cards_in_gres_conf(const SlurmFile& gres, const Strings& nodes) {
  std::map<std::string, BoardCounts> cards;
  for (const SlurmLine& line : gres.lines) {
    if (lowercase(line.value("Name")) != "fpga") continue;
    const std::string board = line.find("File") == nullptr ? line.value("Type") : "";
    const Strings named = line.find("NodeName") == nullptr
                              ? nodes
                              : expand_hostlist(line.value("NodeName")).value_or(Strings());
    for (const std::string& node : named) {
      cards[node][board] += parse_integer<std::uint16_t>(line.value("Count")).value_or(1);
    }
  }
  return cards;
}

}  // namespace davit::cli
