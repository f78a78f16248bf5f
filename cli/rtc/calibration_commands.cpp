#include <cmath>

#include "cli/framework/output.h"
#include "cli/rtc/commands.h"
#include "common/log.h"
#include "rtc/io/matrix_files.h"
#include "rtc/io/pack_file.h"
#include "rtc/live/control_socket.h"
#include "rtc/live/engines.h"
#include "rtc/live/preparation.h"
#include "rtc/tools/calibrate.h"
#include "rtc/tools/invert.h"
#include "rtc/tools/take.h"

namespace davit::cli {
namespace {

using namespace rtc;

struct CalibrateCommand {
  std::string folder, out, interaction;
  Pokes pokes{.settle = -1};
  double rcond = 0;
  bool force = false;

  void declare(const CommandSpec& command) {
    command.option("folder", folder, "A loop's folder. The loop must not be running").required();
    command.option("--out", out, "Where R.fits and D.fits go [the loop's own files]");
    command.option("--amplitude", pokes.amplitude, "Of a poke [a hundredth of the mirror's range]")
        .within(1e-30, 1e30);
    command
        .option("--settle", pokes.settle, "Frames to pass over after a move [3, or the delay + 2]")
        .within(0, 1e6);
    command.flag("--hadamard", pokes.hadamard, "Poke all actuators at once, in Hadamard patterns");
    command.option("--average", pokes.average, "Frames to average").within(1, 1e6).shows_default();
    command
        .option("--rcond", rcond,
                "Damp modes under this share of the strongest [0.03, and leave out the faintest]")
        .within(1e-7, 1);
    command.option("--interaction", interaction, "Invert this D instead of measuring one");
    command.flag("--force", force, "Replace files that exist");
  }

  Result<Measurement> obtain_interaction(const Setup& setup) const {
    const Mirror& mirror = setup.model.mirror;
    if (interaction.empty()) {
      // Two drivers would fight over the mirror.
      const auto control_socket = TRY(ControlSocket::claim(setup.name));
      Pokes chosen = pokes;
      if (chosen.amplitude == 0) chosen.amplitude = (1.0 * mirror.max - mirror.min) / 100;
      if (chosen.settle < 0)
        chosen.settle = std::max(3, static_cast<int>(std::ceil(setup.model.delay)) + 2);
      return measure_interaction(setup, chosen, catch_signals());
    }
    Matrix given = TRY(read_interaction(setup, interaction));
    if (given.rows != setup.model.slopes() || given.columns != mirror.actuators()) {
      return fail(ErrorKind::invalid, "{} is {} x {}, but must be {} x {} (slopes x actuators)",
                  interaction, given.rows, given.columns, setup.model.slopes(), mirror.actuators());
    }
    return Measurement{std::move(given)};
  }

  Result<> run(const Arguments& arguments) const {
    const Setup setup = TRY(Setup::load(folder));
    const MatrixFiles files =
        out.empty() ? setup.matrices : MatrixFiles{Path(out) / "R.fits", Path(out) / "D.fits"};
    for (const Path& file : {files.reconstructor, interaction.empty() ? files.interaction : ""}) {
      if (!force && !file.empty() && path_exists(find_fits(file))) {
        return fail(ErrorKind::conflict, "{} exists; give --out or --force",
                    find_fits(file).native());
      }
    }
    if (!out.empty()) TRY(make_folder(out));
    auto [d, noise] = TRY(obtain_interaction(setup));

    // The working actuators must not count on the dead ones.
    for (int slope = 0; slope < d.rows; ++slope) {
      for (int i = 0; i < d.columns; ++i) {
        if (setup.model.mirror.dead[i] != 0) d[slope][i] = 0;
      }
    }
    const Matrix r =
        TRY(reconstructor_for(d, rcond > 0 ? std::optional(rcond) : std::nullopt, noise));
    if (interaction.empty() || !path_exists(find_fits(files.interaction)))
      TRY(write_matrix(files.interaction, d));
    // The other law would leave for ever what the damping holds back.
    TRY(write_matrix(files.reconstructor, r, {law_card(LawKind::integrator)}));
    if (setup.law == LawKind::pseudo_open_loop) {
      log::warning(
          "the pseudo-open-loop law of {} will not correct the share of each mode that --rcond "
          "damps",
          setup.file.native());
    }
    const std::string used = interaction.empty() ? files.interaction.native() : interaction;
    print_change(arguments,
                 fmt::format("Wrote {}, the inverse of {} ({} slopes x {} actuators)",
                             files.reconstructor.native(), used, d.rows, d.columns),
                 {{"reconstructor", files.reconstructor.native()}, {"interaction", used}});
    return {};
  }
};

struct PackCommand {
  std::string folder, out, reconstructor, interaction, precision;
  PackOptions options;
  int threads = 1;

