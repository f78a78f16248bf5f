#include "cli/ckpt/commands.h"

#include <memory>

#include "cli/commands/commands.h"
#include "common/clock.h"

namespace davit::cli {

void add_ckpt_commands(CommandSpec root) {
  using namespace checkpoints;
  const auto options = std::make_shared<Options>();
  const CommandSpec group =
      root.group("ckpt", "Run a program with checkpoints; list, verify and save them");
  const auto add = [&](const char* name, const char* help, auto* action) {
    const CommandSpec command = group.command(
        name, help, [=](const Arguments& arguments) { return action(arguments, *options); });
    command.option("prefix,-p,--prefix", options->prefix,
                   "By default SCR_PREFIX, or else this folder");
    return command;
  };

  const CommandSpec run =
      group.command("run", "Start an unchanged program with checkpoints, or resume it",
                    [=](const Arguments& arguments) { return run_program(arguments, *options); });
  run.option("command", options->command, "After --, with its arguments").required();
  run.option("--every", options->every, "Also take one every 30m, 2h, ...")
      .parses_as(parse_duration);
  run.option("-p,--prefix", options->prefix,
             "Where to keep them; by default SCR_PREFIX, or else this folder");
  run.option("-j,--job", options->continued_job, "Go on from the checkpoints of that job");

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
        if (!options->migrate && options->signal.empty() && options->requeue_after.empty())
          return plain;
        options->hostlists = parsed.given("nodes");
        options->reason = parsed.given("--reason").at(0);
        return [=](const Arguments& arguments) { return drain_and_migrate(arguments, *options); };
      });
  drain.flag("--migrate", options->migrate, "Have their jobs checkpoint, and go on elsewhere");
  drain.option("--timeout", options->timeout, "How long jobs have for that")
      .shows_default()
      .parses_as(parse_duration);
  drain.option("--signal", options->signal,
               "[B:]SIGNAL for jobs that have neither checkpoints nor a --signal of their own");
  drain
      .option("--requeue-after", options->requeue_after,
              "Requeue jobs without checkpoints after 0s, 5m, ...")
      .parses_as(parse_duration);
}

}  // namespace davit::cli
