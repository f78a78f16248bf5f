#include <unistd.h>

#include <thread>

#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "cli/rtc/commands.h"
#include "common/os/layout.h"
#include "common/os/subprocess.h"
#include "davit/v1/rtc.grpc.pb.h"
#include "rpc/rtc_wire.h"
#include "rtc/io/pack_file.h"
#include "rtc/io/setup.h"
#include "rtc/live/control_socket.h"
#include "rtc/live/engines.h"
#include "rtc/live/run.h"
#include "rtc/tools/plot.h"

namespace davit::cli {
namespace {

// A shell completes a loop's name to that of its folder, with a slash.
std::string loop_in(const Path& folder) {
  const auto setup = rtc::Setup::load_settings(folder);
  if (setup && path_exists(setup->file)) return setup->name;
  const Strings components = split(folder.native(), "/");
  return components.empty() ? folder.native() : components.back();
}

using Verb = rtc::LoopRequest::Verb;

// What --json prints of a loop in the cluster.
Json loop_json(const v1::Loop& loop) {
  Json json{{"state", "unknown"}, {"reason", loop.problem()}};
  if (loop.has_status()) {
    json = rpc::from_wire<rtc::LoopStatus>(loop.status());
    json["user"] = loop.user();
  }
  json.update({{"job", loop.job()}, {"name", loop.name()}, {"node", loop.node()}});
  return json;
}

// A loop on this host, or else one in the cluster.
class Target {
 public:
  void declare(const CommandSpec& command) {
    command.option("loop", name_, "Its name, folder or job; not needed if you have only one");
  }

  Result<Json> ask(const Arguments& arguments, const rtc::LoopRequest& request) {
    if (contains(name_, '/')) name_ = loop_in(name_);
    const Strings here = rtc::local_loops();
    if (name_.empty() && here.size() > 1) {
      return fail(ErrorKind::invalid, "name one of the loops: {}", join(here, ", "));
    }
    if (name_.empty() && here.size() == 1) name_ = here[0];
    if (contains(here, name_)) return rtc::ask_local_loop(name_, request);
    v1::SteerLoopRequest steer;
    steer.set_loop(printable(name_));
    *steer.mutable_request() = rpc::to_wire(request);
    const v1::Loop loop =
        TRY(explained(call_manager(arguments, &v1::LoopService::Stub::SteerLoop, steer)));
    // Later questions must reach the same loop.
    name_ = std::to_string(loop.job());
    return loop_json(loop);
  }

  static Result<Json> ask_all(const Arguments& arguments) {
    Json all = Json::array();
    for (const std::string& name : rtc::local_loops()) {
      all.push_back(TRY(rtc::ask_local_loop(name, rtc::LoopRequest())));
    }
    const auto cluster = explained(
        call_manager(arguments, &v1::LoopService::Stub::ListLoops, v1::ListLoopsRequest()));
    if (!cluster) return all.empty() ? Result<Json>(fail(cluster.error())) : all;
    for (const v1::Loop& loop : cluster->loops()) all.push_back(loop_json(loop));
    return all;
  }

  bool named() const { return !name_.empty(); }

 private:
  template <class Response>
  static Result<Response> explained(Result<Response> answer) {
    if (answer || answer.error().kind != ErrorKind::unavailable) return answer;
    return about("no such loop runs on this host, and the cluster does not answer", answer);
  }

  std::string name_;
};

// What a user's own process reported, so nothing in it is taken for granted.
std::string field(const Json& status, const char* pointer) {
  const Json::json_pointer place(pointer);
  const Json value = status.contains(place) ? status[place] : Json();
  if (value.is_number_float()) return fmt::format("{:.4g}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : to_text(value);
}

std::string state_of(const Json& status) {
  const std::string reason = field(status, "/reason");
  return printable(
      fmt::format("{} is {}{}", field(status, "/name"), field(status, "/state"),
                  reason.empty() || field(status, "/state") == "stopped" ? "" : ": " + reason));
}

void print_status(const Json& status) {
  const auto line = [&](const char* label, const char* format, auto... pointers) {
    print_field(label, fmt::format(fmt::runtime(format), field(status, pointers)...));
  };
  fmt::print("{}\n", state_of(status));
  if (status.contains("job")) line("job", "{} of {} on {}", "/job", "/user", "/node");
  line("engine", "{} in {}, ranks: {}", "/engine", "/precision", "/ranks");
  line("law", "{}, with a gain of {}", "/law", "/gain");
  line("residual", "{} pixels RMS", "/residual");
  line("frames", "{} at {} Hz; {} missed, {} late, {} unsent, {} dark", "/frames", "/rate",
       "/missed", "/late", "/unsent", "/dark");
  line("latency", "{} us on average, {} us at worst", "/mean_latency_us", "/worst_latency_us");
  line("packets", "{} late, {} doubled, {} malformed", "/packets/late", "/packets/doubled",
       "/packets/malformed");
  line("telemetry", "{} frames written, {} dropped", "/telemetry/written", "/telemetry/dropped");
  line("matrices", "generation {}", "/matrices");
  if (field(status, "/load/state") != "none")
    line("last load", "{} {}", "/load/state", "/load/cause");
}

struct RunCommand {
  std::string folder;
  void declare(const CommandSpec& command) {
    command.option("folder", folder, "A loop's folder, or its TOML file").required();
  }
  Result<> run(const Arguments& /*arguments*/) const {
    return rtc::run_loop(folder, catch_signals());
  }
};

std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + "'";
}

struct SafeCommand {
  std::string folder;

