// One cell of text to one number, exactly. This is the definition that the vector kernel must meet.
#pragma once

#include <cstdint>
#include <string_view>

#include "text/dialect.hpp"
#include "text/traits.hpp"

namespace mm::text {

enum class Cell : uint8_t {
    Number,
    RoundedWhole,  // a whole number, written out to its units, that the float type holds only roughly
    Missing,
    NotNumber,
    OutOfRange,
    Fraction,
};

inline bool is_read(Cell cell) { return cell == Cell::Number || cell == Cell::RoundedWhole; }

// What a number shows of its column.
struct CellNote {
    Traits traits = 0;
    std::string_view unit;
};

// Sets `out` and `note` where the cell `is_read`. An amount is a number only if `allowed` has all its decorations.
// With ROUNDED there, a float is checked for whether it keeps the cell.
template <class T>
Cell read_cell(std::string_view text, const Dialect& dialect, Traits allowed, T& out, CellNote& note);

// What a cell looks like, whatever the dtype.
enum class Look : uint8_t { Empty, Missing, Integer, Real, Word, Text };  // Word: true, false, inf
Look look_of(std::string_view text, const Dialect& dialect);

bool is_missing(std::string_view text, const Dialect& dialect);

// Whether a category is missing. Of the usual spellings only an empty cell counts, since NA and None can be categories.
bool is_missing_category(std::string_view text, const Dialect& dialect);

}  // namespace mm::text
