#include "text/numbers.hpp"

#include <limits>

#include "text/elements.hpp"

namespace mm::text {
namespace {

using std::string_view;

template <class T>
T missing_value() {
    return from_double<T>(is_float<T> ? std::numeric_limits<double>::quiet_NaN() : 0);
}

template <class T>
Cell parse_or_miss(string_view text, const Dialect& dialect, void* out) {
    const Cell cell = parse_cell(text, dialect, *static_cast<T*>(out));
    if (cell != Cell::Missing || !is_float<T>) return cell;
    *static_cast<T*>(out) = missing_value<T>();
    return Cell::Number;
}

size_t longest_vector(const Layout& layout) {
    size_t longest = 0;
    for (const Layout::Vector& vector : layout.vectors) longest = std::max(longest, vector.length);
    return longest;
}

}  // namespace

Numbers::Numbers(const Dialect& dialect, const Layout& layout, ElementType element_type)
    : type(element_type), reader(type), dialect_(dialect), layout_(layout),
      parse_cell_(with_element(type, [](auto element) { return &parse_or_miss<decltype(element)>; })),
      elements_(longest_vector(layout)), left_(new uint32_t[std::max(layout.width, elements_.capacity) + list_slack]),
      is_rounded_(layout.columns) {
    for (const Layout::Vector& vector : layout.vectors) bracketed_.push_back(inside_brackets(layout.dialect_of(vector.field, dialect)));
}

std::optional<Problem> Numbers::convert(const Records& records, char* row) {
    for (const Layout::Run& run : layout_.runs) {
        const Dialect& dialect = layout_.dialect_of(run.field, dialect_);
        for (size_t at = 0, count = convert_usual(records.text.data(), records.fields, run, dialect, row); at < count; ++at) {
            const size_t field = run.field + left_[at], column = run.column + left_[at];
            if (const auto fault = convert_cell(records.field(field), dialect, column, row)) return Problem{*fault, field};
        }
    }
    for (size_t at = 0; at < layout_.vectors.size(); ++at) {
        if (const auto problem = convert_vector(records, layout_.vectors[at], bracketed_[at], row)) return problem;
    }
    for (size_t field : layout_.category_fields) {
        if (type.kind != 'f' && is_missing_category(records.field(field), layout_.dialect_of(field, dialect_))) {
            return Problem{Fault::Missing, field};
        }
    }
    return std::nullopt;
}

bool Numbers::convert_quietly(string_view text, size_t field, size_t column, char* row) const {
    const Cell cell = parse_cell_(text, layout_.dialect_of(field, dialect_), row + column * type.size);
    return cell == Cell::Number || (cell == Cell::RoundedWhole && is_rounded_[column]);
}

void Numbers::fill_missing(char* row, size_t column, size_t count) const {
    with_element(type, [&](auto element) {
        using T = decltype(element);
        std::fill_n(reinterpret_cast<T*>(row) + column, count, missing_value<T>());
    });
}

std::optional<Problem> Numbers::convert_vector(const Records& records, const Layout::Vector& vector, const Dialect& bracketed,
                                               char* row) {
    const char* text = records.text.data();
    const string_view cell = records.field(vector.field);
    const Dialect& own = layout_.dialect_of(vector.field, dialect_);
    if (is_missing(cell, own)) {
        if (type.kind != 'f') return Problem{Fault::Missing, vector.field};
        for (const Layout::Run& run : vector.runs) fill_missing(row, run.column, run.count);
        return std::nullopt;
    }
    const Dialect& dialect = split_elements(text, cell, own, elements_) ? bracketed : own;
    if (elements_.count != vector.length) {
        return Problem{cell.find(ellipsis) == cell.npos ? Fault::OtherLength : Fault::Abridged, vector.field, std::nullopt, elements_.count};
    }
    for (const Layout::Run& run : vector.runs) {
        for (size_t at = 0, count = convert_usual(text, elements_, run, dialect, row); at < count; ++at) {
            const uint32_t begin = elements_.begins[run.field + left_[at]], end = elements_.ends[run.field + left_[at]];
            const string_view element = bare_element({text + begin, end - begin});
            if (element == ellipsis) return Problem{Fault::Abridged, vector.field};
            if (const auto fault = convert_cell(element, dialect, run.column + left_[at], row)) {
                return Problem{*fault, vector.field, element};
            }
        }
    }
    return std::nullopt;
}

std::optional<Fault> Numbers::convert_cell(string_view text, const Dialect& dialect, size_t column, char* row) {
    switch (parse_cell_(text, dialect, row + column * type.size)) {
        case Cell::Number: break;
        case Cell::RoundedWhole:
            if (!is_rounded_[column]) rounded_columns.push_back(column);
            is_rounded_[column] = true;
            break;
        case Cell::Missing: return Fault::Missing;
        case Cell::NotNumber: return Fault::NotNumber;
        case Cell::OutOfRange: return Fault::OutOfRange;
        case Cell::Fraction: return Fault::Fraction;
    }
    return std::nullopt;
}

// Converts what the kernels can, and lists the other cells in `left_`.
size_t Numbers::convert_usual(const char* text, const Fields& fields, const Layout::Run& run, const Dialect& dialect, char* row) {
    const Cells cells{text, &fields.begins[run.field], &fields.ends[run.field], run.count};
    return reader.read(cells, dialect, row + run.column * type.size, left_.get());
}

}  // namespace mm::text
