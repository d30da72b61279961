// Rows of numbers to lines of CSV.
#pragma once

#include <string>
#include <string_view>

#include "element.hpp"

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

struct LineLayout {
    Strings labels;  // one a row, or none where `ends` is null
    Strings words;
    // Column c holds codes into words[word_bounds[c] .. word_bounds[c + 1]), or numbers if that is empty.
    const int64_t* word_bounds;
};

// Writes rows as lines. Each number has the fewest digits that read back as the same value. NaN is an empty field,
// except in a line that would otherwise have nothing in it. Throws on a code that has no word.
std::string format_lines(const void* values, ElementType type, size_t rows, size_t columns,
                         const LineLayout& layout);

}  // namespace mm::text
