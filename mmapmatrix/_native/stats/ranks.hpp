// Finds the values that would stand at given ranks if each column were sorted: a radix select, over several scans.
//
// A bracket is a range of keys that is known to hold some of the ranks. A scan counts its keys in up to 65,536 bins,
// and the bins that hold those ranks are the next scan's brackets. A bracket is done when only one key is left in it,
// or when it has so few keys that a scan can keep them all.
#pragma once

#include "stats/bins.hpp"
#include "stats/pieces.hpp"

namespace mm::stats {

struct KeyCount {
    int64_t key, count;
};

class RankSearch : public ColumnKernel {
public:
    // A scan takes about `column_bytes` of memory for each column, over all the threads.
    RankSearch(ElementType type, size_t columns, size_t threads, int64_t rows, size_t column_bytes);
    RankSearch(const RankSearch&) = delete;

    bool wants(size_t column) const override { return !states_[column].brackets.empty(); }
    void take(const Piece<int32_t>& piece) override;
    void take(const Piece<int64_t>& piece) override;

    // How many of a column's values are not NaN. This is known after the first scan.
    int64_t present(size_t column) const;

    // Says what to look for, once, after the first scan. `ranks` count from 0, in any order. Values that occur at least
    // `least_common` times are found too.
    void seek(size_t column, const int64_t* ranks, size_t count, int64_t least_common);

    // Narrows a column's brackets, after each scan. Different columns may be narrowed at the same time.
    void narrow(size_t column);

    // The results, once no column wants a scan: the key at each rank that was sought, and the common keys.
    const std::vector<int64_t>& found(size_t column) const { return states_[column].found; }
    const std::vector<KeyCount>& common(size_t column) const { return states_[column].common; }

private:
    struct Bracket {
        KeyRange keys;
        int64_t below, count;  // how many of the column's keys are below it, and in it
        int shift = 0;         // a bin has 2**shift keys
        bool keeps_keys = false;

        size_t bins() const { return (keys.span() >> shift) + 1; }
    };

    // What one thread saw of one bracket. Each has its own pair of cache lines, as processors fetch them in pairs.
    struct alignas(128) Seen {
        int64_t count = 0, any_bits = 0;
        KeyRange keys;
        std::vector<int64_t> kept;
        Bins bins;
    };

    struct State {
        std::vector<Bracket> brackets;  // in rising order
        std::vector<Seen> seen;         // for each thread, for each bracket
        std::vector<int64_t> ranks, found;
        std::vector<size_t> order;  // of the ranks, from the lowest
        std::vector<KeyCount> common;
        int64_t present = -1, least_common = 0;
    };

    template <class Key>
    void count(const Piece<Key>& piece);
    template <class Key>
    static void add(const Bracket& bracket, Seen& seen, const Key* keys, size_t count, KeyRange range, int64_t any_bits);
    void choose_method(Bracket& bracket, size_t bytes, int64_t most_kept) const;
    void pick_from_kept(State& state, size_t number) const;
    void split(State& state, size_t number, std::vector<Bracket>& next) const;

    const size_t column_bytes_;
    std::vector<State> states_;
};

}  // namespace mm::stats
