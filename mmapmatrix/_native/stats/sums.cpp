// Each loop is compiled for several instruction sets. All add in the same order, so they give the same bits.
#include "stats/sums.hpp"

#include <algorithm>
#include <vector>

#include "dispatch.hpp"

namespace mm::stats {
namespace {

constexpr size_t prefetch_bytes = 2048;  // the processor's own prefetch stops at the end of each page
constexpr size_t folded_rows = 32;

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

typedef double Four __attribute__((vector_size(32), aligned(8), may_alias));
constexpr size_t dot_lanes = 16;

// Multiplies along each row. `edges` cuts the terms into runs of consecutive columns.
template <class T>
MM_INLINE void multiply_along(const T* row, size_t rows, size_t width, Weighted terms, const std::vector<size_t>& edges,
                              double* products) {
    for (double* product = products; product < products + rows; ++product, row += width) {
        Four parts[4] = {};
        double rest = 0;
        for (size_t run = 0; run + 1 < edges.size(); ++run) {
            const T* values = row + terms.columns[edges[run]];
            const double* weights = terms.weights + edges[run];
            auto add = [&](Four& part, size_t at) __attribute__((always_inline)) {
                const Four wide = {load(values + at), load(values + at + 1), load(values + at + 2), load(values + at + 3)};
                part += wide * *reinterpret_cast<const Four*>(weights + at);
            };
            size_t at = 0, count = edges[run + 1] - edges[run];
            for (; at + dot_lanes <= count; at += dot_lanes) {
                prefetch(values + at, dot_lanes);
                add(parts[0], at), add(parts[1], at + 4), add(parts[2], at + 8), add(parts[3], at + 12);
            }
            for (; at + 4 <= count; at += 4) add(parts[0], at);
            for (; at < count; ++at) rest += load(values + at) * weights[at];
        }
        const Four all = (parts[0] + parts[1]) + (parts[2] + parts[3]);
        *product = (all[0] + all[1]) + (all[2] + all[3]) + rest;
    }
}

// Multiplies eight rows at a time, a lane for each, which suits short rows and scattered columns.
template <class T>
MM_INLINE void multiply_across(const T* values, size_t rows, size_t width, Weighted terms, double* products) {
    size_t row = 0;
    for (; row + 8 <= rows; row += 8, values += 8 * width) {
        if (8 * width * sizeof(T) <= prefetch_bytes) prefetch(values, 8 * width);
        Four upper = {}, lower = {};
        for (size_t at = 0; at < terms.count; ++at) {
            const T *top = values + terms.columns[at], *half = top + 4 * width;
            upper += Four{load(top), load(top + width), load(top + 2 * width), load(top + 3 * width)} * terms.weights[at];
            lower += Four{load(half), load(half + width), load(half + 2 * width), load(half + 3 * width)} * terms.weights[at];
        }
        *reinterpret_cast<Four*>(products + row) = upper, *reinterpret_cast<Four*>(products + row + 4) = lower;
    }
    for (; row < rows; ++row, values += width) {
        double total = 0;
        for (size_t at = 0; at < terms.count; ++at) total += load(values + terms.columns[at]) * terms.weights[at];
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
        const auto beat_table = compiled<beat_all<T>>();
        if (columns >= folded_rows || rows < 2 * folded_rows) {
            return beat_table(typed, rows, columns, is_max, skips_nan, static_cast<T*>(extremes));
        }
        // Short rows fill no vector, so several count as one. Their extremes then join the rows that are left over.
        const size_t left = rows % folded_rows;
        std::vector<T> few((folded_rows + left) * columns);
        beat_table(typed, rows / folded_rows, folded_rows * columns, is_max, skips_nan, few.data());
        std::memcpy(few.data() + folded_rows * columns, typed + (rows - left) * columns, left * columns * sizeof(T));
        beat_table(few.data(), folded_rows + left, columns, is_max, skips_nan, static_cast<T*>(extremes));
    });
}

void dot_rows(const void* values, ElementType type, size_t rows, size_t width, Weighted terms, double* products) {
    std::vector<size_t> edges = {0};
    for (size_t at = 1; at <= terms.count; ++at) {
        if (at == terms.count || terms.columns[at] != terms.columns[at - 1] + 1) edges.push_back(at);
    }
    with_element(type, [&](auto element) {
        using T = decltype(element);
        const T* typed = static_cast<const T*>(values);
        if (terms.count < dot_lanes * (edges.size() - 1)) compiled<multiply_across<T>>()(typed, rows, width, terms, products);
        else compiled<multiply_along<T>>()(typed, rows, width, terms, edges, products);
    });
}

}  // namespace mm::stats
