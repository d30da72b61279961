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
    MM_VECTOR MM_INLINE uint64_t at_most(char c) const { return _mm512_cmple_epu8_mask(bytes, _mm512_set1_epi8(c)); }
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

// ---- Reading digits

MM_VECTOR MM_INLINE __m512i load_quarters(const char* text, const uint32_t* places, int step) {
    __m512i all = _mm512_castsi128_si512(load<__m128i>(text + places[0]));
    all = _mm512_inserti32x4(all, load<__m128i>(text + places[step]), 1);
    all = _mm512_inserti32x4(all, load<__m128i>(text + places[2 * step]), 2);
    return _mm512_inserti32x4(all, load<__m128i>(text + places[3 * step]), 3);
}

template <int step = 1>
MM_VECTOR MM_INLINE Sixteen load_sixteen(const char* text, const uint32_t* places) {
    const __m512i even = load_quarters(text, places, 2 * step), odd = load_quarters(text, places + step, 2 * step);
    return {Lanes(_mm512_unpacklo_epi64(even, odd)), Lanes(_mm512_unpackhi_epi64(even, odd))};
}

MM_VECTOR MM_INLINE Words load_fours(const char* text, const uint32_t* places) {
    const __m512i offsets = __m512i(load<Words>(places) - places[0]);
    if (_mm512_cmpgt_epu32_mask(offsets, _mm512_set1_epi32(60))) return Words(_mm512_i32gather_epi32(load<__m512i>(places), text, 1));
    const Words repeated = Words(_mm512_shuffle_epi8(offsets, _mm512_set4_epi32(0x0c0c0c0c, 0x08080808, 0x04040404, 0)));
    return Words(_mm512_permutexvar_epi8(__m512i(repeated + 0x03020100), load<__m512i>(text + places[0])));
}

MM_VECTOR MM_INLINE Lanes load_widened(const uint32_t* at) { return Lanes(_mm512_cvtepu32_epi64(load<__m256i>(at))); }

MM_VECTOR MM_INLINE Lanes where_equal(Lanes text, char c, Lanes marks) {
    return Lanes(_mm512_maskz_mov_epi8(_mm512_cmpeq_epi8_mask(__m512i(text), _mm512_set1_epi8(c)), __m512i(marks)));
}
MM_VECTOR MM_INLINE Lanes ones_where_equal(Lanes text, char c, Lanes others) {
    return Lanes(_mm512_mask_mov_epi8(__m512i(others), _mm512_cmpeq_epi8_mask(__m512i(text), _mm512_set1_epi8(c)), _mm512_set1_epi8(-1)));
}

MM_VECTOR MM_INLINE Lanes bytes_max(Lanes a, Lanes b) { return Lanes(_mm512_max_epu8(__m512i(a), __m512i(b))); }
MM_VECTOR MM_INLINE Lanes above_nine(Lanes bytes) { return Lanes(_mm512_subs_epu8(__m512i(bytes), _mm512_set1_epi8(9))); }
MM_VECTOR MM_INLINE Lanes sum_of_bytes(Lanes bytes) { return Lanes(_mm512_sad_epu8(__m512i(bytes), __m512i{})); }
MM_VECTOR MM_INLINE Lanes count_ones(Lanes mask) { return Lanes(_mm512_popcnt_epi64(__m512i(mask))); }
MM_VECTOR MM_INLINE Lanes excess(Lanes a, Lanes b) { return Lanes(_mm512_subs_epu16(__m512i(a), __m512i(b))); }
MM_VECTOR MM_INLINE Lanes ones_from(Lanes bit) { return Lanes(_mm512_sllv_epi64(_mm512_set1_epi8(-1), __m512i(bit))); }
MM_VECTOR MM_INLINE Words shifted_up(Words words, Words bits) { return Words(_mm512_sllv_epi32(__m512i(words), __m512i(bits))); }

