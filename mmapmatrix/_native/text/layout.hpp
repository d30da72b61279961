// Where the fields of a row go, and how a record can fail to fit.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "text/dialect.hpp"
#include "text/traits.hpp"

namespace mm::text {

struct Layout {
    // Consecutive numeric fields that go to consecutive columns.
    struct Run {
        size_t field, column, count;
    };

    // A field whose cell holds `length` numbers. In its runs, `field` counts those.
    struct Vector {
        size_t field, length;
        std::vector<Run> runs;
    };

    // What most amounts of a column have around their number. Without it, the vector kernels can read them.
    struct Affix {
        size_t column;
        std::string prefix, suffix;
    };

    size_t width = 0;  // fields in a row
    // With closing separators: a row has up to `most_fields`, the further ones empty. One with fewer
    // than `usual_fields` whose last field is empty has lost a field, not its closing separator.
    size_t usual_fields = 0, most_fields = 0;
    size_t columns = 0;
    std::vector<Run> runs;
    std::vector<size_t> category_fields;
    std::vector<size_t> text_fields;  // of the side columns, whose cells are kept as they are
    std::vector<std::string> header;  // a record of just these fields is skipped
    bool skip_bad_rows = false;
    std::vector<Vector> vectors;
    std::map<size_t, Dialect> own_dialects;  // of fields with missing values of their own; each is a run alone

    // For each column, the decorations that its numbers may have, and WORD if text there is news rather than a fault.
    // ROUNDED and LONG are as for `read_cell`, and ROUNDED is in all or in none.
    std::vector<Traits> allowed;
    std::vector<Affix> affixes;
    bool tallies = false;                  // whether to look at the values for their traits
    std::vector<size_t> needed_categories;  // the fields in which an integer dtype makes a missing category a fault
    bool blank_is_row = false;              // in a table of one column, where a blank line is a row of bare separators
    bool has_spaced_rows = false;           // whether rows have a space after the separator, as prose has

    bool minds_digits() const { return !allowed.empty() && allowed[0] & trait::ROUNDED; }

    const Dialect& dialect_of(size_t field, const Dialect& usual) const {
        if (own_dialects.empty()) return usual;
        const auto own = own_dialects.find(field);
        return own == own_dialects.end() ? usual : own->second;
    }
};

enum class Fault { ShortRow, LongRow, StrayQuote, NotNumber, OutOfRange, Fraction, Missing, OtherLength, Abridged, MayBeComment };

struct Problem {
    Fault fault;
    size_t field;
    std::optional<std::string_view> element = std::nullopt;  // of a vector
    size_t elements = 0;                                     // for OtherLength
};

}  // namespace mm::text
