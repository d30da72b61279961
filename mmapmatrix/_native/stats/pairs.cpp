#include "stats/pairs.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "dispatch.hpp"

namespace mm::stats {
namespace {

constexpr size_t block_columns = 256;  // their sums stay in the first-level cache
constexpr size_t rows_together = 4;    // the sums are loaded and stored once for so many

template <class T>
MM_INLINE T load(const T* at) {
    T stored;
    std::memcpy(&stored, at, sizeof stored);  // a mapped file need not align its data
    return stored;
}

MM_INLINE bool is_finite(double value) { return value - value == 0; }

template <class T>
const T* row_of(const StoredRows& rows, size_t row) {
    return static_cast<const T*>(rows.values) + ptrdiff_t(row) * rows.stride;
}

using BlockSums = double[pair_sums][block_columns];

template <class T, size_t count>
MM_INLINE void add_pair_rows(const T* const* rows, const double* others, size_t width, BlockSums* __restrict block) {
    BlockSums& sums = *block;
    for (size_t at = 0; at < width; ++at) {
        double pairs = 0, xs = 0, xx = 0, ys = 0, yy = 0, xy = 0;
#pragma GCC unroll 4
        for (size_t row = 0; row < count; ++row) {
            const double value = load(rows[row] + at), apart = value - sums[x_anchor][at];
            const double other_apart = others[row] - sums[y_anchor][at];
            const bool counts = is_finite(value);
            const double x = counts ? apart : 0, y = counts ? other_apart : 0;
            pairs += counts ? 1.0 : 0.0, xs += x, xx += x * x, ys += y, yy += y * y, xy += x * y;
        }
        sums[pair_count][at] += pairs, sums[xy_sum][at] += xy;
        sums[x_sum][at] += xs, sums[x_squares][at] += xx;
        sums[y_sum][at] += ys, sums[y_squares][at] += yy;
    }
}

template <class T>
MM_INLINE void add_pair_block(const T* const* rows, const double* others, size_t count, size_t first, size_t width,
                              BlockSums* sums) {
    const T* starts[rows_together];
    size_t row = 0;
    for (; row + rows_together <= count; row += rows_together) {
        for (size_t at = 0; at < rows_together; ++at) starts[at] = rows[row + at] + first;
        add_pair_rows<T, rows_together>(starts, others + row, width, sums);
    }
    for (; row < count; ++row) {
        starts[0] = rows[row] + first;
        add_pair_rows<T, 1>(starts, others + row, width, sums);
    }
}

template <class T>
void add_pairs(const StoredRows& rows, const double* other, double* table) {
    std::vector<const T*> starts(rows.count);
    std::vector<double> others(rows.count);
    size_t count = 0;
    for (size_t row = 0; row < rows.count; ++row) {
        starts[count] = row_of<T>(rows, row), others[count] = other[row];
        count += is_finite(other[row]);
    }
    const auto add_block = compiled<add_pair_block<T>>();
    for (size_t first = 0; first < rows.width; first += block_columns) {
        const size_t width = std::min(block_columns, rows.width - first);
        BlockSums sums;
        for (size_t sum = 0; sum < pair_sums; ++sum) std::copy_n(table + sum * rows.width + first, width, sums[sum]);
        for (size_t at = 0; at < width; ++at) {
            for (size_t row = 0; row < count && !sums[pair_count][at]; ++row) {
                if (const double value = load(starts[row] + first + at); is_finite(value)) {
                    sums[x_anchor][at] = value, sums[y_anchor][at] = others[row];
                    break;
                }
            }
        }
        add_block(starts.data(), others.data(), count, first, width, &sums);
        for (size_t sum = 0; sum < pair_sums; ++sum) std::copy_n(sums[sum], width, table + sum * rows.width + first);
    }
}

// Notes which values of a row are there, and which columns take the row.
template <class T>
MM_INLINE void mark_row(const T* row, size_t width, const uint8_t* takes_present, uint8_t* __restrict marks,
                        uint8_t* __restrict is_taken) {
    for (size_t at = 0; at < width; ++at) {
        const T value = load(row + at);
        marks[at] = value == value;
        is_taken[at] = marks[at] == takes_present[at];
    }
}

template <size_t count>
MM_INLINE void add_taken_rows(const uint32_t* taken, const double* tile, size_t tile_stride, size_t width,
                              double* __restrict sums, double* __restrict squares) {
    const double* rows[count];
    for (size_t row = 0; row < count; ++row) rows[row] = tile + taken[row] * tile_stride;
    for (size_t at = 0; at < width; ++at) {
        double sum = 0, square = 0;
#pragma GCC unroll 4
        for (size_t row = 0; row < count; ++row) sum += rows[row][at], square += rows[row][at] * rows[row][at];
        sums[at] += sum, squares[at] += square;
    }
}

MM_INLINE void add_taken(const uint32_t* taken, size_t count, const double* tile, size_t tile_stride, const uint8_t* marks,
                         size_t width, uint8_t* __restrict tally, double* __restrict counts, double* sums, double* squares) {
    size_t row = 0;
    for (; row + rows_together <= count; row += rows_together) {
        add_taken_rows<rows_together>(taken + row, tile, tile_stride, width, sums, squares);
    }
    for (; row < count; ++row) add_taken_rows<1>(taken + row, tile, tile_stride, width, sums, squares);
    for (size_t first = 0; first < count; first += UINT8_MAX) {
        std::fill_n(tally, width, 0);
        for (row = first; row < std::min<size_t>(first + UINT8_MAX, count); ++row) {
            const uint8_t* own = marks + taken[row] * width;
            for (size_t at = 0; at < width; ++at) tally[at] += own[at];
        }
        for (size_t at = 0; at < width; ++at) counts[at] += tally[at];
    }
}

template <class T>
void add_gaps(const StoredRows& rows, const double* tile, size_t tile_stride, const bool* takes_present, double* sums) {
    const size_t width = rows.width, square = width * width;
    std::vector<uint8_t> marks(rows.count * width), is_taken(width + 8), tally(width);
    std::vector<std::vector<uint32_t>> taken(width);
    const auto mark = compiled<mark_row<T>>();
    for (size_t row = 0; row < rows.count; ++row) {
        mark(row_of<T>(rows, row), width, reinterpret_cast<const uint8_t*>(takes_present), &marks[row * width], is_taken.data());
        for (size_t first = 0; first < width; first += 8) {  // few are taken, so eight are tested at once
            uint64_t eight;
            std::memcpy(&eight, &is_taken[first], sizeof eight);
            for (; eight; eight &= eight - 1) taken[first + __builtin_ctzll(eight) / 8].push_back(uint32_t(row));
        }
    }
    const auto add = compiled<add_taken>();
    for (size_t column = 0; column < width; ++column) {
        double* counts = sums + column * width;
        sums[3 * square + column] += double(taken[column].size());
        add(taken[column].data(), taken[column].size(), tile, tile_stride, marks.data(), width, tally.data(), counts,
            counts + square, counts + 2 * square);
    }
}

}  // namespace

void add_pairs_with(const StoredRows& rows, const double* other, double* table) {
    (rows.is_single ? add_pairs<float> : add_pairs<double>)(rows, other, table);
}

void add_gap_sums(const StoredRows& rows, const double* tile, size_t tile_stride, const bool* takes_present, double* sums) {
    (rows.is_single ? add_gaps<float> : add_gaps<double>)(rows, tile, tile_stride, takes_present, sums);
}

}  // namespace mm::stats
