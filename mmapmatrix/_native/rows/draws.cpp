#include "rows/draws.hpp"

#include <algorithm>
#include <numeric>

#include "rows/keyed.hpp"

namespace mm::rows {

bool draw_items(uint64_t key, Lot lot, double* weights, int64_t* drawn) {
    std::partial_sum(weights, weights + lot.items, weights);
    const double* sums = weights;
    const double total = sums[lot.items - 1];
    if (!(total > 0)) return false;
    // Items of no weight at the end are left out, so that rounding cannot reach one.
    const size_t items = std::lower_bound(sums, sums + lot.items, total) - sums + 1;

    // Several binary searches go side by side and without branches, so that none waits for its own loads.
    constexpr int64_t lanes = 8;
    for (int64_t done = 0; done < lot.draws; done += lanes) {
        double points[lanes];
        size_t found[lanes] = {};
        for (int64_t at = 0; at < lanes; ++at) {
            points[at] = int64_t(keyed(key, lot.first_draw + done + at) >> 11) * 0x1p-53 * total;
        }
        for (size_t length = items; length > 1; length -= length / 2) {
            const size_t half = length / 2;
            for (int64_t at = 0; at < lanes; ++at) found[at] += half & -size_t(sums[found[at] + half - 1] <= points[at]);
        }
        for (int64_t at = 0; at < std::min(lanes, lot.draws - done); ++at) drawn[done + at] = lot.first_item + found[at];
    }
    return true;
}

}  // namespace mm::rows
