// The vector operations in AVX2. Include simd.hpp instead.
#pragma once

#include <immintrin.h>

#include "element.hpp"
#include "simd/bit_positions.hpp"

namespace mm::simd {
inline namespace avx2 {

// ---- Searching text: 64 bytes a step, with a bit for each in a result

struct Step {
    __m256i low, high;

    MM_VECTOR MM_INLINE explicit Step(const char* at)
        : low(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at))),
          high(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at + 32))) {}

    MM_VECTOR MM_INLINE static uint64_t bits(__m256i first, __m256i second) {
        return uint32_t(_mm256_movemask_epi8(first)) | uint64_t(uint32_t(_mm256_movemask_epi8(second))) << 32;
    }
    MM_VECTOR MM_INLINE uint64_t equal(char c) const {
        const __m256i wanted = _mm256_set1_epi8(c);
        return bits(_mm256_cmpeq_epi8(low, wanted), _mm256_cmpeq_epi8(high, wanted));
    }
    // Bytes count from 0 to 255 here, and from -128 to 127 in `above`.
    MM_VECTOR MM_INLINE uint64_t at_most(char c) const {
        const __m256i bound = _mm256_set1_epi8(c);
        return bits(_mm256_cmpeq_epi8(_mm256_min_epu8(low, bound), low), _mm256_cmpeq_epi8(_mm256_min_epu8(high, bound), high));
    }
    MM_VECTOR MM_INLINE uint64_t above(char c) const {
        const __m256i bound = _mm256_set1_epi8(c);
        return bits(_mm256_cmpgt_epi8(low, bound), _mm256_cmpgt_epi8(high, bound));
    }
};

// Lists `base` plus the place of each set bit, and gives their number. It writes up to 64 entries
// in any case, to spare a branch that could not be predicted.
MM_VECTOR MM_INLINE size_t write_positions(uint64_t bits, size_t base, uint32_t* out) {
    const size_t count = _mm_popcnt_u64(bits);
    if (count <= 12) {
        for (size_t group = 0; group < 12; group += 4) {
            for (size_t at = group; at < group + 4; ++at, bits = _blsr_u64(bits)) {
                out[at] = uint32_t(base + _tzcnt_u64(bits));
                asm("" ::: "memory");  // or the compiler gathers the four into a vector, slowly
            }
            if (!bits) break;
        }
        return count;
    }
    __m256i offset = _mm256_set1_epi32(int(base));
    for (int byte = 0; byte < 8; ++byte, bits >>= 8) {
        const __m128i positions = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(bit_positions.of[bits & 255]));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_add_epi32(_mm256_cvtepu8_epi32(positions), offset));
        out += _mm_popcnt_u64(bits & 255);
        offset = _mm256_add_epi32(offset, _mm256_set1_epi32(8));
    }
    return count;
}

// ---- Reading digits: a cell in each lane

// Loads sixteen bytes from `text` plus every `step`-th of `places`.
template <int step = 1>
MM_VECTOR MM_INLINE Sixteen load_sixteen(const char* text, const uint32_t* places) {
    auto at = [&](int cell) { return reinterpret_cast<const __m128i*>(text + places[cell * step]); };
    const __m256i even = _mm256_loadu2_m128i(at(2), at(0)), odd = _mm256_loadu2_m128i(at(3), at(1));
    return {Lanes(_mm256_unpacklo_epi64(even, odd)), Lanes(_mm256_unpackhi_epi64(even, odd))};
}

