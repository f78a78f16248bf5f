// Wide vectors for this folder, which may not use Highway.
#pragma once

#include <cstring>

// Compiles a function for several instruction sets, of which the loader picks one. That happens
// before a sanitizer is ready. Clang 19 omits inline functions that only such clones call.
#if defined(__x86_64__) && !defined(__clang__) && !defined(DAVIT_SANITIZED)
#define DAVIT_WIDEST __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define DAVIT_WIDEST
#endif
// For what such a function calls, so that it gets the same instructions.
#define DAVIT_INLINE __attribute__((always_inline)) inline

namespace davit::rtc {

using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));
using Doubles8 = double __attribute__((vector_size(64)));

// Vectors go by reference, since the way to pass one depends on the instruction set.
DAVIT_INLINE void add_product(Doubles8& sum, const float* at, const Doubles8& factor) {
  const Doubles8 wide{at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]};
  sum += wide * factor;
}

DAVIT_INLINE void add_product(Floats16& sum, const float* at, float factor) {
  Floats16 values;
  std::memcpy(&values, at, sizeof values);
  sum += values * factor;
}

}  // namespace davit::rtc
