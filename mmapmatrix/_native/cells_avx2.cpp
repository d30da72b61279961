#include "cells_avx2.hpp"

#include "cpu.hpp"

#if MM_HAS_AVX2
#include <immintrin.h>

#include <algorithm>
#include <limits>

#include "dialect.hpp"
#include "element.hpp"

namespace mm {
namespace {

// A cell's first 15 digits, filled up with zeros, make an integer W that a double holds exactly.
// The cell is W times a power of ten, plus less than one such power where more digits follow.
constexpr int kept_digits = 15;
constexpr unsigned longest_cell = 31;
constexpr int lowest_power = -52, highest_power = 24;

// An index into the tables of factors. The entries of index 0 are NaN, which no check accepts.
constexpr size_t factor_index(int power, bool is_cut, bool negative) {
    return size_t(power - lowest_power + 1) * 4 + is_cut * 2 + negative;
}

struct Tables {
    static constexpr size_t factor_count = factor_index(highest_power + 1, false, false);

    // By the place of the point and the length of the mantissa: moves the digits into bytes 1 to 15.
    alignas(64) int8_t shuffles[longest_cell + 1][longest_cell + 1][16];
    // The power of ten with the cell's sign, and the most that the cut digits can add.
    alignas(64) double bounds[factor_count][2];
    // An exact multiplier and an exact divisor, one of them 1, where there are such and nothing is cut.
    alignas(64) double ratios[factor_count][2];

