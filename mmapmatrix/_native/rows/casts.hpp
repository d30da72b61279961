// Arrays of any element type to doubles and back. Besides NumPy's kinds there are 'b', a byte that
// is 0 or 1, and 'B', bfloat16.
#pragma once

#include <cstddef>

#include "element.hpp"

namespace mm::rows {

using Widen = void (*)(const void* values, size_t count, double* wide);
// Returns the place of the first value that the type cannot hold, or else `count`. Floats may
// round but not overflow; integers are exact. With `must_be_finite`, no type holds a NaN or an infinity.
using Narrow = size_t (*)(const double* wide, size_t count, void* values);

Widen widen_from(ElementType type);
Narrow narrow_to(ElementType type, bool must_be_finite);

}  // namespace mm::rows
