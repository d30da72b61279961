#include "fit/staging.hpp"

#include <algorithm>

#include "dispatch.hpp"

namespace mm::fit {
namespace {

constexpr size_t rows_ahead = 8, most_bytes_ahead = 1024, line_bytes = 64;

// The sign bit of the result is set if a value is not finite: only an exponent of all ones carries into it.
template <class T, bool fills_gaps>
MM_INLINE uint64_t stage_row(const T* row, ptrdiff_t stride, size_t width, const double* fills, const double* shifts,
                             double scale, double* __restrict out) {
    constexpr uint64_t exponent = uint64_t{0x7ff} << 52, carry = uint64_t{1} << 52;
    uint64_t flags = 0;
    for (size_t at = 0; at < width; ++at) {
        T stored;
        std::memcpy(&stored, row + ptrdiff_t(at) * stride, sizeof stored);  // a mapped file need not align its data
        double value = double(stored);
        if constexpr (fills_gaps) {
            const double fill = fills[at];
            value = value == value ? value : fill;
        }
        out[at] = value = (value - shifts[at]) * scale;
        flags |= (bit_cast<uint64_t>(value) & exponent) + carry;
    }
    return flags;
}

template <class T, bool fills_gaps, bool is_dense>
MM_INLINE bool stage_rows(const Staging& job) {
    const T* values = static_cast<const T*>(job.values);
    const size_t bytes_ahead = is_dense ? std::min(job.width * sizeof(T), most_bytes_ahead) : 0;
    for (size_t at = 0; at < job.count; ++at) {
        // The processor cannot foresee which rows a fold has, nor where a block of columns goes on.
        const T* later = values + job.rows[std::min(at + rows_ahead, job.count - 1)] * job.row_stride;
        for (size_t byte = 0; byte < bytes_ahead; byte += line_bytes) {
            __builtin_prefetch(reinterpret_cast<const char*>(later) + byte);
        }
        const uint64_t flags = stage_row<T, fills_gaps>(
            values + job.rows[at] * job.row_stride, is_dense ? 1 : job.column_stride, job.width, job.fills, job.shifts,
            job.scales ? job.scales[at] : 1, job.out + ptrdiff_t(at) * job.out_stride);
        if (flags >> 63) return false;
    }
    return true;
}

template <class T, bool fills_gaps>
bool stage_as(const Staging& job) {
    return job.column_stride == 1 ? compiled<stage_rows<T, fills_gaps, true>>()(job) : stage_rows<T, fills_gaps, false>(job);
}

}  // namespace

bool stage(const Staging& job) {
    return with_element(job.type, [&](auto element) {
        using T = decltype(element);
        return job.fills ? stage_as<T, is_float<T>>(job) : stage_as<T, false>(job);
    });
}

}  // namespace mm::fit
