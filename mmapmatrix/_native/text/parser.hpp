// Records to rows: which lines are rows, and where each field goes.
#pragma once

#include <cstdint>
#include <optional>

#include "element.hpp"
#include "text/census.hpp"
#include "text/layout.hpp"
#include "text/text_list.hpp"

namespace mm::text {

struct BadRow {
    Fault fault;
    size_t line;  // from 0, in the text
    size_t field, field_count;  // for OtherLength, the count is that of the vector's elements
    std::string text;
    size_t start = 0;  // of its record, in the text
};

struct Category {
    TextList values;  // in order of first appearance in the text
    std::vector<size_t> first_lines;
    Buffer<int32_t> codes;  // each row's place among the values; -1 is missing
};

// A place between two records. `rows` counts bare separators wherever they could be rows.
struct Mark {
    int64_t offset, lines, rows;
};

struct ParsedText {
    ParsedText() = default;
    ParsedText(ParsedText&&) = default;

    size_t rows = 0, lines = 0;
    size_t blank_lines = 0, comment_lines = 0, repeated_headers = 0;
    // Rows of bare separators at the end. They are rows only if another row follows.
    size_t pending_rows = 0, pending_line = 0;
    std::optional<BadRow> bad_row;  // the first; unless such rows are skipped, it ended the parse
    size_t skipped_rows = 0;
    std::vector<size_t> skipped_lines;  // the first few
    std::vector<Traits> traits;         // for each column; a category has none
    std::map<size_t, Census> censuses;  // for the columns that have shown more than their values do
    std::vector<TextList> texts;        // for each side column
    std::vector<std::optional<size_t>> bad_texts;  // and the row of its first cell that is not UTF-8
    std::vector<Category> categories;
    std::vector<Mark> marks;  // on request: at the start, then spaced out, then where the parse ended
};

// Between two marks lie at least so many bytes and lines, or else `most_bytes`.
struct Spacing {
    size_t least_bytes, least_lines, most_bytes;
};

struct Request {
    size_t most_rows;
    bool rows_follow;  // so no row is left pending
    bool count_only;   // finds the rows and checks their widths, but converts nothing that it need not
    std::optional<Spacing> marks = std::nullopt;
};

// Writes row-major numbers to `out`, which has room for `capacity` rows. Category columns get no meaningful value.
ParsedText parse_text(std::string_view text, const Dialect& dialect, const Layout& layout, Request request,
                        void* out, ElementType type, size_t capacity);

}  // namespace mm::text
