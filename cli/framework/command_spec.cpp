#include "cli/framework/command_spec.h"

#include <CLI/CLI.hpp>

#include "cli/framework/self_description.h"
#include "common/os/layout.h"

namespace davit::cli {
namespace {

// CLI11 reports a mistyped command as a missing one, and lists stray words backwards.
std::string explain(const CLI::App& app, const CLI::Error& error) {
  Strings stray = app.remaining(true);
  std::erase(stray, "--");
  if (stray.empty()) return error.what();
  return fmt::format(
      "{} was not expected{}", stray[0],
      stray[0].starts_with('-') ? "; a command's own options go after its name" : "");
}

}  // namespace

OptionSpec OptionSpec::required() const { return OptionSpec(option_->required()); }

OptionSpec OptionSpec::shows_default() const { return OptionSpec(option_->capture_default_str()); }

OptionSpec OptionSpec::one_of(const Strings& choices) const {
  return OptionSpec(option_->check(CLI::IsMember(choices)));
}

OptionSpec OptionSpec::within(double least, double most) const {
  return check([=](const std::string& text) {
    char* rest = nullptr;
    const double value = std::strtod(text.c_str(), &rest);
    const bool fits = *rest == '\0' && value >= least && value <= most;
    return fits ? "" : fmt::format("expected a number from {} to {}", least, most);
  });
}

OptionSpec OptionSpec::check(
    const std::function<std::string(const std::string&)>& complaint) const {
  return OptionSpec(option_->check(complaint));
}

CommandSpec CommandSpec::group(const char* name, const char* help) const {
  const auto known = app_->get_subcommands([&](CLI::App* app) { return app->check_name(name); });
  return {known.empty() ? app_->add_subcommand(name, help)->require_subcommand(1) : known[0],
          chosen_};
}

CommandSpec CommandSpec::command(const char* name, const char* help, Action action) const {
  CLI::App* added = app_->add_subcommand(name, help);
  added->preparse_callback(
      [chosen = chosen_, run = std::move(action)](std::size_t) { *chosen = run; });
  return {added, chosen_};
}

CommandSpec CommandSpec::extend(const char* name,
                                std::function<Action(const CommandSpec&, Action)> wrap) const {
  CLI::App* found = app_->get_subcommand(name);
  found->final_callback([found, chosen = chosen_, around = std::move(wrap)] {
    *chosen = around({found, chosen}, *chosen);
  });
  return {found, chosen_};
}

Strings CommandSpec::given(const char* name) const { return app_->get_option(name)->results(); }

OptionSpec CommandSpec::option(const char* name, std::string& target, const char* help) const {
  return OptionSpec(app_->add_option(name, target, help));
}
OptionSpec CommandSpec::option(const char* name, Strings& target, const char* help) const {
  return OptionSpec(app_->add_option(name, target, help));
}
OptionSpec CommandSpec::option(const char* name, int& target, const char* help) const {
  return OptionSpec(app_->add_option(name, target, help));
}
OptionSpec CommandSpec::option(const char* name, double& target, const char* help) const {
  return OptionSpec(app_->add_option(name, target, help));
}
OptionSpec CommandSpec::option(const char* name, std::uint32_t& target, const char* help) const {
  return OptionSpec(app_->add_option(name, target, help));
}
OptionSpec CommandSpec::option(const char* name, std::optional<std::uint32_t>& target,
                               const char* help) const {
  return OptionSpec(app_->add_option(name, target, help));
}
OptionSpec CommandSpec::flag(const char* name, bool& target, const char* help) const {
  return OptionSpec(app_->add_flag(name, target, help));
}

int run_command_line(const char* program, const char* summary, int argc, char** argv,
                     const std::function<void(CommandSpec)>& declare) {
  constexpr int kExitUsage = 2;
  CLI::App app(summary, program);
  Arguments arguments;
  Action chosen;
  app.set_version_flag("--version", fmt::format("davit {}", version()));
  app.failure_message([](const CLI::App* root, const CLI::Error& error) {
    return printable(explain(*root, error)) + "\nRun with --help for more information.\n";
  });
  app.require_subcommand(1)->fallthrough();
  app.add_flag("--json", arguments.json, "Print JSON");
  app.add_flag("--noheader", arguments.no_header, "Leave out the header of a table");
  app.add_option("--config", arguments.config, "Read this instead of /etc/davit/client.toml")
      ->envname("DAVIT_CONFIG")
      ->type_name("FILE");
  declare({&app, &chosen});
  if (describe_if_asked(app, {argv + 1, argv + argc})) return 0;
  if (argc == 1) {
    fmt::print("{}", app.help());
    return 0;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  char** const dashes = std::find(argv + 1, argv + argc, std::string_view("--"));
  if (dashes != argv + argc) arguments.after_dashes.assign(dashes + 1, argv + argc);
  const Result<> done = chosen(arguments);
  if (std::fflush(stdout) == 0 && done) return 0;
  for (const auto& line : split(done ? "cannot write the output" : done.error().message, "\n")) {
    fmt::print(stderr, "{}: {}\n", program, printable(line));
  }
  return 1;
}

}  // namespace davit::cli
