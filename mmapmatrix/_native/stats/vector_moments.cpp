// Column moments, a vector of columns at a time.
#include "simd/simd.hpp"
#include "stats/column_sums.hpp"

namespace mm::stats {
namespace {

using namespace simd;

// The same operations in the same order as add_column, so the results are the same bits.
template <class T>
MM_VECTOR size_t add_tile(const T* values, size_t rows, size_t columns, size_t stride, ColumnSums& sums) {
    size_t at = 0;
    for (; at + lanes <= columns; at += lanes) {
        const Doubles shift = load<Doubles>(sums.shift + at), one = Doubles{} + 1;
        Doubles count = load<Doubles>(sums.count + at), sum = load<Doubles>(sums.sum + at);
        Doubles squares = load<Doubles>(sums.squares + at);
        Doubles low = load<Doubles>(sums.low + at), high = load<Doubles>(sums.high + at);
        for (size_t row = 0; row < rows; ++row) {
            const Doubles value = load_as_doubles(values + row * stride + at);
            const Counts present = Counts(value == value);
            const Doubles deviation = Doubles(Counts(value - shift) & present);
            count += Doubles(Counts(one) & present);
            sum += deviation;
            squares += deviation * deviation;
            low = lower(value, low);
            high = higher(value, high);
        }
        store(sums.count + at, count), store(sums.sum + at, sum), store(sums.squares + at, squares);
        store(sums.low + at, low), store(sums.high + at, high);
    }
    return at;
}

size_t add_any_tile(const void* values, ElementType type, size_t rows, size_t columns, size_t stride, ColumnSums& sums) {
    return with_element(type, [&](auto element) {
        return add_tile(static_cast<const decltype(element)*>(values), rows, columns, stride, sums);
    });
}

}  // namespace

const MomentKernels MM_KERNELS(moment_kernels) = {add_any_tile};

}  // namespace mm::stats
