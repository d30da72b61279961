// Rows of numbers to lines of CSV.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "element.hpp"
#include "text/text_list.hpp"

namespace mm::text {

// Strings laid end to end.
struct Strings {
    const char* text;
    const int64_t* ends;

    std::string_view operator[](size_t at) const {
        const int64_t start = at ? ends[at - 1] : 0;
        return {text + start, size_t(ends[at] - start)};
    }
};

// A side column, as fields that are ready to be written. It stands after so many columns of the values.
struct SideFields {
    Strings fields;
    size_t position;
};

struct LineLayout {
    std::vector<SideFields> sides;  // in their order
    Strings words;
    // Column c holds codes into words[word_bounds[c] .. word_bounds[c + 1]), or numbers if that is empty.
    const int64_t* word_bounds;

    bool is_coded(size_t column) const { return word_bounds[column + 1] > word_bounds[column]; }
};

// Writes rows as lines. Each number has the fewest digits that read back as the same value. NaN is an empty field,
// except in a line that would otherwise have nothing in it. Throws on a code that has no word.
std::string format_lines(const void* values, ElementType type, size_t rows, size_t columns,
                         const LineLayout& layout);

// Whether a text is a formula behind one or more apostrophes.
bool is_guarded(std::string_view text);

// Adds a text to `fields` as a field of CSV, in quotes if it needs them or if `is_quoted`. One that a spreadsheet would
// run as a formula gets an apostrophe in front, and then the result is true. So does one that looks guarded already,
// so that taking off one apostrophe always gives the text back.
bool append_field(std::string_view text, bool is_quoted, TextList& fields);

// The double that a float's fewest digits spell: 0.1 for the float nearest to it, and not 0.10000000149.
double as_written(float value);

}  // namespace mm::text
