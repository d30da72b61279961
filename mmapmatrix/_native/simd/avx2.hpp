// The vector operations in AVX2. Include simd.hpp instead.
#pragma once

#include <immintrin.h>

#include "element.hpp"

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
    MM_VECTOR MM_INLINE uint64_t above(char c) const {
        const __m256i bound = _mm256_set1_epi8(c);
        return bits(_mm256_cmpgt_epi8(low, bound), _mm256_cmpgt_epi8(high, bound));
    }
};

struct BitPositions {
    uint8_t of[256][8];

    constexpr BitPositions() : of() {
        for (int byte = 0; byte < 256; ++byte) {
            for (int bit = 0, count = 0; bit < 8; ++bit) {
                if (byte >> bit & 1) of[byte][count++] = uint8_t(bit);
            }
        }
    }
};
inline constexpr BitPositions bit_positions;

// Lists `base` plus the place of each set bit, and gives their number. It writes some entries past that
// number, to spare a branch that could not be predicted.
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

// ---- Reading digits: four cells side by side, eight characters of each

MM_VECTOR MM_INLINE Lanes bytes_equal(Lanes text, char c) {
    return Lanes(_mm256_cmpeq_epi8(__m256i(text), _mm256_set1_epi8(c)));
}
MM_VECTOR MM_INLINE Lanes bytes_max(Lanes a, Lanes b) { return Lanes(_mm256_max_epu8(__m256i(a), __m256i(b))); }
MM_VECTOR MM_INLINE Lanes above_nine(Lanes values) { return Lanes(_mm256_subs_epu8(__m256i(values), _mm256_set1_epi8(9))); }
MM_VECTOR MM_INLINE Counts sum_of_bytes(Lanes bytes) { return Counts(_mm256_sad_epu8(__m256i(bytes), __m256i{})); }
MM_VECTOR MM_INLINE bool any(Lanes bits) { return !_mm256_testz_si256(__m256i(bits), __m256i(bits)); }
MM_VECTOR MM_INLINE Lanes pick(Lanes mask, Lanes chosen, Lanes other) {
    return Lanes(_mm256_blendv_epi8(__m256i(other), __m256i(chosen), __m256i(mask)));
}

// Ones from this bit of each lane upwards, and none from 64 on.
MM_VECTOR MM_INLINE Lanes ones_from(Counts bit) { return Lanes(_mm256_sllv_epi64(_mm256_set1_epi8(-1), __m256i(bit))); }

// a - b, or 0 where that is negative. Both are below 65,536.
MM_VECTOR MM_INLINE Counts excess(Counts a, Counts b) { return Counts(_mm256_subs_epu16(__m256i(a), __m256i(b))); }

struct Sixteen {
    Lanes first, second;
};

MM_VECTOR MM_INLINE Sixteen load_sixteen(const char* text, const uint32_t* begins) {
    auto at = [&](int cell) { return reinterpret_cast<const __m128i*>(text + begins[cell]); };
    const __m256i even = _mm256_loadu2_m128i(at(2), at(0)), odd = _mm256_loadu2_m128i(at(3), at(1));
    return {Lanes(_mm256_unpacklo_epi64(even, odd)), Lanes(_mm256_unpackhi_epi64(even, odd))};
}

// Of four cells; 255 stands for any more.
MM_VECTOR MM_INLINE Counts load_lengths(const uint32_t* begins, const uint32_t* ends) {
    const __m128i lengths = _mm_sub_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(ends)),
                                          _mm_loadu_si128(reinterpret_cast<const __m128i*>(begins)));
    return Counts(_mm256_cvtepu32_epi64(_mm_min_epu32(lengths, _mm_set1_epi32(255))));
}

// Each four bytes, digits with the highest first, as one number.
MM_VECTOR MM_INLINE Lanes groups_of_four(Lanes digits) {
    const __m256i pairs = _mm256_maddubs_epi16(__m256i(digits), _mm256_set1_epi16(0x010a));
    return Lanes(_mm256_madd_epi16(pairs, _mm256_set1_epi32(0x00010064)));
}

// The eight-digit number of each lane of `first` and `second`, which hold groups of four.
// They come out in the order first 0, first 1, second 0, second 1, first 2, first 3, second 2, second 3.
MM_VECTOR MM_INLINE __m256i groups_of_eight(Lanes first, Lanes second) {
    return _mm256_madd_epi16(_mm256_packus_epi32(__m256i(first), __m256i(second)), _mm256_set1_epi32(0x00012710));
}

