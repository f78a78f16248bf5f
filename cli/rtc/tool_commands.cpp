#include <cblas.h>

#include "cli/framework/output.h"
#include "cli/rtc/commands.h"
#include "common/log.h"
#include "rtc/cpu/kernels.h"
#include "rtc/io/pack_file.h"
#include "rtc/tools/bench.h"
#include "rtc/tools/replay.h"
#include "rtc/tools/sizing.h"

namespace davit::cli {
namespace {

using namespace rtc;

// Empty or zero where not given.
struct EngineOptions {
  std::string engine, precision;
  int threads = 0;

  void declare(const CommandSpec& command) {
    command.option("--engine", engine, "cpu, cuda or cuda-plain [cpu]").parses_as(parse_engine);
    command.option("--precision", precision, "fp32, fp16 or int8 [fp32 in replay, else fp16]")
        .parses_as(parse_precision);
    command.option("--threads", threads, "The CPU engine's threads [1]").within(1, 1024);
  }
  template <class Settings>
  void apply(Settings& settings) const {
    settings.engine = parse_engine(engine).value_or(settings.engine);
    settings.precision = parse_precision(precision).value_or(settings.precision);
    if (threads > 0) settings.threads = threads;
  }
};

struct ReplayCommand {
  std::string folder, out, law;
  double gain = -1;
  double delay = -1;
  EngineOptions engine;

  void declare(const CommandSpec& command) {
    command.option("folder", folder, "A loop's folder, with frames.fits").required();
    command.option("--out", out, "Where slopes.fits and commands.fits go").required();
    command.option("--gain", gain, "The law's g [0.5]").within(0, 1);
    command.option("--delay", delay, "In frames [0]").within(0, kLongestDelay);
    command.option("--law", law, "pseudo-open-loop or integrator [as the loop would run]")
        .parses_as(parse_law);
    engine.declare(command);
  }

  Result<> run(const Arguments& arguments) const {
    const auto adjust = [&](Setup& setup) {
      if (gain >= 0) setup.gain = gain;
      if (delay >= 0) setup.model.delay = delay;
      if (const auto chosen = parse_law(law)) setup.law = *chosen;
      engine.apply(setup);
    };
    const Replayed done = TRY(replay(folder, adjust, out));
    if (!done.leads) return {};
    if (done.dark > 0)
      log::warning("the command was held in {} without light", counted(done.dark, "frame"));
    print_change(
        arguments,
        fmt::format("Replayed {} of {} slopes and {} into {}", counted(done.frames, "frame"),
                    done.slopes, counted(done.actuators, "actuator"), out),
        {{"frames", done.frames},
         {"slopes", done.slopes},
         {"actuators", done.actuators},
         {"dark", done.dark}});
    return {};
  }
};

struct SizeCommand {
  Demand demand;
  double bandwidth = 0;

  void declare(const CommandSpec& command) {
    command.option("--slopes", demand.slopes, "Of all sensors").within(1, 1e8).shows_default();
    command.option("--actuators", demand.actuators, "Of all mirrors")
        .within(1, 1e8)
        .shows_default();
    command.option("--rate", demand.rate, "Frames a second").within(0.1, 1e6).shows_default();
    command.option("--bandwidth", bandwidth, "Your GPU's sustained GB/s [the paper's GPUs]")
        .within(0.01, 1e6);
  }

  Result<> run(const Arguments& arguments) const {
    const double written = demand == Demand() ? Demand::kPapersElt : demand.as_written();
    std::vector<PaperGpu> gpus(kPaperGpus.begin(), kPaperGpus.end());
    if (bandwidth > 0) gpus = {{"yours", false, bandwidth}};
    Table table({"GPU", "ECC", "GB/S", "FP32", "FP16", "FOLDED_FP32", "FOLDED_FP16"});
    Json rows = Json::array();
    for (const PaperGpu& gpu : gpus) {
      Strings cells{std::string(gpu.name),
                    bandwidth > 0 ? ""
                    : gpu.ecc     ? "on"
                                  : "off",
                    fmt::format("{:g}", gpu.bandwidth)};
      Json row{{"gpu", gpu.name},
               {"ecc", bandwidth > 0 ? Json() : Json(gpu.ecc)},
               {"bandwidth", gpu.bandwidth}};
      for (const bool folded : {false, true}) {
        for (const Precision precision : {Precision::fp32, Precision::fp16}) {
          const long count =
              gpus_needed(folded ? demand.folded() : written, gpu.bandwidth, precision);
          cells.push_back(std::to_string(count));
          row[fmt::format("{}{}", folded ? "folded_" : "", precision_name(precision))] = count;
        }
      }
      table.add(std::move(cells));
      rows.push_back(std::move(row));
    }
    arguments.json ? print_json(rows) : table.print(arguments);
    return {};
  }
};

void print_bench(const BenchSettings& settings, const BenchResult& result) {
  const StepTimes& times = result.times;
  const Samples& latency = result.paced.latency;
  fmt::print("control step   {:9.1f} us  {:.1f} GB/s, {:.0f}% of this CPU's plain read\n",
             times.step, times.bytes / times.step / 1e3, 100 * times.plain_read / times.step);
  fmt::print("two sgemv      {:9.1f} us  {:.2f} times the step (OpenBLAS, {})\n", times.two_sgemv,
             times.two_sgemv / times.step, openblas_get_corename());
  fmt::print("last pixel to command, over {} at {:g} Hz:\n", counted(settings.frames, "frame"),
             result.rate);
  fmt::print("  median       {:9.1f} us  {:.1f} times shorter than two sgemv\n", latency.median(),
             times.two_sgemv / latency.median());
  fmt::print("  99%          {:9.1f} us\n  99.9%        {:9.1f} us\n  worst        {:9.1f} us\n",
             latency.percentile(0.99), latency.percentile(0.999), latency.percentile(1));
  fmt::print("  missed       {:9}\n", result.paced.missed);
}

struct BenchCommand {
  BenchSettings settings;
  EngineOptions engine;
  std::string folder, reconstructor, svg;
  bool udp = false;

