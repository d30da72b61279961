// The vector operations of this architecture. Each instruction set has one header with the same names, so
// that an algorithm is written once. A function that uses them is marked MM_VECTOR, which lets the compiler
// use those instructions there alone: the library still loads on a processor that lacks them.
#pragma once

#define MM_INLINE inline __attribute__((always_inline))

#if defined(__x86_64__)
#define MM_HAS_VECTOR 1
#include "simd/avx2.hpp"
#else
#define MM_HAS_VECTOR 0
#endif