// Sixteen digits, of which the first is 0, as a number.
MM_VECTOR MM_INLINE Doubles integers_of(Lanes high, Lanes low) {
    const __m256i eights = _mm256_shuffle_epi32(groups_of_eight(groups_of_four(high), groups_of_four(low)), 0xd8);
    const Lanes whole = Lanes(_mm256_mul_epu32(eights, _mm256_set1_epi64x(100000000))) + (Lanes(eights) >> 32);
    const __m256d magic = _mm256_set1_pd(0x1p52);  // an integer below it fits in its mantissa as it is
    return _mm256_or_pd(__m256d(whole), magic) - magic;
}

// Four numbers of seven digits, in groups of four, and how many of the digits are before the point.
struct Decimals {
    Lanes fours, places;  // bit 31 of `places` is the sign
};

// A float holds the digits and the power of ten exactly, so the one division rounds correctly.
template <class T>
MM_VECTOR MM_INLINE void store_decimals(T* out, Decimals early, Decimals late) {
    const __m256i digits = groups_of_eight(early.fours, late.fours);
    const __m256 places = _mm256_shuffle_ps(__m256(early.places), __m256(late.places), 0x88);
    const __m256 powers = _mm256_permutevar8x32_ps(_mm256_setr_ps(1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1), __m256i(places));
    const __m256 divisors = _mm256_or_ps(powers, _mm256_and_ps(places, _mm256_set1_ps(-0.f)));
    if constexpr (std::is_same_v<T, float>) {
        _mm256_storeu_ps(out, __m256(_mm256_permute4x64_pd(__m256d(_mm256_cvtepi32_ps(digits) / divisors), 0xd8)));
    } else {
        const __m256d low = _mm256_cvtepi32_pd(_mm256_castsi256_si128(digits)) / _mm256_cvtps_pd(_mm256_castps256_ps128(divisors));
        const __m256d high = _mm256_cvtepi32_pd(_mm256_extracti128_si256(digits, 1)) / _mm256_cvtps_pd(_mm256_extractf128_ps(divisors, 1));
        _mm256_storeu2_m128d(out + 4, out, low);
        _mm256_storeu2_m128d(out + 6, out + 2, high);
    }
}

// A shift of 32 or more gives 0.
MM_VECTOR MM_INLINE Words shifted_up(Words words, Words bits) { return Words(_mm256_sllv_epi32(__m256i(words), __m256i(bits))); }

template <class T>
MM_VECTOR MM_INLINE void store_integers(T* out, Words values) {
    if constexpr (std::is_same_v<T, Half>) {
        store(out, _mm256_cvtps_ph(_mm256_cvtepi32_ps(__m256i(values)), 0));
    } else {
        typedef T Eight __attribute__((vector_size(8 * sizeof(T))));
        const Eight converted = __builtin_convertvector(__v8si(values), Eight);
        std::memcpy(out, &converted, sizeof converted);
    }
}

// ---- Floating point

struct Pairs {
    Doubles first, second;
};

// The rows of `table` at four places.
MM_VECTOR MM_INLINE Pairs look_up(const double (*table)[2], const uint64_t* places) {
    const __m256d even = _mm256_loadu2_m128d(table[places[2]], table[places[0]]);
    const __m256d odd = _mm256_loadu2_m128d(table[places[3]], table[places[1]]);
    return {_mm256_unpacklo_pd(even, odd), _mm256_unpackhi_pd(even, odd)};
}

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

// With one rounding, as std::fma.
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

// Rounds `values` to a float or a half and stores them. The mask says where `others` round to the same.
template <class T>
MM_VECTOR MM_INLINE auto store_and_compare(T* out, Floats values, Floats others) -> decltype(values == others) {
    if constexpr (std::is_same_v<T, float>) {
        store(out, values);
        return values == others;
    } else {
        const __m128i halves = _mm_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
        _mm_storel_epi64(reinterpret_cast<__m128i*>(out), halves);
        const __m128i same = _mm_cmpeq_epi16(halves, _mm_cvtps_ph(others, _MM_FROUND_TO_NEAREST_INT));
        return decltype(values == others)(_mm_cvtepi16_epi32(same));
    }
}

}  // namespace avx2
}  // namespace mm::simd
