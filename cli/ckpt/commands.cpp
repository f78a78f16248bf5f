#include "cli/ckpt/commands.h"

#include <memory>

#include "cli/commands/commands.h"
#include "common/clock.h"

namespace davit::cli {

void add_ckpt_commands(CommandSpec root) {
  using namespace checkpoints;
  const auto options = std::make_shared<Options>();
  const CommandSpec group =
      root.group("ckpt", "List, verify and save an application's checkpoints");
  const auto add = [&](const char* name, const char* help, auto* run) {
    const CommandSpec command = group.command(
        name, help, [=](const Arguments& arguments) { return run(arguments, *options); });
    command.option("prefix,-p,--prefix", options->prefix,
                   "By default SCR_PREFIX, or else this folder");
    return command;
  };

  add("list", "List what is in the prefix and in this node's caches", list_datasets);
  add("verify", "Check every block of that against its checksum", verify_datasets)
      .option("--name", options->name, "Only this dataset");

  const CommandSpec halt = add("halt", "Ask the application to checkpoint and exit", halt_job);
  halt.option("--checkpoints", options->checkpoints, "Only after this many more checkpoints");
  halt.option("--after", options->after, "Only after 30m, 2h, ...").parses_as(parse_duration);
  halt.flag("--remove", options->remove, "Lift the halt");
  halt.flag("--list", options->show, "Only show the halt");

  const CommandSpec scavenge =
      add("scavenge", "Save this node's caches to the prefix; run it on each node", scavenge_node);
  scavenge.option("-j,--job", options->job, "Only this job's");
  scavenge.flag("--clean", options->clean, "Then remove the caches");

  const CommandSpec drain =
      root.group("node").extend("drain", [=](const CommandSpec& parsed, Action plain) -> Action {
        if (!options->migrate) return plain;
        options->hostlists = parsed.given("nodes");
        options->reason = parsed.given("--reason").at(0);
        return [=](const Arguments& arguments) { return drain_and_migrate(arguments, *options); };
      });
  drain.flag("--migrate", options->migrate, "Have their jobs checkpoint, and go on elsewhere");
  drain.option("--timeout", options->timeout, "How long jobs have for that")
      .shows_default()
      .parses_as(parse_duration);
}

}  // namespace davit::cli
