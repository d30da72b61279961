// The numbers of a row, from the fields of its record.
#pragma once

#include "text/cell.hpp"
#include "text/cells.hpp"
#include "text/fields.hpp"
#include "text/layout.hpp"

namespace mm::text {

class Numbers {
public:
    Numbers(const Dialect& dialect, const Layout& layout, ElementType type);

    // Converts the record that was split last. Returns the leftmost problem of the plain numbers, if they have one.
    std::optional<Problem> convert(const Records& records, char* row);

    // Says whether the cell is good, and tells nothing new of its column.
    bool convert_quietly(std::string_view text, size_t field, size_t column, char* row) const;

    void fill_missing(char* row, size_t column, size_t count) const;

    const ElementType type;
    CellReader reader;
    std::vector<size_t> rounded_columns;

private:
    std::optional<Problem> convert_vector(const Records& records, const Layout::Vector& vector, const Dialect& bracketed, char* row);
    std::optional<Fault> convert_cell(std::string_view text, const Dialect& dialect, size_t column, char* row);
    size_t convert_usual(const char* text, const Fields& fields, const Layout::Run& run, const Dialect& dialect, char* row);

    const Dialect& dialect_;
    const Layout& layout_;
    Cell (*const parse_cell_)(std::string_view text, const Dialect& dialect, void* out);  // a missing float becomes NaN
    Fields elements_;
    std::vector<Dialect> bracketed_;  // for each vector
    const std::unique_ptr<uint32_t[]> left_;
    std::vector<bool> is_rounded_;
};

}  // namespace mm::text
