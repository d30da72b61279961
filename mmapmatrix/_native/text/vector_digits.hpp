// The first half of the vector conversion: from the text of cells to their digits, whatever the dtype.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mm::text {

// A cell's first 15 digits, filled up with zeros, make an integer that a double holds exactly. The cell
// is that times a power of ten, plus less than one such power where it is cut, as more digits follow.
constexpr int kept_digits = 15;
constexpr int lowest_power = -52, highest_power = 24;

// 0 stands for a cell that is spelled in another way.
constexpr size_t scale_code(int power, bool is_cut, bool negative) {
    return size_t(power - lowest_power + 1) * 4 + is_cut * 2 + negative;
}

struct Digits {
    static constexpr size_t capacity = 128;

    alignas(32) double integers[capacity];
    alignas(32) uint64_t scale_codes[capacity];
};

// Reads 1 to `capacity` cells, and fills `out` up to the next multiple of four.
void read_digits_vector(const char* text, const uint32_t* begins, const uint32_t* ends, size_t count, char decimal,
                      Digits& out);

}  // namespace mm::text
