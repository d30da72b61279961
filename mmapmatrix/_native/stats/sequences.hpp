// What can be told of each column from the order of its values: stretches of one value, rises and falls, a fingerprint.
#pragma once

#include <array>

#include "stats/pieces.hpp"

namespace mm::stats {

// Consecutive rows with one key.
struct Stretch {
    int64_t key = 0, rows = 0, first_row = 0;
};

constexpr size_t kept_stretches = 6, kept_holes = 4;
constexpr int64_t shortest_stretch = 16;

struct Sequence {
    int64_t rows = 0, first_missing = -1;
    int64_t repeats = 0, rises = 0, falls = 0;  // from one row to the next. NaN is below all, and does not repeat
    bool has_fractions = false;
    std::array<uint64_t, 2> fingerprint{};  // equal for equal columns, if they came in the same pieces
    Stretch head, tail;                     // which may go on in the rows before and after
    std::array<Stretch, kept_stretches> longest;  // of those between, from the longest
    std::array<Stretch, kept_holes> holes;        // the same for stretches of NaN
};

// A Sequence for each column. One thread fills it with consecutive rows, and those of all threads are appended in
// order.
class Sequences : public ColumnKernel {
public:
    Sequences(ElementType type, size_t columns, size_t threads) : ColumnKernel(type, columns, threads), sequences_(columns) {}

    void take(const Piece<int32_t>& piece) override;
    void take(const Piece<int64_t>& piece) override;
    void append(const Sequences& later);

    // A column's finished Sequence, with its head and its tail among the longest stretches.
    Sequence whole(size_t column) const;

private:
    template <class Key>
    void follow(const Piece<Key>& piece);
    void join(Sequence& sequence, const Sequence& later) const;
    void keep_if_long(Sequence& sequence, Stretch stretch) const;
    bool is_missing(int64_t key) const { return key < lowest_key_; }

    const int64_t lowest_key_ = all_keys(type).low;
    std::vector<Sequence> sequences_;
};

}  // namespace mm::stats
