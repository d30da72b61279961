// Rows to a batch: pick, recode, fill, scale and cast while each row is in the cache.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "element.hpp"
#include "rows/row_table.hpp"

namespace mm::rows {

// How one output is made from stored rows. The steps run in the order of the fields.
struct Recipe {
    ElementType from, to;
    std::vector<size_t> columns;
    // For some of the output's columns, the new value of each code. Other values become NaN.
    std::map<size_t, std::vector<double>> recodings;
    // Empty, or each with a value for every column: NaN becomes `fill`, then (value - shift) * factor.
    std::vector<double> fill, shift, factor;
    // Whether a NaN or an infinity in the output is a misfit.
    bool must_be_finite;
    // Columns of the output that `put_columns` is to fill afterwards, in rising order. They may get any value.
    std::vector<size_t> blanks;
};

struct Output {
    const Recipe* recipe;
    std::byte* data;  // row-major
};

// A value that its output's type cannot hold.
struct Misfit {
    size_t output, row, column;
};

// Fills the outputs. Each of `rows` stands for `run_rows` consecutive ones. Throws std::out_of_range for a row that the
// table lacks.
std::optional<Misfit> gather(const RowTable& table, const int64_t* rows, size_t count, size_t run_rows,
                             const std::vector<Output>& outputs);

// A whole column of values, and the place in the output that a recipe of one column puts them in.
struct GivenColumn {
    const Recipe* recipe;
    const std::byte* values;
    size_t place;
};

// Writes some columns of a row-major output of this `width`, in one pass over it. A misfit's `output` is 0.
std::optional<Misfit> put_columns(const std::vector<GivenColumn>& columns, size_t rows, std::byte* out, size_t width);

}  // namespace mm::rows
