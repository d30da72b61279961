// The number types that a matrix can hold.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <type_traits>

namespace mm {

template <class To, class From>
inline To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// IEEE binary16, which C++17 lacks.
struct Half {
    uint16_t bits;

    // The nearest Half, with ties to even.
    static Half nearest(double value) {
        const unsigned sign = std::signbit(value) ? 0x8000 : 0;
        const double size = std::fabs(value);
        if (std::isnan(value)) return {uint16_t(sign | 0x7e00)};
        if (size >= 65520) return {uint16_t(sign | 0x7c00)};
        if (size < 0x1p-14) return {uint16_t(sign | unsigned(std::nearbyint(size * 0x1p24)))};
        const uint64_t wide = bit_cast<uint64_t>(size);
        const uint64_t rounded = (wide + (uint64_t{1} << 41) - 1 + ((wide >> 42) & 1)) >> 42;
        return {uint16_t(sign | (rounded - ((1023 - 15) << 10)))};
    }

    operator float() const {
        const uint32_t size = bits & 0x7fff;
        const float value = size >= 0x7c00  ? bit_cast<float>(0x7f800000 | size << 13)
                            : size >= 0x400 ? bit_cast<float>((size + ((127 - 15) << 10)) << 13)
                                            : float(size) * 0x1p-24f;
        return bit_cast<float>(bit_cast<uint32_t>(value) | uint32_t(bits & 0x8000) << 16);
    }
};

template <class T>
constexpr bool is_float = !std::is_integral_v<T>;

// Up to this size, the float type holds every whole number.
template <class T>
constexpr double exact_integer_limit = sizeof(T) == 2 ? 0x1p11 : sizeof(T) == 4 ? 0x1p24 : 0x1p53;

template <class T>
T from_double(double value) {
    if constexpr (std::is_same_v<T, Half>) {
        return Half::nearest(value);
    } else {
        return T(value);
    }
}

#define MM_FOR_EACH_ELEMENT(DO) \
    DO(Half) DO(float) DO(double) DO(int8_t) DO(int16_t) DO(int32_t) DO(int64_t) \
    DO(uint8_t) DO(uint16_t) DO(uint32_t) DO(uint64_t)

// NumPy's description of an element: kind 'f', 'i' or 'u', and its size in bytes.
struct ElementType {
    char kind;
    size_t size;
};

// Calls `visit(T{})` with the C++ type for `type`.
template <class Visit>
auto with_element(ElementType type, Visit&& visit) {
    switch (type.kind * 16 + type.size) {
        case 'f' * 16 + 2: return visit(Half{});
        case 'f' * 16 + 4: return visit(float{});
        case 'f' * 16 + 8: return visit(double{});
        case 'i' * 16 + 1: return visit(int8_t{});
        case 'i' * 16 + 2: return visit(int16_t{});
        case 'i' * 16 + 4: return visit(int32_t{});
        case 'i' * 16 + 8: return visit(int64_t{});
        case 'u' * 16 + 1: return visit(uint8_t{});
        case 'u' * 16 + 2: return visit(uint16_t{});
        case 'u' * 16 + 4: return visit(uint32_t{});
        case 'u' * 16 + 8: return visit(uint64_t{});
    }
    throw std::invalid_argument("unsupported dtype");
}

}  // namespace mm
