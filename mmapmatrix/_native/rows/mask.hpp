// The rows that a mask of bits keeps: rank and select on a bit vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mm::rows {

class Mask {
public:
    // Bit `row % 64` of word `row / 64` says whether a row is kept. The words must outlive the mask.
    Mask(const uint64_t* words, size_t count);

    int64_t size() const { return before_.back(); }

    // The rows at these positions among the kept ones. Each position is below size().
    void find(const int64_t* positions, size_t count, int64_t* rows) const;

private:
    friend struct Search;
    static constexpr size_t group_words = 32;  // so that the counts add 3% to the bits

    const uint64_t* words_;
    std::vector<int64_t> before_;  // how many rows are kept before each group of words, and then in all
};

}  // namespace mm::rows