// Four bytes from each place. Another set may read up to 64 from the first.
MM_VECTOR MM_INLINE Words load_fours(const char* text, const uint32_t* places) {
    auto at = [&](int cell) {
        uint32_t bytes;
        std::memcpy(&bytes, text + places[cell], 4);
        return bytes;
    };
    return Words{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
}

MM_VECTOR MM_INLINE Lanes load_widened(const uint32_t* at) { return Lanes(_mm256_cvtepu32_epi64(load<__m128i>(at))); }

// The bytes of `marks` where the text has `c`, and zeros elsewhere.
MM_VECTOR MM_INLINE Lanes where_equal(Lanes text, char c, Lanes marks) {
    return Lanes(_mm256_cmpeq_epi8(__m256i(text), _mm256_set1_epi8(c))) & marks;
}

// Bytes of ones where the text has `c`, and those of `others` elsewhere.
MM_VECTOR MM_INLINE Lanes ones_where_equal(Lanes text, char c, Lanes others) {
    return Lanes(_mm256_cmpeq_epi8(__m256i(text), _mm256_set1_epi8(c))) | others;
}

MM_VECTOR MM_INLINE Lanes bytes_max(Lanes a, Lanes b) { return Lanes(_mm256_max_epu8(__m256i(a), __m256i(b))); }
MM_VECTOR MM_INLINE Lanes above_nine(Lanes bytes) { return Lanes(_mm256_subs_epu8(__m256i(bytes), _mm256_set1_epi8(9))); }
MM_VECTOR MM_INLINE Lanes sum_of_bytes(Lanes bytes) { return Lanes(_mm256_sad_epu8(__m256i(bytes), __m256i{})); }

// Counts the bytes of ones, in lanes whose bytes are all ones or all zeros.
MM_VECTOR MM_INLINE Lanes count_ones(Lanes mask) { return sum_of_bytes(mask & 0x0808080808080808); }

// a - b, or 0 where that is negative, in each 16 bits.
MM_VECTOR MM_INLINE Lanes excess(Lanes a, Lanes b) { return Lanes(_mm256_subs_epu16(__m256i(a), __m256i(b))); }

// Ones from this bit of each lane upwards, and none from 64 on.
MM_VECTOR MM_INLINE Lanes ones_from(Lanes bit) { return Lanes(_mm256_sllv_epi64(_mm256_set1_epi8(-1), __m256i(bit))); }

// Shifts each word up. A shift of 32 or more gives 0.
MM_VECTOR MM_INLINE Words shifted_up(Words words, Words bits) { return Words(_mm256_sllv_epi32(__m256i(words), __m256i(bits))); }

// The 64 bits of the text from this one on, which is below 64.
MM_VECTOR MM_INLINE Lanes from_bit(Sixteen text, Lanes bit) {
    return text.first >> bit | Lanes(_mm256_sllv_epi64(__m256i(text.second), __m256i(64 - bit)));
}

// Each two bytes, or each two 16-bit numbers, times their weights and added up.
MM_VECTOR MM_INLINE Lanes add_byte_pairs(Lanes bytes, uint64_t weights) {
    return Lanes(_mm256_maddubs_epi16(__m256i(bytes), _mm256_set1_epi64x(weights)));
}
MM_VECTOR MM_INLINE Lanes add_short_pairs(Lanes shorts, uint64_t weights) {
    return Lanes(_mm256_madd_epi16(__m256i(shorts), _mm256_set1_epi64x(weights)));
}

// In each lane, the two words of `low` and then those of `high`, as 16-bit numbers.
MM_VECTOR MM_INLINE Lanes packed(Lanes low, Lanes high) {
    return Lanes(_mm256_shuffle_epi32(_mm256_packus_epi32(__m256i(low), __m256i(high)), 0xd8));
}

MM_VECTOR MM_INLINE Lanes low_word_times(Lanes words, uint32_t factor) {
    return Lanes(_mm256_mul_epu32(__m256i(words), _mm256_set1_epi64x(factor)));
}

// The low word of each lane of `even`, and then that of `odd`. The high words of `even` are 0.
MM_VECTOR MM_INLINE Words paired(Lanes even, Lanes odd) { return Words(even | odd << 32); }

MM_VECTOR MM_INLINE Words picked(Words words, Words places) {
    return Words(_mm256_permutevar8x32_epi32(__m256i(words), __m256i(places)));
}

// A bit for each lane, or for each word.
MM_VECTOR MM_INLINE unsigned nonzero(Lanes values) { return _mm256_movemask_pd(__m256d(values == 0)) ^ 15; }
MM_VECTOR MM_INLINE unsigned nonzero(Words values) { return _mm256_movemask_ps(__m256(values == 0)) ^ 255; }
MM_VECTOR MM_INLINE bool any(Lanes bits) { return !_mm256_testz_si256(__m256i(bits), __m256i(bits)); }

// ---- Transposing

// Swaps blocks of this many bytes: the second of each pair in `upper` changes places with the first in `lower`.
template <size_t bytes>
MM_VECTOR MM_INLINE void swap_blocks(Lanes& upper, Lanes& lower) {
    const __m256i a = __m256i(upper), b = __m256i(lower);
    if constexpr (bytes == 16) {
        upper = Lanes(_mm256_permute2x128_si256(a, b, 0x20)), lower = Lanes(_mm256_permute2x128_si256(a, b, 0x31));
    } else if constexpr (bytes == 8) {
        upper = Lanes(_mm256_unpacklo_epi64(a, b)), lower = Lanes(_mm256_unpackhi_epi64(a, b));
    } else {
        static_assert(bytes == 4);
        upper = Lanes(_mm256_blend_epi32(a, _mm256_slli_epi64(b, 32), 0xaa));
        lower = Lanes(_mm256_blend_epi32(_mm256_srli_epi64(a, 32), b, 0xaa));
    }
}

// ---- Floating point

// Looks up a table of eight. Any place gives some entry, as only its lowest bits count.
MM_VECTOR MM_INLINE Singles look_up(const float (&table)[8], Words places) {
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), __m256i(places));
}
MM_VECTOR MM_INLINE Doubles look_up(const double (&table)[16], Lanes places) {
    uint64_t at[4];
    store(at, places & 15);
    asm("" : "+m"(at));  // loads are quicker than moves out of a vector
    return Doubles{table[at[0]], table[at[1]], table[at[2]], table[at[3]]};
}