  void declare(const CommandSpec& command) {
    command.option("folder", folder, "A loop's folder, or its TOML file").required();
    command.option("--out", out, "The pack. An earlier one is replaced").required();
    command.option("--reconstructor", reconstructor, "R [the loop's own]");
    command.option("--interaction", interaction, "D [the loop's own]");
    command.option("--precision", precision, "fp32, fp16 or int8 [the loop's own]")
        .parses_as(parse_precision);
    command
        .option("--error", options.error,
                "Compress the matrices within this relative error, such as 0.01 [they stay dense]")
        .within(0, 0.5);
    command.option("--ranks", options.ranks, "Of the loop that will load it")
        .within(1, 1024)
        .shows_default();
    command.option("--threads", threads, "To fold with").within(1, 1024).shows_default();
  }

  Result<> run(const Arguments& arguments) const {
    Setup setup = TRY(Setup::load(folder));
    if (!reconstructor.empty()) setup.matrices.reconstructor = reconstructor;
    if (!interaction.empty()) setup.matrices.interaction = interaction;
    setup.precision = parse_precision(precision).value_or(setup.precision);
    setup.threads = threads;
    TRY(check_rank_count(setup.model, {0, options.ranks}));
    if (path_exists(out) && !is_pack(out))
      return fail(ErrorKind::conflict, "{} exists, and is no pack", out);
    const Path file = std::filesystem::absolute(out);
    const TileForms tiles = TRY(pack(setup, options, file));
    const std::uintmax_t bytes = std::filesystem::file_size(file);
    std::string text = fmt::format("Wrote {}: {} in {}", out, format_bytes(bytes),
                                   precision_name(setup.precision));
    if (tiles.nothing + tiles.low_rank > 0) {
      text += fmt::format("; of its tiles, {} are empty, {} of low rank and {} dense",
                          tiles.nothing, tiles.low_rank, tiles.dense);
    } else if (options.error > 0) {
      text += "; it is dense, since that error would save too little";
    }
    const Json forms{
        {"empty", tiles.nothing}, {"low_rank", tiles.low_rank}, {"dense", tiles.dense}};
    print_change(
        arguments, text,
        {{"file", file.native()}, {"bytes", bytes}, {"tiles", options.error > 0 ? forms : Json()}});
    return {};
  }
};

struct TakeCommand {
  std::string folder, what;
  Take request;

  void declare(const CommandSpec& command) {
    command.option("folder", folder, "A loop's folder, or its TOML file").required();
    command.option("what", what, "What the cameras are to give")
        .required()
        .one_of({"dark", "mask", "reference"});
    command.option("--frames", request.frames, "To average").within(1, 1e7).shows_default();
    command.option("--share", request.share, "Of a lit subaperture's flux, for a mask")
        .within(0.01, 1)
        .shows_default();
    command.flag("--force", request.force, "Replace files that exist");
  }

  Result<> run(const Arguments& arguments) {
    request.what = what == "dark"   ? Take::What::dark
                   : what == "mask" ? Take::What::mask
                                    : Take::What::reference;
    const std::vector<Path> written =
        TRY(take(TRY(Setup::load_settings(folder)), request, catch_signals()));
    const Strings files(written.begin(), written.end());
    print_change(
        arguments,
        fmt::format("Wrote {}. A running loop needs: davit rtc load --sensors", join(files, ", ")),
        {{"files", files}});
    return {};
  }
};

}  // namespace

void add_calibration_commands(CommandSpec root) {
  add_command<TakeCommand>(root, "take",
                           "Take the darks, masks or reference slopes from the cameras");
  add_command<CalibrateCommand>(root, "calibrate", "Measure D by push and pull, and invert it");
  add_command<PackCommand>(root, "pack", "Fold and compress matrices ahead of time");
}

}  // namespace davit::cli
