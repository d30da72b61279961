// What the record that was split last is: empty, a repeated header, a comment, or a row of the right width.
#pragma once

#include "text/fields.hpp"
#include "text/layout.hpp"

namespace mm::text {

bool is_empty(const Records& records, const Dialect& dialect);

bool is_header(const Records& records, const Layout& layout);

enum class Marked { Comment, Row, InDoubt };

// What a line that opens with # or % is. It is a row, good or bad, where its first cell belongs in its column and the
// rest is mostly numbers, or where it has the table's width and either its mark touches its first cell or it has a cell
// that only a row would have. It is in doubt where it would be a good row, but is written as comments are.
Marked judge_marked(const Records& records, const Dialect& dialect, const Layout& layout);

std::optional<Problem> check_width(const Records& records, const Layout& layout);

}  // namespace mm::text
