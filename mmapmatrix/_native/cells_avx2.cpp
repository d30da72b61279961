#include "cells_avx2.hpp"

#include "cpu.hpp"

#if MM_HAS_AVX2
#include <immintrin.h>

#include <algorithm>
#include <limits>

#include "digits_avx2.hpp"
#include "element.hpp"
#include "lanes_avx2.hpp"

namespace mm {
namespace {

// For each scale code. Those of code 0 are NaN, which no check accepts.
struct Tables {
    static constexpr size_t code_count = scale_code(highest_power + 1, false, false);

    // The power of ten with the cell's sign, and the most that the cut digits can add.
    alignas(64) double bounds[code_count][2];
    // An exact multiplier and an exact divisor, one of them 1, where there are such and nothing is cut.
    alignas(64) double ratios[code_count][2];

    Tables() {
        bounds[0][0] = ratios[0][0] = NAN;
        bounds[0][1] = ratios[0][1] = 1;
        for (int power = lowest_power; power <= highest_power; ++power) {
            long double size = 1;
            for (int i = 0; i < std::abs(power); ++i) size *= 10;
            for (int flags = 0; flags < 4; ++flags) {
                const bool is_cut = flags & 2;
                const double sign = flags & 1 ? -1 : 1;
                const size_t at = scale_code(power, is_cut, flags & 1);
                bounds[at][0] = sign * double(power < 0 ? 1 / size : size);
                bounds[at][1] = is_cut ? bounds[at][0] : sign * 0;
                ratios[at][0] = is_cut || std::abs(power) > 22 ? NAN : sign * double(power < 0 ? 1 : size);
                ratios[at][1] = double(power < 0 ? size : 1);
            }
        }
    }
};
const Tables tables;

// Stores four results, and gives a bit for each that is right.
template <class T>
MM_AVX2 MM_INLINE unsigned finish_four(const Digits& digits, size_t at, T* out) {
    const uint64_t* codes = digits.scale_codes + at;
    constexpr bool is_narrow_float = is_float<T> && sizeof(T) < 8;
    const auto* table = is_narrow_float ? tables.bounds : tables.ratios;
    const __m256d even = _mm256_loadu2_m128d(table[codes[2]], table[codes[0]]);
    const __m256d odd = _mm256_loadu2_m128d(table[codes[3]], table[codes[1]]);
    const __m256d product = _mm256_load_pd(digits.integers + at) * _mm256_unpacklo_pd(even, odd);
    const __m256d second = _mm256_unpackhi_pd(even, odd);

    if constexpr (is_narrow_float) {
        // The true value lies between two bounds. Where they round alike, so does it. The margin covers
        // the rounding errors of the doubles and, for a half, of the float on the way.
        constexpr double margin = sizeof(T) == 4 ? 0x1p-50 : 0x1p-22;
        const __m128 inner = _mm256_cvtpd_ps(product * (1 - margin));
        const __m128 outer = _mm256_cvtpd_ps((product + second) * (1 + margin));
        const __m128 size = _mm_andnot_ps(_mm_set1_ps(-0.f), outer);
        // A larger one may be a rounded whole number, which parse_cell reports.
        const __m128 is_small = _mm_cmplt_ps(size, _mm_set1_ps(float(exact_integer_limit<T> - 1)));
        if constexpr (sizeof(T) == 4) {
            _mm_storeu_ps(out, inner);
            return _mm_movemask_ps(_mm_and_ps(_mm_cmpeq_ps(inner, outer), is_small));
        } else {
            const __m128i halves = _mm_cvtps_ph(inner, _MM_FROUND_TO_NEAREST_INT);
            const __m128i same = _mm_cmpeq_epi16(halves, _mm_cvtps_ph(outer, _MM_FROUND_TO_NEAREST_INT));
            _mm_storel_epi64(reinterpret_cast<__m128i*>(out), halves);
            return _mm_movemask_ps(_mm_and_ps(_mm_castsi128_ps(_mm_cvtepi16_epi32(same)), is_small));
        }
    } else {
        // Exact operands and one rounding. Below 1e15, 15 digits give a whole double only if they are whole.
        const __m256d value = product / second;
        constexpr double lowest = std::max(-1e15, double(std::numeric_limits<T>::lowest()));
        constexpr double highest = std::min(1e15, double(std::numeric_limits<T>::max()));
        __m256d fits = _mm256_and_pd(_mm256_cmp_pd(value, _mm256_set1_pd(lowest), _CMP_GE_OQ),
                                     _mm256_cmp_pd(value, _mm256_set1_pd(highest), _CMP_LE_OQ));
        if constexpr (!is_float<T>) fits = _mm256_and_pd(fits, _mm256_cmp_pd(value, _mm256_floor_pd(value), _CMP_EQ_OQ));
        const __m256d kept = _mm256_and_pd(value, fits);
        for (int lane = 0; lane < 4; ++lane) out[lane] = T(kept[lane]);
        return _mm256_movemask_pd(fits);
    }
}

// Eight cells of one to four digits, as in images and counts. Stores all of them or none.
template <class T>
MM_AVX2 MM_INLINE bool parse_eight_small(const char* text, const uint32_t* begins, const uint32_t* ends, T* out) {
    auto word = [&](int at) {
        int bytes;
        std::memcpy(&bytes, text + begins[at], 4);
        return bytes;
    };
    const __m256i words = _mm256_setr_epi32(word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7));
    const __m256i lengths = _mm256_sub_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(ends)),
                                             _mm256_loadu_si256(reinterpret_cast<const __m256i*>(begins)));
    const __m256i unused = _mm256_sub_epi32(_mm256_set1_epi32(4), lengths);
    const __m256i digits = _mm256_sllv_epi32(_mm256_xor_si256(words, _mm256_set1_epi8('0')), _mm256_slli_epi32(unused, 3));
    const __m256i values = groups_of_four(digits);
    __m256i faults = _mm256_or_si256(_mm256_srli_epi32(unused, 2), _mm256_subs_epu8(digits, _mm256_set1_epi8(9)));
    if constexpr (sizeof(T) == 1 || std::is_same_v<T, Half>) {
        constexpr int exact_bits = is_float<T> ? 11 : std::is_signed_v<T> ? 7 : 8;
        faults = _mm256_or_si256(faults, _mm256_srli_epi32(values, exact_bits));
    }
    if (!_mm256_testz_si256(faults, faults)) return false;
    if constexpr (std::is_same_v<T, Half>) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_cvtps_ph(_mm256_cvtepi32_ps(values), 0));
    } else {
        typedef T Eight __attribute__((vector_size(8 * sizeof(T))));
        const Eight converted = __builtin_convertvector(__v8si(values), Eight);
        std::memcpy(out, &converted, sizeof converted);
    }
    return true;
}

