// Rows are taken a tile at a time, and picked a strip of it at a time. An output that needs no
// arithmetic is copied straight to its place; another goes through two buffers in the first-level cache.
#include "rows/gather.hpp"

#include <algorithm>
#include <limits>

#include "rows/casts.hpp"
#include "rows/copying.hpp"
#include "dispatch.hpp"

namespace mm::rows {
namespace {

constexpr size_t tile_cells = 1024;
constexpr size_t located_rows = 1024;
constexpr size_t strip_rows = 16;  // they stay in the first-level cache while each piece of them is copied
constexpr size_t strips_ahead = 4;  // how early the output of a single column is prefetched
// Random rows wait on memory, so we ask for them early: far enough ahead to keep it busy.
constexpr size_t lookahead_bytes = 16384;
constexpr size_t long_row_bytes = 1024;  // too many lines to ask for at once

// The bits of the exponents in a word of floats of this size.
constexpr uint64_t exponent_bits(size_t size) {
    return size == 2 ? 0x7c007c007c007c00 : size == 4 ? 0x7f8000007f800000 : 0x7ff0000000000000;
}

struct Place {
    const std::byte* row;
    const Layout* odd_layout;  // null where the row is in one piece and in the machine's byte order
};

constexpr std::byte zeros[8] = {};

template <size_t size>
MM_INLINE void put_values(std::byte* to, size_t to_step, const std::byte* from, size_t from_step, size_t count) {
    for (size_t at = 0; at < count; ++at) std::memcpy(to + at * to_step, from + at * from_step, size);
}

MM_INLINE void put_values(std::byte* to, size_t to_step, const std::byte* from, size_t from_step, size_t count,
                          size_t size) {
    if (size == 8) return put_values<8>(to, to_step, from, from_step, count);
    if (size == 4) return put_values<4>(to, to_step, from, from_step, count);
    if (size == 2) return put_values<2>(to, to_step, from, from_step, count);
    put_values<1>(to, to_step, from, from_step, count);
}

// Copies `size` bytes from `offset` in each of a strip of rows, and returns whether a watch notices anything. It is
// called and not inlined, so that the watch stays in a register. On the stack, each chunk would wait for the last.
template <bool is_watched>
MM_INLINE bool copy_strip(std::byte* to, size_t to_step, const Place* places, size_t rows, size_t ahead, size_t offset,
                          size_t size, uint64_t exponents) {
    Watch watch(exponents);
    for (const Place* place = places; place < places + rows; ++place, to += to_step) {
        copy_short(to, place->row + offset, size, place[ahead].row + offset, watch);
    }
    return is_watched && watch.has_noticed();
}

// The work on one output.
class Maker {
public:
    explicit Maker(const Output& output)
        : recipe_(*output.recipe),
          out_(output.data),
          width_(recipe_.columns.size()),
          item_size_(recipe_.from.size),
          widen_(widen_from(recipe_.from)),
          narrow_(narrow_to(recipe_.to, recipe_.must_be_finite)) {
        for (size_t place = 0; place < width_; ++place) {
            if (std::binary_search(recipe_.blanks.begin(), recipe_.blanks.end(), place)) continue;
            const size_t offset = recipe_.columns[place] * item_size_, to = place * item_size_;
            const bool goes_on = !pieces_.empty() && pieces_.back().end == offset &&
                                 pieces_.back().to + (offset - pieces_.back().begin) == to;
            if (!goes_on) pieces_.push_back({offset, offset, to});
            pieces_.back().end += item_size_;
        }
        const ElementType from = recipe_.from, to = recipe_.to;
        const auto is_long = [](ElementType type) { return type.size == 8 && type.kind != 'f'; };
        both_long_ = is_long(from) && is_long(to);
        is_copy_ = recipe_.recodings.empty() && recipe_.fill.empty() && from.size == to.size &&
                   (from.kind == to.kind || both_long_);
        if (is_copy_ && recipe_.must_be_finite && to.kind == 'f') exponents_ = exponent_bits(to.size);
        copy_strip_ = exponents_ ? compiled<copy_strip<true>>() : compiled<copy_strip<false>>();
        const auto is_watched = [](Piece piece) { return piece.end - piece.begin >= sizeof(Chunk); };
        is_all_watched_ = std::all_of(pieces_.begin(), pieces_.end(), is_watched);
    }

    bool is_copy() const { return is_copy_; }
    size_t width() const { return width_; }
    size_t touched_bytes() const { return width_ * item_size_ + (pieces_.size() - !pieces_.empty()) * line_bytes; }

    void reserve(size_t tile_rows) {
        if (!is_copy_) picked_.resize(tile_rows * width_), wide_.resize(tile_rows * width_);
    }

