// What the two halves of the vector conversion share.
#pragma once

#include "simd/sets.hpp"

#if MM_HAS_avx2
#define MM_SET avx2
#include "simd/simd.hpp"

namespace mm::text {

using namespace simd;

constexpr uint64_t in_every_byte(char c) { return 0x0101010101010101 * uint8_t(c); }

MM_VECTOR MM_INLINE Lanes digit_values(Lanes text) { return text ^ in_every_byte('0'); }

// The bytes of a cell's `word`-th eight that lie past its `length`, which is below 8,192.
MM_VECTOR MM_INLINE Lanes past(Counts length, int word) { return ones_from(excess(length << 3, Counts{} + 64 * word)); }

}  // namespace mm::text
#endif
