// The elastic net by coordinate descent.
#pragma once

#include <cstddef>

namespace mm::fit {

// Minimize |target - X w|² / 2 + l1 |w|₁ + l2 |w|² / 2 over w. One of the penalties is above 0.
struct ElasticNet {
    const double* columns;  // the columns of X, end to end
    size_t count, length;
    const double* target;
    double l1, l2;
};

// Improves `coefficients` until the duality gap is at most `wanted_gap`, or about `most_work` multiplications are
// spent. Gives the gap: the objective is no further than that above its minimum. It is not finite if the
// values are too large to square.
double descend(const ElasticNet& problem, double wanted_gap, double most_work, double* coefficients);

}  // namespace mm::fit
