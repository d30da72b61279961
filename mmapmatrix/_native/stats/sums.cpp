// Each loop is compiled for several instruction sets. All add in the same order, so they give the same bits.
#include "stats/sums.hpp"

#include <algorithm>

#include "dispatch.hpp"

namespace mm::stats {
namespace {

constexpr size_t prefetch_bytes = 2048;  // the processor's own prefetch stops at the end of each page

template <class T>
MM_INLINE double load(const T* at) {
    T value;
    std::memcpy(&value, at, sizeof value);  // a mapped file need not align its data
    return double(value);
}

template <class T>
MM_INLINE void prefetch(const T* first, size_t count) {
    const char* ahead = reinterpret_cast<const char*>(first) + prefetch_bytes;
    for (size_t at = 0; at < count * sizeof(T); at += 64) __builtin_prefetch(ahead + at);
}

template <class T, bool skips_nan>
MM_INLINE void add_rows(const T* values, size_t rows, size_t columns, double* __restrict sums) {
    auto term = [](const T* at) __attribute__((always_inline)) {
        const double value = load(at);
        return skips_nan && value != value ? 0 : value;
    };
    size_t row = 0;
    for (; row + 4 <= rows; row += 4, values += 4 * columns) {
        if (4 * columns * sizeof(T) <= prefetch_bytes) prefetch(values, 4 * columns);
        for (size_t at = 0; at < columns; ++at) {
            const T* top = values + at;
            sums[at] += (term(top) + term(top + columns)) + (term(top + 2 * columns) + term(top + 3 * columns));
        }
    }
    for (; row < rows; ++row, values += columns) {
        for (size_t at = 0; at < columns; ++at) sums[at] += term(values + at);
    }
}

template <class T>
MM_INLINE void add_all(const T* values, size_t rows, size_t columns, bool skips_nan, double* sums) {
    std::fill_n(sums, columns, 0.0);
    skips_nan ? add_rows<T, true>(values, rows, columns, sums) : add_rows<T, false>(values, rows, columns, sums);
}

// Keeps the better of two values in `best`. `Lanes` is a number or a vector of them.
template <bool is_max, bool skips_nan, class Lanes>
MM_INLINE void beat(void* best, const void* challenger) {
    Lanes held, other;
    std::memcpy(&held, best, sizeof held), std::memcpy(&other, challenger, sizeof other);
    const Lanes winner = (is_max ? other > held : other < held) ? other : held;
    held = (skips_nan ? held != held : other != other) ? other : winner;
    std::memcpy(best, &held, sizeof held);
}

template <class T, bool is_max, bool skips_nan>
MM_INLINE void beat_rows(const T* values, size_t rows, size_t columns, T* best) {
    std::memcpy(best, values, columns * sizeof(T));
    for (size_t row = 0; row < rows; ++row, values += columns) {
        size_t at = 0;
        if constexpr (std::is_arithmetic_v<T>) {  // compilers do not vectorize comparisons that mind NaN
            typedef T Lanes __attribute__((vector_size(32)));
            for (constexpr size_t lanes = 32 / sizeof(T); at + lanes <= columns; at += lanes) {
                prefetch(values + at, 1);
                beat<is_max, skips_nan, Lanes>(best + at, values + at);
            }
        }
        for (; at < columns; ++at) beat<is_max, skips_nan, T>(best + at, values + at);
    }
}

template <class T>
MM_INLINE void beat_all(const T* values, size_t rows, size_t columns, bool is_max, bool skips_nan, T* best) {
    if (skips_nan && is_float<T>) {
        is_max ? beat_rows<T, true, true>(values, rows, columns, best) : beat_rows<T, false, true>(values, rows, columns, best);
    } else {
        is_max ? beat_rows<T, true, false>(values, rows, columns, best) : beat_rows<T, false, false>(values, rows, columns, best);
    }
}

template <class T>
MM_INLINE void multiply(const T* values, size_t rows, size_t columns, const double* weights, double* products) {
    constexpr size_t lanes = 16;
    typedef double Four __attribute__((vector_size(32), aligned(8), may_alias));
    const size_t whole = columns / lanes * lanes, fours = columns / 4 * 4;
    for (size_t row = 0; row < rows; ++row, values += columns) {
        Four parts[4] = {};
        auto add = [&](Four& part, size_t at) __attribute__((always_inline)) {
            const Four wide = {load(values + at), load(values + at + 1), load(values + at + 2), load(values + at + 3)};
            part += wide * *reinterpret_cast<const Four*>(weights + at);
        };
        for (size_t at = 0; at < whole; at += lanes) {
            prefetch(values + at, lanes);
            add(parts[0], at), add(parts[1], at + 4), add(parts[2], at + 8), add(parts[3], at + 12);
        }
        for (size_t at = whole; at < fours; at += 4) add(parts[0], at);
        const Four all = (parts[0] + parts[1]) + (parts[2] + parts[3]);
        double total = (all[0] + all[1]) + (all[2] + all[3]);
        for (size_t at = fours; at < columns; ++at) total += load(values + at) * weights[at];
        products[row] = total;
    }
}

}  // namespace

void sum_columns(const void* values, ElementType type, size_t rows, size_t columns, bool skips_nan, double* sums) {
    with_element(type, [&](auto element) {
        const auto* typed = static_cast<const decltype(element)*>(values);
        compiled<add_all<decltype(element)>>()(typed, rows, columns, skips_nan, sums);
    });
}

void extreme_columns(const void* values, ElementType type, size_t rows, size_t columns, bool is_max, bool skips_nan,
                     void* extremes) {
    with_element(type, [&](auto element) {
        using T = decltype(element);
        const T* typed = static_cast<const T*>(values);
        compiled<beat_all<T>>()(typed, rows, columns, is_max, skips_nan, static_cast<T*>(extremes));
    });
}

void dot_rows(const void* values, ElementType type, size_t rows, size_t columns, const double* weights, double* products) {
    with_element(type, [&](auto element) {
        const auto* typed = static_cast<const decltype(element)*>(values);
        compiled<multiply<decltype(element)>>()(typed, rows, columns, weights, products);
    });
}

}  // namespace mm::stats
