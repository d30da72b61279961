// Items drawn with replacement from a block, in proportion to their weights. Saved loader states rest on this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mm::rows {

struct Lot {
    int64_t first_item, items;
    int64_t first_draw, draws;
};

// Writes the item that each draw picks, by inverse transform sampling from the key and the draw's number. `weights` has
// one for each item, and becomes their running sums. False where they add up to nothing.
bool draw_items(uint64_t key, Lot lot, double* weights, int64_t* drawn);

}  // namespace mm::rows
