// These commands work on files, as the user, and need no daemon.
#include "ckpt/engine/scavenge.h"
#include "ckpt/store/inventory.h"
#include "ckpt/store/job_folder.h"
#include "cli/ckpt/commands.h"
#include "cli/framework/output.h"

namespace davit::cli::checkpoints {
namespace {

using ckpt::Found;

std::string kind_of(const ckpt::Dataset& dataset) {
  if (dataset.ranks == 0) return "";
  return !dataset.is_checkpoint() ? "output" : dataset.output ? "checkpoint+output" : "checkpoint";
}

Json unix_seconds(std::int64_t ms) { return ms == 0 ? Json() : Json(ms / 1000); }

Json describe(const Found& found) {
  const ckpt::Dataset& dataset = found.dataset;
  return {{"id", dataset.key.id},
          {"name", null_if_empty(dataset.name)},
          {"task", found.task.empty() ? Json()
                                      : Json(parse_integer<std::uint32_t>(found.task).value_or(0))},
          {"job",
           found.job.empty() ? Json() : Json(parse_integer<std::uint32_t>(found.job).value_or(0))},
          {"kind", null_if_empty(kind_of(dataset))},
          {"place", found.cached ? "cache" : "prefix"},
          {"state", found.state},
          {"ranks", dataset.ranks},
          {"files", found.files},
          {"bytes", found.bytes},
          {"created", unix_seconds(dataset.created_ms)},
          {"folder", found.folder.path().native()}};
}

// A task's ids count by themselves, so they are written as Slurm writes an array's: TASK_ID. A
// job's are written as its steps are: JOB.ID.
Strings leading_cells(const Found& found) {
  const std::string owner = !found.job.empty()   ? printable(found.job) + "."
                            : found.task.empty() ? ""
                                                 : found.task + "_";
  return {owner + std::to_string(found.dataset.key.id), printable(found.dataset.name),
          found.cached ? "cache" : "prefix"};
}

std::vector<Found> inventory_of(const std::vector<ckpt::Places>& places) {
  std::vector<Found> all;
  for (const ckpt::Places& each : places) {
    std::ranges::move(take_inventory(each), std::back_inserter(all));
  }
  return all;
}

std::string describe_halt(const std::optional<ckpt::Halt>& halt) {
  if (!halt) return "no halt is set";
  Strings conditions;
  if (halt->after_ms > 0) conditions.push_back(format_time(from_unix_ms(halt->after_ms)));
  if (halt->checkpoints > 0) conditions.push_back(counted(halt->checkpoints, "more checkpoint"));
  return "the application is to stop " +
         (conditions.empty() ? "now" : "after " + join(conditions, " and "));
}

}  // namespace

Result<> list_datasets(const Arguments& arguments, const Options& options) {
  Json all = Json::array();
  Table table({"ID", "NAME", "PLACE", "STATE", "KIND", "RANKS", "FILES", "CREATED", "SIZE"});
  for (const Found& found : inventory_of(TRY(ckpt::find_places(options.prefix, "*")))) {
    all.push_back(describe(found));
    const ckpt::Dataset& dataset = found.dataset;
    Strings row = leading_cells(found);
    row.insert(row.end(), {found.state, kind_of(dataset), std::to_string(dataset.ranks),
                           std::to_string(found.files),
                           dataset.ranks == 0 ? "" : format_time(from_unix_ms(dataset.created_ms)),
                           format_bytes(found.bytes)});
    table.add(std::move(row));
  }
  arguments.json ? print_json(all) : table.print(arguments);
  return {};
}

Result<> verify_datasets(const Arguments& arguments, const Options& options) {
  const auto places = TRY(ckpt::find_places(options.prefix, "*"));
  const Path& prefix = places[0].prefix.path();
  Json all = Json::array();
  Table table({"ID", "NAME", "PLACE", "RESULT"});
  int damaged = 0;
  for (const Found& found : inventory_of(places)) {
    if (found.state == "incomplete" ||
        (!options.name.empty() && found.dataset.name != options.name))
      continue;
    const Strings problems =
        find_damage(ckpt::Prefix(found.job.empty() ? prefix : ckpt::jobs_folder(prefix) / found.job,
                                 found.task),
                    found);
    damaged += problems.empty() ? 0 : 1;
    all.push_back(describe(found));
    all.back()["problems"] = problems;
    for (const std::string& result : problems.empty() ? Strings{"good"} : problems) {
      Strings row = leading_cells(found);
      row.push_back(printable(result));
      table.add(std::move(row));
    }
  }
  if (all.empty()) {
    return fail(ErrorKind::not_found, "{} has no dataset{}; see: davit ckpt list", prefix.native(),
                options.name.empty() ? "" : " " + options.name);
  }
  arguments.json ? print_json(all) : table.print(arguments);
  return damaged == 0 ? Result<>() : fail("damage in {}", counted(damaged, "dataset"));
}

Result<> halt_job(const Arguments& arguments, const Options& options) {
  const ckpt::Prefix prefix = TRY(ckpt::find_places(options.prefix, "*"))[0].prefix;
  std::optional<ckpt::Halt> halt;
  if (options.show) {
    const auto found = prefix.halt();
    if (!found && found.error().kind != ErrorKind::not_found) return fail(found.error());
    if (found) halt = *found;
  } else {
    if (!options.remove) {
      halt = {options.after.empty() ? 0 : unix_ms(wall_now() + TRY(parse_duration(options.after))),
              static_cast<int>(std::min<std::uint32_t>(options.checkpoints, INT_MAX))};
    }
    TRY(prefix.set_halt(halt));
  }
  const ckpt::Halt shown = halt.value_or(ckpt::Halt());
  print_change(arguments, describe_halt(halt),
               {{"halt", halt.has_value()},
                {"checkpoints", shown.checkpoints},
                {"after", unix_seconds(shown.after_ms)}});
  return {};
}

Result<> scavenge_node(const Arguments& arguments, const Options& options) {
  std::vector<Path> caches;
  for (const ckpt::Places& places : TRY(ckpt::find_places(options.prefix, options.job))) {
    std::ranges::copy(places.caches, std::back_inserter(caches));
  }
  Json datasets = Json::array();
  Strings lines;
  Strings warnings;
  for (const auto& saved : TRY(ckpt::scavenge_caches(caches, options.clean, now() + 5s))) {
    datasets.push_back({{"id", saved.dataset.key.id},
                        {"name", saved.dataset.name},
                        {"parts", saved.parts},
                        {"whole", saved.whole}});
    lines.push_back(fmt::format("saved {} of {}, which {}", counted(saved.parts, "part"),
                                printable(saved.dataset.name),
                                saved.whole ? "is whole" : "still needs other nodes' parts"));
    warnings.insert(warnings.end(), saved.damage.begin(), saved.damage.end());
  }
  print_change(arguments, lines.empty() ? "this node has nothing to save" : join(lines, "\n"),
               {{"datasets", datasets}}, warnings);
  return {};
}

}  // namespace davit::cli::checkpoints
