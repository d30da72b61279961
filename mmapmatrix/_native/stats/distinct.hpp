// Counts each column's different keys while they are few, and after that only its lowest and its highest ones.
#pragma once

#include "stats/pieces.hpp"

namespace mm::stats {

struct Occurrences {
    int64_t key = 0, count = 0, first_row = 0;
};

constexpr size_t kept_extremes = 6;

class DistinctKeys : public ColumnKernel {
public:
    struct Result {
        int64_t distinct;                                     // or -1 where there are too many
        std::vector<Occurrences> lowest, highest, commonest;  // each from its extreme
    };

    // `limits` has the most keys to count for each column.
    DistinctKeys(ElementType type, size_t columns, size_t threads, const int64_t* limits)
        : ColumnKernel(type, columns, threads), limits_(limits, limits + columns), seen_(columns * threads) {}

    void take(const Piece<int32_t>& piece) override;
    void take(const Piece<int64_t>& piece) override;
    Result result(size_t column, size_t commonest) const;

private:
    // What one thread saw of one column.
    struct Seen {
        std::vector<Occurrences> table;  // open addressing; a count of 0 is a free place
        size_t used = 0;
        bool has_too_many = false;
        std::vector<Occurrences> lowest, highest;  // in place of the table, once there are too many
    };

    template <class Key>
    void count(const Piece<Key>& piece);

    std::vector<int64_t> limits_;
    std::vector<Seen> seen_;
};

}  // namespace mm::stats
