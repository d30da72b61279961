// Four cells at a time, each in a 64-bit lane, with no branch that depends on a single cell.
#include "text/vector_digits.hpp"

#include <algorithm>

#include "text/vector_lanes.hpp"

#if MM_HAS_avx2
namespace mm::text {
namespace {

// Each spelling takes in those before it, and costs more.
enum class Spelling { Short, Long, WithExponent };
constexpr int longest_short = 16, longest_mantissa = 32;

struct Exponent {
    Counts value, length;
    Lanes faults;
};

// Where one of a cell's last five characters is e, E, d or D. No cell ends in the text's first seven bytes.
MM_VECTOR MM_INLINE Exponent read_exponents(const char* text, const uint32_t* ends, Counts length) {
    const Lanes last = load_sixteen(text - 8, ends).first;
    const Lanes near_end = ones_from(excess(Counts{} + 64, length << 3)) & (~uint64_t{0} << 24);
    const Lanes letters = bytes_equal(last | in_every_byte(0x21), 'e') & near_end;
    const Lanes from_letter = letters | -letters, after_letter = from_letter << 8;
    const Lanes sign_place = after_letter ^ after_letter << 8;
    const Lanes minus = bytes_equal(last, '-') & sign_place;
    const Lanes digit_places = after_letter ^ minus ^ (bytes_equal(last, '+') & sign_place);
    const Lanes digits = digit_values(last) & digit_places;
    const Counts size = Counts(groups_of_four(digits) >> 32), is_up = minus == 0;
    return {is_up - (size ^ is_up), sum_of_bytes(from_letter & in_every_byte(1)),
            above_nine(digits) | (Lanes(digit_places == 0) & letters)};
}

// Gives false, and stores nothing, where the next spelling may read more of these cells.
template <Spelling spelling>
MM_VECTOR MM_INLINE bool read_four(const char* text, const uint32_t* begins, const uint32_t* ends, char decimal,
                                 double* integers, uint64_t* scale_codes) {
    Counts length = load_lengths(begins, ends);
    Counts power = Counts{} - kept_digits;
    Lanes faults{};
    if constexpr (spelling == Spelling::Short) {
        if (any(Lanes(length > longest_short))) return false;
    }
    if constexpr (spelling == Spelling::WithExponent) {
        if (ends[0] >= 8) {
            const Exponent exponent = read_exponents(text, ends, length);
            power += exponent.value, length -= exponent.length, faults = exponent.faults;
        }
    }
    if constexpr (spelling != Spelling::Short) {
        const auto [third, fourth] = load_sixteen(text + 16, begins);
        faults |= above_nine(digit_values(third) & ~past(length, 2)) |
                  above_nine(digit_values(fourth) & ~past(length, 3)) | Lanes(length > longest_mantissa);
    }

    // A sign becomes a leading zero. The digits before the point, or before the end, move up onto it.
    const auto [first, second] = load_sixteen(text, begins);
    const Counts negative = (first & 255) == '-', has_sign = negative | ((first & 255) == '+');
    const Lanes past_first = past(length, 0), past_second = past(length, 1);
    const Lanes points_first = bytes_equal(first, decimal) | past_first;
    const Lanes points_second = bytes_equal(second, decimal) | past_second;
    const Lanes before_first = ~points_first & (points_first - 1);
    const Lanes before_second = ~points_second & (points_second + Lanes(points_first == 0));
    Lanes high = digit_values(first) & ~(past_first | Lanes(has_sign) >> 56), low = digit_values(second) & ~past_second;
    low = pick(before_second << 8 | before_first >> 56, low << 8 | high >> 56, low);
    high = pick(before_first << 8 | 255, high << 8, high);
    faults |= above_nine(bytes_max(high, low));
    if (spelling != Spelling::WithExponent && any(faults)) return false;

    const Counts point = sum_of_bytes((before_first & in_every_byte(1)) + (before_second & in_every_byte(1)));
    const Counts has_point = length > point;
    power += point;
    Counts is_read = (length + has_sign + has_point > 0) & ~(point > kept_digits);
    if constexpr (spelling == Spelling::WithExponent) {
        is_read &= (faults == 0) & (power > lowest_power - 1) & (power < highest_power + 1);
    }
    Counts codes = power * 4 + int64_t(scale_code(0, false, false)) - negative;
    if constexpr (spelling != Spelling::Short) codes += (length > longest_short) & 2;
    store(integers, integers_of(high, low));
    store(scale_codes, codes & is_read);
    return true;
}

// Reads from `at` for as long as the spelling will do, and says where it stopped.
template <Spelling spelling>
MM_VECTOR size_t read_from(size_t at, const char* text, const uint32_t* begins, const uint32_t* ends, size_t count,
                         char decimal, Digits& out) {
    for (; at + 4 <= count; at += 4) {
        if (!read_four<spelling>(text, begins + at, ends + at, decimal, out.integers + at, out.scale_codes + at)) return at;
    }
    if (at >= count) return at;
    const size_t second = std::min(at + 1, count - 1), last = count - 1;
    const uint32_t last_begins[4] = {begins[at], begins[second], begins[last], begins[last]};
    const uint32_t last_ends[4] = {ends[at], ends[second], ends[last], ends[last]};
    return read_four<spelling>(text, last_begins, last_ends, decimal, out.integers + at, out.scale_codes + at) ? count : at;
}

}  // namespace

void read_digits_vector(const char* text, const uint32_t* begins, const uint32_t* ends, size_t count, char decimal,
                      Digits& out) {
    size_t at = read_from<Spelling::Short>(0, text, begins, ends, count, decimal, out);
    if (at < count) at = read_from<Spelling::Long>(at, text, begins, ends, count, decimal, out);
    if (at < count) read_from<Spelling::WithExponent>(at, text, begins, ends, count, decimal, out);
}

}  // namespace mm::text
#endif
