// Row labels: as text, and as integers or timestamps where that loses nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/text_list.hpp"

namespace mm::text {

// The first that Python would not decode.
std::optional<size_t> first_not_utf8(const TextList& labels);

// Only an integer's own spelling: 007 and +7 are text.
std::optional<int64_t> parse_integer_label(std::string_view text);

// The same for most ids, eight digits at a time. It may refuse any. Sixteen bytes before the text must be readable.
inline bool parse_short_integer_label(std::string_view text, int64_t& value) {
    constexpr uint64_t ones = 0x0101010101010101;
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || text.size() - 1 >= 16 || text[0] == '0') return false;
    static constexpr uint8_t masks[32] = {0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,
                                          255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
    uint64_t total = 0, faults = 0;
    for (size_t at = 0; at < 16; at += 8) {
        uint64_t digits = (word_at(text.data() + text.size() - 16 + at) ^ '0' * ones) & word_at(masks + text.size() + at);
        faults |= digits | (digits + (0x7f - 9) * ones);
        digits = (digits * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
        digits = (digits * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
        total = total * 100'000'000 + ((digits * (uint64_t{10'000} << 32 | 1)) >> 32);
    }
    value = int64_t(total);
    return !(faults & 0x80 * ones);
}

struct Timestamp {
    int64_t ticks;  // since 1970, in UTC where there is a zone
    bool has_zone;
};

// Reads ISO 8601 dates, with or without a time and a zone, in ticks of `decimals` places of a second.
class TimeReader {
public:
    explicit TimeReader(int decimals);

    bool read(std::string_view text, Timestamp& out);

private:
    const int decimals_;
    int64_t ticks_a_second_ = 1;
    // Rows mostly have the date of the row before.
    char date_[10] = {'1', '9', '7', '0', '-', '0', '1', '-', '0', '1'};
    int64_t days_ = 0;
};

// One way to spell timestamps, with # for a digit: ####-##-## ##:##+01:00.
class TimePattern {
public:
    explicit TimePattern(std::string_view pattern) : pattern_(pattern), zone_at_(pattern.rfind('#') + 1) {}

    // Only for text that TimeReader accepts, which leaves little else to differ.
    bool fits(std::string_view text) const {
        constexpr size_t after_date = 10;
        if (text.size() != pattern_.size()) return false;
        bool is_same = text.size() <= after_date || text[after_date] == pattern_[after_date];
        for (size_t at = zone_at_; at < text.size(); ++at) is_same &= text[at] == pattern_[at];
        return is_same;
    }

private:
    std::string_view pattern_;
    size_t zone_at_;
};

}  // namespace mm::text
