// Random-looking numbers that are functions of a key and a position. Saved loader states and
// seeded splits depend on every constant here: they are a format.
#pragma once

#include <cstdint>

namespace mm::rows {

using Wide = unsigned __int128;

// The output of the SplitMix64 generator (Steele, Lea and Flood, 2014) that is seeded with `key`, at `position`.
inline uint64_t keyed(uint64_t key, uint64_t position) {
    uint64_t value = key + (position + 1) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

// A number below `limit` by multiplying and shifting (Lemire, 2019). `bits` keeps what is left of its randomness.
inline uint64_t draw(uint64_t& bits, uint64_t limit) {
    const Wide product = Wide(bits) * limit;
    bits = uint64_t(product);
    return uint64_t(product >> 64);
}

}  // namespace mm::rows
