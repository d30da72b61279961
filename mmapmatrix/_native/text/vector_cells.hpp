// Several cells at once in vector registers, for the usual spellings.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mm::text {

// Converts `count` cells. Those that it cannot prove right are left to parse_cell: their places go
// into `left`, and their number is returned.
template <class T>
size_t parse_cells_vector(const char* text, const uint32_t* begins, const uint32_t* ends, size_t count, char decimal,
                        T* out, uint32_t* left);

}  // namespace mm::text
