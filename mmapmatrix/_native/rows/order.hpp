// Positions to rows: keyed permutations, and runs of rows laid end to end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "rows/finder.hpp"

namespace mm::rows {

// A permutation of range(size) that is computed from the position, never stored.
class Permutation {
public:
    Permutation(uint64_t size, uint64_t key);

    uint64_t size() const { return size_; }
    // The values at first, first + 1, ...
    void fill(uint64_t first, size_t count, int64_t* values) const;
    uint64_t position_of(uint64_t value) const;

private:
    friend struct Rounds;
    static constexpr int round_pairs = 3;

    uint64_t size_;
    uint32_t low_bits_, high_count_;
    uint32_t keys_[round_pairs][2];
};

// Runs of consecutive numbers, as one sequence.
class Runs {
public:
    Runs(const int64_t* firsts, const int64_t* lengths, size_t count);

    int64_t size() const { return size_; }
    // Replaces each position with the number that stands there.
    void look_up(int64_t* positions, size_t count) const;

private:
    Finder finder_;
    std::vector<int64_t> shifts_;
    int64_t size_ = 0;
};

}  // namespace mm::rows