  void declare(const CommandSpec& command) {
    Dimensions& size = settings.dimensions;
    command.option("folder", folder, "Time this loop's sensors and matrices [made-up ones]");
    command.option("--reconstructor", reconstructor, "With a folder: R or a pack [the loop's own]");
    command.option("--slopes", size.slopes, "Of all sensors").within(2, 1e6).shows_default();
    command.option("--actuators", size.actuators, "Of the mirror").within(1, 1e6).shows_default();
    command.option("--sensors", size.sensors, "Cameras").within(1, 64).shows_default();
    command.option("--pixels", size.pixels, "Along a subaperture").within(2, 32).shows_default();
    command.option("--blocks", size.blocks, "In a camera's frame").within(1, 1000).shows_default();
    command.option("--rate", settings.rate, "Frames a second [two thirds of the most]")
        .within(1, 1e6);
    command.option("--frames", settings.frames, "To pace").within(1, 1e8).shows_default();
    engine.declare(command);
    command.option("--svg", svg, "Draw the latencies' histogram into this file");
    command.flag("--udp", udp, "Measure instead how many pixels a second UDP carries on loopback");
  }

  static Result<> run_udp(const Arguments& arguments) {
    Table table({"PACKET_BYTES", "MPIXEL/S", "GBIT/S"});
    Json rows = Json::array();
    for (const int bytes : {kDefaultPacketBytes, 8952}) {
      const double rate = TRY(udp_pixel_rate(bytes));
      table.add({std::to_string(bytes), fmt::format("{:.0f}", rate / 1e6),
                 fmt::format("{:.1f}", rate * 16 / 1e9)});
      rows.push_back({{"packet_bytes", bytes}, {"pixels_per_second", rate}});
    }
    arguments.json ? print_json(rows) : table.print(arguments);
    return {};
  }

  Result<> read_folder() {
    Setup setup = TRY(Setup::load(folder));
    Path& file = setup.matrices.reconstructor;
    if (!reconstructor.empty()) file = reconstructor;
    if (is_pack(file)) setup.precision = TRY(summarise_pack(file)).precision;
    engine.apply(setup);
    settings.problem = TRY(read_bench_problem(setup));
    settings.dimensions = {setup.model.slopes(), setup.model.mirror.actuators()};
    settings.engine = setup.engine;
    settings.precision = setup.precision;
    settings.threads = setup.threads;
    return {};
  }

  Result<> run(const Arguments& arguments) {
    if (udp) return run_udp(arguments);
    if (folder.empty() && !reconstructor.empty())
      return fail(ErrorKind::invalid, "--reconstructor needs the folder of its loop");
    if (!folder.empty()) TRY(read_folder());
    engine.apply(settings);
    const Dimensions& size = settings.dimensions;
    if (size.slopes % 2 != 0 || size.slopes < 2 * size.sensors) {
      return fail(ErrorKind::invalid, "--slopes must be even, and at least two for each sensor");
    }
    const BenchResult result = TRY(run_bench(settings));
    const Samples& latency = result.paced.latency;
    const std::string title = fmt::format(
        "{} x {} in {} on {}", size.slopes, size.actuators, precision_name(settings.precision),
        settings.engine == EngineKind::cpu
            ? fmt::format("{} with {}", counted(settings.threads, "thread"), simd_name())
            : engine_name(settings.engine));
    if (arguments.json) {
      print_json({{"step_us", result.times.step},
                  {"two_sgemv_us", result.times.two_sgemv},
                  {"plain_read_us", result.times.plain_read},
                  {"matrix_bytes", result.times.bytes},
                  {"rate", result.rate},
                  {"frames", settings.frames},
                  {"missed", result.paced.missed},
                  {"latency_us",
                   {{"p50", latency.median()},
                    {"p99", latency.percentile(0.99)},
                    {"p99.9", latency.percentile(0.999)},
                    {"max", latency.percentile(1)}}}});
    } else {
      fmt::print("{}\n", title);
      print_bench(settings, result);
    }
    if (svg.empty()) return {};
    return replace_file(std::filesystem::absolute(svg),
                        histogram_svg(latency, 1e6 / result.rate, title));
  }
};

}  // namespace

void add_rtc_tools(CommandSpec root) {
  add_command<ReplayCommand>(root, "replay", "Run recorded frames through the loop");

  add_command<SizeCommand>(root, "size", "Work out how many GPUs a problem takes");
  add_command<BenchCommand>(root, "bench", "Time the loop on this host, beside OpenBLAS");
}

}  // namespace davit::cli
