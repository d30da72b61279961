// Counts each column's keys between given edges.
#pragma once

#include "stats/pieces.hpp"

namespace mm::stats {

// Counts the keys above each edge, for the bulk of a column. `edges` has a row of `width` keys for each column.
class CountsAbove : public ColumnKernel {
public:
    CountsAbove(ElementType type, size_t columns, size_t threads, const int64_t* edges, size_t width)
        : ColumnKernel(type, columns, threads), width(width), edges_(edges, edges + columns * width), counts_(threads * columns * width) {}

    void take(const Piece<int32_t>& piece) override;
    void take(const Piece<int64_t>& piece) override;

    // How many keys are at or above that edge.
    int64_t result(size_t column, size_t edge) const;

    const size_t width;

private:
    template <class Key>
    void count(const Piece<Key>& piece);

    std::vector<int64_t> edges_, counts_;
};

// Describes the few keys that are far out. The edges rise, and the first bin is below the first edge. The keys in the
// middle bin are passed over, as are those that `skipped` lists for their column.
class Tails : public ColumnKernel {
public:
    struct Bin {
        int64_t count = 0, first_row = std::numeric_limits<int64_t>::max();
        KeyRange keys;
    };

    Tails(ElementType type, size_t columns, size_t threads, const int64_t* edges, size_t width, const int64_t* skipped, size_t skips)
        : ColumnKernel(type, columns, threads), width(width), skips_(skips), edges_(edges, edges + columns * width),
          skipped_(skipped, skipped + columns * skips), bins_(threads * columns) {}

    void take(const Piece<int32_t>& piece) override;
    void take(const Piece<int64_t>& piece) override;
    Bin result(size_t column, size_t bin) const;

    const size_t width;  // of the edges, and even

private:
    template <class Key>
    void count(const Piece<Key>& piece);

    const size_t skips_;
    std::vector<int64_t> edges_, skipped_;
    std::vector<std::vector<Bin>> bins_;
};

}  // namespace mm::stats
