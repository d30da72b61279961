#include "stats/key_kernels.hpp"

namespace mm::stats {
namespace {

template <class T>
MM_INLINE KeyOf<T> load_bits(const char* at) {
    BitsOf<T> bits;
    std::memcpy(&bits, at, sizeof bits);  // a mapped file need not align its data
    return KeyOf<T>(bits);
}

template <class T>
MM_INLINE void fill_as(const StridedRows part, KeyTile<KeyOf<T>>& tile) {
    constexpr size_t together = 16 / sizeof(KeyOf<T>);  // rows whose cells are stored with one instruction
    size_t row = 0;
    if (part.row_stride != sizeof(T)) {
        for (; row + together <= part.rows; row += together) {
            const char* top = part.data + ptrdiff_t(row) * part.row_stride;
            for (size_t column = 0; column < part.columns; ++column, top += part.column_stride) {
                KeyOf<T> cells[together];
                for (ptrdiff_t down = 0; down < ptrdiff_t(together); ++down) cells[down] = load_bits<T>(top + down * part.row_stride);
                std::memcpy(&tile.keys[column][row], cells, sizeof cells);
            }
        }
    }
    for (size_t column = 0; column < part.columns; ++column) {
        const char* top = part.data + ptrdiff_t(column) * part.column_stride;
        KeyOf<T>* keys = tile.keys[column];
        for (size_t at = row; at < part.rows; ++at) keys[at] = load_bits<T>(top + ptrdiff_t(at) * part.row_stride);
        for (size_t at = 0; at < part.rows; ++at) keys[at] = key_of<T>(BitsOf<T>(keys[at]));
        measure(keys, part.rows, tile.low[column], tile.high[column], tile.any_bits[column]);
    }
}

template <class Key>
void fill_tile(const char* data, ElementType type, ptrdiff_t row_stride, KeyTile<Key>& tile) {
    fill_any_tile({data, type, piece_rows, tile.columns, row_stride, ptrdiff_t(type.size)}, tile);
}

template <class Key>
size_t list_within(const Piece<Key>& piece, const Key* lows, const Key* highs, size_t ranges, Key* __restrict marks, uint32_t* places) {
    const Key* keys = piece.present;
    const size_t count = piece.count;
    std::fill_n(marks, count, 0);
    for (size_t number = 0; number < ranges; ++number) {
        const Key low = lows[number], high = highs[number], label = Key(number + 1);
        for (size_t at = 0; at < count; ++at) marks[at] |= ((keys[at] >= low) & (keys[at] <= high)) ? label : 0;
    }
    size_t listed = 0;
    for (size_t at = 0; at < count; ++at) places[listed] = uint32_t(at), listed += marks[at] != 0;
    return listed;
}

}  // namespace

template <class Key>
void fill_any_tile(const StridedRows& part, KeyTile<Key>& tile) {
    with_element(part.type, [&](auto element) {
        using T = decltype(element);
        if constexpr (std::is_same_v<KeyOf<T>, Key>) compiled<fill_as<T>, 64>()(part, tile);
    });
}
template void fill_any_tile(const StridedRows&, KeyTile<int32_t>&);
template void fill_any_tile(const StridedRows&, KeyTile<int64_t>&);

const KernelsOfBothKeys kernels_of_both_keys_portable = {{fill_tile<int32_t>, list_within<int32_t>},
                                                         {fill_tile<int64_t>, list_within<int64_t>}};

}  // namespace mm::stats
