// Which of many intervals a number is in, by a guide table, without the mispredicted branches of a binary search.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace mm::rows {

class Finder {
public:
    Finder() = default;

    // `starts` rise strictly, are below `end`, and are not negative.
    Finder(std::vector<int64_t> starts, int64_t end) : starts_(std::move(starts)) {
        while (uint64_t(end >> shift_) > 2 * starts_.size()) ++shift_;
        starts_.push_back(std::numeric_limits<int64_t>::max());
        guide_.resize((end >> shift_) + 2);
        size_t at = 0;
        for (size_t cell = 0; cell < guide_.size(); ++cell) {
            while (at + 2 < starts_.size() && uint64_t(starts_[at + 1]) <= uint64_t(cell) << shift_) ++at;
            guide_[cell] = at;
        }
    }

    // The last interval that starts at or before `number`, or else the first. 0 <= number < end.
    size_t operator()(int64_t number) const {
        const size_t* cell = &guide_[number >> shift_];
        const size_t at = cell[0] + (starts_[cell[0] + 1] <= number);
        if (starts_[at + 1] > number) return at;
        const auto first = starts_.begin();
        return std::upper_bound(first + at, first + cell[1] + 1, number) - first - 1;
    }

private:
    std::vector<int64_t> starts_;
    std::vector<size_t> guide_;  // the answer for every 2**shift-th number
    int shift_ = 0;
};

}  // namespace mm::rows
