// Cyclic coordinate descent (Friedman, Hastie and Tibshirani, 2010). With the residual r = y - X w, one step is
//
//     w[j] = soft_threshold(x[j]·r + |x[j]|² w[j], l1) / (|x[j]|² + l2).
//
// Sweeps go over a working set: the columns in use, and those nearest to coming in. Between rounds of sweeps, all
// columns are checked, and those that the duality gap proves to be 0 at the minimum are dropped for good. That is the
// Gap Safe screening rule (Fercoq, Gramfort and Salmon, 2015).
//
// Among correlated columns descent zigzags. Anderson extrapolation shortens that (Bertrand and Massias, 2021). Once the
// sweeps have cost as much as an exact solve for the columns in use would, that solve is made.
#include "fit/descent.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>
#include <vector>

#include "fit/cholesky.hpp"
#include "fit/vectors.hpp"

namespace mm::fit {
namespace {

constexpr size_t least_newcomers = 32;
constexpr size_t memory = 5;          // the steps that an extrapolation combines
constexpr double round_shrink = 0.1;  // a round over some of the columns ends at this share of the gap

using Columns = std::vector<size_t>;

struct Gap {
    double best;
    double of_lasso, dual_scale;  // of the lasso that has the l2 penalty as more rows
};

class Descent {
public:
    Descent(const ElasticNet& problem, double* coefficients)
        : net_(problem), coefficients_(coefficients), squares_(problem.count), slopes_(problem.count) {
        for (size_t at = 0; at < net_.count; ++at) {
            squares_[at] = dot(column(at), column(at));
            if (squares_[at] > 0) {
                alive_.push_back(at);
            } else {
                coefficients_[at] = 0;
            }
        }
    }

    double run(double wanted_gap, double most_work) {
        if (const double total = std::accumulate(squares_.begin(), squares_.end(), 0.0); !std::isfinite(total)) return total;
        for (bool is_first = true;; is_first = false) {
            renew_residual();
            const Gap gap = gap_of(alive_);
            if (!(gap.best > wanted_gap) || (arithmetic_.work > most_work && !is_first)) return gap.best;
            screen(gap);
            const Columns working = working_set();
            const double aim = working.size() == alive_.size() ? 0 : round_shrink * gap.best;
            do {
                sweep_and_extrapolate(working);
                solve_if_due(working);
            } while (arithmetic_.work <= most_work && gap_of(working).best > std::max(aim, wanted_gap));
        }
    }

private:
    const double* column(size_t at) const { return net_.columns + at * net_.length; }

    double dot(const double* left, const double* right) { return arithmetic_.dot(left, right, net_.length); }

    void add(double factor, const double* values, Vector& sums) { arithmetic_.add(factor, values, sums.data(), net_.length); }

    // Works the residual out anew from the coefficients, so that the rounding of many updates never enters the gap.
    void renew_residual() {
        residual_.assign(net_.target, net_.target + net_.length);
        double terms = std::sqrt(dot(net_.target, net_.target));
        for (const size_t at : alive_) {
            if (coefficients_[at] != 0) add(-coefficients_[at], column(at), residual_);
            terms += std::fabs(coefficients_[at]) * std::sqrt(squares_[at]);
        }
        residual_error_ = 4 * std::numeric_limits<double>::epsilon() * terms;
    }

    // The duality gap of the problem with only these columns, which include all in use. It also sets their slopes.
    Gap gap_of(const Columns& columns) {
        double steepest = 0, size = 0, squared = 0, along = 0, excess = 0;
        for (const size_t at : columns) {
            const double value = coefficients_[at], product = dot(column(at), residual_.data());
            // A large column's slope may pass a small penalty by rounding alone, which no sweep could mend.
            const double error = residual_error_ * std::sqrt(squares_[at]);
            const double over = std::max(std::fabs(product) - error - net_.l1, 0.0);
            slopes_[at] = product - net_.l2 * value;
            steepest = std::max(steepest, std::fabs(slopes_[at]) - error);
            size += std::fabs(value), squared += value * value, along += value * slopes_[at], excess += over * over;
        }
        const double scale = steepest > net_.l1 ? net_.l1 / steepest : 1;
        const double unexplained = dot(residual_.data(), residual_.data()) + net_.l2 * squared;
        const double of_lasso = (1 - scale) * (1 - scale) * unexplained / 2 + net_.l1 * size - scale * along;
        // With little or no l1 penalty, the residual itself is the better dual point.
        const double of_ridge =
            net_.l2 > 0 ? net_.l1 * size - along - net_.l2 * squared / 2 + excess / (2 * net_.l2) : of_lasso;
        return {std::min(of_lasso, of_ridge), of_lasso, scale};
    }

    // How far the dual point is from where this column would come into use.
    double distance(size_t at, double dual_scale) const {
        return (net_.l1 - dual_scale * std::fabs(slopes_[at])) / std::sqrt(squares_[at] + net_.l2);
    }

    void screen(const Gap& gap) {
        const double radius = std::sqrt(2 * gap.of_lasso);
        const auto is_out = [&](size_t at) { return coefficients_[at] == 0 && distance(at, gap.dual_scale) > radius; };
        alive_.erase(std::remove_if(alive_.begin(), alive_.end(), is_out), alive_.end());
    }

