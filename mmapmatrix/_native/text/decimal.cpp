#include "text/decimal.hpp"

namespace mm::text {

using std::string_view;

string_view trimmed(string_view text) {
    while (!text.empty() && (text[0] == ' ' || text[0] == '\t' || text.substr(0, 2) == no_break_space)) {
        text.remove_prefix(text[0] == no_break_space[0] ? 2 : 1);
    }
    while (!text.empty() && (text.back() == ' ' || text.back() == '\t' ||
                             (text.size() > 1 && text.substr(text.size() - 2) == no_break_space))) {
        text.remove_suffix(text.back() == no_break_space[1] ? 2 : 1);
    }
    return text;
}

size_t separator_length(string_view text, char thousands) {
    if (thousands == no_character || text.empty()) return 0;
    if (thousands == ' ' && text.substr(0, 2) == no_break_space) return 2;
    if (thousands == ' ' && text.substr(0, 3) == narrow_space) return 3;
    if (thousands == '\'' && text.substr(0, 3) == "\xe2\x80\x99") return 3;
    return text[0] == thousands;
}

std::optional<Decimal> remove_decimal(string_view& rest, char decimal, char thousands, size_t& groups) {
    string_view text = rest;
    Decimal number{};
    number.negative = remove_sign(text);
    size_t at = 0, count = 0;
    auto scan_digits = [&] {
        // These are locals, since for all that the compiler knows the text's characters might alias any other memory.
        uint64_t digits = number.digits;
        size_t end = at;
        for (; end < text.size() && is_digit(text[end]); ++end) digits = digits * 10 + (text[end] - '0');
        number.digits = digits, count += end - at, at = end;
    };
    auto separator_ahead = [&]() -> size_t {
        const size_t length = separator_length(text.substr(at), thousands);
        return length && at + length < text.size() && is_digit(text[at + length]) ? length : 0;
    };
    // Groups are of three digits, or of two before the last, as in India.
    scan_digits();
    groups = 0;
    for (size_t group = count, length; (length = separator_ahead()); ++groups) {
        if (groups ? group != 2 && group != 3 : group == 0 || group > 3 || text[0] == '0') return std::nullopt;
        const size_t first = at += length;
        scan_digits();
        group = at - first;
        if (group != 3 && !separator_ahead()) return std::nullopt;
    }
    number.is_integer = at == text.size() || text[at] != decimal;
    if (!number.is_integer) {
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
    rest = text.substr(at);
    if (rest.empty() || (rest[0] | 0x21) != 'e') return number;  // e, E, and Fortran's d and D

    text = rest.substr(1);
    const bool is_down = remove_sign(text);
    if (text.empty() || !is_digit(text[0])) return number;
    int64_t power = 0;
    for (; !text.empty() && is_digit(text[0]); text.remove_prefix(1)) {
        power = std::min<int64_t>(power * 10 + (text[0] - '0'), int64_t{1} << 40);  // beyond any line's digits
    }
    number.exponent += is_down ? -power : power, number.is_integer = false;
    rest = text;
    return number;
}

}  // namespace mm::text
