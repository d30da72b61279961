#include "fit/staging.hpp"

#include <algorithm>

#include "fit/vectors.hpp"

namespace mm::fit {
namespace {

constexpr size_t line_bytes = 64, rows_ahead = 8, most_bytes_ahead = 1024;
constexpr size_t rows_together = 8;  // memory serves several streams faster than one

template <class T>
MM_INLINE double load(const T* at) {
    T stored;
    std::memcpy(&stored, at, sizeof stored);  // a mapped file need not align its data
    return double(stored);
}

// The processor cannot foresee which rows a fold has, nor where a block of columns goes on.
MM_INLINE void prefetch(const void* start, size_t bytes) {
    for (size_t at = 0; at < bytes; at += line_bytes) __builtin_prefetch(static_cast<const char*>(start) + at, 0, 2);
}

// Stages one row. A value that is not finite sets the sign bit of `flags`, as only an exponent of all ones carries into
// it.
template <class T, bool fills_gaps>
MM_INLINE bool stage_row(const T* row, ptrdiff_t stride, size_t width, const double* fills, const double* shifts,
                         double scale, double* __restrict out) {
    constexpr uint64_t exponent = uint64_t{0x7ff} << 52, carry = uint64_t{1} << 52;
    uint64_t flags = 0;
    for (size_t at = 0; at < width; ++at) {
        double value = load(row + ptrdiff_t(at) * stride);
        if constexpr (fills_gaps) {
            const double fill = fills[at];
            value = value == value ? value : fill;
        }
        out[at] = value = (value - shifts[at]) * scale;
        flags |= (bit_cast<uint64_t>(value) & exponent) + carry;
    }
    return !(flags >> 63);
}

template <class T, bool fills_gaps, bool is_dense>
MM_INLINE bool stage_rows(const Shifted& source, const double* fills, const double* scales, double* out, ptrdiff_t out_stride) {
    const size_t bytes_ahead = is_dense ? std::min(source.width * sizeof(T), most_bytes_ahead) : 0;
    for (size_t at = 0; at < source.count; ++at, out += out_stride) {
        prefetch(row_of<T>(source, at + rows_ahead), bytes_ahead);
        if (!stage_row<T, fills_gaps>(row_of<T>(source, at), is_dense ? 1 : source.column_stride,
                                      source.width, fills, source.shifts, scales ? scales[at] : 1, out)) {
            return false;
        }
    }
    return true;
}

template <class T, bool fills_gaps>
auto stager(const Shifted& source) {
    return source.column_stride == 1 ? compiled<stage_rows<T, fills_gaps, true>>() : stage_rows<T, fills_gaps, false>;
}

// Adds the weighted rows from `first` on. Past the last row, that one stands in with no weight.
template <class T>
MM_INLINE void add_weighted(const Shifted& source, size_t first, const double* weights, double* __restrict sums) {
    const T* rows[rows_together];
    double factors[rows_together];
    for (size_t at = 0; at < rows_together; ++at) {
        rows[at] = row_of<T>(source, first + at);
        factors[at] = first + at < source.count ? weights[first + at] : 0;
    }
    for (size_t column = 0; column < source.width; ++column) {
        double sum = sums[column];
#pragma GCC unroll 8
        for (size_t at = 0; at < rows_together; ++at) sum += factors[at] * (load(rows[at] + column) - source.shifts[column]);
        sums[column] = sum;
    }
}

// Like `dot_loop`, it adds in the same order for any width of vector.
template <class T>
MM_INLINE void multiply(const Shifted& source, const double* all_factors, size_t products, double* __restrict out) {
    constexpr size_t lanes = 8;
    const double* shifts = source.shifts;
    const size_t width = source.width, bytes_ahead = std::min(width * sizeof(T), most_bytes_ahead);
    for (size_t at = 0; at < source.count; ++at) {
        prefetch(row_of<T>(source, at + rows_ahead), bytes_ahead);
        const T* row = row_of<T>(source, at);
        for (size_t product = 0; product < products; ++product) {
            const double* factors = all_factors + product * width;
            double sums[lanes] = {}, rest = 0;
            size_t column = 0;
            for (; column + lanes <= width; column += lanes) {
#pragma GCC unroll 1
                for (size_t lane = 0; lane < lanes; ++lane) {
                    sums[lane] += (load(row + column + lane) - shifts[column + lane]) * factors[column + lane];
                }
            }
            for (; column < width; ++column) rest += (load(row + column) - shifts[column]) * factors[column];
            *out++ = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7])) + rest;
        }
    }
}

}  // namespace

bool stage(const Shifted& source, const double* fills, const double* scales, double* out, ptrdiff_t out_stride) {
    return with_element(source.type, [&](auto element) {
        using T = decltype(element);
        return (fills ? stager<T, is_float<T>>(source) : stager<T, false>(source))(source, fills, scales, out, out_stride);
    });
}

bool add_weighted_rows(const Shifted& source, const double* weights, size_t sums, double* out) {
    const auto add_any = with_element(source.type, [](auto element) { return compiled<add_weighted<decltype(element)>>(); });
    for (size_t first = 0; first < source.count; first += rows_together) {
        for (size_t sum = 0; sum < sums; ++sum) add_any(source, first, weights + sum * source.count, out + sum * source.width);
    }
    return std::all_of(out, out + sums * source.width, [](double sum) { return std::isfinite(sum); });
}

bool multiply_rows(const Shifted& source, const double* factors, size_t products, double* out) {
    with_element(source.type, [](auto element) { return compiled<multiply<decltype(element)>>(); })(source, factors, products, out);
    return std::all_of(out, out + products * source.count, [](double product) { return std::isfinite(product); });
}

}  // namespace mm::fit
