#include "rtc/tools/invert.h"

#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/log.h"
#include "rtc/io/lapack.h"

namespace davit::rtc {
namespace {

constexpr double kUsualRcond = 0.03;
// LAPACK counts its workspace, 2 n^2 values, in an int.
constexpr int kMostActuators = 32000;

// D's singular values, weakest first, and the command that belongs to each.
struct Modes {
  std::vector<double> strengths;
  std::vector<double> commands;
};

Result<Modes> modes_of(std::span<const double> d, int slopes, int n) {
  Modes modes{std::vector<double>(n), std::vector<double>(std::size_t(n) * n)};
  // To LAPACK, which counts by columns, `d` is D' already.
  cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, n, slopes, 1, d.data(), n, 0,
              modes.commands.data(), n);
  const int room = 2 * n * n + 66 * n + 1;
  const int integer_room = 5 * n + 3;
  int info = 0;
  dsyevd_("V", "L", &n, modes.commands.data(), &n, modes.strengths.data(),
          std::vector<double>(room).data(), &room, std::vector<int>(integer_room).data(),
          &integer_room, &info, 1, 1);
  if (info != 0) return fail("D cannot be inverted");
  for (double& value : modes.strengths) value = std::sqrt(std::max(value, 0.0));
  return modes;
}

// The smoothest shape that a sensor sees has one wave across the mirror, and the median mode one
// for every few actuators. So it is weaker by about the root of their number. This is half of that.
double faintest_aberration(std::span<const double> strengths) {
  const double median = strengths[strengths.size() / 2];
  return std::min(0.5 * median / std::sqrt(strengths.size()), kUsualRcond * strengths.back());
}

// Noise can lift piston above `faint`, and waffle with it. Returns its strength if it is among the
// next two modes and still weak, and otherwise 0.
double strength_of_piston(const Modes& modes, double faint) {
  const std::size_t n = modes.strengths.size();
  double share = 0;
  for (std::size_t mode = 0, seen = 0;
       seen < 2 && modes.strengths[mode] < modes.strengths[n / 2] / 3; ++mode) {
    const auto command = std::span(modes.commands).subspan(mode * n, n);
    share += std::pow(std::reduce(command.begin(), command.end()), 2) / static_cast<double>(n);
    if (share > 0.8) return modes.strengths[mode];
    if (modes.strengths[mode] > faint) ++seen;
  }
  return 0;
}

}  // namespace

Result<Matrix> reconstructor_for(const Matrix& interaction, std::optional<double> rcond,
                                 double noise) {
  const int slopes = interaction.rows;
  const int n = interaction.columns;
  if (n > kMostActuators)
    return fail(ErrorKind::invalid, "cannot invert for over {} actuators", kMostActuators);
  if (!std::ranges::all_of(interaction.values, [](float value) { return std::isfinite(value); })) {
    return fail(ErrorKind::invalid, "D is not finite");
  }
  std::vector<double> d(interaction.values.begin(), interaction.values.end());
  Modes modes = TRY(modes_of(d, slopes, n));
  auto& [strengths, commands] = modes;
  const double in_noise = kLeastSignalToNoise * noise * std::sqrt(slopes);
  if (strengths.back() <= in_noise) {
    return fail(ErrorKind::invalid, "D is zero: the sensors do not see the mirror move");
  }
  const double faint = faintest_aberration(std::span(strengths).last(std::min(slopes, n)));
  const auto drowned = std::ranges::count_if(
      strengths, [&](double strength) { return strength > faint && strength <= in_noise; });
  if (drowned > 2) {  // Two may be piston and waffle.
    log::warning(
        "{} of {} modes gave only noise, and will not be corrected; raise --amplitude or "
        "--average, or give --hadamard",
        drowned, n);
  }

  const double unseen =
      rcond ? in_noise : std::max({in_noise, faint, strength_of_piston(modes, faint)});
  const double damping = rcond.value_or(kUsualRcond) * strengths.back();
  for (int mode = 0; mode < n; ++mode) {
    const bool seen = unseen == 0 || strengths[mode] > unseen;
    cblas_dscal(n, seen ? 1 / std::hypot(strengths[mode], damping) : 0,
                &commands[std::size_t(mode) * n], 1);
  }
  std::vector<double> by_mode(d.size());
  cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, n, slopes, n, 1, commands.data(), n,
              d.data(), n, 0, by_mode.data(), n);
  std::vector<double> solution = std::move(d);
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, slopes, n, -1, commands.data(), n,
              by_mode.data(), n, 0, solution.data(), n);

  Matrix reconstructor(n, slopes);
  for (int j = 0; j < slopes; ++j) {
    for (int i = 0; i < n; ++i)
      reconstructor[i][j] = static_cast<float>(solution[std::size_t(j) * n + i]);
  }
  return reconstructor;
}

}  // namespace davit::rtc
