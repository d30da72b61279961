#include "text/cell.hpp"

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>

#include "element.hpp"
#include "text/rounding.hpp"

namespace mm::text {
namespace {

using std::string_view;

// Removes a prefix if it is there. Inlined, this compares a byte or two, and calls nothing.
[[gnu::always_inline]] inline bool remove_prefix(string_view& text, string_view prefix) {
    if (text.size() < prefix.size() || string_view(text.data(), prefix.size()) != prefix) return false;
    text.remove_prefix(prefix.size());
    return true;
}

string_view trimmed(string_view text) {
    constexpr string_view no_break_space = "\xc2\xa0";
    while (!text.empty() && (text[0] == ' ' || text[0] == '\t' || text.substr(0, 2) == no_break_space)) {
        text.remove_prefix(text[0] == no_break_space[0] ? 2 : 1);
    }
    while (!text.empty() && (text.back() == ' ' || text.back() == '\t' ||
                             (text.size() > 1 && text.substr(text.size() - 2) == no_break_space))) {
        text.remove_suffix(text.back() == no_break_space[1] ? 2 : 1);
    }
    return text;
}

bool equals_in_any_case(string_view text, string_view lower) {
    return text.size() == lower.size() && std::equal(text.begin(), text.end(), lower.begin(), [](char a, char b) {
               return (a >= 'A' && a <= 'Z' ? a + 32 : a) == b;
           });
}

// Removes a sign, and says whether it was a minus: the ASCII one or U+2212.
bool remove_sign(string_view& text) {
    return !remove_prefix(text, "+") && (remove_prefix(text, "-") || remove_prefix(text, "\xe2\x88\x92"));
}

bool is_listed_missing(string_view text, const Dialect& dialect) {
    return std::count(dialect.missing_texts.begin(), dialect.missing_texts.end(), text) > 0;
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
    for (string_view word : {"nan", "na", "n/a", "#n/a", "null", "none", "?", "-nan", "+nan", "<na>", "#na", "#n/a n/a",
                             "nan(ind)", "-nan(ind)", "nan(snan)", "-nan(snan)"}) {
        if (equals_in_any_case(text, word)) return true;
    }
    return text == "\\N" || is_windows_word(text, "IND") || is_windows_word(text, "QNAN") || is_windows_word(text, "SNAN");
}

// Whether a category is one of pandas' missing values, or of two more that tables of words often have.
bool is_default_missing_category(string_view text) {
    for (string_view word : {"", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NaN", "nan", "-NaN", "-nan", "NULL",
                             "null", "None", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "?", "\\N"}) {
        if (text == word) return true;
    }
    return false;
}

std::optional<double> word_value(string_view text) {
    if (equals_in_any_case(text, "true")) return 1;
    if (equals_in_any_case(text, "false")) return 0;
    const bool is_windows = is_windows_word(text, "INF");
    const double infinity = remove_sign(text) ? -HUGE_VAL : HUGE_VAL;
    if (is_windows || equals_in_any_case(text, "inf") || equals_in_any_case(text, "infinity")) return infinity;
    return std::nullopt;
}

// The length of a thousands separator that opens `text`. A space also stands for the no-break spaces.
size_t separator_length(string_view text, char thousands) {
    if (thousands == no_character || text.empty()) return 0;
    if (thousands == ' ' && text.substr(0, 2) == "\xc2\xa0") return 2;
    if (thousands == ' ' && text.substr(0, 3) == "\xe2\x80\xaf") return 3;
    return text[0] == thousands;
}

std::optional<Decimal> scan_decimal(string_view text, const Dialect& dialect) {
    Decimal number{};
    number.negative = remove_sign(text);
    size_t at = 0, count = 0, groups = 0;
    auto scan_digits = [&] {
        // These are locals, since for all that the compiler knows the text's characters might alias any other memory.
        uint64_t digits = number.digits;
        size_t end = at;
        for (; end < text.size() && is_digit(text[end]); ++end) digits = digits * 10 + (text[end] - '0');
        number.digits = digits, count += end - at, at = end;
    };
    // Groups are of three digits, or of two before the last, as in India.
    scan_digits();
    for (size_t group = count, length; (length = separator_length(text.substr(at), dialect.thousands)); ++groups) {
        if (groups ? group != 2 && group != 3 : group == 0 || group > 3 || text[0] == '0') return std::nullopt;
        const size_t first = at += length;
        scan_digits();
        group = at - first;
        if (group != 3 && !separator_length(text.substr(at), dialect.thousands)) return std::nullopt;
    }
    number.is_integer = at == text.size();
    if (at < text.size() && text[at] == dialect.decimal) {
        const size_t first = ++at;
        scan_digits();
        number.exponent = -int64_t(at - first);
    }
    if (count == 0) return std::nullopt;
    number.mantissa = text.substr(0, at);
    for (size_t first = 0; count > Decimal::short_digits && (text[first] == '0' || !is_digit(text[first])); ++first) {
        count -= text[first] == '0';
    }
    number.is_short = count <= Decimal::short_digits;
    if (at == text.size()) return number;

    if ((text[at] | 0x21) != 'e') return std::nullopt;  // e, E, and Fortran's d and D
    text.remove_prefix(at + 1);
    const bool is_down = remove_sign(text);
    int64_t power = 0;
    for (char c : text) {
        if (!is_digit(c)) return std::nullopt;
        power = std::min<int64_t>(power * 10 + (c - '0'), int64_t{1} << 40);  // beyond any line's digits
    }
    if (text.empty()) return std::nullopt;
    number.exponent += is_down ? -power : power;
    return number;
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
    return std::count(dialect.missing_numbers.begin(), dialect.missing_numbers.end(), value) > 0;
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

}  // namespace

template <class T>
Cell parse_cell(string_view text, const Dialect& dialect, T& out) {
    text = trimmed(text);
    if (is_listed_missing(text, dialect)) return Cell::Missing;
    if (const auto number = scan_decimal(text, dialect)) {
        return is_missing_number(*number, dialect) ? Cell::Missing : convert(*number, out);
    }
    if (dialect.default_missing && is_default_missing(text)) return Cell::Missing;
    const auto value = word_value(text);
    if (!value) return Cell::NotNumber;
    if (std::isinf(*value) && is_missing_number(*value, dialect)) return Cell::Missing;
    if (std::isinf(*value) && !is_float<T>) return Cell::OutOfRange;
    out = from_double<T>(*value);
    return Cell::Number;
}

#define MM_INSTANTIATE(T) template Cell parse_cell(string_view, const Dialect&, T&);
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
    return is_given_missing(text, dialect) || (dialect.default_missing && is_default_missing_category(text));
}

}  // namespace mm::text
