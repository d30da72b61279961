// From decimal digits to the nearest float. It calls no library for that: strtod follows the locale, libc++ lacks
// std::from_chars for floats before version 20, and neither knows float16.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mm::text {

// A number as written: its digits, read as one integer, times ten to the `exponent`.
struct Decimal {
    static constexpr size_t short_digits = 19;  // so many always fit in 64 bits

    bool negative;
    bool is_integer;            // has neither point nor exponent
    std::string_view mantissa;  // with its point and thousands separators
    uint64_t digits;            // valid where `is_short`
    bool is_short;              // has at most `short_digits` after its leading zeros
    int64_t exponent;
};

// A magnitude with no zeros at either end of its digits, so that equal numbers look alike.
struct Canonical {
    // No rounding depends on more than 768 digits, and on whether anything follows them.
    static constexpr size_t most_digits = 800;

    std::string digits;
    int64_t exponent;

    explicit Canonical(const Decimal& number);

    int64_t places_before_point() const { return int64_t(digits.size()) + exponent; }
};

// The magnitude as a Half, float or double, with ties to even. It is infinity where the number is too large.
template <class T>
T nearest(const Decimal& number);

// Whether `value` is exactly the magnitude. It must be what `nearest` gave, and neither zero nor infinite.
bool is_exactly(const Decimal& number, double value);

// Whether a float keeps the magnitude: rounded to the digits that were written, it gives the written number. An integer
// has to be held exactly. `value` must be what `nearest` gave, and finite.
bool keeps(float value, const Decimal& number);

}  // namespace mm::text
