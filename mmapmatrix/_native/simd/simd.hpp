// The vector operations, for files named vector_*.cpp. Those are compiled once for each instruction set, which
// MM_SET names. Each set has one header with the same names, so that an algorithm is written once.
#pragma once

#include <cstdint>
#include <cstring>

#include "simd/sets.hpp"

#define MM_JOIN_AS_WRITTEN(first, second) first##second
#define MM_JOIN(first, second) MM_JOIN_AS_WRITTEN(first, second)
#define MM_QUOTE_AS_WRITTEN(text) #text
#define MM_QUOTE(text) MM_QUOTE_AS_WRITTEN(text)

// Marks a function that uses the operations.
#define MM_VECTOR MM_JOIN(MM_TARGET_, MM_SET)

// The name of this set's kernels, in a table that MM_KERNEL_TABLE declares.
#define MM_KERNELS(table) MM_JOIN(table##_, MM_SET)

namespace mm::simd {
inline namespace MM_SET {

inline constexpr size_t vector_bytes = MM_JOIN(MM_BYTES_, MM_SET);
inline constexpr size_t lanes = vector_bytes / 8;

// Arithmetic and comparisons on these are the compiler's own.
using Lanes = uint64_t __attribute__((vector_size(vector_bytes)));
using Counts = int64_t __attribute__((vector_size(vector_bytes)));
using Doubles = double __attribute__((vector_size(vector_bytes)));
using Words = uint32_t __attribute__((vector_size(vector_bytes)));
using Floats = float __attribute__((vector_size(vector_bytes / 2)));  // as many as Doubles has
using Singles = float __attribute__((vector_size(vector_bytes)));
using Integers = int32_t __attribute__((vector_size(vector_bytes)));

template <class Vector>
MM_VECTOR MM_INLINE Vector load(const void* at) {
    Vector values;
    std::memcpy(&values, at, sizeof values);
    return values;
}

template <class Vector>
MM_VECTOR MM_INLINE void store(void* at, Vector values) {
    std::memcpy(at, &values, sizeof values);
}

// Sixteen bytes of text in each lane of two vectors. The first character of eight is in the lowest byte.
struct Sixteen {
    Lanes first, second;
};

}  // namespace MM_SET
}  // namespace mm::simd

#include MM_QUOTE(simd/MM_SET.hpp)
