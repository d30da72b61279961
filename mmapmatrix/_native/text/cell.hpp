// One cell of text to one number, exactly. This is the definition that the vector kernel must meet.
#pragma once

#include <cstdint>
#include <string_view>

#include "text/dialect.hpp"

namespace mm::text {

enum class Cell : uint8_t {
    Number,
    RoundedWhole,  // a whole number, written out to its units, that the float type holds only roughly
    Missing,
    NotNumber,
    OutOfRange,
    Fraction,
};

// Sets `out` for Number and RoundedWhole.
template <class T>
Cell parse_cell(std::string_view text, const Dialect& dialect, T& out);

// What a cell looks like, whatever the dtype.
enum class Look : uint8_t { Empty, Missing, Integer, Real, Word, Text };  // Word: true, false, inf
Look look_of(std::string_view text, const Dialect& dialect);

bool is_missing(std::string_view text, const Dialect& dialect);

// Whether a category is missing. Only the usual spellings count, since none, na and Nan can be categories.
bool is_missing_category(std::string_view text, const Dialect& dialect);

}  // namespace mm::text
