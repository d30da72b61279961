#include "stats/moments.hpp"

#include <algorithm>
#include <limits>

#include "stats/column_sums.hpp"

namespace mm::stats {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
double load(const T* at) {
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
double first_finite(const T* column, size_t rows, size_t stride) {
    for (size_t row = 0; row < rows; ++row) {
        const double value = load(column + row * stride);
        if (std::isfinite(value)) return value;
    }
    return 0;
}

template <class T>
void measure(const T* values, ElementType type, size_t rows, size_t columns, double* table) {
    const auto add_tile = moment_kernels().add_tile;
    constexpr size_t tile_rows = 16;
    ColumnSums sums;
    for (size_t first = 0; first < columns; first += strip_columns) {
        const size_t width = std::min(strip_columns, columns - first);
        for (size_t at = 0; at < width; ++at) {
            sums.shift[at] = rows ? first_finite(values + first + at, rows, columns) : 0;
            sums.count[at] = sums.sum[at] = sums.squares[at] = 0;
            sums.low[at] = infinity, sums.high[at] = -infinity;
        }
        for (size_t row = 0; row < rows; row += tile_rows) {
            const T* tile = values + row * columns + first;
            const size_t height = std::min(tile_rows, rows - row);
            for (size_t at = add_tile(tile, type, height, width, columns, sums); at < width; ++at) {
                add_column(tile, height, columns, sums, at);
            }
        }
        for (size_t at = 0; at < width; ++at) {
            const double offset = sums.sum[at] / std::max(sums.count[at], 1.0);
            const double deviations = sums.squares[at] - offset * sums.sum[at];
            double* out = table + first + at;
            out[Count * columns] = sums.count[at];
            out[Mean * columns] = sums.shift[at] + offset;
            out[SquaredDeviations * columns] = deviations < 0 ? 0 : deviations;
            out[Minimum * columns] = sums.low[at];
            out[Maximum * columns] = sums.high[at];
        }
    }
}

}  // namespace

const MomentKernels moment_kernels_portable = {[](const void*, ElementType, size_t, size_t, size_t, ColumnSums&) { return size_t{0}; }};

void measure_moments(const void* values, ElementType type, size_t rows, size_t columns, double* table) {
    with_element(type, [&](auto element) {
        measure(static_cast<const decltype(element)*>(values), type, rows, columns, table);
    });
}

// The pairwise update of Chan, Golub and LeVeque.
void merge_moments(double* table, const double* other, size_t columns) {
    for (size_t column = 0; column < columns; ++column) {
        auto ours = [&](Moment moment) -> double& { return table[moment * columns + column]; };
        auto theirs = [&](Moment moment) { return other[moment * columns + column]; };
        if (theirs(Count) == 0) continue;
        const double share = theirs(Count) / (ours(Count) + theirs(Count));
        const double gap = theirs(Mean) - ours(Mean);
        ours(SquaredDeviations) += theirs(SquaredDeviations) + gap * (gap * (ours(Count) * share));
        ours(Mean) = std::isfinite(gap) ? ours(Mean) + gap * share
                                        : ours(Mean) * (1 - share) + theirs(Mean) * share;
        ours(Count) += theirs(Count);
        ours(Minimum) = std::min(ours(Minimum), theirs(Minimum));
        ours(Maximum) = std::max(ours(Maximum), theirs(Maximum));
    }
}

}  // namespace mm::stats
