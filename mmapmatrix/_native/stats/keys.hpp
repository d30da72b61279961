// Keys: signed integers that compare as the values do, so that one kernel serves every element type.
#pragma once

#include <limits>

#include "element.hpp"

namespace mm::stats {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

// The key of NaN. In a matrix of integers it is a number like any other.
template <class Key>
constexpr Key missing_key = std::numeric_limits<Key>::min();

// An integer with the size of T, in which its bits are moved about.
template <class T>
using BitsOf = std::conditional_t<!is_float<T>, T, std::conditional_t<sizeof(T) == 2, int16_t, KeyOf<T>>>;

template <class T>
constexpr KeyOf<T> infinity_key = KeyOf<T>(sizeof(T) == 2 ? 0x7c00 : sizeof(T) == 4 ? 0x7f800000 : 0x7ff0000000000000);

// A float's key is its magnitude's bits with its sign. So both zeros are 0, and round numbers keep their low zero bits.
template <class T>
inline KeyOf<T> key_of(BitsOf<T> bits) {
    using Key = KeyOf<T>;
    if constexpr (is_float<T>) {
        const Key magnitude = bits & std::numeric_limits<BitsOf<T>>::max();
        const Key key = bits < 0 ? -magnitude : magnitude;
        return magnitude > infinity_key<T> ? missing_key<Key> : key;
    } else {
        return std::is_unsigned_v<T> && sizeof(T) == sizeof(Key) ? Key(bits) ^ missing_key<Key> : Key(bits);
    }
}

template <class T>
inline BitsOf<T> bits_of(KeyOf<T> key) {
    using Bits = BitsOf<T>;
    if constexpr (is_float<T>) {
        if (key == missing_key<KeyOf<T>>) return std::numeric_limits<Bits>::max();
        return key < 0 ? Bits(-key) | std::numeric_limits<Bits>::min() : Bits(key);
    } else {
        return Bits(key_of<T>(Bits(key)));  // which is its own inverse
    }
}

// The keys from `low` to `high`, with both ends.
struct KeyRange {
    int64_t low = std::numeric_limits<int64_t>::max(), high = std::numeric_limits<int64_t>::min();

    bool is_empty() const { return low > high; }
    uint64_t span() const { return uint64_t(high) - uint64_t(low); }
    void include(KeyRange other) { low = other.low < low ? other.low : low, high = other.high > high ? other.high : high; }
};

inline KeyRange all_keys(ElementType type) {
    return with_element(type, [](auto element) -> KeyRange {
        using T = decltype(element);
        if constexpr (is_float<T>) {
            return {-infinity_key<T>, infinity_key<T>};
        } else {
            return {key_of<T>(std::numeric_limits<T>::min()), key_of<T>(std::numeric_limits<T>::max())};
        }
    });
}

}  // namespace mm::stats
