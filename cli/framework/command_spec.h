// How commands declare themselves. It hides CLI11, whose header is too slow to include twice.
#pragma once

#include <functional>
#include <memory>

#include "cli/framework/arguments.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace davit::cli {

using Action = std::function<Result<>(const Arguments&)>;

class OptionSpec {
 public:
  explicit OptionSpec(CLI::Option* option) : option_(option) {}

  OptionSpec required() const;
  OptionSpec shows_default() const;
  OptionSpec one_of(const Strings& choices) const;
  OptionSpec within(double least, double most) const;
  // Makes what `parse` refuses a usage error.
  template <class Parse>
  OptionSpec parses_as(Parse parse) const {
    return check([parse](const std::string& text) {
      const auto parsed = parse(text);
      return parsed ? std::string() : parsed.error().message;
    });
  }

 private:
  OptionSpec check(const std::function<std::string(const std::string&)>& complaint) const;
  CLI::Option* option_;
};

// A name without dashes is positional. Targets must live as long as the action.
class CommandSpec {
 public:
  CommandSpec(CLI::App* app, Action* chosen) : app_(app), chosen_(chosen) {}

  // Makes the group if there is none of that name yet.
  CommandSpec group(const char* name, const char* help = "") const;
  CommandSpec command(const char* name, const char* help, Action action) const;
  // For adding to a command that another file declared. `wrap` gets that command's action.
  CommandSpec extend(const char* name,
                     std::function<Action(const CommandSpec&, Action)> wrap) const;

  // What the command line gave for an option that another file declared.
  Strings given(const char* name) const;

  OptionSpec option(const char* name, std::string& target, const char* help) const;
  OptionSpec option(const char* name, Strings& target, const char* help) const;
  OptionSpec option(const char* name, int& target, const char* help) const;
  OptionSpec option(const char* name, double& target, const char* help) const;
  OptionSpec option(const char* name, std::uint32_t& target, const char* help) const;
  OptionSpec option(const char* name, std::optional<std::uint32_t>& target, const char* help) const;
  OptionSpec flag(const char* name, bool& target, const char* help) const;

 private:
  CLI::App* app_;
  Action* chosen_;
};

// `Command` holds its options, and has `declare(CommandSpec)` and `run(Arguments)`.
template <class Command>
void add_command(const CommandSpec& root, const char* name, const char* help) {
  const auto command = std::make_shared<Command>();
  command->declare(
      root.command(name, help, [command](const Arguments& given) { return command->run(given); }));
}

// Parses the command line, runs the command that it names, and returns the exit status. `declare`
// gets the root, which has --json, --noheader and --config already.
int run_command_line(const char* program, const char* summary, int argc, char** argv,
                     const std::function<void(CommandSpec root)>& declare);

}  // namespace davit::cli
