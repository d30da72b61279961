// Dates and times in their usual spellings, which docs/reference/text.md lists, or in a format of strptime's.
#pragma once

#include <optional>
#include <string>

#include "text/traits.hpp"

namespace mm::text {

struct TimeSpelling {
    bool day_first = false;  // for a date that is valid in either order
    bool is_asked = false;   // the column is known to hold times, so 20240131 and 2024-01 are such
    std::string format;      // or empty for the usual spellings
};

struct Time {
    int64_t seconds;  // since 1970, in UTC where there is an offset
    int32_t nanoseconds, offset_minutes;
    Traits traits;

    // The time in microseconds or in nanoseconds, unless that loses any of it.
    std::optional<int64_t> ticks(bool in_nanoseconds) const {
        if (traits & (in_nanoseconds ? trait::FAR : trait::NANOSECONDS)) return std::nullopt;
        return in_nanoseconds ? seconds * 1'000'000'000 + nanoseconds : seconds * 1'000'000 + nanoseconds / 1000;
    }
};

std::optional<Time> read_time(std::string_view text, const TimeSpelling& spelling);

constexpr size_t longest_written_time = 48;

// Writes a time as ISO 8601 does, and returns the end. It gets at least so many decimals, and -1 allows a bare date.
// `seconds` is on the clock of `offset_seconds`.
char* write_time(char* out, int64_t seconds, int32_t nanoseconds, int decimals, std::optional<int32_t> offset_seconds);

}  // namespace mm::text
