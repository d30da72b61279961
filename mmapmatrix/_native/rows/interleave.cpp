#include "rows/interleave.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "dispatch.hpp"

namespace mm::rows {
namespace {

// A tile stays in the nearest cache between its cast, which runs down the columns, and its copy into the rows.
constexpr size_t tile_rows = 64, tile_columns = 16;

// The processor cannot follow a hundred columns at once, so the next tile is asked for. It may lie past the end.
MM_INLINE void prefetch(const void* base, size_t offset) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset), 0, 2);
}

template <class From, class To>
MM_INLINE uint8_t cast(const void* column, size_t first, size_t count, To* line) {
    const char* bytes = static_cast<const char*>(column) + first * sizeof(From);
    uint32_t large = 0, rounded = 0;
    for (size_t at = 0; at < count; ++at) {
        From value;
        std::memcpy(&value, bytes + at * sizeof(From), sizeof value);  // Arrow does not promise alignment
        const To result = line[at] = To(value);
        if constexpr (sizeof(From) > sizeof(To) || !is_float<From>) {
            large |= std::fabs(result) >= To(exact_integer_limit<To>);
        }
        if constexpr (sizeof(From) > sizeof(To) && is_float<From>) rounded |= std::fabs(From(result) - value) > 0;
    }
    return (large ? is_large : 0) | (rounded ? is_rounded : 0);
}

// The bytes under a null may be anything, so they must not reach `cast`, which would report them.
template <class From, class To>
uint8_t cast_some(const ColumnToInterleave& column, size_t row, size_t count, To* line) {
    const size_t first = column.first + row;
    if (count == tile_rows) {
        for (size_t at = 0; at < count; at += 64 / sizeof(From)) {
            prefetch(column.values, (first + count + at) * sizeof(From));
        }
    }
    if (!column.validity) return compiled<cast<From, To>>()(column.values, first, count, line);
    From present[tile_rows];
    std::memcpy(present, static_cast<const char*>(column.values) + first * sizeof(From), count * sizeof(From));
    uint16_t nulls[tile_rows];
    size_t null_count = 0;
    for (size_t at = 0; at < count; ++at) {
        nulls[null_count] = uint16_t(at);
        null_count += !(column.validity[(first + at) / 8] >> (first + at) % 8 & 1);
    }
    for (size_t at = 0; at < null_count; ++at) present[nulls[at]] = From{};
    const uint8_t findings = compiled<cast<From, To>>()(present, 0, count, line);
    for (size_t at = 0; at < null_count; ++at) line[nulls[at]] = std::numeric_limits<To>::quiet_NaN();
    return findings;
}

template <class To, size_t columns>
MM_INLINE void copy_across(const To* __restrict tile, size_t count, size_t width, To* __restrict rows) {
    for (size_t row = 0; row < count; ++row) {
        if (columns > 1 && count == tile_rows) prefetch(rows, (row + count) * width * sizeof(To));
        for (size_t at = 0; at < columns; ++at) rows[row * width + at] = tile[at * tile_rows + row];
    }
}

template <class To>
void interleave_as(const ColumnToInterleave* columns, size_t count, size_t rows, size_t width, To* values,
                   uint8_t* findings) {
    std::vector<uint8_t (*)(const ColumnToInterleave&, size_t, size_t, To*)> casts(count);
    for (size_t at = 0; at < count; ++at) {
        casts[at] = with_element(columns[at].type, [](auto from) { return &cast_some<decltype(from), To>; });
    }
    alignas(64) To tile[tile_columns * tile_rows];
    for (size_t row = 0; row < rows; row += tile_rows) {
        const size_t height = std::min(tile_rows, rows - row);
        for (size_t first = 0, taken; first < count; first += taken) {
            size_t adjacent = 1;
            while (adjacent < tile_columns && first + adjacent < count &&
                   columns[first + adjacent].place == columns[first].place + adjacent) {
                ++adjacent;
            }
            taken = adjacent == tile_columns ? tile_columns : adjacent >= 4 ? 4 : 1;
            for (size_t at = first; at < first + taken; ++at) {
                findings[at] |= casts[at](columns[at], row, height, tile + (at - first) * tile_rows);
            }
            const auto copy = taken == tile_columns ? compiled<copy_across<To, tile_columns>>()
                              : taken == 4          ? compiled<copy_across<To, 4>>()
                                                    : compiled<copy_across<To, 1>>();
            copy(tile, height, width, values + row * width + columns[first].place);
        }
    }
}

}  // namespace

void interleave(const ColumnToInterleave* columns, size_t count, size_t rows, size_t width, ElementType type,
                void* values, uint8_t* findings) {
    std::fill_n(findings, count, 0);
    if (type.size == sizeof(float)) {
        interleave_as(columns, count, rows, width, static_cast<float*>(values), findings);
    } else {
        interleave_as(columns, count, rows, width, static_cast<double*>(values), findings);
    }
}

}  // namespace mm::rows
