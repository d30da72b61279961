// Column moments, a vector of columns at a time. Each column sees the same operations in the same order as in
// the portable code, so the results are the same bits.
#include "simd/simd.hpp"
#include "stats/column_sums.hpp"

namespace mm::stats {
namespace {

using namespace simd;

// Adds the columns of one or two vectors from `first`. Unless it `minds_nan`, it gives up where it meets one.
template <class T, int vectors, bool minds_nan>
MM_VECTOR MM_INLINE bool add_vectors(Tile tile, size_t first, ColumnSums& sums) {
    constexpr bool compares_singles = std::is_same_v<T, float> && vectors == 2;
    Doubles shift[vectors], count[vectors], sum[vectors], squares[vectors], low[vectors], high[vectors];
    Singles lowest = Singles{} + HUGE_VALF, highest = -lowest;
    for (size_t part = 0, at = first; part < vectors; ++part, at += lanes) {
        shift[part] = load<Doubles>(sums.shift + at), count[part] = load<Doubles>(sums.count + at);
        sum[part] = load<Doubles>(sums.sum + at), squares[part] = load<Doubles>(sums.squares + at);
        low[part] = load<Doubles>(sums.low + at), high[part] = load<Doubles>(sums.high + at);
    }
    for (size_t row = 0; row < tile.rows; ++row) {
        const T* values = static_cast<const T*>(tile.values) + row * tile.stride + first;
        __builtin_prefetch(values + tile.to_next, 0, 2);
        if constexpr (compares_singles) lowest = lower(load<Singles>(values), lowest), highest = higher(load<Singles>(values), highest);
        for (int part = 0; part < vectors; ++part) {
            const Doubles value = load_as_doubles(values + part * lanes);
            Doubles deviation = value - shift[part];
            if constexpr (minds_nan) {
                deviation = value == value ? deviation : 0;
                count[part] = value == value ? count[part] + 1 : count[part];
            }
            sum[part] += deviation, squares[part] += deviation * deviation;
            if constexpr (!compares_singles) low[part] = lower(value, low[part]), high[part] = higher(value, high[part]);
        }
    }
    if constexpr (is_float<T> && !minds_nan) {
        const Doubles total = sum[0] + sum[vectors - 1];
        if (bits_of(total != total)) return false;
    }
    if constexpr (compares_singles) {
        low[0] = lower(to_doubles<0>(lowest), low[0]), low[1] = lower(to_doubles<1>(lowest), low[1]);
        high[0] = higher(to_doubles<0>(highest), high[0]), high[1] = higher(to_doubles<1>(highest), high[1]);
    }
    for (size_t part = 0, at = first; part < vectors; ++part, at += lanes) {
        store(sums.count + at, minds_nan ? count[part] : count[part] + double(tile.rows));
        store(sums.sum + at, sum[part]), store(sums.squares + at, squares[part]);
        store(sums.low + at, low[part]), store(sums.high + at, high[part]);
    }
    return true;
}

template <class T, int vectors>
MM_VECTOR MM_INLINE void add_columns(Tile tile, size_t first, ColumnSums& sums) {
    if (!sums.has_met_nan && add_vectors<T, vectors, false>(tile, first, sums)) return;
    if constexpr (is_float<T>) sums.has_met_nan = add_vectors<T, vectors, true>(tile, first, sums);
}

template <class T>
MM_VECTOR void add_tile(Tile tile, ColumnSums& sums) {
    size_t first = 0;
    for (; first + lanes < tile.columns; first += 2 * lanes) add_columns<T, 2>(tile, first, sums);
    if (first < tile.columns) add_columns<T, 1>(tile, first, sums);
}

AddTile adder_of(ElementType type) {
    return with_element(type, [](auto element) -> AddTile { return add_tile<decltype(element)>; });
}

}  // namespace

const MomentKernels MM_KERNELS(moment_kernels) = {adder_of};

}  // namespace mm::stats
