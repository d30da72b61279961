// The Gram matrix XᵀX of a tall, narrow tile. BLAS's dsyrk is built for larger matrices: with it, a whole fit of 6 to
// 14 columns takes about 1.45 times as long. Like BLAS, the vector kernels round as the instruction set does.
#pragma once

#include "dispatch.hpp"

namespace mm::fit {

// A tile's width is a multiple of this.
constexpr size_t gram_step = 8;

struct GramKernels {
    // Adds the product of each pair of columns to the upper triangle of `gram`. The rest of it has no meaning
    // afterwards.
    void (*add_columns)(const double* tile, size_t rows, size_t width, double* gram);
};
MM_KERNEL_TABLE(GramKernels, gram_kernels)

}  // namespace mm::fit