    Columns working_set() const {
        Columns chosen;
        std::vector<std::pair<double, size_t>> idle;
        for (const size_t at : alive_) {
            if (coefficients_[at] != 0) {
                chosen.push_back(at);
            } else {
                idle.emplace_back(distance(at, 1), at);
            }
        }
        const size_t newcomers = std::min(idle.size(), std::max(chosen.size() / 2, least_newcomers));
        std::nth_element(idle.begin(), idle.begin() + newcomers, idle.end());
        for (size_t at = 0; at < newcomers; ++at) chosen.push_back(idle[at].second);
        std::sort(chosen.begin(), chosen.end());
        return chosen;
    }

    void sweep(const Columns& columns) {
        for (const size_t at : columns) {
            const double before = coefficients_[at];
            const double pull = dot(column(at), residual_.data()) + squares_[at] * before;
            const double over = std::fabs(pull) - net_.l1;
            coefficients_[at] = over > 0 ? std::copysign(over, pull) / (squares_[at] + net_.l2) : 0;
            if (coefficients_[at] != before) add(before - coefficients_[at], column(at), residual_);
        }
    }

    void sweep_and_extrapolate(const Columns& columns) {
        std::array<Vector, memory + 1> points;
        for (Vector& point : points) {
            sweep(columns);
            point.reserve(columns.size());
            for (const size_t at : columns) point.push_back(coefficients_[at]);
        }
        const auto shares = shares_that_cancel(points);
        Vector guess(columns.size());
        for (size_t at = 0; at < columns.size(); ++at) {
            if (points.back()[at] == 0) continue;
            for (size_t step = 0; step < memory; ++step) guess[at] += shares[step] * points[step + 1][at];
        }
        take_if_better(columns, guess);
    }

    // An active-set solve. While no coefficient changes its sign the objective is quadratic, and Newton's step is
    // exact. A coefficient that would change its sign stops at 0, and the step is taken again without it.
    void solve_if_due(const Columns& working) {
        Columns used;
        std::copy_if(working.begin(), working.end(), std::back_inserter(used), [&](size_t at) { return coefficients_[at] != 0; });
        const double size = double(used.size()), cost = size * size * (Arithmetic::cost(net_.length) + size / 3) / 2;
        if (arithmetic_.work - work_at_last_solve_ < cost) return;

        Cholesky factor(arithmetic_);
        Vector guess, pulls;
        Columns free;
        for (const size_t at : used) {
            Vector products;
            for (size_t other = 0; other < guess.size(); ++other) products.push_back(dot(column(at), column(used[other])));
            products.push_back(squares_[at] + net_.l2);
            factor.append(std::move(products));
            const double value = coefficients_[at];
            pulls.push_back(dot(column(at), residual_.data()) - net_.l2 * value - std::copysign(net_.l1, value));
            free.push_back(guess.size()), guess.push_back(value);
        }
        for (bool is_blocked = true; is_blocked;) {
            const Vector step = factor.solve(pulls);
            double share = 1;
            size_t blocked = 0;
            for (size_t at = 0; at < free.size(); ++at) {
                const double to_zero = -guess[free[at]] / step[at];
                if (net_.l1 > 0 && to_zero >= 0 && to_zero < share) share = to_zero, blocked = at;
            }
            for (size_t at = 0; at < free.size(); ++at) guess[free[at]] += share * step[at], pulls[at] *= 1 - share;
            if ((is_blocked = share < 1)) {
                guess[free[blocked]] = 0;
                factor.remove(blocked), free.erase(free.begin() + blocked), pulls.erase(pulls.begin() + blocked);
            }
        }
        take_if_better(used, guess);
        work_at_last_solve_ = arithmetic_.work;
    }

    // Takes a guess if it lowers the objective. The change is summed from its own terms, since near the minimum
    // rounding would hide it in a difference.
    void take_if_better(const Columns& columns, const Vector& guess) {
        Vector moved(net_.length);
        double change = 0;
        for (size_t at = 0; at < columns.size(); ++at) {
            const double before = coefficients_[columns[at]], after = guess[at];
            if (after != before) add(before - after, column(columns[at]), moved);
            change += net_.l1 * (std::fabs(after) - std::fabs(before)) + net_.l2 * (after - before) * (after + before) / 2;
        }
        change += dot(moved.data(), residual_.data()) + dot(moved.data(), moved.data()) / 2;
        if (change < 0) {  // never true of a NaN
            for (size_t at = 0; at < columns.size(); ++at) coefficients_[columns[at]] = guess[at];
            add(1, moved.data(), residual_);
        }
    }

    // Anderson's weights. They add up to 1, and make the sum of the steps between the points as short as it can be.
    Vector shares_that_cancel(const std::array<Vector, memory + 1>& points) {
        const size_t size = points[0].size();
        std::array<Vector, memory> steps;
        Cholesky factor(arithmetic_);
        for (size_t at = 0; at < memory; ++at) {
            steps[at] = points[at + 1];
            arithmetic_.add(-1, points[at].data(), steps[at].data(), size);
            Vector products(at + 1);
            for (size_t other = 0; other <= at; ++other) products[other] = arithmetic_.dot(steps[at].data(), steps[other].data(), size);
            factor.append(std::move(products));
        }
        Vector shares = factor.solve(Vector(memory, 1));
        const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
        for (double& share : shares) share /= total;
        return shares;
    }

    Arithmetic arithmetic_;
    const ElasticNet net_;
    double* const coefficients_;
    Vector squares_, slopes_, residual_;
    Columns alive_;
    double residual_error_ = 0, work_at_last_solve_ = 0;
};

}  // namespace

double descend(const ElasticNet& problem, double wanted_gap, double most_work, double* coefficients) {
    return Descent(problem, coefficients).run(wanted_gap, most_work);
}

}  // namespace mm::fit
