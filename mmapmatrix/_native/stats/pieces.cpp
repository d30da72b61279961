#include "stats/pieces.hpp"

#include <algorithm>

namespace mm::stats {
namespace {

constexpr size_t line_bytes = 64;

// The bits of a few columns, each in a row of its own. The padding keeps those rows in different cache sets.
template <class T>
struct Tile {
    static constexpr size_t columns = line_bytes / sizeof(KeyOf<T>);
    alignas(line_bytes) KeyOf<T> cells[columns][piece_rows + columns];
};

template <class T>
MM_INLINE KeyOf<T> load_bits(const char* at) {
    BitsOf<T> bits;
    std::memcpy(&bits, at, sizeof bits);  // a mapped file need not align its data
    return KeyOf<T>(bits);
}

// `ahead` leads from each row's cells to those that the next tile will need.
template <class T>
MM_INLINE void transpose(const StridedRows part, ptrdiff_t ahead, Tile<T>& tile) {
    constexpr size_t together = 16 / sizeof(KeyOf<T>);  // rows whose cells are stored with one instruction
    size_t row = 0;
    if (part.row_stride != sizeof(T)) {
        for (; row + together <= part.rows; row += together) {
            const char* top = part.data + ptrdiff_t(row) * part.row_stride;
            for (ptrdiff_t down = 0; down < ptrdiff_t(together); ++down) __builtin_prefetch(top + down * part.row_stride + ahead, 0, 2);
            for (size_t column = 0; column < part.columns; ++column, top += part.column_stride) {
                KeyOf<T> cells[together];
                for (ptrdiff_t down = 0; down < ptrdiff_t(together); ++down) cells[down] = load_bits<T>(top + down * part.row_stride);
                std::memcpy(&tile.cells[column][row], cells, sizeof cells);
            }
        }
    }
    for (size_t column = 0; column < part.columns; ++column) {
        const char* top = part.data + ptrdiff_t(column) * part.column_stride;
        for (size_t at = row; at < part.rows; ++at) tile.cells[column][at] = load_bits<T>(top + ptrdiff_t(at) * part.row_stride);
    }
}

template <class Key>
MM_INLINE void measure(Piece<Key>& piece) {
    Key low = std::numeric_limits<Key>::max(), high = std::numeric_limits<Key>::min(), any_bits = 0;
    for (size_t at = 0; at < piece.count; ++at) {
        const Key key = piece.present[at];
        low = std::min(low, key), high = std::max(high, key), any_bits |= key;
    }
    piece.low = low, piece.high = high, piece.any_bits = any_bits;
}

// Turns `cells` into keys. `spare` has room for as many.
template <class T, class Key>
MM_INLINE void fill(Piece<Key>& piece, Key* cells, Key* spare) {
    const size_t rows = piece.rows;
    for (size_t at = 0; at < rows; ++at) cells[at] = key_of<T>(BitsOf<T>(cells[at]));
    piece.keys = piece.present = cells, piece.count = rows;
    measure(piece);
    if (!is_float<T> || piece.low != missing_key<Key>) return;
    size_t count = 0;
    for (size_t at = 0; at < rows; ++at) spare[count] = cells[at], count += cells[at] != missing_key<Key>;
    piece.present = spare, piece.count = count;
    measure(piece);
}

template <class T>
void read_as(const StridedRows& values, int64_t first_row, size_t thread, const std::vector<ColumnKernel*>& kernels) {
    const auto transpose_tile = compiled<transpose<T>>();
    const auto fill_piece = compiled<fill<T, KeyOf<T>>, 64>();
    Tile<T> tile;
    alignas(line_bytes) KeyOf<T> spare[piece_rows];
    std::vector<char> is_wanted(values.columns);
    for (size_t column = 0; column < values.columns; ++column) {
        for (const ColumnKernel* kernel : kernels) is_wanted[column] |= kernel->wants(column);
    }
    for (size_t top = 0; top < values.rows; top += piece_rows) {
        for (size_t left = 0; left < values.columns; left += tile.columns) {
            StridedRows part = values;
            part.data += ptrdiff_t(top) * values.row_stride + ptrdiff_t(left) * values.column_stride;
            part.rows = std::min(piece_rows, values.rows - top), part.columns = std::min(tile.columns, values.columns - left);
            if (!std::count(&is_wanted[left], &is_wanted[left] + part.columns, 1)) continue;
            const ptrdiff_t to_the_right = ptrdiff_t(2 * tile.columns - 1) * values.column_stride;
            const ptrdiff_t to_the_next_rows = ptrdiff_t(piece_rows) * values.row_stride - ptrdiff_t(left) * values.column_stride;
            transpose_tile(part, left + tile.columns < values.columns ? to_the_right : to_the_next_rows, tile);
            for (size_t at = 0; at < part.columns; ++at) {
                if (!is_wanted[left + at]) continue;
                Piece<KeyOf<T>> piece{};
                piece.thread = thread, piece.column = left + at, piece.first_row = first_row + top, piece.rows = part.rows;
                fill_piece(piece, tile.cells[at], spare);
                for (ColumnKernel* kernel : kernels) kernel->take(piece);
            }
        }
    }
}

}  // namespace

void read_pieces(const StridedRows& values, int64_t first_row, size_t thread, const std::vector<ColumnKernel*>& kernels) {
    with_element(values.type, [&](auto element) { read_as<decltype(element)>(values, first_row, thread, kernels); });
}

}  // namespace mm::stats