struct Brief {
    __m256i fours;
    Lanes places, faults;  // `places`: of the point, with the sign as bit 31
};

MM_AVX2 MM_INLINE Brief read_four_brief(const char* text, const uint32_t* begins, const uint32_t* ends, char decimal) {
    const auto [first, second] = load_sixteen(text, begins);
    const Counts negative = (first & 255) == '-', length = load_lengths(begins, ends) + negative;
    const Lanes word = pick(Lanes(negative), first >> 8 | second << 56, first);
    const Lanes beyond = Lanes(_mm256_sllv_epi64(_mm256_set1_epi8(-1), __m256i(length << 3)));
    const Lanes points = bytes_equal(word, decimal) | beyond, before = ~points & (points - 1);
    const Lanes values = digit_values(word) & ~beyond, digits = pick(before << 8 | 255, values << 8, values);
    const Counts is_unfit = (length > 8) | (points == 0) | (length + (before == 0) < 1);
    return {groups_of_four(__m256i(digits)), Lanes(sum_of_bytes(before & in_every_byte(1))) | (Lanes(negative) & 1u << 31),
            above_nine(digits) | Lanes(is_unfit)};
}

// Eight cells of at most seven digits, as in -0.123456. Stores all of them or none. A float holds the
// digits and the power of ten exactly, so the one division rounds correctly.
template <class T>
MM_AVX2 MM_INLINE bool parse_eight_brief(const char* text, const uint32_t* begins, const uint32_t* ends, char decimal,
                                         T* out) {
    const Brief early = read_four_brief(text, begins, ends, decimal);
    const Brief late = read_four_brief(text, begins + 4, ends + 4, decimal);
    if (any(early.faults | late.faults)) return false;
    // Both come out in the order 0, 1, 4, 5, 2, 3, 6, 7.
    const __m256i digits = _mm256_madd_epi16(_mm256_packus_epi32(early.fours, late.fours), _mm256_set1_epi32(0x00012710));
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
    return true;
}

template <class T>
MM_AVX2 size_t parse_cells(const char* text, const uint32_t* begins, const uint32_t* ends, size_t count, char decimal,
                           T* out, uint32_t* left) {
    uint32_t* const first_left = left;
    auto leave = [&](unsigned wrong, size_t at) {
        for (; __builtin_expect(wrong, 0); wrong &= wrong - 1) *left++ = uint32_t(at + __builtin_ctz(wrong));
    };
    const size_t bytes = ends[count - 1] - begins[0];
    const bool is_terse = bytes < 5 * count;
    Digits digits;
    for (size_t first = 0, size; first < count; first += size) {
        while (is_terse && first + 8 <= count && parse_eight_small(text, begins + first, ends + first, out + first)) {
            first += 8;
        }
        if constexpr (std::is_floating_point_v<T>) {
            while (count >= 8 && bytes < 10 * count && first < count) {
                const size_t at = std::min(first, count - 8);  // the last eight may overlap those before
                if (!parse_eight_brief(text, begins + at, ends + at, decimal, out + at)) break;
                first = at + 8;
            }
        }
        size = std::min(count - first, is_terse ? 16 : Digits::capacity);
        if (!size) break;
        read_digits_avx2(text, begins + first, ends + first, size, decimal, digits);
        size_t at = 0;
        for (; at + 4 <= size; at += 4) leave(finish_four(digits, at, out + first + at) ^ 15, first + at);
        if (at < size) {
            T last[4];
            leave(~finish_four(digits, at, last) & ((1u << (size - at)) - 1), first + at);
            for (size_t lane = 0; lane < 3; ++lane) {
                if (at + lane < size) out[first + at + lane] = last[lane];
            }
        }
    }
    return left - first_left;
}

}  // namespace

template <class T>
size_t parse_cells_avx2(const char* text, const uint32_t* begins, const uint32_t* ends, size_t count, char decimal,
                        T* out, uint32_t* left) {
    return parse_cells(text, begins, ends, count, decimal, out, left);
}

#define MM_INSTANTIATE(T) \
    template size_t parse_cells_avx2(const char*, const uint32_t*, const uint32_t*, size_t, char, T*, uint32_t*);
MM_FOR_EACH_ELEMENT(MM_INSTANTIATE)

}  // namespace mm
#endif