    // Picks a strip of rows, and meanwhile prefetches those `ahead` places further on, which must be there.
    MM_INLINE void pick(const Place* places, size_t rows, size_t ahead, bool has_odd, size_t row, size_t row_in_tile) {
        const size_t row_bytes = width_ * item_size_;
        std::byte* first = is_copy_ ? out_ : reinterpret_cast<std::byte*>(picked_.data());
        first += (is_copy_ ? row : row_in_tile) * row_bytes;
        if (has_odd) {
            for (size_t at = 0; at < rows; ++at) {
                for (const auto [begin, end, to] : pieces_) {
                    ask_for(places[at + ahead].row + begin, std::min(end - begin, long_row_bytes), end - begin);
                }
                pick_one_by_one(places[at], first + at * row_bytes);
            }
            return;
        }
        // A piece at a time, so that little more than the copy is left in the loop over the rows.
        for (const Piece piece : pieces_) {
            const size_t size = piece.end - piece.begin;
            std::byte* to = first + piece.to;
            if (size == 4 || size == 8) {
                __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(to) + strips_ahead * rows * row_bytes), 1);
                for (const Place* place = places; place < places + rows; ++place, to += row_bytes) {
                    __builtin_prefetch(place[ahead].row + piece.begin, 0, 2);
                    const std::byte* from = place->row + piece.begin;
                    size == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, 8);
                }
            } else if (size < sizeof(Chunk)) {
                Watch unused(0);
                for (const Place* place = places; place < places + rows; ++place, to += row_bytes) {
                    ask_ahead(to, place[ahead].row + piece.begin);
                    __builtin_prefetch(place[ahead].row + piece.end - 1, 0, 2);
                    copy_bytes(to, place->row + piece.begin, size, unused);
                }
            } else if (size < long_row_bytes) {
                is_suspect_ |= copy_strip_(to, row_bytes, places, rows, ahead, piece.begin, size, exponents_);
            } else {
                for (const Place* place = places; place < places + rows; ++place, to += row_bytes) {
                    ask_for(place[ahead].row + piece.begin, 2 * line_bytes, size);
                    const std::byte *from = place->row + piece.begin, *next = place[1].row + piece.begin;
                    is_suspect_ |= copy_long_(to, from, size, next, exponents_);
                }
            }
        }
    }

    // Picks a whole tile of consecutive rows, and meanwhile prefetches the rows that lie `ahead` bytes further on.
    MM_INLINE void pick_run(Place first, size_t stride, ptrdiff_t ahead, size_t row, size_t rows) {
        const size_t row_bytes = width_ * item_size_;
        std::byte* to = is_copy_ ? out_ + row * row_bytes : reinterpret_cast<std::byte*>(picked_.data());
        if (first.odd_layout) {
            for (size_t at = 0; at < rows; ++at, first.row += stride) pick_one_by_one(first, to + at * row_bytes);
            return;
        }
        Watch watch(exponents_);
        for (const Piece piece : pieces_) {
            const size_t size = piece.end - piece.begin, asked = std::min(size, long_row_bytes);
            for (size_t at = 0; at < rows; ++at) {
                const std::byte* from = first.row + at * stride + piece.begin;
                for (size_t line = 0; line < asked; line += line_bytes) {
                    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(from) + ahead + line), 0, 2);
                }
                copy_bytes(to + piece.to + at * row_bytes, from, size, watch);
            }
        }
        is_suspect_ |= watch.has_noticed();
    }

    // Takes a tile of one column whose values lie end to end, as the first rows of the output.
    MM_INLINE void pick_column(const std::byte* values, size_t rows) {
        std::memcpy(is_copy_ ? out_ : reinterpret_cast<std::byte*>(picked_.data()), values, rows * item_size_);
        is_suspect_ = true;
    }

    // Returns the first cell of the tile that does not fit, or else the number of its cells.
    MM_INLINE size_t finish(size_t first_row, size_t rows) {
        const size_t cells = rows * width_;
        std::byte* out = out_ + first_row * width_ * recipe_.to.size;
        if (is_copy_) {
            const bool is_searched = exponents_ && (is_suspect_ || !is_all_watched_);
            if (!is_searched && recipe_.from.kind == recipe_.to.kind) return cells;
            clear_blanks(out, rows, item_size_);
            if (is_searched) return first_not_finite(out, cells);
            const auto* values = reinterpret_cast<const int64_t*>(out);
            return std::find_if(values, values + cells, [](int64_t value) { return value < 0; }) - values;
        }
        double* wide = wide_.data();
        widen_(picked_.data(), cells, wide);
        for (const auto& [column, codes] : recipe_.recodings) recode(wide + column, rows, codes);
        if (!recipe_.fill.empty() && width_ == 1) {
            const double fill = recipe_.fill[0], shift = recipe_.shift[0], factor = recipe_.factor[0];
            for (size_t row = 0; row < rows; ++row) wide[row] = adjusted(wide[row], fill, shift, factor);
        } else if (!recipe_.fill.empty()) {
            for (size_t row = 0; row < rows; ++row) adjust(wide + row * width_);
        }
        clear_blanks(reinterpret_cast<std::byte*>(wide), rows, sizeof(double));
        const size_t fitting = narrow_(wide, cells, out);
        if (!both_long_) return fitting;
        const auto was_rounded = [](double value) { return std::fabs(value) >= 0x1p53; };
        return std::find_if(wide, wide + fitting, was_rounded) - wide;
    }

