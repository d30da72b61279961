#include "stats/moments.hpp"

#include <algorithm>
#include <limits>

#include "dispatch.hpp"

namespace mm::stats {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Sums of deviations from `shift`, a value of the column itself, so that a large mean cancels nothing.
// One strip of columns at a time keeps them in the first-level cache.
constexpr size_t strip_columns = 256;
struct Sums {
    double shift[strip_columns], count[strip_columns], sum[strip_columns], squares[strip_columns];
    double low[strip_columns], high[strip_columns];
};

template <class T>
double load(const T* at) {
    T value;
    std::memcpy(&value, at, sizeof value);  // a mapped file need not align its data
    return double(value);
}

template <class T>
void add_column(const T* values, size_t rows, size_t stride, Sums& sums, size_t at) {
    const double shift = sums.shift[at];
    double count = sums.count[at], sum = sums.sum[at], squares = sums.squares[at];
    double low = sums.low[at], high = sums.high[at];
    for (size_t row = 0; row < rows; ++row) {
        const double value = load(values + row * stride + at);
        const bool present = value == value;
        const double deviation = present ? value - shift : 0;
        count += present;
        sum += deviation;
        squares += deviation * deviation;
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    sums.count[at] = count, sums.sum[at] = sum, sums.squares[at] = squares;
    sums.low[at] = low, sums.high[at] = high;
}

template <class T>
void add_tile(const T* values, size_t rows, size_t columns, size_t stride, Sums& sums) {
    for (size_t at = 0; at < columns; ++at) add_column(values, rows, stride, sums, at);
}

#if MM_HAS_VECTOR
// The same operations in the same order as add_column, so the results are the same bits.
template <class T>
MM_VECTOR void add_tile_vector(const T* values, size_t rows, size_t columns, size_t stride, Sums& sums) {
    using simd::Counts, simd::Doubles, simd::load, simd::store;
    size_t at = 0;
    for (; at + 4 <= columns; at += 4) {
        const Doubles shift = load<Doubles>(sums.shift + at), one = Doubles{} + 1;
        Doubles count = load<Doubles>(sums.count + at), sum = load<Doubles>(sums.sum + at);
        Doubles squares = load<Doubles>(sums.squares + at);
        Doubles low = load<Doubles>(sums.low + at), high = load<Doubles>(sums.high + at);
        for (size_t row = 0; row < rows; ++row) {
            const Doubles value = simd::load_as_doubles(values + row * stride + at);
            const Counts present = Counts(value == value);
            const Doubles deviation = Doubles(Counts(value - shift) & present);
            count += Doubles(Counts(one) & present);
            sum += deviation;
            squares += deviation * deviation;
            low = simd::lower(value, low);
            high = simd::higher(value, high);
        }
        store(sums.count + at, count), store(sums.sum + at, sum), store(sums.squares + at, squares);
        store(sums.low + at, low), store(sums.high + at, high);
    }
    for (; at < columns; ++at) add_column(values, rows, stride, sums, at);
}
#endif

template <class T>
double first_finite(const T* column, size_t rows, size_t stride) {
    for (size_t row = 0; row < rows; ++row) {
        const double value = load(column + row * stride);
        if (std::isfinite(value)) return value;
    }
    return 0;
}

template <class T>
void measure(const T* values, size_t rows, size_t columns, double* table) {
    auto add = add_tile<T>;
#if MM_HAS_VECTOR
    if (uses_vectors()) add = add_tile_vector<T>;
#endif
    constexpr size_t tile_rows = 16;
    Sums sums;
    for (size_t first = 0; first < columns; first += strip_columns) {
        const size_t width = std::min(strip_columns, columns - first);
        for (size_t at = 0; at < width; ++at) {
            sums.shift[at] = rows ? first_finite(values + first + at, rows, columns) : 0;
            sums.count[at] = sums.sum[at] = sums.squares[at] = 0;
            sums.low[at] = infinity, sums.high[at] = -infinity;
        }
        for (size_t row = 0; row < rows; row += tile_rows) {
            add(values + row * columns + first, std::min(tile_rows, rows - row), width, columns, sums);
        }
        for (size_t at = 0; at < width; ++at) {
            const double offset = sums.sum[at] / std::max(sums.count[at], 1.0);
            const double deviations = sums.squares[at] - offset * sums.sum[at];
            double* out = table + first + at;
            out[Count * columns] = sums.count[at];
            out[Mean * columns] = sums.shift[at] + offset;
            out[SquaredDeviations * columns] = deviations < 0 ? 0 : deviations;
            out[Minimum * columns] = sums.low[at];
            out[Maximum * columns] = sums.high[at];
        }
    }
}

}  // namespace

void measure_moments(const void* values, ElementType type, size_t rows, size_t columns, double* table) {
    with_element(type, [&](auto element) {
        measure(static_cast<const decltype(element)*>(values), rows, columns, table);
    });
}

// The pairwise update of Chan, Golub and LeVeque.
void merge_moments(double* table, const double* other, size_t columns) {
    for (size_t column = 0; column < columns; ++column) {
        auto ours = [&](Moment moment) -> double& { return table[moment * columns + column]; };
        auto theirs = [&](Moment moment) { return other[moment * columns + column]; };
        if (theirs(Count) == 0) continue;
        const double share = theirs(Count) / (ours(Count) + theirs(Count));
        const double gap = theirs(Mean) - ours(Mean);
        ours(SquaredDeviations) += theirs(SquaredDeviations) + gap * (gap * (ours(Count) * share));
        ours(Mean) = std::isfinite(gap) ? ours(Mean) + gap * share
                                        : ours(Mean) * (1 - share) + theirs(Mean) * share;
        ours(Count) += theirs(Count);
        ours(Minimum) = std::min(ours(Minimum), theirs(Minimum));
        ours(Maximum) = std::max(ours(Maximum), theirs(Maximum));
    }
}

}  // namespace mm::stats
