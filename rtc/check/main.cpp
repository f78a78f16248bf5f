// davit-rtc-check: holds the CUDA engine against float64 on this host's first GPU, and then
// measures it at the ELT's size. It exits 1 if a result is wrong or a goal is missed.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <stdexcept>

#include "rtc/check/engine_check.h"
#include "rtc/check/timing.h"
#include "rtc/gpu/gpu_engine.h"

namespace davit::rtc {
namespace {

constexpr int kRepeats = 200;
constexpr int kPacedFrames = 30000;

void must(const Fault& fault) {
  if (fault) throw std::runtime_error(*fault);
}
void must(cudaError_t status) {
  must(status == cudaSuccess ? Fault() : cudaGetErrorString(status));
}
void must(cublasStatus_t status) {
  must(status == CUBLAS_STATUS_SUCCESS ? Fault() : cublasGetStatusString(status));
}

EngineMaker on_gpu(gpu::Mode mode) {
  return [mode](const EngineSetup& setup) {
    return gpu::make_gpu_engine(setup, gpu::open_cuda_device(0), mode);
  };
}

bool check_result(const Dimensions& size, Precision precision, std::optional<int> compressed_bank) {
  EngineCheck check = check_engine(on_gpu(gpu::Mode::resident), size, precision, compressed_bank);
  const EngineCheck plain =
      check_engine(on_gpu(gpu::Mode::plain), size, precision, compressed_bank);
  if (!check.fault && plain.fault) check.fault = "with plain launches, " + *plain.fault;
  if (!check.fault && plain.last_command != check.last_command) {
    check.fault = "plain launches give other bits";
  }
  std::printf("%2zu bits, %4d x %4d%s: slopes %.1e, commands %.1e: %s\n", 8 * size_of(precision),
              size.slopes, size.actuators, compressed_bank ? ", compressed" : "", check.slope_error,
              check.command_error, check.fault.value_or("right").c_str());
  return !check.fault;
}

bool check_results() {
  constexpr Dimensions kLarger{4806, 1201, 6, 16, 7};
  bool right = true;
  for (const Precision precision : {Precision::fp32, Precision::fp16, Precision::int8}) {
    for (const Dimensions& size : kOddSizes) right &= check_result(size, precision, {});
    right &= check_result(kLarger, precision, {});
    for (const Dimensions& size : {kTiledSizes[0], kTiledSizes[1], kLarger}) {
      for (const int bank : {0, 1}) right &= check_result(size, precision, bank);
    }
  }
  return right;
}

struct Baselines {
  double two_products;  // In microseconds.
  double copy_rate;     // Bytes read and written in a microsecond.
};

// This must be over before a resident kernel starts, which leaves no room for others.
Baselines measure_yardsticks() {
  const int slopes = kElt.slopes;
  const int actuators = kElt.actuators;
  const std::size_t bytes = sizeof(float) * slopes * actuators;
  const auto memory = gpu::open_cuda_device(0).device;
  const auto floats = [&](std::size_t size) { return static_cast<float*>(memory->allocate(size)); };
  float* r = floats(bytes);
  float* d = floats(bytes);
  float* measured = floats(sizeof(float) * slopes);
  float* command = floats(sizeof(float) * actuators);
  // Zeros draw less power and may be compressed, which would flatter both yardsticks.
  const std::vector<float> row =
      synthetic_matrices(synthetic_model({slopes, 1}), 1).interaction.dense()->values;
  for (std::size_t i = 0; i < std::size_t(actuators); ++i) {
    for (float* matrix : {r, d})
      memory->upload(matrix + i * slopes, row.data(), sizeof(float) * slopes);
  }
  memory->upload(command, row.data(), sizeof(float) * actuators);
  must(memory->fault());
  cublasHandle_t blas = nullptr;
  must(cublasCreate(&blas));

  const float one = 1;
  const float zero = 0;
  // Each matrix may be stored by rows or by columns, and the faster way counts.
  const auto product = [&](const float* matrix, int rows, int columns, const float* x, float* y) {
    Samples by_columns;
    Samples by_rows;
    for (int i = 0; i < kRepeats; ++i) {
      by_columns.time([&] {
        must(cublasSgemv(blas, CUBLAS_OP_N, rows, columns, &one, matrix, rows, x, 1, &zero, y, 1));
        must(cudaDeviceSynchronize());
      });
      by_rows.time([&] {
        must(cublasSgemv(blas, CUBLAS_OP_T, columns, rows, &one, matrix, columns, x, 1, &zero, y,
                         1));
        must(cudaDeviceSynchronize());
      });
    }
    return std::min(by_columns.median(), by_rows.median());
  };
  const double products = product(d, slopes, actuators, command, measured) +
                          product(r, actuators, slopes, measured, command);
  Samples copies;
  for (int i = 0; i < kRepeats; ++i) {
    copies.time([&] {
      must(cudaMemcpy(d, r, bytes, cudaMemcpyDeviceToDevice));
      must(cudaDeviceSynchronize());
    });
  }
  cublasDestroy(blas);
  return {products, 2.0 * static_cast<double>(bytes) / copies.median()};
}

bool goal(const char* what, double found, const char* relation, double wanted) {
  const bool met = relation[0] == '>' ? found >= wanted : found <= wanted;
  std::printf("%-58s %9.2f  (goal %s %g: %s)\n", what, found, relation, wanted,
              met ? "met" : "MISSED");
  return met;
}

bool check_speed() {
  const Baselines yardsticks = measure_yardsticks();
  TestBench bench(kElt, Precision::fp16);
  must(bench.start(on_gpu(gpu::Mode::resident), kDedicatedPatience));
  Samples steps;
  for (int i = 0; i < kRepeats; ++i) steps.time([&] { bench.step(); });
  const PacedRun paced = bench.run_paced(500, kPacedFrames, true);
  must(bench.fault());

  std::printf("\n%d x %d in fp16: a step takes %.0f us, two cublasSgemv %.0f us; copy %.0f GB/s\n",
              kElt.slopes, kElt.actuators, steps.median(), yardsticks.two_products,
              yardsticks.copy_rate / 1e3);
  const double share = bench.matrix_bytes() / steps.median() / yardsticks.copy_rate;
  const double slowest = paced.latency.percentile(0.999);
  bool met = goal("times faster than cuBLAS", yardsticks.two_products / steps.median(), ">=", 3);
  met &= goal("per cent of copy bandwidth", 100 * share, ">=", 90);
  met &= goal("misses in 30,000 frames at 500 Hz", paced.missed, "<=", 0);
  met &= goal("matrix swaps meanwhile", paced.swaps, ">=", 1);
  met &= goal("us from last pixel to command, at the 99.9th percentile", slowest, "<=", 150);
  return met;
}

bool check_speed_in_int8() {
  TestBench bench(kElt, Precision::int8);
  must(bench.start(on_gpu(gpu::Mode::resident), kDedicatedPatience));
  const PacedRun paced = bench.run_paced(1000, kPacedFrames, false);
  must(bench.fault());
  return goal("misses in 30,000 frames at 1 kHz, in int8", paced.missed, "<=", 0);
}

}  // namespace
}  // namespace davit::rtc

int main() try {
  using namespace davit::rtc;
  must(gpu::open_cuda_device(0).fault);
  cudaDeviceProp properties{};
  must(cudaGetDeviceProperties(&properties, 0));
  std::printf("%s, %d multiprocessors\n", properties.name, properties.multiProcessorCount);
  if (!check_results()) return 1;
  const bool fast = check_speed();
  return check_speed_in_int8() && fast ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit-rtc-check: %s\n", error.what());
  return 1;
}
