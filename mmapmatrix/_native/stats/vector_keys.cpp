// Makes and searches keys, a vector at a time.
#include "simd/simd.hpp"
#include "stats/key_kernels.hpp"

namespace mm::stats {
namespace {

using namespace simd;

template <class Key>
struct Vectors {
    static constexpr size_t width = vector_bytes / sizeof(Key);
    using Signed = std::conditional_t<sizeof(Key) == 8, Counts, Integers>;
    using Unsigned = std::conditional_t<sizeof(Key) == 8, Lanes, Words>;
};

// `key_of` for a vector of neighbouring cells.
template <class T, class Key = KeyOf<T>, class Keys = typename Vectors<Key>::Signed>
MM_VECTOR MM_INLINE Keys load_keys(const char* at) {
    typedef BitsOf<T> Cells __attribute__((vector_size(Vectors<Key>::width * sizeof(T))));
    Cells cells;
    std::memcpy(&cells, at, sizeof cells);
    // Bytes are widened in two steps, as GCC would otherwise take them one at a time.
    typedef std::conditional_t<sizeof(T) == 1, int16_t, BitsOf<T>> Wider;
    typedef Wider WiderCells __attribute__((vector_size(Vectors<Key>::width * sizeof(Wider))));
    const Keys bits = __builtin_convertvector(__builtin_convertvector(cells, WiderCells), Keys);
    if constexpr (is_float<T>) {
        const Keys magnitude = bits & Key(std::numeric_limits<BitsOf<T>>::max());
        const Keys keys = bits < 0 ? -magnitude : magnitude;
        return magnitude > infinity_key<T> ? missing_key<Key> : keys;
    } else {
        return std::is_unsigned_v<T> && sizeof(T) == sizeof(Key) ? bits ^ missing_key<Key> : bits;
    }
}

// Transposes a square: its quarters, then the quarters of each of those, and so on.
template <size_t width, size_t block = width / 2>
MM_VECTOR MM_INLINE void transpose(Lanes (&square)[width]) {
#pragma GCC unroll 16
    for (size_t row = 0; row < width; ++row) {
        if (!(row & block)) swap_blocks<block * vector_bytes / width>(square[row], square[row | block]);
    }
    if constexpr (block > 1) transpose<width, block / 2>(square);
}

// Fills a tile with keys. Before the transposition each lane is a column, so measuring all takes three instructions a
// row.
template <class T, class Key = KeyOf<T>>
MM_VECTOR void fill_as(const char* data, ptrdiff_t row_stride, KeyTile<Key>& tile) {
    using Keys = typename Vectors<Key>::Signed;
    constexpr size_t width = Vectors<Key>::width;
    for (size_t left = 0; left < tile.columns; left += width) {
        Keys low = Keys{} + std::numeric_limits<Key>::max(), high = ~low, any_bits{};
        const char* cells = data + left * sizeof(T);
        for (size_t top = 0; top < piece_rows; top += width) {
            Lanes square[width];
#pragma GCC unroll 16
            for (size_t row = 0; row < width; ++row, cells += row_stride) {
                const Keys keys = load_keys<T>(cells);
                low = keys < low ? keys : low, high = keys > high ? keys : high, any_bits |= keys;
                square[row] = Lanes(keys);
            }
            transpose(square);
#pragma GCC unroll 16
            for (size_t column = 0; column < width; ++column) store(&tile.keys[left + column][top], square[column]);
        }
        store(tile.low + left, low), store(tile.high + left, high), store(tile.any_bits + left, any_bits);
    }
}

template <class Key>
void fill_tile(const char* data, ElementType type, ptrdiff_t row_stride, KeyTile<Key>& tile) {
    with_element(type, [&](auto element) {
        using T = decltype(element);
        if constexpr (std::is_same_v<KeyOf<T>, Key>) fill_as<T>(data, row_stride, tile);
    });
}

template <class Key>
MM_VECTOR size_t list_within(const Piece<Key>& piece, const Key* lows, const Key* highs, size_t ranges, Key* marks, uint32_t* places) {
    using Keys = typename Vectors<Key>::Unsigned;
    using Unsigned = std::make_unsigned_t<Key>;
    constexpr size_t width = Vectors<Key>::width, step = 64, together = std::min<size_t>(step / width, 8);
    const Key* keys = piece.present;
    const size_t count = piece.count;
    size_t listed = 0;
    for (size_t first = 0; first < count; first += step) {
        uint64_t bits = 0;
        for (size_t start = first; start < first + step; start += together * width) {
            Keys labels[together] = {}, label{};
            for (size_t range = 0; range < ranges; ++range) {
                const Keys low = Keys{} + Unsigned(lows[range]), span = Keys{} + Unsigned(highs[range]) - low;
                label += 1;
#pragma GCC unroll 8
                for (size_t part = 0; part < together; ++part) {
                    labels[part] = load<Keys>(keys + start + part * width) - low <= span ? label : labels[part];
                }
            }
#pragma GCC unroll 8
            for (size_t part = 0; part < together; ++part) {
                store(marks + start + part * width, labels[part]);
                bits |= uint64_t(nonzero(labels[part])) << (start - first + part * width);
            }
        }
        if (count - first < step) bits &= (uint64_t{1} << (count - first)) - 1;
        listed += write_positions(bits, first, places + listed);
    }
    return listed;
}

}  // namespace

const KernelsOfBothKeys MM_KERNELS(kernels_of_both_keys) = {{fill_tile<int32_t>, list_within<int32_t>},
                                                            {fill_tile<int64_t>, list_within<int64_t>}};

}  // namespace mm::stats
