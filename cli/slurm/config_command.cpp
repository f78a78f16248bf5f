#include <sys/mman.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/commands/views.h"
#include "cli/framework/client.h"
#include "cli/slurm/config_edits.h"
#include "common/hostlist.h"
#include "common/os/layout.h"
#include "common/os/subprocess.h"
#include "davit/v1/qos.grpc.pb.h"

namespace davit::cli {
namespace {

using CardsByNode = std::map<std::string, BoardCounts>;

// What enforces the classes' job limits. A manager without InfiniBand does not know the call.
Result<Strings> class_licenses(const Arguments& arguments, const v1::GetClusterResponse& cluster) {
  if (cluster.classes().empty()) return Strings();
  const auto answer =
      call_manager(arguments, &v1::QosService::Stub::ListLicenses, v1::ListLicensesRequest());
  if (answer || answer.error().kind != ErrorKind::invalid)
    return to_strings(TRY(answer).licenses());
  fmt::print(stderr, "davit: warning: no licenses are listed, since {}\n", answer.error().message);
  return Strings();
}

Result<Resources> reported_resources(const Arguments& arguments) {
  const v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
  CardsByNode cards;
  for (const v1::Node& node : cluster.nodes()) {
    for (const v1::Card& card : node.cards()) {
      if (!card.board().empty()) ++cards[node.name()][card.board()];
    }
  }
  if (cards.empty()) fmt::print(stderr, "davit: warning: no agent has reported a card yet\n");
  return Resources{cards, TRY(class_licenses(arguments, cluster))};
}

Strings slurm_conf_lines(const Resources& resources) {
  const auto& [cards, licenses] = resources;
  Strings lines;
  for (const SlurmNeed& need : kSlurmNeeds) {
    const std::string start = std::string(need.key) + "=";
    if (!lines.empty() && lines.back().starts_with(start)) {
      lines.back() += std::string(",") + need.value;
    } else {
      lines.push_back(start + need.value);
    }
  }
  // Without slurmdbd, slurmctld would not start with it.
  if (const auto files = SlurmFiles::read({}); files && kSlurmdbd.met_by(files->slurm))
    lines.push_back(fmt::format("{}={}", kAccountingNeed.key, kAccountingNeed.value));
  if (!licenses.empty()) lines.push_back("Licenses=" + join(licenses, ","));
  std::map<std::string, Strings> alike;
  for (const auto& [node, counts] : cards) alike[gres_list(counts)].push_back(node);
  for (const auto& [gres, nodes] : alike) {
    lines.push_back(fmt::format("NodeName={} Gres={}", compress_hostlist(nodes), gres));
  }
  return lines;
}

struct ConfigFile {
  std::string name;
  std::string advice;
  Strings lines;
};

std::vector<ConfigFile> config_files(const Resources& resources) {
  const Layout layout = Layout::of_this_program();
  return {
      {"slurm.conf", "where a key is set already, add these values to its list",
       slurm_conf_lines(resources)},
      {"gres.conf", "add these lines", gres_conf_lines(resources.cards)},
      {"cgroup.conf", "add this line", {fmt::format("{}={}", kCgroupNeed.key, kCgroupNeed.value)}},
      {"plugstack.conf",
       "add this line",
       {"required " + layout.private_file("spank_davit.so").native()}},
      {"job_submit.lua",
       "if you have these functions, end them with these calls",
       {fmt::format(R"(local davit = dofile("{}"))", layout.data_file("davit.lua").native()),
        "function slurm_job_submit(job_desc, part_list, submit_uid)",
        "  return davit.submit(job_desc, part_list)", "end",
        "function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)",
        "  return davit.modify(job_desc, job_rec)", "end"}}};
}

// Through links, since patch follows none.
Result<std::string> unified_diff(const Path& file, const std::string& text) {
  const Fd input(::memfd_create("davit-patch", MFD_CLOEXEC));
  if (!input) return fail_errno("cannot create a file in memory");
  TRY(write_all(input, text));
  ::lseek(input.get(), 0, SEEK_SET);
  std::error_code ignored;
  const std::string real =
      std::filesystem::weakly_canonical(std::filesystem::absolute(file), ignored);
  const bool exists = path_exists(file);
  // Without a tab after it, patch ends a name at its first space.
  const std::string label = real + (contains(real, ' ') ? "\t" : "");
  const Finished diff =
      TRY(run_command({.arguments = {"diff", "-u", "--label", exists ? "a" + label : "/dev/null",
                                     "--label", "b" + label, exists ? real : "/dev/null", "-"},
                       .environment = {"LC_ALL=C"},
                       .input = input.get()},
                      now() + 30s));
  if (diff.status != 1 || !diff.out.starts_with("--- ")) {
    return fail("diff cannot compare {}: {}", real, trim(diff.err));
  }
  return diff.out;
}

Result<> print_slurm_patch(const Arguments& arguments) {
  const Resources resources = TRY(reported_resources(arguments));
  const SlurmFiles files =
      TRY(about("set SLURM_CONF, or run this on slurmctld's host", SlurmFiles::read({})));
  const EditedFiles edited =
      TRY(add_davit(files, resources, Layout::of_this_program().data_file("davit.lua")));
  std::string patch;
  Strings names;
  for (const auto& [file, text] : edited.texts) {
    patch += TRY(unified_diff(file, text));
    names.push_back(file);
  }
  for (const std::string& warning : edited.warnings) {
    fmt::print(stderr, "davit: warning: {}\n", printable(warning));
  }
  if (arguments.json) {
    print_json({{"patch", patch}, {"files", names}, {"warnings", edited.warnings}});
  } else {
    fmt::print("{}", patch);
  }
  return {};
}

Result<> print_slurm_config(const Arguments& arguments) {
  Json json;
  Strings sections;
  for (const auto& [name, advice, lines] : config_files(TRY(reported_resources(arguments)))) {
    json[name] = lines;
    sections.push_back(fmt::format("{} {}: {}\n{}\n", name.ends_with(".lua") ? "--" : "#", name,
                                   advice, join(lines, "\n")));
  }
  arguments.json ? print_json(json) : fmt::print("{}", join(sections, "\n"));
  return {};
}

}  // namespace

void add_slurm_config_command(CommandSpec root) {
  const auto as_patch = std::make_shared<bool>();
  root.command("slurm-config", "Print what Slurm's files need for the cards found",
               [=](const Arguments& arguments) {
                 return *as_patch ? print_slurm_patch(arguments) : print_slurm_config(arguments);
               })
      .flag("--patch", *as_patch, "As a patch of this cluster's files, for: patch -d / -p1");
}

}  // namespace davit::cli
