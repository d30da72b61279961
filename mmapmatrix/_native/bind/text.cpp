#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <limits>

#include "bind/texts.hpp"
#include "text/cell.hpp"
#include "text/elements.hpp"
#include "text/fields.hpp"
#include "text/parser.hpp"
#include "text/survey.hpp"
#include "text/totals.hpp"

namespace mm::bind {

using namespace mm::text;

namespace {

using Runs = std::vector<std::tuple<size_t, size_t, size_t>>;

std::string_view checked_text(const Bytes& buffer, size_t size) {
    require(size < (size_t{1} << 31) && size + text_padding <= buffer.shape(0), "the text lacks its padding");
    require(size == 0 || is_line_end(char(buffer.data()[size - 1])), "the text must end with a line end");
    return {reinterpret_cast<const char*>(buffer.data()), size};
}

char checked_character(const std::string& text) {
    require(text.empty() || (text.size() == 1 && !is_digit(text[0]) && !is_line_end(text[0]) && text[0] != '-' &&
                             text[0] != '+'),
            "not a character that a dialect can use");
    return text.empty() ? no_character : text[0];
}

template <class Container>
nb::bytes as_bytes(const Container& items) {
    return nb::bytes(items.empty() ? "" : static_cast<const void*>(items.data()), items.size() * sizeof items[0]);
}

void make_dialect(Dialect* self, const std::string& separator, const std::string& quote, const std::string& decimal,
                  const std::string& thousands, const std::string& comment, bool comment_lines, bool default_missing,
                  std::vector<std::string> missing_texts, std::vector<double> missing_numbers, bool brackets) {
    require(!decimal.empty(), "a dialect needs a decimal point");
    const bool is_long = separator.size() > 1;
    require(!is_long || separator.find_first_of("\r\n" + quote + comment) == separator.npos, "not a usable separator");
    for (const double number : missing_numbers) require(number == number, "NaN is no missing number");
    std::sort(missing_texts.begin(), missing_texts.end());
    std::sort(missing_numbers.begin(), missing_numbers.end());
    new (self) Dialect{is_long ? long_separator_mark : checked_character(separator),
                       checked_character(quote), checked_character(decimal), checked_character(thousands),
                       checked_character(comment), comment_lines, default_missing, std::move(missing_texts),
                       std::move(missing_numbers), is_long ? separator : "", brackets};
}

std::vector<Layout::Run> checked_runs(const Runs& runs, size_t width, size_t columns) {
    std::vector<Layout::Run> checked;
    for (const auto& [field, column, count] : runs) {
        require(count && count <= width && field <= width - count && count <= columns && column <= columns - count,
                "a run is out of range");
        checked.push_back({field, column, count});
    }
    return checked;
}

void make_layout(Layout* self, size_t width, size_t usual_fields, size_t most_fields, size_t columns, const Runs& runs,
                 std::vector<size_t> category_fields, std::vector<size_t> text_fields, std::vector<std::string> header,
                 bool skip_bad_rows, const std::vector<std::tuple<size_t, size_t, Runs>>& vectors,
                 const std::vector<std::pair<size_t, Dialect>>& own_dialects, std::optional<Vector<const Traits>> allowed,
                 const std::vector<std::tuple<size_t, std::string, std::string>>& affixes, bool tallies,
                 std::optional<std::vector<size_t>> needed_categories, bool blank_is_row, bool has_spaced_rows) {
    require(1 <= width && width <= usual_fields && usual_fields <= most_fields && most_fields < (1 << 30),
            "impossible field counts");
    Layout layout{width, usual_fields, most_fields, columns, checked_runs(runs, width, columns), std::move(category_fields),
                  std::move(text_fields), std::move(header), skip_bad_rows, {}, {own_dialects.begin(), own_dialects.end()},
                  std::vector<Traits>(columns), {}, tallies, {}};
    require(!blank_is_row || most_fields == 1, "a blank line is a row only in a table of one field");
    layout.blank_is_row = blank_is_row, layout.has_spaced_rows = has_spaced_rows;
    layout.needed_categories = needed_categories.value_or(layout.category_fields);
    require(!allowed || allowed->size() == columns, "`allowed` has an entry for each column");
    if (allowed) std::copy_n(allowed->data(), columns, layout.allowed.begin());
    for (const auto& [column, prefix, suffix] : affixes) {
        require(column < columns, "an affix's column is out of range");
        layout.affixes.push_back({column, prefix, suffix});
    }
    for (const auto& [field, length, elements] : vectors) {
        require(field < width && length && length < (1 << 30), "a vector is out of range");
        layout.vectors.push_back({field, length, checked_runs(elements, length, columns)});
    }
    for (const auto* fields : {&layout.category_fields, &layout.text_fields, &layout.needed_categories}) {
        for (size_t field : *fields) require(field < width, "a field is out of range");
    }
    new (self) Layout(std::move(layout));
}

ParsedText parse(Bytes buffer, size_t size, const Dialect& dialect, const Layout& layout, AnyTable out,
                  std::optional<size_t> most_rows, bool rows_follow, bool count_only,
                  std::optional<std::tuple<size_t, size_t, size_t>> marks) {
    const std::string_view text = checked_text(buffer, size);
    require(out.shape(1) == layout.columns, "the output has the wrong width");
    Request request{most_rows.value_or(std::numeric_limits<size_t>::max()), rows_follow, count_only};
    if (marks) {
        const auto [least_bytes, least_lines, most_bytes] = *marks;
        require(least_bytes && most_bytes && most_bytes < (size_t{1} << 31), "impossible spacing of marks");
        request.marks = Spacing{least_bytes, least_lines, most_bytes};
    }
    nb::gil_scoped_release unlocked;
    return parse_text(text, dialect, layout, request, out.data(), element_type(out), out.shape(0));
}

void bind_results(nb::module_& module) {
    nb::enum_<Fault>(module, "Fault")
        .value("SHORT_ROW", Fault::ShortRow)
        .value("LONG_ROW", Fault::LongRow)
        .value("STRAY_QUOTE", Fault::StrayQuote)
        .value("NOT_NUMBER", Fault::NotNumber)
        .value("OUT_OF_RANGE", Fault::OutOfRange)
        .value("FRACTION", Fault::Fraction)
        .value("MISSING", Fault::Missing)
        .value("OTHER_LENGTH", Fault::OtherLength)
        .value("ABRIDGED", Fault::Abridged)
        .value("MAY_BE_COMMENT", Fault::MayBeComment);
    nb::class_<BadRow>(module, "BadRow")
        .def_ro("fault", &BadRow::fault)
        .def_ro("line", &BadRow::line)
        .def_ro("start", &BadRow::start)
        .def_ro("field", &BadRow::field)
        .def_ro("field_count", &BadRow::field_count)
        .def_prop_ro("text", [](const BadRow& row) { return as_bytes(row.text); });
    nb::class_<ParsedText>(module, "ParsedText")
        .def_ro("rows", &ParsedText::rows)
        .def_ro("lines", &ParsedText::lines)
        .def_ro("blank_lines", &ParsedText::blank_lines)
        .def_ro("comment_lines", &ParsedText::comment_lines)
        .def_ro("repeated_headers", &ParsedText::repeated_headers)
        .def_ro("pending_rows", &ParsedText::pending_rows)
        .def_ro("pending_line", &ParsedText::pending_line)
        .def_ro("bad_row", &ParsedText::bad_row)
        .def_ro("skipped_rows", &ParsedText::skipped_rows)
        .def_ro("skipped_lines", &ParsedText::skipped_lines)
        .def_prop_ro("traits", [](const ParsedText& block) { return as_bytes(block.traits); })
        .def_ro("censuses", &ParsedText::censuses)
        .def_ro("bad_texts", &ParsedText::bad_texts)
        .def("side_text", [](const ParsedText& block, size_t at) { return view_of<uint8_t>(block.texts.at(at).text); },
             nb::rv_policy::reference_internal)
        .def("side_ends", [](const ParsedText& block, size_t at) { return view_of<int64_t>(block.texts.at(at).ends); },
             nb::rv_policy::reference_internal)
        .def_prop_ro("marks", [](const ParsedText& block) { return as_bytes(block.marks); })
        .def("category_codes", [](const ParsedText& block, size_t at) { return view_of<int32_t>(block.categories.at(at).codes); },
             nb::rv_policy::reference_internal)
        .def("category_values", [](const ParsedText& block, size_t at) { return &block.categories.at(at).values; },
             nb::rv_policy::reference_internal)
        .def("category_line", [](const ParsedText& block, size_t at, size_t code) {
            return block.categories.at(at).first_lines.at(code);
        });
}

}  // namespace

void bind_text(nb::module_& module) {
    module.attr("TEXT_PADDING") = text_padding;
    module.attr("LONGEST_QUOTED_FIELD") = longest_quoted_field;
    nb::class_<Dialect>(module, "Dialect", "An empty separator means runs of spaces; another empty character, none.")
        .def("__init__", &make_dialect, "separator"_a, "quote"_a, "decimal"_a, "thousands"_a, "comment"_a,
             "comment_lines"_a, "default_missing"_a, "missing_texts"_a, "missing_numbers"_a, "brackets"_a = false)
        .def_prop_ro("has_own_missing", [](const Dialect& dialect) { return !dialect.missing_texts.empty(); });
    nb::class_<Layout>(module, "Layout", "Each run is its first field, its first column and its length.\n"
                                         "Each vector is its field, its length and the runs of its elements.")
        .def("__init__", &make_layout, "width"_a, "usual_fields"_a, "most_fields"_a, "columns"_a, "runs"_a,
             "category_fields"_a, "text_fields"_a, "header"_a, "skip_bad_rows"_a,
             "vectors"_a = nb::tuple(), "own_dialects"_a = nb::tuple(), "allowed"_a = nb::none(), "affixes"_a = nb::tuple(),
             "tallies"_a = false, "needed_categories"_a = nb::none(), "blank_is_row"_a = false,
             "has_spaced_rows"_a = false);
    bind_results(module);

    module.def("parse", &parse, "buffer"_a, "size"_a, "dialect"_a, "layout"_a, "out"_a.noconvert(),
               "most_rows"_a.none(), "rows_follow"_a, "count_only"_a, "marks"_a = nb::none(),
               "Parse the whole records in `buffer[:size]` into `out`. TEXT_PADDING bytes must follow them.");
    module.def(
        "whole_records",
        [](Bytes buffer, size_t size, const Dialect& dialect) {
            const std::string_view text = checked_text(buffer, size);
            nb::gil_scoped_release unlocked;
            return whole_records(text, dialect);
        },
        "buffer"_a, "size"_a, "dialect"_a, "How many bytes of these whole lines make whole records.");
    module.def(
        "most_lines",
        [](Bytes buffer, size_t size) {
            const std::string_view text = checked_text(buffer, size);
            nb::gil_scoped_release unlocked;
            size_t count = 0;
            for (char end : {'\n', '\r'}) {
                for (size_t at = 0; (at = text.find(end, at)) != text.npos; ++at) ++count;
            }
            return count;
        },
        "buffer"_a, "size"_a, "No fewer than the lines of the text.");
    module.def(
        "add_columns",
        [](AnyTable values, Vector<double> sums, Vector<double> magnitudes) {
            require(sums.size() == values.shape(1) && magnitudes.size() == sums.size(), "each column needs its two sums");
            nb::gil_scoped_release unlocked;
            add_columns(values.data(), element_type(values), values.shape(0), values.shape(1), sums.data(), magnitudes.data());
        },
        "values"_a.noconvert(), "sums"_a.noconvert(), "magnitudes"_a.noconvert(),
        "Add each column's values and their magnitudes to the sums, row by row, leaving out NaN.");
    module.def(
        "vector_length", [](nb::bytes cell, const Dialect& dialect) { return vector_length({cell.c_str(), cell.size()}, dialect); },
        "cell"_a, "dialect"_a, "How many numbers the cell holds, or 0 if it is no vector.");
    module.def(
        "survey",
        [](Bytes buffer, size_t size, const Dialect& dialect, size_t most_records, size_t most_fields) {
            const std::string_view text = checked_text(buffer, size);
            const Survey found = (nb::gil_scoped_release(), survey(text, dialect, most_records, most_fields));
            return std::pair(as_bytes(found.records), as_bytes(found.cells));
        },
        "buffer"_a, "size"_a, "dialect"_a, "most_records"_a, "most_fields"_a,
        "The records and the cells of a sample, as the arrays of survey.hpp.");
}

}  // namespace mm::bind
