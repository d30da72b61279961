// Records to rows: which lines are rows, and where each field goes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "text/dialect.hpp"
#include "element.hpp"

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

    size_t width = 0;  // fields in a row
    // With closing separators: a row has up to `most_fields`, the further ones empty. One with fewer
    // than `usual_fields` whose last field is empty has lost a field, not its closing separator.
    size_t usual_fields = 0, most_fields = 0;
    size_t columns = 0;
    std::vector<Run> runs;
    std::vector<size_t> category_fields;
    std::optional<size_t> label_field;
    std::vector<std::string> header;  // a record of just these fields is skipped
    bool skip_bad_rows = false;
    std::vector<Vector> vectors;
    std::map<size_t, Dialect> own_dialects;  // of fields with missing values of their own; each is a run alone
};

enum class Fault { ShortRow, LongRow, StrayQuote, NotNumber, OutOfRange, Fraction, Missing, OtherLength, Abridged };

struct BadRow {
    Fault fault;
    size_t line;  // from 0, in the text
    size_t field, field_count;  // for OtherLength, the count is that of the vector's elements
    std::string text;
    size_t start = 0;  // of its record, in the text
};

struct Category {
    std::vector<std::string> values;  // in order of first appearance in the text
    std::vector<size_t> first_lines;
};

// A place between two records. `rows` counts bare separators wherever they could be rows.
struct Mark {
    int64_t offset, lines, rows;
};

struct ParsedText {
    size_t rows = 0, lines = 0;
    size_t blank_lines = 0, comment_lines = 0, repeated_headers = 0;
    // Rows of bare separators at the end. They are rows only if another row follows.
    size_t pending_rows = 0, pending_line = 0;
    std::optional<BadRow> bad_row;  // the first; unless such rows are skipped, it ended the parse
    size_t skipped_rows = 0;
    std::vector<size_t> skipped_lines;  // the first few
    std::vector<size_t> rounded_columns;
    std::string label_text;
    std::vector<int64_t> label_ends;
    std::vector<Category> categories;
    std::vector<int32_t> codes;  // rows × categories, into `values`; -1 is missing
    std::vector<Mark> marks;     // on request: at the start, then spaced out, then where the parse ended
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

// Writes row-major numbers to `out`, which has room for `capacity` rows. Category columns are left unset.
ParsedText parse_text(std::string_view text, const Dialect& dialect, const Layout& layout, Request request,
                        void* out, ElementType type, size_t capacity);

}  // namespace mm::text
