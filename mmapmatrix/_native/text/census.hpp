// What some cells of one column show: their traits, and the little that traits cannot say.
#pragma once

#include <vector>

#include "text/cell.hpp"
#include "text/times.hpp"

namespace mm::text {

struct Census {
    Traits traits = 0;
    size_t scaled = 0;             // how many cells have K, M, B or T
    std::string unit;              // of the first cell that has one, or its currency
    int offset_minutes = 0;        // of the first time that has one
    std::string word;              // the start of the first
    std::vector<uint64_t> hashes;  // of each word and time

    // Takes any cell, and returns its own traits.
    Traits add(std::string_view cell, const Dialect& dialect, const TimeSpelling& spelling);

    void add(const CellNote& number) {
        if (!number.unit.empty() && number.unit != unit) {
            if (unit.empty()) unit = number.unit;
            else traits |= trait::OTHER_UNIT;
        }
        traits |= number.traits, scaled += (number.traits & trait::scales) != 0;
    }

    void add(const Time& time) {
        if (time.traits & trait::ZONED && !(traits & trait::ZONED)) offset_minutes = time.offset_minutes;
        if (time.traits & trait::ZONED && time.offset_minutes != offset_minutes) traits |= trait::OTHER_OFFSET;
        traits |= time.traits;
    }
};

// Whether a cell among times is missing, as NaT is too.
inline bool is_missing_time(std::string_view cell, const Dialect& dialect) {
    return is_missing(cell, dialect) || (dialect.default_missing && cell == "NaT");
}

}  // namespace mm::text
