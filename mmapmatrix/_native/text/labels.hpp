// Row labels: as text, and as integers or timestamps where that loses nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/text_list.hpp"

namespace mm::text {

// The first label that Python would not decode.
std::optional<size_t> first_not_utf8(const TextList& labels);

// A label as an integer, if it is that integer's own spelling: 007 and +7 are text.
std::optional<int64_t> parse_integer_label(std::string_view text);

// Does the same for a block of the usual ids, of which the first starts at `begin`. It may refuse any block, and does
// where a label lies outside the text.
constexpr size_t label_block = 256;
bool parse_short_integer_labels(std::string_view text, size_t begin, const int64_t* ends, size_t count, int64_t* values);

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

    // Whether a text has this spelling. It must be one that TimeReader accepts, which leaves little else to differ.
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
