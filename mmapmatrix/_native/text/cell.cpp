#include "text/cell.hpp"

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>

#include "element.hpp"
#include "text/amounts.hpp"

namespace mm::text {
namespace {

using std::string_view;

bool is_listed_missing(string_view text, const Dialect& dialect) {
    return std::binary_search(dialect.missing_texts.begin(), dialect.missing_texts.end(), text);
}

// Whether a cell is such a word as the Windows C library prints, 1.#INF, padded to the precision: -1.#IND00e+000.
bool is_windows_word(string_view text, string_view word) {
    remove_sign(text);
    if (!(remove_prefix(text, "1.#") || remove_prefix(text, "1,#")) || !remove_prefix(text, word)) return false;
    while (remove_prefix(text, "0")) {}
    if (!remove_prefix(text, "e+0") && !remove_prefix(text, "E+0")) return text.empty();
    return text.find_first_not_of('0') == text.npos;
}

bool is_default_missing(string_view text) {
    if (text.empty()) return true;
    if (text.size() > 10 && text[2] != '#' && text[3] != '#') return false;
    for (string_view word : {"nan", "na", "n/a", "#n/a", "null", "none", "?", "-nan", "+nan", "<na>", "#na", "#n/a n/a",
                             "nan(ind)", "-nan(ind)", "nan(snan)", "-nan(snan)"}) {
        if (equals_in_any_case(text, word)) return true;
    }
    return text == "\\N" || is_windows_word(text, "IND") || is_windows_word(text, "QNAN") || is_windows_word(text, "SNAN");
}

std::optional<double> word_value(string_view text) {
    if (equals_in_any_case(text, "true")) return 1;
    if (equals_in_any_case(text, "false")) return 0;
    const bool is_windows = is_windows_word(text, "INF");
    const double infinity = remove_sign(text) ? -HUGE_VAL : HUGE_VAL;
    if (is_windows || equals_in_any_case(text, "inf") || equals_in_any_case(text, "infinity")) return infinity;
    return std::nullopt;
}

std::optional<Decimal> scan_decimal(string_view text, const Dialect& dialect) {
    size_t groups;
    const std::optional<Decimal> number = remove_decimal(text, dialect.decimal, dialect.thousands, groups);
    return text.empty() ? number : std::nullopt;
}

// The magnitude as an integer, where the result is Number.
Cell whole_value(const Decimal& number, uint64_t& out) {
    out = number.digits;
    if (number.is_short && (number.exponent == 0 || out == 0)) return Cell::Number;
    if (number.is_short && number.exponent < 0) {
        for (int64_t exponent = number.exponent; exponent < 0; ++exponent, out /= 10) {
            if (out % 10) return Cell::Fraction;
        }
        return Cell::Number;
    }
    Canonical plain(number);
    out = 0;
    if (plain.digits.empty()) return Cell::Number;
    if (plain.exponent < 0) return Cell::Fraction;
    if (plain.places_before_point() > 20) return Cell::OutOfRange;
    plain.digits.append(plain.exponent, '0');
    const auto result = std::from_chars(plain.digits.data(), plain.digits.data() + plain.digits.size(), out);
    return result.ec == std::errc() ? Cell::Number : Cell::OutOfRange;
}

template <class T>
Cell convert(const Decimal& number, T& out) {
    if constexpr (is_float<T>) {
        const double size = nearest<T>(number);
        if (std::isinf(size)) return Cell::OutOfRange;
        out = from_double<T>(number.negative ? -size : size);
        if (size < exact_integer_limit<T> || number.exponent > 0) return Cell::Number;
        uint64_t whole;
        switch (whole_value(number, whole)) {
            case Cell::Number: return size < 0x1p64 && uint64_t(size) == whole ? Cell::Number : Cell::RoundedWhole;
            case Cell::OutOfRange: return is_exactly(number, size) ? Cell::Number : Cell::RoundedWhole;
            default: return Cell::Number;
        }
    } else {
        uint64_t size;
        if (const Cell cell = whole_value(number, size); cell != Cell::Number) return cell;
        const uint64_t largest = number.negative ? 0 - uint64_t(std::numeric_limits<T>::min())
                                                 : uint64_t(std::numeric_limits<T>::max());
        if (size > largest) return Cell::OutOfRange;
        out = T(number.negative ? 0 - size : size);
        return Cell::Number;
    }
}

bool is_missing_number(double value, const Dialect& dialect) {
    return std::binary_search(dialect.missing_numbers.begin(), dialect.missing_numbers.end(), value);
}

bool is_missing_number(const Decimal& number, const Dialect& dialect) {
    if (dialect.missing_numbers.empty()) return false;
    const double size = nearest<double>(number);
    return !std::isinf(size) && is_missing_number(number.negative ? -size : size, dialect);
}

bool is_given_missing(string_view text, const Dialect& dialect) {
    const auto number = dialect.missing_numbers.empty() ? std::nullopt : scan_decimal(text, dialect);
    return is_listed_missing(text, dialect) || (number && is_missing_number(*number, dialect));
}

// The traits of an integer that a double may not hold. `size` is the nearest one.
Traits traits_of_large(const Decimal& number, double size) {
    using namespace trait;
    // An id that was written as a float ends in .0.
    const size_t zeros = number.mantissa.size() - 1 - number.mantissa.find_last_not_of('0');
    const bool ends_in_zeros = zeros && number.exponent == -int64_t(zeros) && !is_digit(number.mantissa[number.mantissa.size() - 1 - zeros]);
    if (!ends_in_zeros && (!number.is_integer || number.exponent)) return FRACTION;
    uint64_t whole;
    const bool is_beyond = whole_value(number, whole) != Cell::Number || (number.negative && whole > uint64_t{1} << 63);
    const Traits range = is_beyond ? BEYOND_64_BITS : whole >> 63 && !number.negative ? BEYOND_INT64 : 0;
    const bool is_long = std::isinf(size) || !is_exactly(number, size);
    return range | (is_long ? VAST_INTEGER | LONG : ends_in_zeros ? 0 : VAST_INTEGER);
}

// Converts a number, and adds its traits. Where `allowed` has ROUNDED or LONG, the dtype is ours to choose, so a number
// that only this one cannot hold is no fault.
template <class T>
Cell convert_noting(const Decimal& number, Traits allowed, T& out, Traits& traits) {
    using namespace trait;
    Cell cell = convert(number, out);
    const bool is_zero = number.is_short && !number.digits;
    traits |= NUMBER | (is_zero || traits & (UNIT | CURRENCY | scales) ? 0 : BARE) | (number.negative && !is_zero ? NEGATIVE : 0);
    if constexpr (std::is_same_v<T, float>) {
        if (allowed & ROUNDED && (cell == Cell::OutOfRange || !keeps(std::fabs(out), number))) traits |= ROUNDED;
    }
    if constexpr (is_float<T>) {
        const bool is_large = cell == Cell::OutOfRange || std::fabs(double(out)) >= exact_integer_limit<double>;
        const double size = is_large || traits & ROUNDED ? nearest<double>(number) : std::fabs(double(out));
        traits |= size >= exact_integer_limit<double> ? VAST | traits_of_large(number, size) : size != std::floor(size) ? FRACTION : 0;
        if (cell == Cell::OutOfRange && ((traits & ROUNDED && !std::isinf(size)) || traits & allowed & LONG)) {
            out = from_double<T>(0), cell = std::isinf(size) ? Cell::RoundedWhole : Cell::Number;
        }
        if (traits & VAST_INTEGER) traits &= ~ROUNDED;
    }
    if (cell == Cell::RoundedWhole) traits |= ROUNDED_WHOLE;
    return cell;
}

}  // namespace

template <class T>
Cell read_cell(string_view text, const Dialect& dialect, Traits allowed, T& out, CellNote& note) {
    using namespace trait;
    text = trimmed(text);
    if (is_listed_missing(text, dialect)) return Cell::Missing;
    if (const auto number = scan_decimal(text, dialect)) {
        return is_missing_number(*number, dialect) ? Cell::Missing : convert_noting(*number, allowed, out, note.traits);
    }
    if (dialect.default_missing && is_default_missing(text)) return Cell::Missing;
    if (const auto value = word_value(text)) {
        if (std::isinf(*value) && is_missing_number(*value, dialect)) return Cell::Missing;
        if (std::isinf(*value) && !is_float<T>) return Cell::OutOfRange;
        out = from_double<T>(*value);
        note.traits = NUMBER | (*value ? BARE : 0) | (std::isinf(*value) ? FRACTION | VAST : BOOLEAN) | (*value < 0 ? NEGATIVE : 0);
        return Cell::Number;
    }
    const auto amount = allowed & AMOUNT ? read_amount(text, dialect) : std::nullopt;
    if (!amount || amount->traits & ~allowed) return Cell::NotNumber;
    if (is_missing_number(amount->number, dialect)) return Cell::Missing;
    note = {amount->traits, amount->unit};
    return convert_noting(amount->number, allowed, out, note.traits);
}

#define MM_INSTANTIATE(T) template Cell read_cell(string_view, const Dialect&, Traits, T&, CellNote&);
MM_FOR_EACH_ELEMENT(MM_INSTANTIATE)

Look look_of(string_view text, const Dialect& dialect) {
    text = trimmed(text);
    if (text.empty()) return Look::Empty;
    if (is_listed_missing(text, dialect)) return Look::Missing;
    if (const auto number = scan_decimal(text, dialect)) return number->is_integer ? Look::Integer : Look::Real;
    if (dialect.default_missing && is_default_missing(text)) return Look::Missing;
    return word_value(text) ? Look::Word : Look::Text;
}

bool is_missing(string_view text, const Dialect& dialect) {
    text = trimmed(text);
    return is_given_missing(text, dialect) || (dialect.default_missing && is_default_missing(text));
}

bool is_missing_category(string_view text, const Dialect& dialect) {
    text = trimmed(text);
    return is_given_missing(text, dialect) || (dialect.default_missing && text.empty());
}

}  // namespace mm::text
