// The Eisel-Lemire algorithm (Lemire, "Number Parsing at a Gigabyte per Second", 2021), in its form with one product.
//
// The first 19 digits times the first 64 bits of the power of ten give the number to within a few parts in 2^62. That
// settles the rounding unless a point halfway between two floats lies as near. Then an exact comparison of long
// integers decides, as in Clinger, "How to Read Floating Point Numbers Accurately", 1990.
#include "text/rounding.hpp"

#include <algorithm>
#include <array>

#include "element.hpp"
#include "text/dialect.hpp"

namespace mm::text {
namespace {

using Wide = unsigned __int128;

// An integer above zero, with room for Canonical's digits, and for a float's times the power of five that matches them.
class LongInteger {
public:
    constexpr explicit LongInteger(uint64_t value) : words_{value} {}

    constexpr void multiply_add(uint64_t factor, uint64_t carry) {
        for (size_t at = 0; at < size_; ++at) {
            const Wide product = Wide(words_[at]) * factor + carry;
            words_[at] = uint64_t(product), carry = uint64_t(product >> 64);
        }
        if (carry) words_.at(size_++) = carry;
    }

    constexpr void multiply_by_power(uint64_t base, int64_t exponent) {
        while (exponent > 0) {
            uint64_t factor = 1;
            for (const uint64_t limit = UINT64_MAX / base; exponent > 0 && factor <= limit; --exponent) factor *= base;
            multiply_add(factor, 0);
        }
    }

    // Divides, and rounds down.
    constexpr void divide(uint64_t divisor) {
        Wide rest = 0;
        for (size_t at = size_; at-- > 0; rest %= divisor) {
            rest = rest << 64 | words_[at];
            words_[at] = uint64_t(rest / divisor);
        }
        size_ -= words_[size_ - 1] == 0;
    }

    constexpr int bit_count() const { return int(64 * size_) - __builtin_clzll(words_[size_ - 1]); }

