// Column moments. A table of them has these five rows and one column for each of the matrix's.
#pragma once

#include <cstddef>

#include "element.hpp"

namespace mm::stats {

enum Moment { Count, Mean, SquaredDeviations, Minimum, Maximum, MomentCount };

// Fills `table` from row-major `values`. NaNs are left out.
void measure_moments(const void* values, ElementType type, size_t rows, size_t columns, double* table);

// Makes `table` describe the rows of `other` too.
void merge_moments(double* table, const double* other, size_t columns);

}  // namespace mm::stats
