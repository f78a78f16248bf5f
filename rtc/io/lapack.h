// LAPACK, from OpenBLAS, which has no header for it. The last arguments are the strings' lengths.
#pragma once

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" void dposv_(const char* triangle, const int* n, const int* count, double* a,
                       const int* lda, double* b, const int* ldb, int* info, std::size_t);
extern "C" void dsyevd_(const char* job, const char* triangle, const int* n, double* a,
                        const int* lda, double* values, double* work, const int* room,
                        int* integer_work, const int* integer_room, int* info, std::size_t,
                        std::size_t);
// NOLINTEND(readability-identifier-naming)
