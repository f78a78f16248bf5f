#include "sim/card/designs.h"

#include <complex>
#include <numbers>

namespace davit::sim {
namespace {

// Null unless all `count` elements lie in memory.
template <class T>
T* array_at(std::span<char> memory, std::uint64_t address, std::uint64_t count) {
  if (address > memory.size() || address % alignof(T) != 0 ||
      count > (memory.size() - address) / sizeof(T)) {
    return nullptr;
  }
  return reinterpret_cast<T*>(memory.data() + address);
}

template <class In, class Out, class Compute>
bool with_arrays(std::span<char> memory, const KernelCall& call, std::uint64_t count,
                 Compute compute) {
  const In* a = array_at<In>(memory, call.a, count);
  const In* b = array_at<In>(memory, call.b, count);
  Out* out = array_at<Out>(memory, call.out, count);
  if (a == nullptr || b == nullptr || out == nullptr) return false;
  for (std::uint64_t i = 0; i < count; ++i) out[i] = compute(a, b, i);
  return true;
}

bool vadd(std::span<char> memory, const KernelCall& call) {
  return with_arrays<std::uint32_t, std::uint32_t>(
      memory, call, call.n, [](auto* a, auto* b, std::uint64_t i) { return a[i] + b[i]; });
}

// Of two n by n matrices, stored by rows.
bool matmul(std::span<char> memory, const KernelCall& call) {
  const std::uint64_t n = call.n;
  return with_arrays<std::uint32_t, std::uint32_t>(
      memory, call, n * n, [n](auto* a, auto* b, std::uint64_t i) {
        std::uint32_t sum = 0;
        for (std::uint64_t k = 0; k < n; ++k) sum += a[(i / n * n) + k] * b[(k * n) + (i % n)];
        return sum;
      });
}

// The discrete Fourier transform of a + ib.
bool fft(std::span<char> memory, const KernelCall& call) {
  const std::uint64_t n = call.n;
  return with_arrays<float, std::complex<float>>(
      memory, call, n, [n](auto* a, auto* b, std::uint64_t i) {
        std::complex<double> sum;
        for (std::uint64_t k = 0; k < n; ++k) {
          const double turns = static_cast<double>(i * k % n) / static_cast<double>(n);
          sum += std::complex<double>(a[k], b[k]) * std::polar(1.0, -2 * std::numbers::pi * turns);
        }
        return std::complex<float>(sum);
      });
}

bool idle(std::span<char> /*memory*/, const KernelCall& /*call*/) { return true; }

}  // namespace

std::string_view labelled(std::string_view bytes, std::string_view label) {
  const std::size_t start = bytes.find(label);
  if (start == std::string_view::npos) return {};
  bytes.remove_prefix(start + label.size());
  return bytes.substr(0, bytes.find('\n'));
}

Design find_design(std::string_view name) {
  if (name == "vadd") return vadd;
  if (name == "matmul") return matmul;
  if (name == "fft") return fft;
  return name == "verify" ? idle : nullptr;
}

}  // namespace davit::sim