// Converts integers below 2^52, which fit in the mantissa of that number as they are.
MM_VECTOR MM_INLINE Doubles to_doubles(Lanes integers) {
    const __m256d magic = _mm256_set1_pd(0x1p52);
    return _mm256_or_pd(__m256d(integers), magic) - magic;
}

// Converts the first or the second half of the vector.
template <int half>
MM_VECTOR MM_INLINE Doubles to_doubles(Singles values) {
    return _mm256_cvtps_pd(_mm256_extractf128_ps(values, half));
}

MM_VECTOR MM_INLINE void store_halves(Half* out, Singles values) { store(out, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }
MM_VECTOR MM_INLINE void store_halves(Half* out, Floats values) { _mm_storeu_si64(out, _mm_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }
MM_VECTOR MM_INLINE Floats rounded_to_halves(Floats values) { return _mm_cvtph_ps(_mm_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }

template <class T>
MM_VECTOR MM_INLINE Doubles load_as_doubles(const T* at) {
    if constexpr (std::is_same_v<T, float>) {
        return _mm256_cvtps_pd(_mm_loadu_ps(at));
    } else if constexpr (std::is_same_v<T, Half>) {
        return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(at))));
    } else if constexpr (std::is_same_v<T, uint8_t>) {
        return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_loadu_si32(at)));
    } else {
        return Doubles{double(load<T>(at)), double(load<T>(at + 1)), double(load<T>(at + 2)), double(load<T>(at + 3))};
    }
}

MM_VECTOR MM_INLINE Floats to_floats(Doubles values) { return _mm256_cvtpd_ps(values); }
MM_VECTOR MM_INLINE Floats magnitude(Floats values) { return _mm_andnot_ps(_mm_set1_ps(-0.f), values); }
MM_VECTOR MM_INLINE Doubles rounded_down(Doubles values) { return _mm256_floor_pd(values); }

// Where `value` is NaN, these give `bound`.
MM_VECTOR MM_INLINE Doubles lower(Doubles value, Doubles bound) { return _mm256_min_pd(value, bound); }
MM_VECTOR MM_INLINE Doubles higher(Doubles value, Doubles bound) { return _mm256_max_pd(value, bound); }
MM_VECTOR MM_INLINE Singles lower(Singles value, Singles bound) { return _mm256_min_ps(value, bound); }
MM_VECTOR MM_INLINE Singles higher(Singles value, Singles bound) { return _mm256_max_ps(value, bound); }

// a * b + sum with one rounding, as std::fma.
MM_VECTOR MM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return _mm256_fmadd_pd(a, b, sum); }

// A bit for each lane of a comparison.
template <class Mask>
MM_VECTOR MM_INLINE unsigned bits_of(Mask mask) {
    if constexpr (sizeof mask == sizeof(Floats)) {
        return _mm_movemask_ps(__m128(mask));
    } else {
        return _mm256_movemask_pd(__m256d(mask));
    }
}

}  // namespace avx2
}  // namespace mm::simd
