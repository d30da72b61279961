#include "stats/pieces.hpp"

#include "stats/key_kernels.hpp"

namespace mm::stats {
namespace {

constexpr size_t most_bytes_ahead = 256 << 10;  // twice this must stay in the second-level cache

// Asks memory for cells before they are needed, a few lines with each piece, so that they come while kernels work.
class Lookahead {
public:
    Lookahead(const StridedRows& values, size_t tile_columns) : values_(values), tile_columns_(tile_columns) {
        const size_t row_bytes = values.columns * values.type.size;
        // Memory is quickest when it is read in order, which needs short rows with little between them.
        in_order_ = values.row_stride > 0 && values.column_stride > 0 && size_t(values.row_stride) <= 2 * row_bytes &&
                    values.row_stride * piece_rows <= most_bytes_ahead && values.column_stride <= values.row_stride;
        lines_ = (values.row_stride * piece_rows / line_bytes + values.columns - 1) / std::max<size_t>(values.columns, 1);
    }

    // Prefetches for the piece of this column that starts at row `top`.
    MM_INLINE void request(size_t top, size_t column) const {
        const ptrdiff_t row_stride = values_.row_stride;
        if (in_order_) return request_lines(ptrdiff_t(top + piece_rows) * row_stride + column * lines_ * line_bytes, line_bytes, lines_);
        // A share of the next tile's rows. Each begins in the line where this tile ends, unless it is the first.
        const size_t place = column % tile_columns_, width = std::min(tile_columns_, values_.columns - (column - place));
        const size_t start = piece_rows * place / width, share = piece_rows * (place + 1) / width - start;
        size_t left = column - place + width;
        if (left == values_.columns) left = 0, top += piece_rows;
        const size_t last = std::min(left + tile_columns_, values_.columns) - 1;
        const ptrdiff_t row = ptrdiff_t(top + start) * row_stride;
        if (!left && last) request_lines(row, row_stride, share);
        request_lines(row + ptrdiff_t(last) * values_.column_stride, row_stride, share);
    }

private:
    MM_INLINE void request_lines(ptrdiff_t offset, ptrdiff_t stride, size_t count) const {
        uintptr_t address = uintptr_t(values_.data) + offset;  // it may be past the end, which does no harm
        for (size_t at = 0; at < count; ++at, address += stride) __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    }

    const StridedRows values_;
    const size_t tile_columns_;
    bool in_order_;
    size_t lines_;  // for each piece, when in order
};

// Sets a piece's `present` keys. `spare` has room for all its keys.
template <class Key>
MM_INLINE void leave_out_missing(Piece<Key>& piece, Key* spare) {
    const Key* keys = piece.keys;
    size_t count = 0;
    for (size_t at = 0, rows = piece.rows; at < rows; ++at) spare[count] = keys[at], count += keys[at] != missing_key<Key>;
    piece.present = spare, piece.count = count;
    measure(spare, count, piece.low, piece.high, piece.any_bits);
}

// Fills the tile with the columns from `left` on, and gives the one that it starts with. That is an earlier one where
// it makes the tile whole, since whole tiles are much quicker.
template <class Key>
size_t fill_from(StridedRows rows, size_t left, KeyTile<Key>& tile) {
    const bool is_whole = rows.rows == piece_rows && rows.columns >= tile.columns && rows.column_stride == ptrdiff_t(rows.type.size);
    if (is_whole) left = std::min(left, rows.columns - tile.columns);
    rows.data += ptrdiff_t(left) * rows.column_stride, rows.columns = std::min(tile.columns, rows.columns - left);
    is_whole ? key_kernels<Key>().fill_tile(rows.data, rows.type, rows.row_stride, tile) : fill_any_tile(rows, tile);
    return left;
}

template <class Key>
void read_as(const StridedRows& values, int64_t first_row, size_t thread, const std::vector<ColumnKernel*>& kernels) {
    KeyTile<Key> tile{};
    alignas(line_bytes) Key spare[piece_rows] = {};
    const Lookahead lookahead(values, tile.columns);
    std::vector<char> is_wanted(values.columns);
    for (size_t column = 0; column < values.columns; ++column) {
        for (const ColumnKernel* kernel : kernels) is_wanted[column] |= kernel->wants(column);
    }
    for (size_t top = 0; top < values.rows; top += piece_rows) {
        StridedRows rows = values;
        rows.data += ptrdiff_t(top) * values.row_stride, rows.rows = std::min(piece_rows, values.rows - top);
        for (size_t left = 0; left < values.columns; left += tile.columns) {
            const size_t right = std::min(left + tile.columns, values.columns);
            if (!std::count(is_wanted.begin() + left, is_wanted.begin() + right, 1)) continue;
            const size_t first_column = fill_from(rows, left, tile);
            for (size_t column = left; column < right; ++column) {
                lookahead.request(top, column);
                if (!is_wanted[column]) continue;
                const size_t at = column - first_column;
                Piece<Key> piece;
                piece.thread = thread, piece.column = column, piece.first_row = first_row + top;
                piece.keys = piece.present = tile.keys[at], piece.rows = piece.count = rows.rows;
                piece.low = tile.low[at], piece.high = tile.high[at], piece.any_bits = tile.any_bits[at];
                if (values.type.kind == 'f' && piece.low == missing_key<Key>) compiled<leave_out_missing<Key>, 64>()(piece, spare);
                for (ColumnKernel* kernel : kernels) kernel->take(piece);
            }
        }
    }
}

}  // namespace

void read_pieces(const StridedRows& values, int64_t first_row, size_t thread, const std::vector<ColumnKernel*>& kernels) {
    with_element(values.type, [&](auto element) { read_as<KeyOf<decltype(element)>>(values, first_row, thread, kernels); });
}

}  // namespace mm::stats
