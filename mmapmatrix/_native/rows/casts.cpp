#include "rows/casts.hpp"

#include <limits>

#include "dispatch.hpp"

namespace mm::rows {
namespace {

struct BrainFloat {
    uint16_t bits;

    // Rounds by way of float, as torch does.
    static MM_INLINE BrainFloat nearest(double value) {
        const uint32_t bits = bit_cast<uint32_t>(float(value));
        return {uint16_t(value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0)};
    }

    operator float() const { return bit_cast<float>(uint32_t(bits) << 16); }
};

template <class T>
MM_INLINE void widen(const void* values, size_t count, double* wide) {
    for (size_t at = 0; at < count; ++at) wide[at] = double(static_cast<const T*>(values)[at]);
}

// Returns whether the value fits.
template <class T, bool must_be_finite>
MM_INLINE bool narrow_one(double value, T& narrow) {
    if constexpr (is_float<T>) {
        if constexpr (std::is_floating_point_v<T>) {
            narrow = T(value);
        } else {
            narrow = T::nearest(value);
        }
        constexpr double infinity = std::numeric_limits<double>::infinity();
        if constexpr (must_be_finite) return std::fabs(double(narrow)) < infinity;
        return (std::fabs(double(narrow)) != infinity) | (std::fabs(value) == infinity);
    } else {
        using Limits = std::numeric_limits<T>;
        const bool is_inside = value >= double(Limits::min()) && value < double(Limits::max()) + 1;
        narrow = T(is_inside ? value : 0);
        return double(narrow) == value;
    }
}

template <class T, bool must_be_finite>
MM_INLINE size_t narrow(const double* wide, size_t count, void* values) {
    T* out = static_cast<T*>(values);
    uint64_t misfits = 0;
    for (size_t at = 0; at < count; ++at) misfits += !narrow_one<T, must_be_finite>(wide[at], out[at]);
    if (!misfits) return count;
    size_t at = 0;
    while (narrow_one<T, must_be_finite>(wide[at], out[at])) ++at;
    return at;
}

template <bool must_be_finite>
Narrow narrow_for(ElementType type) {
    if (type.kind == 'b' && type.size == sizeof(bool)) return narrow<bool, true>;
    if (type.kind == 'B' && type.size == sizeof(BrainFloat)) return narrow<BrainFloat, must_be_finite>;
    if (type.kind == 'f' && type.size == sizeof(float)) return compiled<narrow<float, must_be_finite>>();
    return with_element(type, [](auto element) -> Narrow {
        return narrow<decltype(element), must_be_finite || !is_float<decltype(element)>>;
    });
}

}  // namespace

Widen widen_from(ElementType type) {
    return with_element(type, [](auto element) -> Widen { return compiled<widen<decltype(element)>>(); });
}

Narrow narrow_to(ElementType type, bool must_be_finite) {
    return must_be_finite ? narrow_for<true>(type) : narrow_for<false>(type);
}

}  // namespace mm::rows
