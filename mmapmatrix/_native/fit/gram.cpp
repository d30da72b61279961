#include "fit/gram.hpp"

#include "fit/vectors.hpp"

namespace mm::fit {
namespace {

void add_columns(const double* tile, size_t rows, size_t width, double* gram) {
    for (const double* row = tile; row < tile + rows * width; row += width) {
        for (size_t at = 0; at < width; ++at) add_loop(row[at], row + at, gram + at * width + at, width - at);
    }
}

}  // namespace

const GramKernels gram_kernels_portable = {add_columns};

}  // namespace mm::fit
