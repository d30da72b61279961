#include "text/vector_cells.hpp"

#include "dispatch.hpp"

#if MM_HAS_avx2
#include <algorithm>
#include <limits>

#include "text/vector_digits.hpp"
#include "element.hpp"
#include "text/vector_lanes.hpp"

namespace mm::text {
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
MM_VECTOR MM_INLINE unsigned finish_four(const Digits& digits, size_t at, T* out) {
    constexpr bool is_narrow_float = is_float<T> && sizeof(T) < 8;
    const auto [first, second] = look_up(is_narrow_float ? tables.bounds : tables.ratios, digits.scale_codes + at);
    const Doubles product = load<Doubles>(digits.integers + at) * first;

    if constexpr (is_narrow_float) {
        // The true value lies between two bounds. Where they round alike, so does it. The margin covers
        // the rounding errors of the doubles and, for a half, of the float on the way.
        constexpr double margin = sizeof(T) == 4 ? 0x1p-50 : 0x1p-22;
        const Floats inner = to_floats(product * (1 - margin)), outer = to_floats((product + second) * (1 + margin));
        // A larger one may be a rounded whole number, which parse_cell reports.
        const auto is_small = magnitude(outer) < float(exact_integer_limit<T> - 1);
        return bits_of(store_and_compare(out, inner, outer) & is_small);
    } else {
        // Exact operands and one rounding. Below 1e15, 15 digits give a whole double only if they are whole.
        const Doubles value = product / second;
        constexpr double lowest = std::max(-1e15, double(std::numeric_limits<T>::lowest()));
        constexpr double highest = std::min(1e15, double(std::numeric_limits<T>::max()));
        Counts fits = Counts(value >= lowest) & Counts(value <= highest);
        if constexpr (!is_float<T>) fits &= Counts(value == rounded_down(value));
        const Doubles kept = Doubles(Counts(value) & fits);
        for (int lane = 0; lane < 4; ++lane) out[lane] = T(kept[lane]);
        return bits_of(fits);
    }
}

// Eight cells of one to four digits, as in images and counts. Stores all of them or none.
template <class T>
MM_VECTOR MM_INLINE bool parse_eight_small(const char* text, const uint32_t* begins, const uint32_t* ends, T* out) {
    auto word = [&](int at) {
        uint32_t bytes;
        std::memcpy(&bytes, text + begins[at], 4);
        return bytes;
    };
    const Words words = {word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7)};
    const Words unused = 4 - (load<Words>(ends) - load<Words>(begins));
    const Lanes digits = Lanes(shifted_up(Words(digit_values(Lanes(words))), unused << 3));
    const Words values = Words(groups_of_four(digits));
    Words faults = unused >> 2 | Words(above_nine(digits));
    if constexpr (sizeof(T) == 1 || std::is_same_v<T, Half>) {
        constexpr int exact_bits = is_float<T> ? 11 : std::is_signed_v<T> ? 7 : 8;
        faults |= values >> exact_bits;
    }
    if (any(Lanes(faults))) return false;
    store_integers(out, values);
    return true;
}

struct Brief {
    Decimals decimals;
    Lanes faults;
};

MM_VECTOR MM_INLINE Brief read_four_brief(const char* text, const uint32_t* begins, const uint32_t* ends, char decimal) {
    const auto [first, second] = load_sixteen(text, begins);
    const Counts negative = (first & 255) == '-', length = load_lengths(begins, ends) + negative;
    const Lanes word = pick(Lanes(negative), first >> 8 | second << 56, first);
    const Lanes beyond = ones_from(length << 3);
    const Lanes points = bytes_equal(word, decimal) | beyond, before = ~points & (points - 1);
    const Lanes values = digit_values(word) & ~beyond, digits = pick(before << 8 | 255, values << 8, values);
    const Counts is_unfit = (length > 8) | (points == 0) | (length + (before == 0) < 1);
    return {{groups_of_four(digits), Lanes(sum_of_bytes(before & in_every_byte(1))) | (Lanes(negative) & 1u << 31)},
            above_nine(digits) | Lanes(is_unfit)};
}

// Eight cells of at most seven digits, as in -0.123456. Stores all of them or none.
template <class T>
MM_VECTOR MM_INLINE bool parse_eight_brief(const char* text, const uint32_t* begins, const uint32_t* ends, char decimal,
                                         T* out) {
    const Brief early = read_four_brief(text, begins, ends, decimal);
    const Brief late = read_four_brief(text, begins + 4, ends + 4, decimal);
    if (any(early.faults | late.faults)) return false;
    store_decimals(out, early.decimals, late.decimals);
    return true;
}

template <class T>
MM_VECTOR size_t parse_cells(const char* text, const uint32_t* begins, const uint32_t* ends, size_t count, char decimal,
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
        read_digits_vector(text, begins + first, ends + first, size, decimal, digits);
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
size_t parse_cells_vector(const char* text, const uint32_t* begins, const uint32_t* ends, size_t count, char decimal,
                        T* out, uint32_t* left) {
    return parse_cells(text, begins, ends, count, decimal, out, left);
}

#define MM_INSTANTIATE(T) \
    template size_t parse_cells_vector(const char*, const uint32_t*, const uint32_t*, size_t, char, T*, uint32_t*);
MM_FOR_EACH_ELEMENT(MM_INSTANTIATE)

}  // namespace mm::text
#endif
