// Gram matrices of up to a few hundred unknowns. BLAS is built for larger ones, and takes up to twice as long
// for these. Like BLAS, the vector kernels round as the instruction set does.
#pragma once

#include "dispatch.hpp"
#include "fit/staging.hpp"

namespace mm::fit {

// What the width of a tile is a multiple of.
constexpr size_t gram_step = 8;

struct GramKernels {
    // Adds the product of each pair of columns to the square `gram`. What it leaves below the diagonal has no meaning.
    // `coming` may have the rows that will be turned next, which are fetched from memory meanwhile.
    void (*add_columns)(const double* tile, size_t rows, size_t width, double* gram, const Shifted* coming);
    // Gives the first columns, which lie side by side, a row of the tile each. Says how many it took.
    size_t (*turn)(const Shifted& source, double* tile, size_t width);
};
MM_KERNEL_TABLE(GramKernels, gram_kernels)

}  // namespace mm::fit
