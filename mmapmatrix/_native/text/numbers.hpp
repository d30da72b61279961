// The numbers of a row, from the fields of its record.
#pragma once

#include "text/cells.hpp"
#include "text/census.hpp"
#include "text/fields.hpp"
#include "text/layout.hpp"

namespace mm::text {

class Numbers {
public:
    Numbers(const Dialect& dialect, const Layout& layout, ElementType type);

    // Converts the record that was split last. Returns the leftmost problem of the plain numbers, if they have one.
    std::optional<Problem> convert(const Records& records, char* row);

    // Converts a cell that the kernels have left, and says whether it is good.
    bool convert_left(std::string_view text, size_t field, size_t column, char* row);

    // Counts what the cells of these rows have shown, now that they are sure to be rows, and forgets any others.
    void accept(char* rows, size_t count);

    void fill_missing(char* row, size_t column, size_t count) const;

    // The traits of each column. It is called once, after the last row.
    std::vector<Traits> traits();

    const ElementType type;
    CellReader reader;
    std::map<size_t, Census> censuses;  // of the columns in which a cell has shown more than its value does

private:
    // A cell that has, and whose row may yet be rejected. It stands as missing until its row has been tallied.
    struct Pending {
        char* place;
        size_t column;
        uint64_t value;
        CellNote note;
        std::string_view text;
        const Dialect* dialect;
    };

    std::optional<Problem> convert_vector(const Records& records, const Layout::Vector& vector, const Dialect& bracketed, char* row);
    std::optional<Fault> convert_cell(std::string_view text, const Dialect& dialect, size_t column, char* row);
    size_t convert_usual(const char* text, const Fields& fields, const Layout::Run& run, const Dialect& dialect, char* row);

    const Dialect& dialect_;
    const Layout& layout_;
    Cell (*const read_cell_)(std::string_view text, const Dialect& dialect, Traits allowed, void* out, CellNote& note);
    Fields elements_;
    std::vector<Dialect> bracketed_;  // for each vector
    const std::unique_ptr<uint32_t[]> left_;
    std::vector<bool> has_affix_;
    std::vector<Pending> pending_;
    std::vector<uint32_t> tallies_;  // for several rows' worth of columns, so that a narrow table fills the vectors
};

}  // namespace mm::text
