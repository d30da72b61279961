// The elements of a vector that is written in one cell: [1, 2], [1 2], {1,2}, (1 2), 1|2 or array([1, 2]).
#pragma once

#include <string_view>

#include "text/fields.hpp"

namespace mm::text {

// Fills `elements` with places in `text`, of which `cell` is a part. Says whether it stands in brackets.
// The first gap decides the separator: a comma, a semicolon, a bar, or else runs of white space.
bool split_elements(const char* text, std::string_view cell, const Dialect& dialect, Fields& elements);

// The number in an element such as np.float32(0.5) or '0.5'.
std::string_view bare_element(std::string_view element);

// How numbers are spelled inside brackets: as programs print them, whatever the file's own locale.
Dialect inside_brackets(Dialect dialect);

// How many numbers the cell holds, counting the dots of an abridged one. 0 if it is no vector.
size_t vector_length(std::string_view cell, const Dialect& dialect);

constexpr std::string_view ellipsis = "...";

}  // namespace mm::text
