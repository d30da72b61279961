#include "text/natural_order.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace mm::text {
namespace {

// A key's first byte.
enum Kind : char { negative = 1, zero, positive, word };

// It ends a part of a key, and is below any byte with which a longer part could go on.
constexpr char end_mark = 0;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

template <class Test>
std::string_view take_while(std::string_view& rest, Test test) {
    const std::string_view taken = rest.substr(0, std::find_if_not(rest.begin(), rest.end(), test) - rest.begin());
    rest.remove_prefix(taken.size());
    return taken;
}

bool take(std::string_view& rest, char wanted) {
    const bool is_there = !rest.empty() && rest.front() == wanted;
    rest.remove_prefix(is_there);
    return is_there;
}

// Takes a sign, if there is one, and says whether it is a minus.
bool take_sign(std::string_view& rest) { return !take(rest, '+') && take(rest, '-'); }

size_t drop_leading_zeros(std::string_view& digits) {
    return take_while(digits, [](char c) { return c == '0'; }).size();
}

struct Decimal {
    bool is_negative;
    std::string_view whole, fraction;
    int64_t exponent;
};

std::optional<Decimal> decimal_of(std::string_view rest) {
    take_while(rest, is_space);
    Decimal number{take_sign(rest), take_while(rest, is_digit), {}, 0};
    if (take(rest, '.')) number.fraction = take_while(rest, is_digit);
    if (number.whole.empty() && number.fraction.empty()) return {};
    if (take(rest, 'e') || take(rest, 'E')) {
        const int sign = take_sign(rest) ? -1 : 1;
        const std::string_view digits = take_while(rest, is_digit);
        if (digits.empty() || digits.size() > 9) return {};
        for (const char digit : digits) number.exponent = 10 * number.exponent + sign * (digit - '0');
    }
    take_while(rest, is_space);
    return rest.empty() ? std::optional(number) : std::nullopt;
}

// Appends bytes that sort as the integer does. One byte suffices near zero, which keeps the keys short.
void append_integer(int64_t value, std::string& key) {
    constexpr int64_t near = 125;
    key += char(128 + std::clamp(value, -near - 1, near + 1));
    if (value >= -near && value <= near) return;
    for (int shift = 56; shift >= 0; shift -= 8) key += char(uint64_t(value) >> shift);
}

// Appends the sign, the place of the first significant digit, and the significant digits.
void append_number(Decimal number, std::string& key) {
    drop_leading_zeros(number.whole);
    const int64_t place = number.whole.empty() ? -int64_t(drop_leading_zeros(number.fraction)) : int64_t(number.whole.size());
    if (number.whole.empty() && number.fraction.empty()) return key.push_back(zero);
    key += number.is_negative ? negative : positive;
    const size_t start = key.size();
    append_integer(place + number.exponent, key);
    key.append(number.whole).append(number.fraction);
    while (key.back() == '0') key.pop_back();
    key += end_mark;
    if (number.is_negative) std::for_each(key.begin() + start, key.end(), [](char& c) { c = char(~c); });
}

// Appends the letters and the runs of digits in turn.
void append_word(std::string_view rest, std::string& key) {
    key += word;
    while (true) {
        for (const char c : take_while(rest, [](char each) { return !is_digit(each); })) {
            if (uint8_t(c) <= 1) key += char(1), key += char(c + 1);  // this keeps a NUL above the end mark
            else key += c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c;
        }
        key += end_mark;
        if (rest.empty()) return key.push_back(end_mark);
        std::string_view digits = take_while(rest, is_digit);
        drop_leading_zeros(digits);
        append_integer(int64_t(digits.size()), key);
        key += digits;
    }
}

}  // namespace

void append_natural_key(std::string_view text, std::string_view folded, std::string& key) {
    if (const auto number = decimal_of(text)) append_number(*number, key);
    else append_word(folded, key);
    key += text;
}

}  // namespace mm::text
