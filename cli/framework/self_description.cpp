#include "cli/framework/self_description.h"

#include <CLI/CLI.hpp>
#include <span>

#include "common/os/layout.h"

namespace davit::cli {
namespace {

std::vector<const CLI::App*> commands_of(const CLI::App& command) {
  return command.get_subcommands([](const CLI::App*) { return true; });
}

std::vector<const CLI::Option*> positionals_of(const CLI::App& command) {
  return command.get_options([](const CLI::Option* option) { return !option->nonpositional(); });
}

// Its own, and those that fall through to the commands above it.
std::vector<const CLI::Option*> options_within(const CLI::App& command) {
  auto options = command.get_options([](const CLI::Option* one) { return one->nonpositional(); });
  if (command.get_parent() != nullptr && command.get_fallthrough()) {
    std::ranges::copy(options_within(*command.get_parent()), std::back_inserter(options));
  }
  return options;
}

bool takes_value(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

// CLI11 keeps them only as text, such as "TEXT:{cpu,cuda}".
Strings choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const auto open = type.find('{');
  if (open == std::string::npos) return {};
  return split(type.substr(open + 1, type.find('}') - open - 1), ",");
}

Strings spellings_of(const CLI::Option& option) {
  Strings spellings;
  for (const std::string& name : option.get_snames()) spellings.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) spellings.push_back("--" + name);
  return spellings;
}

std::string as_roff(std::string_view text) {
  std::string roff = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    roff += c == '\\' ? "\\e" : c == '-' ? "\\-" : c == '\'' ? "\\(aq" : std::string(1, c);
  }
  return roff;
}

std::string usage_of(const CLI::Option& option) {
  const auto italic = [](const std::string& text) { return "\\fI" + as_roff(text) + "\\fR"; };
  if (!option.nonpositional()) {
    return italic(option.get_name(true)) + (option.get_expected_max() > 1 ? "..." : "");
  }
  std::string names = "\\fB" + as_roff(join(spellings_of(option), ", ")) + "\\fR";
  if (!takes_value(option)) return names;
  return names + " " + italic(option.get_type_name().starts_with("FILE") ? "file" : "value");
}

std::string option_entries(const CLI::App& command) {
  std::string entries;
  for (const CLI::Option* option : command.get_options()) {
    if (option == command.get_help_ptr() && command.get_parent() != nullptr) continue;
    Strings sentences;
    const auto say = [&](const char* lead, const std::string& text) {
      if (!text.empty()) sentences.push_back(as_roff(lead + text) + ".");
    };
    say("", option->get_description());
    say("One of: ", join(choices_of(*option), ", "));
    say("Default: ", takes_value(*option) ? option->get_default_str() : "");
    say("Variable: ", option->get_envname());
    entries += fmt::format(".TP\n{}\n{}\n", usage_of(*option), join(sentences, "\n"));
  }
  return entries;
}

std::string command_sections(const CLI::App& group, const std::string& path) {
  std::string sections;
  for (const CLI::App* command : commands_of(group)) {
    const std::string name = path + " " + command->get_name();
    if (!commands_of(*command).empty()) {
      sections += command_sections(*command, name);
      continue;
    }
    std::string usage = as_roff(name);
    for (const CLI::Option* option : command->get_options()) {
      if (option->get_required()) {
        usage += " " + usage_of(*option);
      } else if (!option->nonpositional()) {
        usage += " [" + usage_of(*option) + "]";
      }
    }
    sections += fmt::format(".SS {}\n{}.\n{}", usage, as_roff(command->get_description()),
                            option_entries(*command));
  }
  return sections;
}

std::string manual_of(const CLI::App& program) {
  std::string file = program.get_name();
  std::ranges::replace(file, ' ', '-');
  return fmt::format(
      R"(.TH {0} 1 "" "Davit {1}"
.nh
.ad l
.SH NAME
{0} \- {2}
.SH SYNOPSIS
\fB{3}\fR \fIcommand\fR [\fIoption\fR]... [\fIargument\fR]...
.SH OPTIONS
{4}.SH COMMANDS
{5}.SH EXIT STATUS
0 for success, 1 for a failure or a failed check, 2 for wrong usage.
.SH SEE ALSO
\fBdavit\fR(1), \fBdavit\-rtc\fR(1), \fBdavit\-sandbox\fR(1), \fBdavit\-config\fR(5),
\fBdavitd\fR(8), \fBdavit\-agent\fR(8), and the manual in \fIshare/doc/davit\fR.
)",
      as_roff(file), version(), as_roff(program.get_description()), as_roff(program.get_name()),
      option_entries(program), command_sections(program, program.get_name()));
}

// Where a command line stands after some whole words.
struct Cursor {
  const CLI::App* command;
  const CLI::Option* awaiting_value = nullptr;
  std::size_t positionals = 0;

  void pass(const std::string& word) {
    // Bash makes three words of --engine=cpu.
    if (word == "=" || std::exchange(awaiting_value, nullptr) != nullptr) return;
    if (word.starts_with('-')) {
      for (const CLI::Option* option : options_within(*command)) {
        if (contains(spellings_of(*option), word) && takes_value(*option)) awaiting_value = option;
      }
      return;
    }
    const auto below = commands_of(*command);
    const auto named = std::ranges::find(below, word, &CLI::App::get_name);
    if (named == below.end()) {
      ++positionals;
    } else {
      command = *named;
    }
  }

  Strings candidates(const std::string& begun) const {
    if (awaiting_value != nullptr) return choices_of(*awaiting_value);
    Strings words;
    if (begun.starts_with('-')) {
      for (const CLI::Option* option : options_within(*command)) {
        for (const std::string& name : option->get_lnames()) words.push_back("--" + name);
      }
      return words;
    }
    const auto places = positionals_of(*command);
    if (positionals < places.size()) return choices_of(*places[positionals]);
    for (const CLI::App* below : commands_of(*command)) words.push_back(below->get_name());
    return words;
  }
};

void print_completions(const CLI::App& program, std::span<const std::string> words) {
  Cursor cursor{&program};
  for (const std::string& word : words.first(words.size() - 1)) {
    if (word == "--") return;
    cursor.pass(word);
  }
  const Strings all = cursor.candidates(words.back());
  for (const std::string& candidate : std::set(all.begin(), all.end())) {
    if (candidate.starts_with(words.back())) fmt::print("{}\n", candidate);
  }
}

}  // namespace

bool describe_if_asked(const CLI::App& program, const Strings& arguments) {
  if (arguments.size() == 1 && arguments[0] == "__manual") {
    fmt::print("{}", manual_of(program));
    return true;
  }
  if (arguments.size() < 2 || arguments[0] != "__complete") return false;
  print_completions(program, std::span(arguments).subspan(1));
  return true;
}

}  // namespace davit::cli