    Tables() {
        for (int point = 0; point <= int(longest_cell); ++point) {
            for (int length = 0; length <= int(longest_cell); ++length) {
                shuffles[point][length][0] = -1;
                for (int digit = 0; digit < kept_digits; ++digit) {
                    const int from = digit + (digit >= point);
                    shuffles[point][length][digit + 1] = int8_t(from < length ? from : -1);
                }
            }
        }
        bounds[0][0] = ratios[0][0] = NAN;
        bounds[0][1] = ratios[0][1] = 1;
        for (int power = lowest_power; power <= highest_power; ++power) {
            long double size = 1;
            for (int i = 0; i < std::abs(power); ++i) size *= 10;
            for (int flags = 0; flags < 4; ++flags) {
                const bool is_cut = flags & 2;
                const double sign = flags & 1 ? -1 : 1;
                const size_t at = factor_index(power, is_cut, flags & 1);
                bounds[at][0] = sign * double(power < 0 ? 1 / size : size);
                bounds[at][1] = is_cut ? bounds[at][0] : sign * 0;
                ratios[at][0] = is_cut || std::abs(power) > 22 ? NAN : sign * double(power < 0 ? 1 : size);
                ratios[at][1] = double(power < 0 ? size : 1);
            }
        }
    }
};
const Tables tables;

struct Digits {
    __m128i bytes;
    size_t factors;
};

// The exponent that stands between `at` and `end`, or one that is out of every range.
MM_AVX2 MM_INLINE int read_exponent(const char* cell, unsigned at, unsigned end, uint32_t non_digits) {
    const char sign = cell[at + 1];
    const unsigned first = at + 1 + (sign == '-' || sign == '+'), count = end - first;
    if ((cell[at] | 0x21) != 'e' || count - 1 > 2 || _tzcnt_u32(non_digits >> first) != count) return 1000;
    uint32_t digits;
    std::memcpy(&digits, cell + first, 4);
    digits = (digits & 0x0f0f0f0f) << (32 - 8 * count);
    const int size = int((digits >> 8 & 255) * 100 + (digits >> 16 & 255) * 10 + (digits >> 24));
    const int flip = -int(sign == '-');
    return (size ^ flip) - flip;
}

MM_AVX2 MM_INLINE Digits read_digits(const char* text, uint32_t begin, uint32_t end, char decimal) {
    const bool negative = text[begin] == '-';
    const char* cell = text + begin + negative;
    const unsigned length = end - begin - negative;
    const Digits unfit{_mm_setzero_si128(), 0};
    if (__builtin_expect(length - 1 >= longest_cell, 0)) return unfit;

    const __m256i values = _mm256_xor_si256(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(cell)),
                                            _mm256_set1_epi8('0'));
    const uint32_t non_digits = _mm256_movemask_epi8(_mm256_adds_epu8(values, _mm256_set1_epi8(128 - 10)));
    const unsigned point = _tzcnt_u32(non_digits);
    const unsigned has_point = (cell[point] == decimal) & (point < length);
    const unsigned mantissa = _tzcnt_u32(non_digits & (non_digits - has_point));
    const unsigned digits = mantissa - has_point;
    int power = int(point) - kept_digits;
    if (mantissa != length) {
        power += read_exponent(cell, mantissa, length, non_digits);
        if (power < lowest_power || power > highest_power) return unfit;
    }
    if (__builtin_expect(digits == 0, 0)) return unfit;
    const __m128i shuffle = _mm_load_si128(reinterpret_cast<const __m128i*>(tables.shuffles[point][mantissa]));
    return {_mm_shuffle_epi8(_mm256_castsi256_si128(values), shuffle),
            factor_index(power, digits > kept_digits, negative)};
}

MM_AVX2 MM_INLINE __m256i groups_of_four(__m256i digits) {
    return _mm256_madd_epi16(_mm256_maddubs_epi16(digits, _mm256_set1_epi16(0x010a)), _mm256_set1_epi32(0x00010064));
}

MM_AVX2 MM_INLINE __m256d integers_of(const Digits (&cells)[4]) {
    const __m256i even = groups_of_four(_mm256_set_m128i(cells[2].bytes, cells[0].bytes));
    const __m256i odd = groups_of_four(_mm256_set_m128i(cells[3].bytes, cells[1].bytes));
    const __m256i eights = _mm256_madd_epi16(_mm256_packus_epi32(even, odd), _mm256_set1_epi32(0x00012710));
    const __m256i whole = _mm256_add_epi64(_mm256_mul_epu32(eights, _mm256_set1_epi64x(100000000)),
                                           _mm256_srli_epi64(eights, 32));
    const __m256d magic = _mm256_set1_pd(0x1p52);  // an integer below it fits in its mantissa as it is
    return _mm256_or_pd(_mm256_castsi256_pd(whole), magic) - magic;
}

// Stores four results, and gives a bit for each that is right.
template <class T>
MM_AVX2 MM_INLINE unsigned finish_four(const Digits (&cells)[4], T* out) {
    constexpr bool is_narrow_float = is_float<T> && sizeof(T) < 8;
    const auto* table = is_narrow_float ? tables.bounds : tables.ratios;
    const __m256d even = _mm256_loadu2_m128d(table[cells[2].factors], table[cells[0].factors]);
    const __m256d odd = _mm256_loadu2_m128d(table[cells[3].factors], table[cells[1].factors]);
    const __m256d product = integers_of(cells) * _mm256_unpacklo_pd(even, odd);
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

}  // namespace

template <class T>
MM_AVX2 static size_t parse_cells(const char* text, const uint32_t* begins, const uint32_t* ends, size_t count,
                                  char decimal, T* out, uint32_t* left) {
    uint32_t* const first_left = left;
    const bool is_terse = ends[count - 1] - begins[0] < 5 * count;
    size_t at = 0;
    while (at + 4 <= count) {
        if (is_terse) {
            while (at + 8 <= count && parse_eight_small(text, begins + at, ends + at, out + at)) at += 8;
            if (at + 4 > count) break;
        }
        const Digits cells[4] = {
            read_digits(text, begins[at], ends[at], decimal), read_digits(text, begins[at + 1], ends[at + 1], decimal),
            read_digits(text, begins[at + 2], ends[at + 2], decimal), read_digits(text, begins[at + 3], ends[at + 3], decimal)};
        for (unsigned wrong = finish_four(cells, out + at) ^ 15; __builtin_expect(wrong, 0); wrong &= wrong - 1) {
            *left++ = uint32_t(at + _tzcnt_u32(wrong));
        }
        at += 4;
    }
    if (at < count) {
        Digits cells[4] = {};
        cells[0] = read_digits(text, begins[at], ends[at], decimal);
        if (at + 1 < count) cells[1] = read_digits(text, begins[at + 1], ends[at + 1], decimal);
        if (at + 2 < count) cells[2] = read_digits(text, begins[at + 2], ends[at + 2], decimal);
        T last[4];
        const unsigned right = finish_four(cells, last);
        for (size_t lane = 0; lane < 3 && at + lane < count; ++lane) {
            out[at + lane] = last[lane];
            if (!(right >> lane & 1)) *left++ = uint32_t(at + lane);
        }
    }
    return left - first_left;
}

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
