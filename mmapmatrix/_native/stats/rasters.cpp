// Each coordinate of a block of points is turned into bins by itself. So the types of x and y need not be compiled
// in every pairing, and that step is plain enough to become vector code.
#include "stats/rasters.hpp"

#include <algorithm>

#include "dispatch.hpp"

namespace mm::stats {
namespace {

constexpr size_t block = 128;
constexpr size_t prefetch_points = 4 * block;  // the processor's own prefetch stops at the end of each page

template <class T>
MM_INLINE T load(const Series& values, size_t at) {
    T value;
    std::memcpy(&value, values.data + ptrdiff_t(at) * values.stride, sizeof value);  // a file need not align its data
    return value;
}

MM_INLINE void prefetch_after(const Series& values, size_t start) {
    const size_t step = std::max<size_t>(64 / std::max<size_t>(std::abs(values.stride), 1), 1);
    const size_t stop = std::min(start + prefetch_points + block, values.count);
    for (size_t at = start + prefetch_points; at < stop; at += step) __builtin_prefetch(values.data + ptrdiff_t(at) * values.stride);
}

template <class T>
MM_INLINE double distance(T low, T value) {
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
        // By halves, as AVX2 can convert only 32 bits at a time. The top bit is flipped to make each half signed.
        const uint64_t gap = uint64_t(value) - uint64_t(low);
        const auto half = [](uint64_t bits) __attribute__((always_inline)) { return int32_t(uint32_t(bits) ^ 0x80000000) + 0x1p31; };
        return half(gap >> 32) * 0x1p32 + half(gap);
    } else {
        return double(value) - double(low);
    }
}

template <class T>
MM_INLINE void place_block(const Series& series, size_t start, size_t count, const Scale& scale, int32_t* __restrict bins) {
    const Series values = series;
    const T low = static_cast<const T*>(scale.limits)[0], high = static_cast<const T*>(scale.limits)[1];
    const double offset = scale.offset, bins_per_unit = scale.bins_per_unit, last = scale.bins - 1;
    const int32_t missing = scale.bins + further_bins - 1;
    prefetch_after(values, start);
    T packed[block];
#pragma GCC unroll 8
    for (size_t at = 0; at < count; ++at) packed[at] = load<T>(values, start + at);
    // Two loops, because compilers do not vectorize a conversion that follows a comparison of floats.
    double places[block];
    for (size_t at = 0; at < count; ++at) {
        const double place = (distance(low, packed[at]) + offset) * bins_per_unit;
        const double positive = place > 0 ? place : 0;  // NaN too becomes 0
        places[at] = positive < last ? positive : last;
    }
    for (size_t at = 0; at < count; ++at) {
        const int32_t is_from_low = packed[at] >= low, is_up_to_high = packed[at] <= high;
        const int32_t within = -(is_from_low & is_up_to_high);
        bins[at] = (int32_t(places[at]) & within) | ((missing - is_from_low - 2 * is_up_to_high) & ~within);
    }
    if constexpr (std::is_same_v<T, int64_t>) {
        if (scale.has_gaps) {
            for (size_t at = 0; at < count; ++at) bins[at] = packed[at] == INT64_MIN ? missing : bins[at];
        }
    }
    if (const int32_t* table = scale.table) {
        for (size_t at = 0; at < count; ++at) bins[at] = table[bins[at]];
    }
}

auto placing(ElementType type) {
    return with_element(type, [](auto element) { return compiled<place_block<decltype(element)>>(); });
}

// The bins of one block of an axis's values. Without an axis, they are all 0.
class Placer {
public:
    explicit Placer(const Axis* axis) : axis_(axis), place_(axis ? placing(axis->values.type) : nullptr) {}

    void place(size_t start, size_t count) {
        if (axis_) place_(axis_->values, start, count, axis_->scale, bins), count_ = count;
    }

