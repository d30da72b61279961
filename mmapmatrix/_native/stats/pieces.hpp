// The one loop of the kernels that work down columns. It turns rows into short pieces of each column's keys, which
// stay in the first-level cache while any number of kernels look at them.
#pragma once

#include <cstddef>
#include <vector>

#include "dispatch.hpp"
#include "stats/keys.hpp"

namespace mm::stats {

constexpr size_t piece_rows = 256;

template <class Key>
struct Piece {
    size_t thread, column;
    int64_t first_row;
    const Key* keys;  // one for each row
    size_t rows;
    const Key* present;  // the same, less those of NaN; `piece_rows` keys may be read here in any case
    size_t count;
    Key low, high, any_bits;  // of `present`: the extremes, and all of them or-ed together
};

// A kernel that keeps something for each column. Threads may give it pieces at once, each under its own number.
class ColumnKernel {
public:
    ColumnKernel(ElementType type, size_t columns, size_t threads) : type(type), columns(columns), threads(threads) {}
    virtual ~ColumnKernel() = default;
    virtual bool wants(size_t /*column*/) const { return true; }
    virtual void take(const Piece<int32_t>& piece) = 0;
    virtual void take(const Piece<int64_t>& piece) = 0;

    const ElementType type;
    const size_t columns, threads;
};

struct StridedRows {
    const char* data;
    ElementType type;
    size_t rows, columns;
    ptrdiff_t row_stride, column_stride;  // in bytes
};

// Gives each kernel each column's pieces, in order.
void read_pieces(const StridedRows& values, int64_t first_row, size_t thread, const std::vector<ColumnKernel*>& kernels);

}  // namespace mm::stats