private:
    struct Piece {
        size_t begin, end, to;
    };

    MM_INLINE size_t first_not_finite(const std::byte* out, size_t cells) {
        const Watch watch(exponents_);
        is_suspect_ = false;
        if (!watch.finds(out, cells * item_size_)) return cells;
        size_t cell = 0;
        while (!watch.finds(out + cell * item_size_, item_size_)) ++cell;
        return cell;
    }

    void pick_one_by_one(Place place, std::byte* to) {
        Watch unused(0);
        is_suspect_ = true;
        if (!place.odd_layout) {  // a plain row among odd ones
            for (const Piece piece : pieces_) std::copy(place.row + piece.begin, place.row + piece.end, to + piece.to);
            return;
        }
        for (const size_t column : recipe_.columns) {
            copy_bytes(to, place.row + column * place.odd_layout->column_stride, item_size_, unused);
            if (place.odd_layout->is_swapped) std::reverse(to, to + item_size_);
            to += item_size_;
        }
    }

    void recode(double* value, size_t rows, const std::vector<double>& codes) const {
        for (size_t row = 0; row < rows; ++row, value += width_) {
            const bool is_code = *value >= 0 && *value < codes.size() && *value == size_t(*value);
            *value = is_code ? codes[size_t(*value)] : std::numeric_limits<double>::quiet_NaN();
        }
    }

    MM_INLINE void adjust(double* __restrict row) const {
        const double *fill = recipe_.fill.data(), *shift = recipe_.shift.data(), *factor = recipe_.factor.data();
        for (size_t at = 0; at < width_; ++at) row[at] = adjusted(row[at], fill[at], shift[at], factor[at]);
    }

    MM_INLINE static double adjusted(double value, double fill, double shift, double factor) {
        return ((value == value ? value : fill) - shift) * factor;
    }

    // Zero is never a misfit.
    MM_INLINE void clear_blanks(std::byte* cells, size_t rows, size_t size) const {
        for (const size_t place : recipe_.blanks) {
            put_values(cells + place * size, width_ * size, zeros, 0, rows, size);
        }
    }

    const Recipe& recipe_;
    std::byte* out_;
    size_t width_, item_size_;
    Widen widen_;
    Narrow narrow_;
    decltype(&copy_strip<true>) copy_strip_;
    decltype(&copy_long) copy_long_ = compiled<copy_long, 64>();
    bool both_long_, is_copy_;
    uint64_t exponents_ = 0;  // for the watch over a copy of floats that must be finite
    bool is_all_watched_, is_suspect_ = false;  // a tile is searched unless the watch saw all of it, and saw nothing
    std::vector<Piece> pieces_;  // of a stored row, and where each goes in a picked one, in bytes
    std::vector<uint64_t> picked_;
    std::vector<double> wide_;
};

MM_INLINE void locate(const RowTable& table, const int64_t* rows, size_t count, Place* places) {
    for (size_t at = 0; at < count; ++at) {
        const Segment* segment = table.find(rows[at]);
        if (!segment) throw std::out_of_range("a row is not in the table");
        const Layout* layout = segment->layout;
        const bool is_odd = layout->is_swapped || layout->column_stride != table.item_size();
        places[at] = {segment->data + (rows[at] - segment->first) * layout->row_stride, is_odd ? layout : nullptr};
    }
}

// Gives each maker room for a tile, and returns the number of rows in one.
size_t reserve_tiles(std::vector<Maker>& makers, size_t most_rows) {
    size_t widest = 1;
    for (const Maker& maker : makers) widest = std::max(widest, maker.is_copy() ? 1 : maker.width());
    const size_t tile_rows = std::max<size_t>(tile_cells / widest, 1);
    for (Maker& maker : makers) maker.reserve(std::min(tile_rows, most_rows));
    return tile_rows;
}

