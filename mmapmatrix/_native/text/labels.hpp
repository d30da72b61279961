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

struct Timestamp {
    int64_t ticks;  // since 1970, in UTC where there is a zone
    bool has_zone;
};

// An ISO 8601 date, with or without a time and a zone, in ticks of `decimals` places of a second.
std::optional<Timestamp> parse_time_label(std::string_view text, int decimals);

}  // namespace mm::text
