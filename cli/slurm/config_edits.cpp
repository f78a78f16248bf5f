#include "cli/slurm/config_edits.h"

#include "cli/slurm/lua_script.h"
#include "common/hostlist.h"

namespace davit::cli {
namespace {

// Slurm takes "cgroup" for "task/cgroup".
std::string without_kind(std::string_view name) {
  return lowercase(name.substr(name.find('/') + 1));
}

// Collects changes by their place in the files as they were read.
class Splicer {
 public:
  void replace(const Path& file, std::size_t begin, std::size_t end, std::string text) {
    splices_[file].emplace(begin, std::pair(end, std::move(text)));
  }
  void append(const Path& file, const std::string& line) { appended_[file] += line + "\n"; }

  Result<std::map<Path, std::string>> apply() const {
    std::map<Path, std::string> texts;
    for (const auto& [file, splices] : splices_) {
      std::string& text = texts[file] = TRY(read_file(file));
      for (const auto& [begin, splice] : splices) {
        if (splice.first > text.size()) return fail("{} has just changed", file.native());
        text.replace(begin, splice.first - begin, splice.second);
      }
    }
    for (const auto& [file, lines] : appended_) {
      if (!texts.contains(file) && path_exists(file)) texts[file] = TRY(read_file(file));
      std::string& text = texts[file];
      text += (text.empty() || text.ends_with('\n') ? "" : "\n") + lines;
    }
    return texts;
  }