MM_INLINE std::optional<Misfit> finish_tile(std::vector<Maker>& makers, size_t first_row, size_t rows) {
    for (size_t output = 0; output < makers.size(); ++output) {
        const size_t width = makers[output].width(), cell = makers[output].finish(first_row, rows);
        if (cell < rows * width) return Misfit{output, first_row + cell / width, cell % width};
    }
    return std::nullopt;
}

// Gathers runs of consecutive rows. Each run is looked up once, and the next is prefetched while one is copied.
MM_INLINE std::optional<Misfit> gather_runs(const RowTable& table, const int64_t* firsts, size_t count,
                                            size_t run_rows, const std::vector<Output>& outputs) {
    std::vector<Maker> makers(outputs.begin(), outputs.end());
    const size_t tile_rows = reserve_tiles(makers, run_rows);
    for (size_t run = 0; run < count; ++run) {
        Place place, next;
        locate(table, firsts + std::min(run + 1, count - 1), 1, &next);
        for (size_t done = 0, rows; done < run_rows; done += rows) {
            const int64_t row = firsts[run] + done;
            locate(table, &row, 1, &place);
            const Segment& segment = *table.find(row);
            const size_t stride = segment.layout->row_stride;
            const ptrdiff_t ahead = uintptr_t(next.row) + done * stride - uintptr_t(place.row);
            rows = std::min({run_rows - done, size_t(segment.stop - row), tile_rows});
            for (Maker& maker : makers) maker.pick_run(place, stride, ahead, run * run_rows + done, rows);
            if (const auto misfit = finish_tile(makers, run * run_rows + done, rows)) return misfit;
        }
    }
    return std::nullopt;
}

MM_INLINE std::optional<Misfit> gather_rows(const RowTable& table, const int64_t* rows, size_t count,
                                            const std::vector<Output>& outputs) {
    std::vector<Maker> makers(outputs.begin(), outputs.end());
    const size_t tile_rows = reserve_tiles(makers, count);
    size_t touched = line_bytes;
    for (const Maker& maker : makers) touched += maker.touched_bytes();
    touched = std::min(touched, line_bytes + table.width() * table.item_size());
    const size_t ahead = std::max<size_t>(lookahead_bytes / touched, 2);

    Place places[located_rows + lookahead_bytes / line_bytes];
    for (size_t done = 0; done < count; done += located_rows) {
        const size_t located = std::min(located_rows, count - done), known = std::min(located + ahead, count - done);
        locate(table, rows + done, known, places);
        std::fill(places + known, places + located + ahead, places[known - 1]);
        const bool has_odd = std::any_of(places, places + located, [](Place place) { return place.odd_layout; });
        for (size_t tile = 0; tile < located; tile += tile_rows) {
            const size_t tile_end = std::min(tile + tile_rows, located);
            for (size_t at = tile; at < tile_end; at += strip_rows) {
                const size_t strip = std::min(strip_rows, tile_end - at);
                for (Maker& maker : makers) maker.pick(places + at, strip, ahead, has_odd, done + at, at - tile);
            }
            if (const auto misfit = finish_tile(makers, done + tile, tile_end - tile)) return misfit;
        }
    }
    return std::nullopt;
}

// A tile is short enough for its lines of the output to stay in the first-level cache from one column to the next.
MM_INLINE std::optional<Misfit> put_tiles(const std::vector<GivenColumn>& columns, size_t rows, std::byte* out,
                                          size_t width) {
    constexpr size_t tile_rows = 128;
    alignas(line_bytes) std::byte made[tile_rows * sizeof(uint64_t)];
    std::vector<Maker> makers;
    for (const GivenColumn& column : columns) makers.emplace_back(Output{column.recipe, made}).reserve(tile_rows);
    for (size_t first = 0; first < rows; first += tile_rows) {
        const size_t count = std::min(tile_rows, rows - first);
        for (size_t at = 0; at < columns.size(); ++at) {
            const auto [recipe, values, place] = columns[at];
            const size_t size = recipe->to.size;
            makers[at].pick_column(values + first * recipe->from.size, count);
            if (const size_t fitting = makers[at].finish(0, count); fitting < count) {
                return Misfit{0, first + fitting, place};
            }
            put_values(out + (first * width + place) * size, width * size, made, size, count, size);
        }
    }
    return std::nullopt;
}

}  // namespace

std::optional<Misfit> put_columns(const std::vector<GivenColumn>& columns, size_t rows, std::byte* out, size_t width) {
    return compiled<put_tiles>()(columns, rows, out, width);
}

std::optional<Misfit> gather(const RowTable& table, const int64_t* rows, size_t count, size_t run_rows,
                             const std::vector<Output>& outputs) {
    if (run_rows > 1) return compiled<gather_runs>()(table, rows, count, run_rows, outputs);
    return compiled<gather_rows>()(table, rows, count, outputs);
}

}  // namespace mm::rows
