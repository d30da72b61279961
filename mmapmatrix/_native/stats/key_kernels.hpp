// The loops over keys that have vector code.
#pragma once

#include <algorithm>
#include <utility>

#include "stats/pieces.hpp"

namespace mm::stats {

constexpr size_t line_bytes = 64;

// The keys of a few columns, each in a row of its own. The padding keeps those rows in different cache sets.
template <class Key>
struct KeyTile {
    static constexpr size_t columns = line_bytes / sizeof(Key);
    alignas(line_bytes) Key keys[columns][piece_rows + columns];
    Key low[columns], high[columns], any_bits[columns];  // of all a column's keys, with those of NaN
};

template <class Key>
struct KeyKernels {
    // Fills a whole tile from `piece_rows` rows whose cells are next to each other.
    void (*fill_tile)(const char* data, ElementType type, ptrdiff_t row_stride, KeyTile<Key>& tile);

    // Lists the places of the present keys that are in one of some ranges, and gives their number. At those places,
    // `marks` gets the number of the range, counted from 1. Both have room for `piece_rows`.
    size_t (*list_within)(const Piece<Key>& piece, const Key* lows, const Key* highs, size_t ranges, Key* marks, uint32_t* places);
};

using KernelsOfBothKeys = std::pair<KeyKernels<int32_t>, KeyKernels<int64_t>>;
MM_KERNEL_TABLE(KernelsOfBothKeys, kernels_of_both_keys)

template <class Key>
const KeyKernels<Key>& key_kernels() {
    return std::get<KeyKernels<Key>>(kernels_of_both_keys());
}

// Fills the tile from as many rows and columns as `part` has, with any strides.
template <class Key>
void fill_any_tile(const StridedRows& part, KeyTile<Key>& tile);

template <class Key>
MM_INLINE void measure(const Key* keys, size_t count, Key& low, Key& high, Key& any_bits) {
    Key least = std::numeric_limits<Key>::max(), most = std::numeric_limits<Key>::min(), bits = 0;
    for (size_t at = 0; at < count; ++at) least = std::min(least, keys[at]), most = std::max(most, keys[at]), bits |= keys[at];
    low = least, high = most, any_bits = bits;
}

}  // namespace mm::stats
