// A Cholesky factor that grows and shrinks by one unknown at a time.
#pragma once

#include <algorithm>
#include <cmath>

#include "fit/vectors.hpp"

namespace mm::fit {

class Cholesky {
public:
    explicit Cholesky(Arithmetic& arithmetic) : arithmetic_(arithmetic) {}

    // Adds an unknown. `row` has its products with the others, and then with itself. Where it nearly depends on the
    // others, its pivot is held above 0. A solution then goes far along the direction that changes nothing.
    void append(Vector row) {
        const size_t last = rows_.size();
        const double least = 1e-13 * row[last];
        substitute(row);
        row[last] = std::sqrt(std::max(row[last] - arithmetic_.dot(row.data(), row.data(), last), least));
        rows_.push_back(std::move(row));
    }

    // Removes an unknown. Each later row then has one entry too many, which a Givens rotation folds into the one
    // before.
    void remove(size_t unknown) {
        rows_.erase(rows_.begin() + unknown);
        for (size_t at = unknown; at < rows_.size(); ++at) {
            const double length = std::hypot(rows_[at][at], rows_[at][at + 1]);
            const double cosine = rows_[at][at] / length, sine = rows_[at][at + 1] / length;
            for (size_t below = at; below < rows_.size(); ++below) {
                double &left = rows_[below][at], &right = rows_[below][at + 1];
                const double turned = cosine * left + sine * right;
                right = cosine * right - sine * left, left = turned;
            }
            rows_[at].pop_back();
            arithmetic_.work += 4 * Arithmetic::cost(rows_.size() - at);
        }
    }

    Vector solve(Vector values) {
        substitute(values);
        for (size_t at = rows_.size(); at-- > 0;) {
            values[at] /= rows_[at][at];
            arithmetic_.add(-values[at], rows_[at].data(), values.data(), at);
        }
        return values;
    }

private:
    void substitute(Vector& values) {
        for (size_t at = 0; at < rows_.size(); ++at) {
            values[at] = (values[at] - arithmetic_.dot(rows_[at].data(), values.data(), at)) / rows_[at][at];
        }
    }

    Arithmetic& arithmetic_;
    std::vector<Vector> rows_;
};

}  // namespace mm::fit
