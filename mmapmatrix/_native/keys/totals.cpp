// Each column of a group takes its values in the order of the rows, so all instruction sets give the same bits.
#include "keys/totals.hpp"

#include <algorithm>
#include <limits>

#include "dispatch.hpp"

namespace mm::keys {
namespace {

constexpr size_t block_rows = 128;  // which stay in the first cache while their columns are added, a few at a time

template <class T>
MM_INLINE T load(const char* at) {
    T value;
    std::memcpy(&value, at, sizeof value);  // a mapped file need not align its data
    return value;
}

template <class T, size_t lanes>
struct Lanes {
    typedef T Type __attribute__((vector_size(sizeof(T) * lanes), aligned(1), may_alias));
};

template <class T>
struct Lanes<T, 1> {
    using Type = T;
};

// Adds `lanes` columns of some rows. `totals` and `offsets` start at the first of those columns.
template <Total total, class T, size_t lanes, bool are_adjacent>
MM_INLINE void add_strip(const GroupedRows& rows, const double* weights, const ptrdiff_t* offsets, double* totals) {
    using Doubles = typename Lanes<double, lanes>::Type;
    const size_t count = rows.count, width = rows.width, group_size = field_count(total, true) * width;
    const int64_t* const groups = rows.groups;
    const ptrdiff_t row_bytes = rows.row_bytes;
    ptrdiff_t places[lanes];
    for (size_t lane = 0; lane < lanes; ++lane) places[lane] = are_adjacent ? offsets[0] + lane * sizeof(T) : offsets[lane];
    const char* cells = rows.data;
    for (size_t row = 0; row < count; ++row, cells += row_bytes) {
        if (weights[row] == 0) continue;
        Doubles value, zero = {};
        if constexpr (lanes == 4) {
            value = Doubles{load<T>(cells + places[0]), load<T>(cells + places[1]), load<T>(cells + places[2]), load<T>(cells + places[3])};
        } else if constexpr (lanes == 2) {
            value = Doubles{load<T>(cells + places[0]), load<T>(cells + places[1])};
        } else {
            value = load<T>(cells + places[0]);
        }
        double* const own = totals + groups[row] * group_size;
        Doubles &so_far = *reinterpret_cast<Doubles*>(own), &second = *reinterpret_cast<Doubles*>(own + width);
        const auto is_there = value == value;
        const Doubles weight = is_there ? zero + weights[row] : zero, before = so_far, after = before + weight;
        if constexpr (total == Total::sum) {
            second += is_there ? value * weights[row] : zero;
        } else if constexpr (total == Total::spread) {
            // Welford's update, with weights as in West (1979). The first value becomes the mean exactly.
            const Doubles deviation = is_there ? value - second : zero, share = is_there ? weight / after : zero;
            second += deviation * share;
            *reinterpret_cast<Doubles*>(own + 2 * width) += deviation * (before * share) * deviation;
        } else {
            const Doubles best = before == zero ? value : second;
            second = (total == Total::most ? value > best : value < best) ? value : best;
        }
        so_far = after;
    }
}

template <Total total, class T>
MM_INLINE void add_blocks(const GroupedRows& rows, double* totals) {
    double ones[block_rows];
    std::fill_n(ones, block_rows, 1.0);
    for (size_t first = 0; first < rows.count; first += block_rows) {
        GroupedRows block = rows;
        block.data += ptrdiff_t(first) * rows.row_bytes, block.groups += first, block.count = std::min(block_rows, rows.count - first);
        const double* const weights = rows.weights ? rows.weights + first : ones;
        size_t at = 0;
        for (; at + 4 <= rows.width; at += 4) {
            const ptrdiff_t* const offsets = rows.offsets + at;
            constexpr ptrdiff_t size = sizeof(T);
            if (offsets[1] - offsets[0] == size && offsets[2] - offsets[1] == size && offsets[3] - offsets[2] == size) {
                add_strip<total, T, 4, true>(block, weights, offsets, totals + at);
            } else {
                add_strip<total, T, 4, false>(block, weights, offsets, totals + at);
            }
        }
        if (at + 2 <= rows.width) add_strip<total, T, 2, false>(block, weights, rows.offsets + at, totals + at), at += 2;
        if (at < rows.width) add_strip<total, T, 1, false>(block, weights, rows.offsets + at, totals + at);
    }
}

template <class T>
void add_floats_of(Total total, const GroupedRows& rows, double* totals) {
    switch (total) {
        case Total::sum: return compiled<add_blocks<Total::sum, T>>()(rows, totals);
        case Total::spread: return compiled<add_blocks<Total::spread, T>>()(rows, totals);
        case Total::least: return compiled<add_blocks<Total::least, T>>()(rows, totals);
        case Total::most: return compiled<add_blocks<Total::most, T>>()(rows, totals);
    }
}

template <Total total, class T>
void add_integers_of(const GroupedRows rows, bool has_gaps, int64_t* totals) {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    constexpr T gap = std::is_signed_v<T> ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    constexpr uint64_t low_bits = 0xffffffff;
    const size_t width = rows.width;
    for (size_t row = 0; row < rows.count; ++row) {
        if (rows.weights && rows.weights[row] == 0) continue;
        const char* const cells = rows.data + ptrdiff_t(row) * rows.row_bytes;
        uint64_t* const own = reinterpret_cast<uint64_t*>(totals) + rows.groups[row] * field_count(total, false) * width;
        for (size_t at = 0; at < width; ++at) {
            const Wide value = load<T>(cells + rows.offsets[at]);
            if (has_gaps && value == gap) continue;
            uint64_t& second = own[width + at];
            if constexpr (total == Total::sum) {
                const uint64_t low = second + (value & low_bits);
                second = low & low_bits, own[2 * width + at] += uint64_t(value >> 32) + (low >> 32);
            } else {
                const Wide best = own[at] ? Wide(second) : value;
                second = total == Total::most ? std::max(best, value) : std::min(best, value);
            }
            ++own[at];
        }
    }
}

}  // namespace

void add_floats(Total total, const GroupedRows& rows, double* totals) {
    if (rows.type.kind != 'f' || rows.type.size < 4) throw std::invalid_argument("unsupported dtype");
    rows.type.size == 4 ? add_floats_of<float>(total, rows, totals) : add_floats_of<double>(total, rows, totals);
}

void add_integers(Total total, const GroupedRows& rows, bool has_gaps, int64_t* totals) {
    with_element(rows.type, [&](auto element) {
        using T = decltype(element);
        if constexpr (!is_float<T>) {
            if (total == Total::sum) return add_integers_of<Total::sum, T>(rows, has_gaps, totals);
            if (total == Total::least) return add_integers_of<Total::least, T>(rows, has_gaps, totals);
            if (total == Total::most) return add_integers_of<Total::most, T>(rows, has_gaps, totals);
        }
        throw std::invalid_argument("unsupported dtype");
    });
}

}  // namespace mm::keys
