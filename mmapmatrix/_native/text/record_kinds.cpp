#include "text/record_kinds.hpp"

#include "text/amounts.hpp"
#include "text/cell.hpp"
#include "text/elements.hpp"

namespace mm::text {
namespace {

using std::string_view;

bool has_digit(string_view cell) { return std::any_of(cell.begin(), cell.end(), is_digit); }

string_view behind_mark(string_view cell) { return cell.substr(std::min(cell.find_first_not_of("#% \t"), cell.size())); }

// Whether a cell is a spreadsheet's error: #N/A, #DIV/0!, #NAME?.
bool is_spreadsheet_error(string_view cell) {
    auto is_made_of = [&](const char* characters) { return cell.find_first_not_of(characters) == cell.npos; };
    return cell.size() > 2 && (cell == "#N/A" || ((cell.back() == '!' || cell.back() == '?') &&
                                                  is_made_of("#ABCDEFGHIJKLMNOPQRSTUVWXYZ0/!?")));
}

// Whether a line opens with #####, as a spreadsheet shows a number that is too wide. A ruled line has no number after it.
bool opens_too_wide(const Records& records, const Dialect& dialect, size_t width) {
    const string_view first = records.field(0);
    if (dialect.is_spaced() || first.size() < 3 || first.find_first_not_of('#') != first.npos) return false;
    for (size_t field = 1; field < width; ++field) {
        if (has_digit(records.field(field))) return true;
    }
    return false;
}

// Whether a cell opens as a number does, be it a bad one such as 1x.
bool opens_with_digit(string_view cell) {
    const size_t first = cell.find_first_not_of("+-.");
    return first != cell.npos && is_digit(cell[first]);
}

// Whether a line's mark touches its first cell, as in #ff0000, and does not stand apart, as in "# a remark" or "## notes".
bool has_touching_mark(const Records& records) {
    const string_view first = records.field(0);
    return first.size() > 1 && string_view("#% \t").find(first[1]) == first.npos;
}

bool opens_with_text_field(const Layout& layout) {
    return std::count(layout.text_fields.begin(), layout.text_fields.end(), 0) ||
           std::count(layout.category_fields.begin(), layout.category_fields.end(), 0);
}

// Whether a line has several words before its first separator, and a space after it.
bool has_spaced_words(const Records& records) {
    return records.field(0).find(' ') != string_view::npos && records.fields.count > 1 && records.field(1).data()[-1] == ' ';
}

bool is_ruled(string_view first) { return behind_mark(first).find_first_not_of("-=*. ") == first.npos; }

bool has_number(const Records& records, const Dialect& dialect) {
    for (size_t field = 1; field < records.fields.slot(records.fields.count); ++field) {
        const string_view cell = records.field(field);
        if (opens_with_digit(cell) && look_of(cell, dialect) != Look::Text) return true;
    }
    return false;
}

// Whether a record has the header's cells, with `first` in the place of its own first.
bool has_names(const Records& records, const Layout& layout, string_view first) {
    const size_t count = records.fields.count, names = layout.header.size();
    if (!names || count < names || count > records.fields.capacity || first != layout.header[0]) return false;
    for (size_t at = 1; at < count; ++at) {
        if (records.field(at) != (at < names ? string_view(layout.header[at]) : "")) return false;
    }
    return true;
}

// Whether a cell stands in for a number, as - and n.a. do.
bool is_placeholder(string_view cell) {
    const bool is_abbreviation = (cell.size() == 3 || (cell.size() == 4 && cell[3] == '.')) && cell[1] == '.' && !has_digit(cell);
    return is_abbreviation || (!cell.empty() && cell.find_first_not_of("-.*") == cell.npos);
}

// What a line has in the columns of numbers. A figure is a number, or a bad one such as 1x.
struct Signs {
    bool has_figure = false, has_placeholder = false;
};

// Whether a line of the table's width that has a bad cell is a row. Prose needs both signs, since it may name a year.
bool is_bad_row(const Records& records, const Dialect& dialect, Signs signs) {
    if (is_ruled(records.field(0))) return !dialect.is_spaced() && signs.has_figure;
    if (dialect.is_spaced() || has_spaced_words(records)) return signs.has_figure && signs.has_placeholder;
    return signs.has_figure || signs.has_placeholder;
}

// What a line of the table's width is, where the table has no numbers that could tell.
Marked judge_words(const Records& records, const Dialect& dialect, bool is_prose) {
    const string_view label = behind_mark(records.field(0));
    if (has_touching_mark(records)) return is_prose ? Marked::InDoubt : Marked::Row;
    if (is_prose) return Marked::Comment;
    const bool is_id = label.empty() || (has_digit(label) && label.find(' ') == label.npos);  // # or # 1001
    return is_id && !dialect.is_spaced() ? Marked::Row : Marked::InDoubt;
}

}  // namespace

bool is_empty(const Records& records, const Dialect& dialect) {
    const Fields& fields = records.fields;
    for (size_t at = 0; at < fields.slot(fields.count); ++at) {
        if (fields.begins[at] != fields.ends[at]) return false;
    }
    if (fields.count > fields.capacity) {
        const string_view rest = records.text.substr(0, records.position).substr(fields.ends[fields.capacity - 1]);
        return rest.find_first_not_of(std::string{dialect.separator, ' ', '\r', '\n'} + dialect.long_separator) == rest.npos;
    }
    // A row of nothing but missing values is written with "" for the first.
    return !fields.count || !records.is_quoted(0) || (fields.count > 1 && records.is_quoted(1));
}

bool is_header(const Records& records, const Layout& layout) {
    return records.fields.count && has_names(records, layout, records.field(0));
}

Marked judge_marked(const Records& records, const Dialect& dialect, const Layout& layout) {
    auto row_if = [](bool is_row) { return is_row ? Marked::Row : Marked::Comment; };
    const string_view first = records.field(0);
    if (is_spreadsheet_error(first)) return Marked::Row;
    if (has_names(records, layout, behind_mark(first))) return Marked::Comment;
    // Between spaces, any sentence may pass for a label and some cells.
    const bool is_touching = !dialect.is_spaced() && has_touching_mark(records);
    const bool is_labelled = is_touching && opens_with_text_field(layout);
    if (check_width(records, layout)) return row_if(is_labelled && has_number(records, dialect));
    const bool is_prose = !dialect.is_spaced() && !layout.has_spaced_rows && has_spaced_words(records);
    if (is_labelled && !is_prose) return Marked::Row;
    // A spreadsheet leaves #REF in a row, and a person #3. Only the user knows whether such a row is commented out.
    const bool is_indented = !layout.has_spaced_rows && records.text[records.start] != first[0];
    const bool is_one_word = has_touching_mark(records) && first.find(' ') == first.npos && !is_ruled(first);
    if (is_one_word && !is_indented && (is_touching || layout.width == 1)) return Marked::Row;
    size_t cells = 0, numbers = 0;
    bool has_bad_number = false, is_first_numeric = false;
    Signs signs;
    for (const Layout::Run& run : layout.runs) {
        for (size_t field = run.field; field < run.field + run.count; ++field, ++cells) {
            const Dialect& own = layout.dialect_of(field, dialect);
            const bool takes_amounts = layout.allowed[run.column + field - run.field] & trait::AMOUNT;
            auto is_good = [&](string_view cell) { return look_of(cell, own) != Look::Text || (takes_amounts && read_amount(cell, own)); };
            string_view cell = records.field(field);
            if (field == 0 && !is_good(cell)) is_first_numeric = true, cell = behind_mark(cell);
            const bool is_number = is_good(cell);
            numbers += is_number;
            has_bad_number |= !is_number && opens_with_digit(cell);
            signs.has_figure |= is_number ? has_digit(cell) : opens_with_digit(cell) && cell.find(' ') == cell.npos;
            signs.has_placeholder |= field > 0 && is_placeholder(cell);
        }
    }
    for (const Layout::Vector& vector : layout.vectors) {
        const bool is_vector = vector_length(records.field(vector.field), layout.dialect_of(vector.field, dialect)) > 0;
        if (vector.field == 0 && !is_vector) return Marked::Comment;
        ++cells, numbers += is_vector;
        signs.has_figure |= is_vector;
    }
    if (is_first_numeric) {
        if (opens_too_wide(records, dialect, layout.width)) return Marked::Row;
        const bool is_commented_out = numbers == cells && has_digit(first);
        return row_if(!is_commented_out && layout.width > 1 && is_bad_row(records, dialect, signs));
    }
    if (!cells) return judge_words(records, dialect, is_prose);
    if (is_prose && numbers == cells) return Marked::InDoubt;
    if (numbers * 2 > cells || (has_bad_number && numbers + 1 == cells)) return Marked::Row;
    return row_if(is_bad_row(records, dialect, signs) || (is_labelled && signs.has_figure));
}

std::optional<Problem> check_width(const Records& records, const Layout& layout) {
    const size_t count = records.fields.count;
    if (records.has_stray_quote) return Problem{Fault::StrayQuote, count - 1};
    if (count < layout.width || (count < layout.usual_fields && records.field(count - 1).empty())) {
        return Problem{Fault::ShortRow, std::min(count, layout.width - 1)};
    }
    for (size_t at = layout.width; at < count; ++at) {
        if (at == layout.most_fields || !records.field(at).empty()) return Problem{Fault::LongRow, at};
    }
    return std::nullopt;
}

}  // namespace mm::text