    // Numbers the bins on through the layers, each of which has `size` of them.
    void stack(const Placer& layers, size_t size) {
        for (size_t at = 0; at < layers.count_; ++at) bins[at] += layers.bins[at] * int32_t(size);
    }

    int32_t bins[block] = {};

private:
    const Axis* axis_;
    decltype(placing({})) place_;
    size_t count_ = 0;
};

void widen(Span& span, double value) {
    if (std::isfinite(value)) {
        span.low = std::min(span.low, value), span.high = std::max(span.high, value);
    } else {
        ++(std::isnan(value) ? span.missing : value < 0 ? span.infinite_below : span.infinite_above);
    }
}

}  // namespace

bool find_extent(const Series& values, const void* limits, void* extent) {
    return with_element(values.type, [&](auto element) {
        using T = decltype(element);
        const T least = static_cast<const T*>(limits)[0], most = static_cast<const T*>(limits)[1];
        if (most < least) return false;
        T low = most, high = least;
        bool is_found = false;
        for (size_t start = 0; start < values.count; start += block) {
            prefetch_after(values, start);
            for (size_t at = start, stop = std::min(start + block, values.count); at < stop; ++at) {
                const T value = load<T>(values, at);
                if (__builtin_expect(is_found && value >= low && value <= high, true)) continue;
                if (!(value >= least && value <= most)) continue;
                low = value < low ? value : low, high = value > high ? value : high, is_found = true;
            }
        }
        static_cast<T*>(extent)[0] = low, static_cast<T*>(extent)[1] = high;
        return is_found;
    });
}

void count_points(const Axis& x, const Axis& y, const Axis* hue, size_t height, size_t width, int64_t* counts) {
    Placer columns(&x), rows(&y), layers(hue);
    for (size_t start = 0; start < x.values.count; start += block) {
        const size_t count = std::min(block, x.values.count - start);
        columns.place(start, count), rows.place(start, count), layers.place(start, count);
        rows.stack(layers, height);
        for (size_t at = 0; at < count; ++at) ++counts[rows.bins[at] * width + columns.bins[at]];
    }
}

size_t widen_spans(const Axis& x, const Series& y, const Axis* hue, size_t layer_count, size_t width, Span* spans) {
    return with_element(y.type, [&](auto element) {
        Placer columns(&x), layers(hue);
        const int32_t bins = int32_t(width) - further_bins, counted_layers = int32_t(layer_count);
        size_t within = 0;
        for (size_t start = 0; start < y.count; start += block) {
            const size_t count = std::min(block, y.count - start);
            prefetch_after(y, start);
            columns.place(start, count), layers.place(start, count);
            int32_t in_block = 0;
            for (size_t at = 0; at < count; ++at) in_block += (columns.bins[at] < bins) & (layers.bins[at] < counted_layers);
            within += in_block;
            columns.stack(layers, width);
            for (size_t at = 0; at < count; ++at) {
                const double value = double(load<decltype(element)>(y, start + at));
                Span& span = spans[columns.bins[at]];
                if (__builtin_expect(!(value >= span.low && value <= span.high), false)) widen(span, value);
            }
        }
        return within;
    });
}

void add_to_sums(const Axis& x, const Series& y, const Axis* hue, size_t width, Sums* sums) {
    with_element(y.type, [&](auto element) {
        Placer columns(&x), layers(hue);
        for (size_t start = 0; start < y.count; start += block) {
            const size_t count = std::min(block, y.count - start);
            prefetch_after(y, start);
            columns.place(start, count), layers.place(start, count);
            columns.stack(layers, width);
            for (size_t at = 0; at < count; ++at) {
                const double value = double(load<decltype(element)>(y, start + at));
                if (!std::isfinite(value)) continue;
                Sums& own = sums[columns.bins[at]];
                if (__builtin_expect(own.count == 0, false)) own.first = value;
                const double gap = value - own.first;
                own.count += 1, own.distances += gap, own.squares += gap * gap;
            }
        }
    });
}

}  // namespace mm::stats