  void declare(const CommandSpec& command) {
    command.option("folder", folder, "A loop's folder, or its TOML file").required();
  }

  Result<> run(const Arguments& arguments) const {
    TRY(rtc::make_mirror_safe(folder));
    print_change(arguments, "Sent the safe command.", {{"state", "safe"}});
    return {};
  }
};

struct StartCommand {
  std::string folder;
  int ranks = 1;
  Strings options;

  void declare(const CommandSpec& command) {
    command.option("folder", folder, "A loop's folder, or its TOML file").required();
    command.option("--ranks", ranks, "Split the sensors among so many tasks, each with its own GPU")
        .within(1, 1024);
    command.option("sbatch-options", options,
                   "After --, such as: -- --nodelist=n1 --time=12:00:00");
  }

  Result<> run(const Arguments& arguments) const {
    const rtc::Setup setup = TRY(rtc::Setup::load(folder));
    TRY(setup.check_live());
    TRY(rtc::check_rank_count(setup.model, {0, ranks}));
    for (const Path& file : {setup.matrices.reconstructor, setup.matrices.interaction}) {
      if (!rtc::is_pack(setup.matrices.reconstructor)) TRY(rtc::FitsImage::open(file));
    }
    const bool on_cpu = setup.engine == rtc::EngineKind::cpu;
    // srun does not inherit --cpus-per-task. When a rank dies, the others need time to open the
    // loop.
    const auto grace = std::chrono::ceil<std::chrono::seconds>(setup.rank_timeout + 30s).count();
    // A loop that ends by itself has the status 0 or 1. The script outlives any other.
    const std::string step = fmt::format(
        "trap : TERM; srun --mpi={0} --cpus-per-task=$SLURM_CPUS_PER_TASK --kill-on-bad-exit=0 "
        "--wait={1} {2} run {3}; status=$?; [ $status -le 1 ] || {2} safe {3}; exit $status",
        ranks > 1 ? "pmix" : "none", grace,
        shell_word(Layout::of_this_program().program("davit-rtc")), shell_word(setup.file));
    // The singleton keeps a second job of that name off the mirror.
    Strings sbatch{"sbatch",
                   "--parsable",
                   "--requeue",
                   "--open-mode=append",
                   "--dependency=singleton",
                   "--job-name=rtc-" + setup.name,
                   "--output=%x-%j.out",
                   "--threads-per-core=1",
                   fmt::format("--ntasks={}", ranks),
                   fmt::format("--cpus-per-task={}", (on_cpu ? setup.threads : 1) + 1)};
    if (!on_cpu) sbatch.emplace_back("--gpus-per-task=1");
    sbatch.insert(sbatch.end(), options.begin(), options.end());
    sbatch.push_back("--wrap=" + step);
    const Strings answer = split(TRY(output_of({sbatch}, now() + 2min)), ";\n");
    const auto job = parse_integer<std::uint32_t>(answer.empty() ? "" : answer[0]);
    if (!job) return fail("sbatch gave no job number");
    print_change(arguments,
                 fmt::format("Submitted {} as job {}. It starts open; see: davit rtc status {}",
                             setup.name, *job, setup.name),
                 {{"name", setup.name}, {"job", *job}});
    return {};
  }
};

struct StatusCommand {
  Target target;
  void declare(const CommandSpec& command) { target.declare(command); }

  Result<> run(const Arguments& arguments) {
    if (target.named()) {
      const Json status = TRY(target.ask(arguments, {Verb::status}));
      arguments.json ? print_json(status) : print_status(status);
      return {};
    }
    const Json all = TRY(Target::ask_all(arguments));
    Table table(
        {"NAME", "JOB", "NODE", "STATE", "RATE", "FRAMES", "MISSED", "LATE", "RESIDUAL", "REASON"});
    for (const Json& status : all) {
      Strings row;
      for (const char* pointer : {"/name", "/job", "/node", "/state", "/rate", "/frames", "/missed",
                                  "/late", "/residual", "/reason"}) {
        row.push_back(field(status, pointer));
      }
      table.add(std::move(row));
    }
    arguments.json ? print_json(all) : table.print(arguments);
    return {};
  }
};

struct SetCommand {
  Target target;
  double gain = -1;
  std::string state;

  void declare(const CommandSpec& command) {
    target.declare(command);
    command.option("--gain", gain, "The law's g").within(0, 1);
    command.option("--state", state, "Open or close the loop").one_of({"open", "closed"});
  }

