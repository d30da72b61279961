// For each byte, the places of its set bits, from the lowest. It serves the sets that cannot compress a vector.
#pragma once

#include <cstdint>

namespace mm::simd {

struct BitPositions {
    uint8_t of[256][8];

    constexpr BitPositions() : of() {
        for (int byte = 0; byte < 256; ++byte) {
            for (int bit = 0, count = 0; bit < 8; ++bit) {
                if (byte >> bit & 1) of[byte][count++] = uint8_t(bit);
            }
        }
    }
};
inline constexpr BitPositions bit_positions;

}  // namespace mm::simd
