// The two loops that the solvers spend their time in.
#pragma once

#include <cstddef>
#include <vector>

#include "dispatch.hpp"

namespace mm::fit {

using Vector = std::vector<double>;

// A dot product whose additions are in the same order for any width of vector.
MM_INLINE double dot_loop(const double* left, const double* right, size_t length) {
    constexpr size_t lanes = 16;
    double sums[lanes] = {}, rest = 0;
    size_t at = 0;
    for (; at + lanes <= length; at += lanes) {
#pragma GCC unroll 16
        for (size_t lane = 0; lane < lanes; ++lane) sums[lane] += left[at + lane] * right[at + lane];
    }
    for (; at < length; ++at) rest += left[at] * right[at];
    for (size_t lane = 0; lane < 8; ++lane) sums[lane] += sums[lane + 8];
    for (size_t lane = 0; lane < 4; ++lane) sums[lane] += sums[lane + 4];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest;
}

MM_INLINE void add_loop(double factor, const double* values, double* __restrict sums, size_t length) {
    for (size_t at = 0; at < length; ++at) sums[at] += factor * values[at];
}

// Counts its multiplications, and some more for each call, as a measure of time that is the same on every run.
class Arithmetic {
public:
    double work = 0;

    static double cost(size_t length) { return double(length + 16); }

    double dot(const double* left, const double* right, size_t length) {
        work += cost(length);
        return dot_(left, right, length);
    }

    void add(double factor, const double* values, double* sums, size_t length) {
        work += cost(length);
        add_(factor, values, sums, length);
    }

private:
    decltype(&dot_loop) const dot_ = compiled<dot_loop>();
    decltype(&add_loop) const add_ = compiled<add_loop>();
};

}  // namespace mm::fit
