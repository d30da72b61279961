// A random choice among rows, and the rows that it leaves, both in rising order.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mm::rows {

struct Choice {
    uint64_t total;
    uint64_t chosen;  // at most half of `total`
    uint64_t key;
};

// The rows at `positions` among the chosen ones, or among the others.
void find_in_choice(Choice choice, bool among_chosen, const int64_t* positions, size_t count, int64_t* rows);

}  // namespace mm::rows
