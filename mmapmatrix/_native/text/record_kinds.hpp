// What the record that was split last is: empty, a repeated header, a comment, or a row of the right width.
#pragma once

#include "text/fields.hpp"
#include "text/layout.hpp"

namespace mm::text {

bool is_empty(const Records& records, const Dialect& dialect);

bool is_header(const Records& records, const Layout& layout);

// Whether a line that opens with # or % is a comment. It is a row, good or bad, where its first cell belongs in its
// column and the rest is mostly numbers. It is a bad row where it has the table's width and a cell that only a row would
// have, unless it is a good row with a mark before its first number.
bool is_comment(const Records& records, const Dialect& dialect, const Layout& layout);

std::optional<Problem> check_width(const Records& records, const Layout& layout);

}  // namespace mm::text