  Result<> run(const Arguments& arguments) {
    rtc::LoopRequest request{Verb::set};
    if (gain >= 0) request.gain = gain;
    if (!state.empty()) request.closed = state == "closed";
    if (!request.gain && !request.closed) return fail(ErrorKind::invalid, "give --gain or --state");
    const Json status = TRY(target.ask(arguments, request));
    if (!state.empty() && field(status, "/state") != state) return fail("{}", state_of(status));
    print_change(arguments, fmt::format("{}; gain {}", state_of(status), field(status, "/gain")),
                 status);
    return {};
  }
};

struct LoadCommand {
  Target target;
  std::string reconstructor, interaction;
  bool sensors = false;

  void declare(const CommandSpec& command) {
    target.declare(command);
    command.option("--reconstructor", reconstructor,
                   "The new R or pack, where the loop can read it");
    command.flag("--sensors", sensors, "Read the darks, flats, masks and reference slopes again");
    command.option("--interaction", interaction, "The new D [the file of the one in use]");
  }

  Result<> run(const Arguments& arguments) {
    if (reconstructor.empty() && !sensors)
      return fail(ErrorKind::invalid, "give --reconstructor or --sensors");
    const auto whole = [](const std::string& path) {
      return path.empty() ? path : std::filesystem::absolute(path).native();
    };
    Json status = TRY(target.ask(arguments, {.verb = Verb::load,
                                             .reconstructor = whole(reconstructor),
                                             .interaction = whole(interaction),
                                             .sensors = sensors}));
    const std::string id = field(status, "/load/id");
    for (Duration pause = 20ms; field(status, "/load/state") == "loading";) {
      std::this_thread::sleep_for(pause = std::min<Duration>(2 * pause, 1s));
      status = TRY(target.ask(arguments, {Verb::status}));
      if (field(status, "/load/id") != id)
        return fail("another load or a restart has followed this one");
    }
    if (field(status, "/load/state") != "done") {
      return fail(ErrorKind::invalid, "the old matrices stay: {}", field(status, "/load/cause"));
    }
    print_change(arguments,
                 printable(fmt::format("{} runs on matrices {}", field(status, "/name"),
                                       field(status, "/matrices"))),
                 status);
    return {};
  }
};

struct PlotCommand {
  Target target;
  Strings telemetry;
  std::string out;

  void declare(const CommandSpec& command) {
    target.declare(command);
    command.option("--telemetry", telemetry,
                   "Draw these files, or this folder's, instead of a running loop");
    command.option("--out", out, "The SVG file. A loop must be able to write beside it").required();
  }

  Result<rtc::TelemetrySummary> from_files() const {
    std::vector<Path> files;
    for (const Path given : telemetry) {
      const std::vector<Path> inside = list_folder(given);
      std::ranges::copy_if(inside, std::back_inserter(files),
                           [](const Path& file) { return file.extension() == ".fits"; });
      if (inside.empty()) files.push_back(given);
    }
    return rtc::summarise_telemetry(files);
  }

  // The frames travel as a file, since a large loop's are too many for a message.
  Result<rtc::TelemetrySummary> from_loop(const Arguments& arguments, const Path& svg) {
    const Path file = fmt::format("{}.{}.fits", svg.native(), ::getpid());
    TRY(target.ask(arguments, {.verb = Verb::dump, .file = file.native()}));
    auto summary = rtc::summarise_telemetry({file});
    remove_file(file);
    return summary;
  }

  Result<> run(const Arguments& arguments) {
    if (target.named() && !telemetry.empty())
      return fail(ErrorKind::invalid, "give a loop or --telemetry, not both");
    const Path svg = std::filesystem::absolute(out);
    const rtc::TelemetrySummary summary =
        TRY(telemetry.empty() ? from_loop(arguments, svg) : from_files());
    TRY(replace_file(svg, rtc::plot_svg(summary)));
    print_change(arguments,
                 fmt::format("Drew {} into {}", counted(summary.samples.size(), "frame"), out),
                 {{"file", svg.native()}, {"frames", summary.samples.size()}});
    return {};
  }
};

struct StopCommand {
  Target target;
  void declare(const CommandSpec& command) { target.declare(command); }
  Result<> run(const Arguments& arguments) {
    const Json status = TRY(target.ask(arguments, {Verb::stop}));
    print_change(arguments, state_of(status), status);
    return {};
  }
};

}  // namespace

void add_loop_commands(CommandSpec root) {
  add_command<RunCommand>(root, "run", "Run a loop here, in the foreground");
  add_command<SafeCommand>(root, "safe",
                           "Send the safe command to the mirror of a loop that was killed");
  add_command<StartCommand>(root, "start", "Submit a loop as a Slurm job");
  add_command<StatusCommand>(root, "status", "List your loops, or show one");
  add_command<SetCommand>(root, "set", "Open or close a loop, or set its gain");
  add_command<LoadCommand>(root, "load", "Swap new matrices or sensor files into a running loop");
  add_command<PlotCommand>(root, "plot", "Draw a running loop, or its telemetry");
  add_command<StopCommand>(root, "stop", "Make the mirror safe and end a loop");
}

}  // namespace davit::cli