    // The number's bits from the highest one on, 64 at a time, and then zeros.
    constexpr uint64_t leading_word(size_t number) const {
        const uint64_t high = number < size_ ? words_[size_ - 1 - number] : 0, low = number + 1 < size_ ? words_[size_ - 2 - number] : 0;
        return uint64_t((Wide(high) << 64 | low) << __builtin_clzll(words_[size_ - 1]) >> 64);
    }

private:
    std::array<uint64_t, 44> words_;  // from the lowest
    size_t size_ = 1;
};

// Nineteen digits times a lower power of ten round to zero, and one times a higher power is infinite.
constexpr int least_power = -342, greatest_power = 308;

// A power of ten is `bits` * 2^`exponent`, plus less than one such power of two. The highest of the bits is set.
struct Power {
    uint64_t bits;
    int exponent;
};

// The table of powers, which the compiler works out.
constexpr auto powers_of_ten = [] {
    std::array<Power, greatest_power - least_power + 1> powers{};
    LongInteger fives(1);
    for (int power = 0; power <= greatest_power; ++power, fives.multiply_add(5, 0)) {
        powers[power - least_power] = {fives.leading_word(0), fives.bit_count() - 64 + power};
    }
    constexpr int scale = 900;  // 2^900 / 5^342 still has over 64 bits
    LongInteger fifths(1);
    fifths.multiply_by_power(2, scale);
    for (int power = 0; power >= least_power; --power, fifths.divide(5)) {
        powers[power - least_power] = {fifths.leading_word(0), fifths.bit_count() - 64 - scale + power};
    }
    return powers;
}();

// Negative, zero or positive as the magnitude is below, at or above `integer` * 2^`exponent`. Neither is zero.
int compare_exactly(const Decimal& number, uint64_t integer, int exponent) {
    const Canonical plain(number);
    LongInteger left(plain.digits[0] - '0'), right(integer);
    for (size_t at = 1; at < plain.digits.size();) {
        uint64_t digits = 0, factor = 1;
        for (const size_t end = std::min(plain.digits.size(), at + Decimal::short_digits); at < end; ++at) {
            digits = digits * 10 + (plain.digits[at] - '0'), factor *= 10;
        }
        left.multiply_add(factor, digits);
    }
    // Of the power of ten, the fives go to the side where they are whole, and the twos only move the bits.
    (plain.exponent < 0 ? right : left).multiply_by_power(5, std::abs(plain.exponent));
    if (const int64_t longer = left.bit_count() + plain.exponent - (right.bit_count() + exponent)) return longer < 0 ? -1 : 1;
    for (int word = 0; 64 * word < std::max(left.bit_count(), right.bit_count()); ++word) {
        const uint64_t ours = left.leading_word(word), theirs = right.leading_word(word);
        if (ours != theirs) return ours < theirs ? -1 : 1;
    }
    return 0;
}

// The magnitude is `digits` * 10^`exponent`, plus less than one such power where the number is not short.
struct Leading {
    uint64_t digits;
    int64_t exponent;
};

Leading leading_digits(const Decimal& number) {
    Leading leading{0, number.exponent};
    const char *at = number.mantissa.data(), *const end = at + number.mantissa.size();
    for (; leading.digits < 1'000'000'000'000'000'000; ++at) {
        if (is_digit(*at)) leading.digits = leading.digits * 10 + (*at - '0');
    }
    leading.exponent += std::count_if(at, end, [](char c) { return is_digit(c); });
    return leading;
}

template <class T>
struct Format {
    using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
    static constexpr int fraction_bits = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
    static constexpr int least_place = sizeof(T) == 2 ? -24 : sizeof(T) == 4 ? -149 : -1074;  // of the smallest subnormal
    static constexpr uint64_t infinity = uint64_t(Bits(-1) >> 1) >> fraction_bits << fraction_bits;
};

template <class T>
uint64_t nearest_bits(const Decimal& number) {
    using F = Format<T>;
    const auto [digits, exponent] = number.is_short ? Leading{number.digits, number.exponent} : leading_digits(number);
    if (digits == 0 || exponent < least_power) return 0;
    if (exponent > greatest_power) return F::infinity;

    // In units of 2^`unit`, the magnitude is at least `estimate`, and less than `slack` above it. Cutting the power and
    // the product loses less than one unit each. Nineteen digits are shifted by at most 4, so the rest are worth under 16.
    const Power power = powers_of_ten[exponent - least_power];
    const int shift = __builtin_clzll(digits), unit = power.exponent + 64 - shift;
    uint64_t estimate = uint64_t(Wide(digits << shift) * power.bits >> 64);
    const uint64_t slack = number.is_short ? 2 : 18;

    // The float's last bit is worth 2^`place`, and at least ten bits of the estimate lie below it.
    const int place = std::max(unit + 62 + int(estimate >> 63) - F::fraction_bits, F::least_place);
    int dropped = place - unit;
    if (dropped > 65) return 0;
    if (dropped > 63) estimate >>= dropped - 63, dropped = 63;
    const uint64_t half = uint64_t{1} << (dropped - 1), kept = estimate >> dropped, rest = estimate & (2 * half - 1);
    bool rounds_up = rest > half;
    if (half - rest < slack) {
        const int side = compare_exactly(number, 2 * kept + 1, place - 1);
        rounds_up = side > 0 || (side == 0 && kept % 2);
    }
    // The leading one of a normal number adds to the exponent's field, and so does a carry.
    return std::min((uint64_t(place - F::least_place) << F::fraction_bits) + kept + rounds_up, F::infinity);
}

}  // namespace

Canonical::Canonical(const Decimal& number) : exponent(number.exponent) {
    for (char c : number.mantissa) {
        if (!is_digit(c) || (c == '0' && digits.empty())) continue;
        if (digits.size() < most_digits) {
            digits += c;
        } else {
            ++exponent;
            if (c != '0') digits.back() = '1';
        }
    }
    for (; !digits.empty() && digits.back() == '0'; ++exponent) digits.pop_back();
}

template <class T>
T nearest(const Decimal& number) {
    // Large whole numbers are often ties, which the processor rounds at once.
    if constexpr (std::is_floating_point_v<T>) {
        if (number.is_short && number.exponent == 0) return T(number.digits);
    }
    return bit_cast<T>(typename Format<T>::Bits(nearest_bits<T>(number)));
}
template Half nearest(const Decimal&);
template float nearest(const Decimal&);
template double nearest(const Decimal&);

bool is_exactly(const Decimal& number, double value) {
    int exponent;
    const double fraction = std::frexp(value, &exponent);
    return compare_exactly(number, uint64_t(fraction * 0x1p53), exponent - 53) == 0;
}

bool keeps(float value, const Decimal& number) {
    if (value == 0) return number.is_short && !number.digits;
    // The fewest digits that give a larger float are no longer all of them, so a CSV would not get the integer back.
    if (number.is_integer) return value < exact_integer_limit<float> || (value < 1e13f && is_exactly(number, value));
    // A float is within one part in 2^24, which is less than half of the last place of such digits.
    if (number.is_short && number.digits < 1 << 23 && std::isnormal(value)) return true;
    if (number.is_short) {
        const double written = nearest<double>(number), place = written / double(number.digits);
        const double error = std::fabs(written - value), doubt = written * 0x1p-50;
        if (error + doubt < 0.499 * place || error - doubt > 0.511 * place) return error < 0.5 * place;
    }
    // Otherwise the float has to lie between two exact bounds, half a place to either side. Programs break ties in
    // different ways, so beyond the digits of a double the bounds are a hundredth of a place wider.
    std::string digits;
    for (const char c : number.mantissa) {
        if (is_digit(c) && (c != '0' || !digits.empty())) digits += c;
    }
    if (digits.size() > Canonical::most_digits / 2) return is_exactly(number, value);
    const bool is_long = digits.size() > 15, takes_ties = is_long || digits.back() % 2 == 0;
    int exponent;
    const uint64_t bits = uint64_t(std::frexp(double(value), &exponent) * 0x1p53);
    auto side_of = [&](const std::string& bound) {
        return compare_exactly({false, false, bound, 0, false, number.exponent - 2}, bits, exponent - 53);
    };
    const int above = side_of(digits + (is_long ? "51" : "50"));
    for (size_t at = digits.size(); at-- && digits[at]-- == '0';) digits[at] = '9';
    const int below = side_of(digits + (is_long ? "49" : "50"));
    return takes_ties ? above >= 0 && below <= 0 : above > 0 && below < 0;
}

}  // namespace mm::text
