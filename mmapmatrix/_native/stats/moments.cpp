#include "stats/moments.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "stats/column_sums.hpp"

namespace mm::stats {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
MM_INLINE double load(const T* at) {
    T value;
    std::memcpy(&value, at, sizeof value);  // a mapped file need not align its data
    return double(value);
}

template <class T>
void add_column(const T* values, size_t rows, size_t stride, ColumnSums& sums, size_t at) {
    const double shift = sums.shift[at];
    double count = sums.count[at], sum = sums.sum[at], squares = sums.squares[at];
    double low = sums.low[at], high = sums.high[at];
    for (size_t row = 0; row < rows; ++row) {
        const double value = load(values + row * stride + at);
        const bool present = value == value;
        const double deviation = present ? value - shift : 0;
        count += present;
        sum += deviation;
        squares += deviation * deviation;
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    sums.count[at] = count, sums.sum[at] = sum, sums.squares[at] = squares;
    sums.low[at] = low, sums.high[at] = high;
}

template <class T>
void add_tile(Tile tile, ColumnSums& sums) {
    for (size_t at = 0; at < tile.columns; ++at) add_column(static_cast<const T*>(tile.values), tile.rows, tile.stride, sums, at);
}

template <class T>
double first_finite(const T* column, size_t rows, size_t stride) {
    for (size_t row = 0; row < rows; ++row) {
        const double value = load(column + row * stride);
        if (std::isfinite(value)) return value;
    }
    return 0;
}

// Starts the sums of a strip. A wide table has few rows at a time, so what is done once a column is worth vectors too.
template <class T>
MM_INLINE void start_strip(const T* values, size_t rows, size_t width, size_t stride, ColumnSums& sums) {
    for (size_t at = 0, stop = std::min(width + spare_columns, strip_columns); at < stop; ++at) {
        sums.shift[at] = sums.count[at] = sums.sum[at] = sums.squares[at] = 0;
        sums.low[at] = infinity, sums.high[at] = -infinity;
    }
    sums.has_met_nan = false;
    uint64_t not_finite = 0;
    for (size_t at = 0; at < (rows ? width : 0); ++at) {
        sums.shift[at] = load(values + at);
        not_finite += !(std::fabs(sums.shift[at]) < infinity);
    }
    for (size_t at = 0; not_finite && at < width; ++at) sums.shift[at] = first_finite(values + at, rows, stride);
}

MM_INLINE void finish_strip(ColumnSums& sums, size_t width, double* table, size_t columns) {
    for (size_t at = 0; at < width; ++at) {
        const double offset = sums.sum[at] / (sums.count[at] < 1 ? 1 : sums.count[at]);
        const double deviations = sums.squares[at] - offset * sums.sum[at];
        sums.shift[at] += offset, sums.squares[at] = deviations < 0 ? 0 : deviations;
    }
    const double* const moments[MomentCount] = {sums.count, sums.shift, sums.squares, sums.low, sums.high};
    for (size_t moment = 0; moment < MomentCount; ++moment) std::copy_n(moments[moment], width, table + moment * columns);
}

template <class T>
void measure(const T* values, AddTile add, size_t rows, size_t columns, double* table) {
    const size_t tile_rows = std::max<size_t>(16, 2048 / std::max<size_t>(columns, 1));
    ColumnSums sums;
    for (size_t first = 0; first < columns; first += strip_columns) {
        const size_t width = std::min(strip_columns, columns - first);
        const size_t last_rows = first + width + spare_columns > columns ? (spare_columns + columns - 1) / columns : 0;
        const size_t safe_rows = rows - std::min(rows, last_rows);  // so that `add` reads nothing past the values
        compiled<start_strip<T>>()(values + first, rows, width, columns, sums);
        for (size_t row = 0; row < safe_rows; row += tile_rows) {
            const size_t to_next = row + tile_rows < safe_rows ? tile_rows * columns : strip_columns - row * columns;
            add({values + row * columns + first, std::min(tile_rows, safe_rows - row), width, columns, ptrdiff_t(to_next)}, sums);
        }
        if (safe_rows < rows) add_tile<T>({values + safe_rows * columns + first, rows - safe_rows, width, columns, 0}, sums);
        compiled<finish_strip>()(sums, width, table + first, columns);
    }
}

// The pairwise update of Chan, Golub and LeVeque (1983). It has no branch, so that the compiler makes vector code of
// it.
MM_INLINE void merge(double* __restrict counts, double* __restrict means, double* __restrict squares, double* __restrict lows,
                     double* __restrict highs, const double* __restrict other, size_t columns) {
    for (size_t at = 0; at < columns; ++at) {
        const double count = counts[at], mean = means[at], square = squares[at], low = lows[at], high = highs[at];
        const double their_count = other[Count * columns + at], their_mean = other[Mean * columns + at];
        const double their_low = other[Minimum * columns + at], their_high = other[Maximum * columns + at];
        const double share = their_count / (count + their_count), gap = their_mean - mean;
        const double more_squares = other[SquaredDeviations * columns + at] + gap * (gap * (count * share));
        const double new_mean = std::fabs(gap) < infinity ? mean + gap * share : mean * (1 - share) + their_mean * share;
        const bool has_more = their_count != 0;
        counts[at] = count + their_count;
        means[at] = has_more ? new_mean : mean, squares[at] = has_more ? square + more_squares : square;
        lows[at] = (has_more & (their_low < low)) ? their_low : low;
        highs[at] = (has_more & (their_high > high)) ? their_high : high;
    }
}

}  // namespace

const MomentKernels moment_kernels_portable = {[](ElementType type) {
    return with_element(type, [](auto element) -> AddTile { return add_tile<decltype(element)>; });
}};

void measure_moments(const void* values, ElementType type, size_t rows, size_t columns, double* table) {
    with_element(type, [&](auto element) {
        measure(static_cast<const decltype(element)*>(values), moment_kernels().adder_of(type), rows, columns, table);
    });
}

void merge_moments(double* table, const double* other, size_t columns) {
    std::vector<double> copy;
    if (other == table) other = (copy = std::vector(other, other + MomentCount * columns)).data();
    auto row = [&](Moment moment) { return table + moment * columns; };
    compiled<merge>()(row(Count), row(Mean), row(SquaredDeviations), row(Minimum), row(Maximum), other, columns);
}

}  // namespace mm::stats