MM_VECTOR MM_INLINE Lanes from_bit(Sixteen text, Lanes bit) {
    return Lanes(_mm512_shrdv_epi64(__m512i(text.first), __m512i(text.second), __m512i(bit)));
}
MM_VECTOR MM_INLINE Lanes add_byte_pairs(Lanes bytes, uint64_t weights) {
    return Lanes(_mm512_maddubs_epi16(__m512i(bytes), _mm512_set1_epi64(weights)));
}
MM_VECTOR MM_INLINE Lanes add_short_pairs(Lanes shorts, uint64_t weights) {
    return Lanes(_mm512_madd_epi16(__m512i(shorts), _mm512_set1_epi64(weights)));
}
MM_VECTOR MM_INLINE Lanes packed(Lanes low, Lanes high) {
    return Lanes(_mm512_shuffle_epi32(_mm512_packus_epi32(__m512i(low), __m512i(high)), _MM_PERM_DBCA));
}
MM_VECTOR MM_INLINE Lanes low_word_times(Lanes words, uint32_t factor) {
    return Lanes(_mm512_mul_epu32(__m512i(words), _mm512_set1_epi64(factor)));
}

MM_VECTOR MM_INLINE Words paired(Lanes even, Lanes odd) {
    return Words(_mm512_mask_shuffle_epi32(__m512i(even), 0xaaaa, __m512i(odd), _MM_PERM_CCAA));
}
MM_VECTOR MM_INLINE Words picked(Words words, Words places) { return Words(_mm512_permutexvar_epi32(__m512i(places), __m512i(words))); }

MM_VECTOR MM_INLINE unsigned nonzero(Lanes values) { return _mm512_test_epi64_mask(__m512i(values), __m512i(values)); }
MM_VECTOR MM_INLINE unsigned nonzero(Words values) { return _mm512_test_epi32_mask(__m512i(values), __m512i(values)); }
MM_VECTOR MM_INLINE bool any(Lanes bits) { return nonzero(bits); }

// ---- Transposing

template <size_t bytes>
MM_VECTOR MM_INLINE void swap_blocks(Lanes& upper, Lanes& lower) {
    const __m512i a = __m512i(upper), b = __m512i(lower);
    if constexpr (bytes == 32) {
        upper = Lanes(_mm512_shuffle_i64x2(a, b, 0x44)), lower = Lanes(_mm512_shuffle_i64x2(a, b, 0xee));
    } else if constexpr (bytes == 16) {
        upper = Lanes(_mm512_mask_permutex_epi64(a, 0xcc, b, 0x44)), lower = Lanes(_mm512_mask_permutex_epi64(b, 0x33, a, 0xee));
    } else if constexpr (bytes == 8) {
        upper = Lanes(_mm512_unpacklo_epi64(a, b)), lower = Lanes(_mm512_unpackhi_epi64(a, b));
    } else {
        static_assert(bytes == 4);
        upper = Lanes(_mm512_mask_shuffle_epi32(a, 0xaaaa, b, _MM_PERM_CCAA));
        lower = Lanes(_mm512_mask_shuffle_epi32(b, 0x5555, a, _MM_PERM_DDBB));
    }
}

// ---- Floating point

MM_VECTOR MM_INLINE Singles look_up(const float (&table)[8], Words places) {
    return _mm512_permutexvar_ps(__m512i(places), Singles{table[0], table[1], table[2], table[3], table[4], table[5], table[6], table[7],
                                                          table[0], table[1], table[2], table[3], table[4], table[5], table[6], table[7]});
}
MM_VECTOR MM_INLINE Doubles look_up(const double (&table)[16], Lanes places) {
    return _mm512_permutex2var_pd(_mm512_loadu_pd(table), __m512i(places), _mm512_loadu_pd(table + 8));
}

MM_VECTOR MM_INLINE Doubles to_doubles(Lanes integers) { return _mm512_cvtepi64_pd(__m512i(integers)); }

template <int half>
MM_VECTOR MM_INLINE Doubles to_doubles(Singles values) {
    return _mm512_cvtps_pd(_mm512_extractf32x8_ps(values, half));
}

MM_VECTOR MM_INLINE void store_halves(Half* out, Singles values) { store(out, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }
MM_VECTOR MM_INLINE void store_halves(Half* out, Floats values) { store(out, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }
MM_VECTOR MM_INLINE Floats rounded_to_halves(Floats values) { return _mm256_cvtph_ps(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }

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
MM_VECTOR MM_INLINE Singles lower(Singles value, Singles bound) { return _mm512_min_ps(value, bound); }
MM_VECTOR MM_INLINE Singles higher(Singles value, Singles bound) { return _mm512_max_ps(value, bound); }
MM_VECTOR MM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return _mm512_fmadd_pd(a, b, sum); }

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