 private:
  // From the end, so that the earlier places stay true.
  std::map<Path, std::map<std::size_t, std::pair<std::size_t, std::string>, std::greater<>>>
      splices_;
  std::map<Path, std::string> appended_;
};

std::string setting_text(std::string_view key, const std::string& value) {
  std::string escaped;
  for (const char c : value) {
    if (c == '#' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return fmt::format("{0}={2}{1}{2}", key, escaped, contains(value, ' ') ? "\"" : "");
}

void meet_needs(const SlurmFile& file, std::span<const SlurmNeed> needs, Splicer& splicer) {
  std::map<std::string, Strings> values;
  for (const SlurmNeed& need : needs) {
    if (need.met_by(file)) continue;
    const Strings own = need.is_list ? split(file.value(need.key), ",") : Strings();
    Strings& list = values.try_emplace(need.key, own).first->second;
    std::erase_if(list, [](const std::string& value) { return without_kind(value) == "none"; });
    list.emplace_back(need.value);
  }
  for (const auto& [key, list] : values) {
    const std::string text = setting_text(key, join(list, ","));
    if (const SlurmLine* line = file.setter(key)) {
      splicer.replace(line->file, line->find(key)->begin, line->find(key)->end, text);
    } else {
      splicer.append(file.path, text);
    }
  }
}

// What a list that runs beside NodeName has for the nodes from `first` to before `last`.
Result<std::string> part_of_list(const SlurmWord& word, std::size_t first, std::size_t last) {
  const bool ports = word.is("Port");
  if (!ports && !word.is("NodeName") && !word.is("NodeAddr") && !word.is("NodeHostname") &&
      !word.is("BcastAddr")) {
    return word.value;
  }
  const bool bare = ports && !word.value.starts_with('[');
  const Strings all = TRY(expand_hostlist(bare ? "[" + word.value + "]" : word.value));
  if (all.size() == 1) return word.value;
  if (all.size() < last) return fail("{}={} is shorter than its NodeName", word.key, word.value);
  const Strings part(&all[first], &all[last - 1] + 1);
  const std::string compressed = compress_hostlist(part);
  return !ports && expand_hostlist(compressed).value_or(Strings()) == part ? compressed
                                                                           : join(part, ",");
}

// Only neighbours stay on one line, since Slurm numbers nodes in the order of their definition.
Result<std::string> split_node_line(const NodeLine& nodes, const Strings& gres) {
  Strings lines;
  for (std::size_t first = 0, last = 0; first < gres.size(); first = last) {
    while (last < gres.size() && gres[last] == gres[first]) ++last;
    Strings words;
    for (const SlurmWord& word : nodes.line->words) {
      const std::string value =
          word.is("Gres") ? gres[first] : TRY(part_of_list(word, first, last));
      words.push_back(setting_text(word.key, value));
    }
    if (nodes.line->find("Gres") == nullptr && gres[first] != nodes.gres) {
      words.push_back("Gres=" + gres[first]);
    }
    lines.push_back(join(words, " "));
  }
  return join(lines, "\n");
}

Failure has_other_cards(const Path& file, const std::string& node, const BoardCounts& cards) {
  return fail(ErrorKind::conflict,
              "{} gives {} another fpga GRES than {}; take it out, or edit by hand with: davit "
              "slurm-config",
              file.native(), node, gres_list(cards));
}

Result<> give_cards(const SlurmFiles& files, std::map<std::string, BoardCounts> cards,
                    Splicer& splicer, Strings& warnings) {
  std::map<std::string, BoardCounts> defined;
  Strings names;
  for (const NodeLine& nodes : TRY(node_lines(files.slurm))) {
    const BoardCounts given = cards_in_gres_list(nodes.gres);
    Strings gres(nodes.names.size(), nodes.gres);
    for (std::size_t i = 0; i < gres.size(); ++i) {
      auto found = cards.extract(nodes.names[i]);
      if (!found) continue;
      if (given.empty()) {
        gres[i] += (gres[i].empty() ? "" : ",") + gres_list(found.mapped());
      } else if (given != found.mapped()) {
        return has_other_cards(nodes.line->file, found.key(), found.mapped());
      }
      names.push_back(found.key());
      defined.insert(std::move(found));
    }
    if (std::ranges::count(gres, nodes.gres) == std::ssize(gres)) continue;
    const std::string text = TRY(about(nodes.line->file.native(), split_node_line(nodes, gres)));
    splicer.replace(nodes.line->file, nodes.line->words[0].begin, nodes.line->words.back().end,
                    text);
  }
  for (const auto& [node, ignored] : cards) {
    warnings.push_back(fmt::format("{} has cards, but no line in slurm.conf", node));
  }
  for (const auto& [node, given] : cards_in_gres_conf(files.gres, names)) {
    const auto found = defined.extract(node);
    if (found && found.mapped() != given)
      return has_other_cards(files.gres.path, node, found.mapped());
  }
  for (const std::string& line : gres_conf_lines(defined)) splicer.append(files.gres.path, line);
  return {};
}

Result<> chain_lua(const SlurmFiles& files, const Path& davit_lua, Splicer& splicer) {
  const std::string code =
      lua_code(path_exists(files.job_submit) ? TRY(read_file(files.job_submit)) : "");
  if (code.find("davit.lua") != std::string::npos) return {};
  const bool builtin = without_kind(files.slurm.value("SchedulerType")) == "builtin";
  const std::string call = fmt::format(R"(dofile("{}").chain(){})", davit_lua.native(),
                                       builtin ? ".prefer_loaded = false" : "");
  if (const auto place = closing_return(code)) {
    splicer.replace(files.job_submit, *place, *place, call + "\n");
  } else {
    splicer.append(files.job_submit, call);
  }
  return {};
}

}  // namespace

bool SlurmNeed::met_by(const SlurmFile& file) const {
  Strings given = split(file.value(key), ",");
  if (given.empty()) return std::string_view(key) == "ProctrackType";  // It is Slurm's default.
  for (std::string& name : given) name = without_kind(name);
  const bool implied =
      std::string_view(value) == "Alloc" && (contains(given, "contain") || contains(given, "x11"));
  return implied || contains(given, without_kind(value));
}

Result<EditedFiles> add_davit(const SlurmFiles& files, const Resources& resources,
                              const Path& davit_lua) {
  Splicer splicer;
  Strings warnings;
  std::vector<SlurmNeed> needs(kSlurmNeeds.begin(), kSlurmNeeds.end());
  if (kSlurmdbd.met_by(files.slurm)) needs.push_back(kAccountingNeed);
  for (const std::string& license : resources.licenses) {
    needs.push_back({.key = "Licenses", .value = license.c_str(), .is_list = true});
  }
  meet_needs(files.slurm, needs, splicer);
  meet_needs(files.cgroup, {&kCgroupNeed, 1}, splicer);
  TRY(give_cards(files, resources.cards, splicer, warnings));
  TRY(chain_lua(files, davit_lua, splicer));
  const bool included = std::ranges::any_of(files.plugstack.lines, [](const SlurmLine& line) {
    return line.words.back().key == kOwnPlugstack;
  });
  if (!included && plugin_line(files.plugstack) == nullptr) {
    splicer.append(files.plugstack.path, fmt::format("include {}", kOwnPlugstack));
  }
  if (path_exists(files.job_submit) && !SlurmNeed{"JobSubmitPlugins", "lua"}.met_by(files.slurm)) {
    warnings.push_back(files.job_submit.native() + " is not in use now, but will be");
  }
  if (!SlurmNeed{"ProctrackType", "proctrack/cgroup"}.met_by(files.slurm)) {
    warnings.emplace_back(
        "Slurm loses track of running steps when ProctrackType changes; restart only idle nodes");
  }
  if (!kCgroupNeed.met_by(files.cgroup)) {
    warnings.emplace_back(
        "ConstrainDevices also keeps jobs from the GPUs that they did not ask for");
  }
  return EditedFiles{TRY(splicer.apply()), warnings};
}

Strings gres_conf_lines(const std::map<std::string, BoardCounts>& cards) {
  std::map<BoardCounts, Strings> groups;
  for (const auto& [node, counts] : cards) groups[counts].push_back(node);
  Strings lines;
  for (const auto& [counts, nodes] : groups) {
    for (const auto& [board, count] : counts) {
      lines.push_back(fmt::format("NodeName={} Name=fpga Type={} Count={} Flags=CountOnly",
                                  compress_hostlist(nodes), board, count));
    }
  }
  return lines;
}

std::string gres_list(const BoardCounts& cards) {
  Strings entries;
  for (const auto& [board, count] : cards)
    entries.push_back(fmt::format("fpga:{}:{}", board, count));
  return join(entries, ",");
}

}  // namespace davit::cli
