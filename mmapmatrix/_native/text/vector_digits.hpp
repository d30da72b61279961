// The first half of the vector conversion: from the text of cells to their digits, whatever the dtype.
// Each cell has a lane, and no branch depends on one. Lengths and places count bits, eight to a character.
#pragma once

#include "simd/simd.hpp"
#include "text/cells.hpp"

namespace mm::text {
namespace {

using namespace simd;

constexpr uint64_t in_every_byte(char c) { return 0x0101010101010101 * uint8_t(c); }
constexpr uint64_t last_byte = uint64_t{255} << 56;

MM_VECTOR MM_INLINE Lanes all(uint64_t value) { return Lanes{} + value; }
MM_VECTOR MM_INLINE Lanes digit_values(Lanes text) { return text ^ in_every_byte('0'); }
MM_VECTOR MM_INLINE Lanes pick(Lanes mask, Lanes chosen, Lanes other) { return (chosen & mask) | (other & ~mask); }

// The ones below the lowest one.
MM_VECTOR MM_INLINE Lanes before_first(Lanes marks) { return ~marks & (marks - 1); }

// Digits, with the highest first, as the two words of each lane.
MM_VECTOR MM_INLINE Lanes four_and_four(Lanes digits) {
    return add_short_pairs(add_byte_pairs(digits, 0x010a'010a'010a'010a), 0x0001'0064'0001'0064);
}
MM_VECTOR MM_INLINE Lanes four_and_three(Lanes digits) {
    return add_short_pairs(add_byte_pairs(digits, 0x0001'010a'010a'010a), 0x0001'000a'0001'0064);
}

// The weights that join such words, once they are packed.
constexpr uint64_t join_eight = 0x0001'0000 + 10'000, join_seven = 0x0001'0000 + 1000;

// ---- Brief cells, which are finished in words. So it takes two vectors: of the even cells, and of the odd ones.

struct Brief {
    Lanes digits;  // seven, filled up with zeros
    Lanes point;   // where it is, or else the length
    Lanes sign;    // its length
};

MM_VECTOR MM_INLINE Brief read_brief(const char* text, const uint32_t* begins, Lanes length, char decimal) {
    const Sixteen cell = load_sixteen<2>(text, begins);
    const Lanes sign = where_equal(cell.first, '-', all(8));
    const Lanes word = from_bit(cell, sign), past = ones_from(length - sign);
    const Lanes whole = before_first(ones_where_equal(word, decimal, past));
    const Lanes values = digit_values(word) & ~past;
    return {pick(whole, values, values >> 8), count_ones(whole), sign};
}

// ---- The longer spellings

// A cell's first 15 digits, filled up with zeros, make an integer that a double holds exactly.
constexpr int kept_digits = 15;

// The cell is `integer` * 10^(`power` - kept_digits), plus less than one such power where it is cut.
struct Digits {
    Doubles integer;
    Lanes power;     // in two's complement
    Lanes length;    // up to the exponent; the cell is cut where this is above 128
    Lanes point;     // where it is, or else the length
    Lanes negative;  // a double's sign bit
    Lanes faults;
};

struct Exponent {
    Lanes value;
    Lanes bytes, digit_bytes;  // masks
    Lanes faults;
};

// Reads an exponent, where one of the last five characters is e, E, d or D. If that lies before the cell, the cell's
// length gives it away.
MM_VECTOR MM_INLINE Exponent read_exponent(Lanes last) {
    const Lanes letters = where_equal(last | in_every_byte(0x21), 'e', all(~uint64_t{0} << 24));
    const Lanes bytes = letters | -letters, after_letter = bytes << 8, sign_byte = after_letter ^ bytes << 16;
    const Lanes minus = where_equal(last, '-', sign_byte);
    const Lanes digit_bytes = after_letter ^ minus ^ where_equal(last, '+', sign_byte);
    const Lanes size = four_and_four(digit_values(last) & digit_bytes) >> 32;
    return {minus != 0 ? -size : size, bytes, digit_bytes, bytes & ~digit_bytes & last_byte};
}

template <Spelling spelling>
MM_VECTOR MM_INLINE Digits read_digits(const char* text, const uint32_t* begins, const uint32_t* ends, char decimal) {
    constexpr int longest = spelling == Spelling::Short ? 128 : spelling == Spelling::Long ? 192 : 256;
    Lanes length = (load_widened(ends) - load_widened(begins)) << 3;
    Lanes faults = excess(length, all(longest)), power{}, further{};

    // What follows the first sixteen characters is only checked, but for an exponent.
    if constexpr (spelling != Spelling::Short) {
        const auto [early, last] = load_sixteen(text - 16, ends);
        Lanes checked = ones_from(excess(all(192), length));
        if constexpr (spelling == Spelling::Any) {
            further = digit_values(early) & ones_from(excess(all(256), length));
            const Exponent exponent = read_exponent(last);
            checked = (checked & ~exponent.bytes) | exponent.digit_bytes;
            length = excess(length, count_ones(exponent.bytes)), power = exponent.value, faults |= exponent.faults;
        }
        const Lanes last_digits = digit_values(last) & checked;
        further = spelling == Spelling::Any ? bytes_max(further, last_digits) : last_digits;
    }

    // A sign becomes a leading zero. The digits after the point move down onto it.
    const auto [first, second] = load_sixteen(text, begins);
    const Lanes minus = where_equal(first, '-', all(255));
    const Lanes sign = spelling == Spelling::Any ? minus | where_equal(first, '+', all(255)) : minus;
    const Lanes past_first = ones_from(length), past_second = ones_from(excess(length, all(64)));
    const Lanes whole_first = before_first(ones_where_equal(first, decimal, past_first));
    const Lanes points_second = ones_where_equal(second, decimal, past_second);
    const Lanes whole_second = ~points_second & (points_second - (whole_first >> 63));
    Lanes high = digit_values(first) & ~(past_first | sign), low = digit_values(second) & ~past_second;
    high = pick(whole_first, high, from_bit({high, low}, all(8))), low = pick(whole_second, low, low >> 8);

    const Lanes point = count_ones(whole_first) + count_ones(whole_second);
    const Lanes highest = spelling == Spelling::Short ? bytes_max(high, low) : bytes_max(bytes_max(high, low), further);
    const Lanes lacks_digits = excess((sign & 16) + 16, length + point);
    faults |= above_nine(highest) | lacks_digits | (whole_second & last_byte);

    const Lanes words = add_short_pairs(packed(four_and_four(high), four_and_three(low)), join_eight | join_seven << 32);
    return {to_doubles(low_word_times(words, 10'000'000) + (words >> 32)), power + (point >> 3), length, point, minus << 63, faults};
}

// The eight digits after those that read_digits keeps, filled up with zeros. It has checked them.
MM_VECTOR MM_INLINE Doubles read_next_eight(const char* text, const uint32_t* begins, Lanes length) {
    const Lanes words = four_and_four(digit_values(load_sixteen(text + 16, begins).first) & ~ones_from(excess(length, all(128))));
    return to_doubles(low_word_times(words, 10'000) + (words >> 32));
}

}  // namespace
}  // namespace mm::text
