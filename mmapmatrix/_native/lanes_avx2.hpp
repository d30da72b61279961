// Text in vector registers: four cells side by side, eight characters of each.
#pragma once

#include <cstdint>

#include "cpu.hpp"

#if MM_HAS_AVX2
#include <immintrin.h>

namespace mm {

// A lane holds eight characters with the first in its lowest byte, a mask of such bytes, or a count.
using Lanes = uint64_t __attribute__((vector_size(32)));
using Counts = int64_t __attribute__((vector_size(32)));

constexpr uint64_t in_every_byte(char c) { return 0x0101010101010101 * uint8_t(c); }

MM_AVX2 MM_INLINE Lanes bytes_equal(Lanes text, char c) {
    return Lanes(_mm256_cmpeq_epi8(__m256i(text), _mm256_set1_epi8(c)));
}
MM_AVX2 MM_INLINE Lanes digit_values(Lanes text) { return text ^ in_every_byte('0'); }
MM_AVX2 MM_INLINE Lanes above_nine(Lanes values) { return Lanes(_mm256_subs_epu8(__m256i(values), _mm256_set1_epi8(9))); }
MM_AVX2 MM_INLINE Counts sum_of_bytes(Lanes bytes) { return Counts(_mm256_sad_epu8(__m256i(bytes), __m256i{})); }
MM_AVX2 MM_INLINE bool any(Lanes bits) { return !_mm256_testz_si256(__m256i(bits), __m256i(bits)); }
MM_AVX2 MM_INLINE Lanes pick(Lanes mask, Lanes chosen, Lanes other) {
    return Lanes(_mm256_blendv_epi8(__m256i(other), __m256i(chosen), __m256i(mask)));
}

// The bytes of a cell's `word`-th eight that lie past its `length`, which is below 8,192.
MM_AVX2 MM_INLINE Lanes past(Counts length, int word) {
    const __m256i bits = _mm256_subs_epu16(__m256i(length << 3), _mm256_set1_epi64x(64 * word));
    return Lanes(_mm256_sllv_epi64(_mm256_set1_epi8(-1), bits));
}

struct Sixteen {
    Lanes first, second;
};

MM_AVX2 MM_INLINE Sixteen load_sixteen(const char* text, const uint32_t* begins) {
    auto at = [&](int cell) { return reinterpret_cast<const __m128i*>(text + begins[cell]); };
    const __m256i even = _mm256_loadu2_m128i(at(2), at(0)), odd = _mm256_loadu2_m128i(at(3), at(1));
    return {Lanes(_mm256_unpacklo_epi64(even, odd)), Lanes(_mm256_unpackhi_epi64(even, odd))};
}

// Of four cells; 255 stands for any more.
MM_AVX2 MM_INLINE Counts load_lengths(const uint32_t* begins, const uint32_t* ends) {
    const __m128i lengths = _mm_sub_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(ends)),
                                          _mm_loadu_si128(reinterpret_cast<const __m128i*>(begins)));
    return Counts(_mm256_cvtepu32_epi64(_mm_min_epu32(lengths, _mm_set1_epi32(255))));
}

// Each four bytes, digits with the highest first, as one number.
MM_AVX2 MM_INLINE __m256i groups_of_four(__m256i digits) {
    return _mm256_madd_epi16(_mm256_maddubs_epi16(digits, _mm256_set1_epi16(0x010a)), _mm256_set1_epi32(0x00010064));
}

}  // namespace mm
#endif
