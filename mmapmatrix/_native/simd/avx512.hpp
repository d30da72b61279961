// The vector operations in AVX-512. Include simd.hpp instead. avx2.hpp says what each does.
#pragma once

#include <immintrin.h>

#include "element.hpp"

// GCC 12 warns of the undefined vectors in its own intrinsics.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

namespace mm::simd {
inline namespace avx512 {

// ---- Searching text

struct Step {
    __m512i bytes;

    MM_VECTOR MM_INLINE explicit Step(const char* at) : bytes(_mm512_loadu_si512(at)) {}

    MM_VECTOR MM_INLINE uint64_t equal(char c) const { return _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(c)); }
    MM_VECTOR MM_INLINE uint64_t above(char c) const { return _mm512_cmpgt_epi8_mask(bytes, _mm512_set1_epi8(c)); }
};

MM_VECTOR MM_INLINE size_t write_positions(uint64_t bits, size_t base, uint32_t* out) {
    const __m512i counting = __m512i(Lanes{0, 1, 2, 3, 4, 5, 6, 7} * 0x0808080808080808 + 0x0706050403020100);
    const __m512i places = _mm512_maskz_compress_epi8(bits, counting);
    const size_t count = _mm_popcnt_u64(bits);
    store(out, Words(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(places))) + uint32_t(base));
    if (count > 16) {
        store(out + 16, Words(_mm512_cvtepu8_epi32(_mm512_extracti32x4_epi32(places, 1))) + uint32_t(base));
        if (count > 32) {
            store(out + 32, Words(_mm512_cvtepu8_epi32(_mm512_extracti32x4_epi32(places, 2))) + uint32_t(base));
            store(out + 48, Words(_mm512_cvtepu8_epi32(_mm512_extracti32x4_epi32(places, 3))) + uint32_t(base));
        }
    }
    return count;
}

// ---- Floating point

template <class T>
MM_VECTOR MM_INLINE Doubles load_as_doubles(const T* at) {
    if constexpr (std::is_same_v<T, Half>) {
        return _mm512_cvtps_pd(_mm256_cvtph_ps(load<__m128i>(at)));
    } else if constexpr (std::is_same_v<T, float>) {
        return _mm512_cvtps_pd(load<__m256>(at));
    } else if constexpr (std::is_same_v<T, uint8_t>) {
        return _mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadu_si64(at)));
    } else {
        typedef T Eight __attribute__((vector_size(8 * sizeof(T))));
        Eight values;
        std::memcpy(&values, at, sizeof values);
        return __builtin_convertvector(values, Doubles);
    }
}

MM_VECTOR MM_INLINE Floats to_floats(Doubles values) { return _mm512_cvtpd_ps(values); }
MM_VECTOR MM_INLINE Floats magnitude(Floats values) { return _mm256_andnot_ps(_mm256_set1_ps(-0.f), values); }
MM_VECTOR MM_INLINE Doubles rounded_down(Doubles values) { return _mm512_floor_pd(values); }
MM_VECTOR MM_INLINE Doubles lower(Doubles value, Doubles bound) { return _mm512_min_pd(value, bound); }
MM_VECTOR MM_INLINE Doubles higher(Doubles value, Doubles bound) { return _mm512_max_pd(value, bound); }
MM_VECTOR MM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return _mm512_fmadd_pd(a, b, sum); }
MM_VECTOR MM_INLINE bool any(Lanes bits) { return _mm512_test_epi64_mask(__m512i(bits), __m512i(bits)); }

template <class Mask>
MM_VECTOR MM_INLINE unsigned bits_of(Mask mask) {
    if constexpr (sizeof mask == sizeof(Floats)) {
        return _mm256_movemask_ps(__m256(mask));
    } else {
        return _mm512_movepi64_mask(__m512i(mask));
    }
}

}  // namespace avx512
}  // namespace mm::simd
