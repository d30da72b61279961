// Each column of a group takes its values in the order of the rows, so all instruction sets give the same bits.
#include "keys/totals.hpp"

#include <algorithm>
#include <limits>

#include "dispatch.hpp"

namespace mm::keys {
namespace {

constexpr size_t block_rows = 64;  // which stay in the first cache while their columns are added, a few at a time
constexpr ptrdiff_t prefetch_rows = 128;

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
template <Total total, class T, bool is_weighted, size_t lanes, bool are_adjacent>
MM_INLINE void add_strip(const GroupedRows& rows, const ptrdiff_t* offsets, double* totals) {
    using Doubles = typename Lanes<double, lanes>::Type;
    const size_t count = rows.count, width = rows.width, group_size = field_count(total, true) * width;
    const int64_t* const groups = rows.groups;
    const double* const weights = rows.weights;
    // A short row has been fetched along with its key.
    const ptrdiff_t row_bytes = rows.row_bytes, ahead = offsets[0] + (row_bytes > 64 ? block_rows * row_bytes : 0);
    ptrdiff_t places[lanes];
    for (size_t lane = 0; lane < lanes; ++lane) places[lane] = are_adjacent ? offsets[0] + lane * sizeof(T) : offsets[lane];
    const char* cells = rows.data;
    for (size_t row = 0; row < count; ++row, cells += row_bytes) {
        if constexpr (lanes == 4) __builtin_prefetch(cells + ahead);
        const double own_weight = is_weighted ? weights[row] : 1;
        if (own_weight == 0) continue;
        Doubles value, zero = {};
        if constexpr (lanes == 4) {
            value = Doubles{load<T>(cells + places[0]), load<T>(cells + places[1]), load<T>(cells + places[2]), load<T>(cells + places[3])};
        } else if constexpr (lanes == 2) {
            value = Doubles{load<T>(cells + places[0]), load<T>(cells + places[1])};
        } else {
            value = load<T>(cells + places[0]);
        }
        double* const own = totals + groups[row] * group_size;
        Doubles& so_far = *reinterpret_cast<Doubles*>(own);
        if constexpr (total == Total::bare_sum) {
            so_far += value;
            continue;
        }
        Doubles& second = *reinterpret_cast<Doubles*>(own + width);
        const auto is_there = value == value;
        const Doubles weight = is_there ? zero + own_weight : zero, before = so_far, after = before + weight;
        if constexpr (total == Total::sum) {
            second += is_there ? value * own_weight : zero;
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

GroupedRows block_of(GroupedRows rows, size_t first, const int64_t* groups) {
    rows.data += ptrdiff_t(first) * rows.row_bytes, rows.count = std::min(block_rows, rows.count - first), rows.groups = groups;
    if (rows.weights) rows.weights += first;
    return rows;
}

template <Total total, class T, bool is_weighted>
MM_INLINE void add_strips(const GroupedRows& rows, double* totals) {
    size_t at = 0;
    for (; at + 4 <= rows.width; at += 4) {
        const ptrdiff_t* const offsets = rows.offsets + at;
        constexpr ptrdiff_t size = sizeof(T);
        if (offsets[1] - offsets[0] == size && offsets[2] - offsets[1] == size && offsets[3] - offsets[2] == size) {
            add_strip<total, T, is_weighted, 4, true>(rows, offsets, totals + at);
        } else {
            add_strip<total, T, is_weighted, 4, false>(rows, offsets, totals + at);
        }
    }
    if (at + 2 <= rows.width) add_strip<total, T, is_weighted, 2, false>(rows, rows.offsets + at, totals + at), at += 2;
    if (at < rows.width) add_strip<total, T, is_weighted, 1, false>(rows, rows.offsets + at, totals + at);
}

template <Total total, class T>
MM_INLINE void add_floats(const GroupedRows& rows, double* totals) {
    if (total != Total::bare_sum && rows.weights) add_strips<total, T, true>(rows, totals);
    else add_strips<total, T, false>(rows, totals);
}

template <Total total, class T>
void add_integers(const GroupedRows rows, int64_t* totals) {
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
            if (rows.has_gaps && value == gap) continue;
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

template <Total total>
void add_block_as(const GroupedRows& rows, void* totals) {
    with_element(rows.type, [&](auto element) {
        using T = decltype(element);
        if constexpr (std::is_floating_point_v<T>) compiled<add_floats<total, T>>()(rows, static_cast<double*>(totals));
        else if constexpr (!is_float<T> && total != Total::spread && total != Total::bare_sum) add_integers<total, T>(rows, static_cast<int64_t*>(totals));
        else throw std::invalid_argument("unsupported dtype");
    });
}

void add_block(Total total, const GroupedRows& rows, void* totals) {
    switch (total) {
        case Total::sum: return add_block_as<Total::sum>(rows, totals);
        case Total::spread: return add_block_as<Total::spread>(rows, totals);
        case Total::least: return add_block_as<Total::least>(rows, totals);
        case Total::most: return add_block_as<Total::most>(rows, totals);
        case Total::bare_sum: return add_block_as<Total::bare_sum>(rows, totals);
    }
}

template <class T>
bool number_directly(const DirectKeys keys, size_t first, size_t count, int64_t* groups) {
    const int64_t last = keys.group_count - 1;
    const char* at = keys.data + ptrdiff_t(first) * keys.row_bytes;
    for (size_t row = 0; row < count; ++row, at += keys.row_bytes) {
        __builtin_prefetch(at + prefetch_rows * keys.row_bytes);
        const auto key = std::conditional_t<sizeof(T) <= 4 && is_float<T>, float, double>(load<T>(at));
        int64_t group = last;
        if (std::fabs(key) < 0x1p32f) {
            const int64_t whole = int64_t(key);
            group = whole - keys.lowest;
            if (decltype(key)(whole) != key || uint64_t(group) >= uint64_t(last)) return false;
        } else if (key == key) {
            return false;
        }
        groups[row] = group, ++keys.sizes[group];
    }
    return true;
}

}  // namespace

void add_rows(Total total, const GroupedRows& rows, void* totals) {
    for (size_t first = 0; first < rows.count; first += block_rows) add_block(total, block_of(rows, first, rows.groups + first), totals);
}

bool add_rows_by_key(Total total, GroupedRows rows, const DirectKeys& keys, void* totals) {
    const auto number = with_element(keys.type, [](auto element) { return &number_directly<decltype(element)>; });
    int64_t groups[block_rows];
    for (size_t first = 0; first < rows.count; first += block_rows) {
        const GroupedRows block = block_of(rows, first, groups);
        if (!number(keys, first, block.count, groups)) return false;
        add_block(total, block, totals);
    }
    return true;
}

}  // namespace mm::keys
