// The spelling of a plain number, and the small steps of reading a cell that numbers, amounts and times share.
#pragma once

#include <algorithm>
#include <optional>

#include "text/dialect.hpp"
#include "text/rounding.hpp"

namespace mm::text {

constexpr std::string_view no_break_space = "\xc2\xa0", narrow_space = "\xe2\x80\xaf";

inline bool is_letter(char c) { return static_cast<unsigned char>((c | 32) - 'a') < 26; }

// Removes a prefix if it is there. Inlined, this compares a byte or two, and calls nothing.
[[gnu::always_inline]] inline bool remove_prefix(std::string_view& text, std::string_view prefix) {
    if (text.size() < prefix.size() || std::string_view(text.data(), prefix.size()) != prefix) return false;
    text.remove_prefix(prefix.size());
    return true;
}

// Removes a sign, and says whether it was a minus: the ASCII one or U+2212.
inline bool remove_sign(std::string_view& text) {
    return !remove_prefix(text, "+") && (remove_prefix(text, "-") || remove_prefix(text, "\xe2\x88\x92"));
}

// Removes any spaces, those that do not break too, and says whether there were any.
inline bool remove_spaces(std::string_view& text) {
    const size_t size = text.size();
    while (remove_prefix(text, " ") || remove_prefix(text, no_break_space) || remove_prefix(text, narrow_space)) {}
    return text.size() < size;
}

inline bool equals_in_any_case(std::string_view text, std::string_view lower) {
    return text.size() == lower.size() && std::equal(text.begin(), text.end(), lower.begin(), [](char a, char b) {
               return (a >= 'A' && a <= 'Z' ? a + 32 : a) == b;
           });
}

std::string_view trimmed(std::string_view text);

// Reads the number that opens `text`, and removes it. `groups` gets the count of its thousands separators.
std::optional<Decimal> remove_decimal(std::string_view& text, char decimal, char thousands, size_t& groups);

// The length of a thousands separator that opens `text`. A space also stands for the no-break spaces, and an
// apostrophe for the typographic one.
size_t separator_length(std::string_view text, char thousands);

}  // namespace mm::text
