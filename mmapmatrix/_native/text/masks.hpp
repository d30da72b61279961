// Masks with a bit for each of the 64 bytes of a step through the text.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/sets.hpp"

namespace mm::text {

// Takes the mask of each step in turn, and gives that of the bytes after its bytes.
struct Following {
    uint64_t carry;

    MM_INLINE uint64_t operator()(uint64_t mask) {
        const uint64_t following = mask << 1 | carry;
        carry = mask >> 63;
        return following;
    }
};

MM_INLINE uint64_t before_first(uint64_t mask) { return ~mask & (mask - 1); }
MM_INLINE uint64_t past(size_t limit, size_t at) { return limit - at < 64 ? ~uint64_t{0} << (limit - at) : 0; }

// The prefix XOR, as in simdjson (Langdale and Lemire, 2019): each bit becomes the parity of those up to it.
MM_INLINE uint64_t running_parity(uint64_t mask) {
    for (int shift = 1; shift < 64; shift *= 2) mask ^= mask << shift;
    return mask;
}

}  // namespace mm::text
