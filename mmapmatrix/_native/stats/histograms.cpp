#include "stats/histograms.hpp"

#include <algorithm>

namespace mm::stats {
namespace {

template <class Key>
MM_INLINE void count_above(const Piece<Key>& piece, const int64_t* edges, size_t width, int64_t* counts) {
    const Key* keys = piece.present;
    const size_t count = piece.count;
    for (size_t edge = 0; edge < width; ++edge) {
        if (edges[edge] > piece.high) continue;
        Key below = 0;
        if (edges[edge] > piece.low) {
            const Key limit = Key(edges[edge]);
#pragma GCC unroll 4
            for (size_t at = 0; at < count; ++at) below += keys[at] < limit;
        }
        counts[edge] += count - below;
    }
}

}  // namespace

template <class Key>
void CountsAbove::count(const Piece<Key>& piece) {
    int64_t* counts = counts_.data() + (piece.thread * columns + piece.column) * width;
    if (piece.count) compiled<count_above<Key>, 64>()(piece, edges_.data() + piece.column * width, width, counts);
}

void CountsAbove::take(const Piece<int32_t>& piece) { count(piece); }
void CountsAbove::take(const Piece<int64_t>& piece) { count(piece); }

int64_t CountsAbove::result(size_t column, size_t edge) const {
    int64_t count = 0;
    for (size_t thread = 0; thread < threads; ++thread) count += counts_[(thread * columns + column) * width + edge];
    return count;
}

template <class Key>
void Tails::count(const Piece<Key>& piece) {
    const int64_t *edges = edges_.data() + piece.column * width, *skipped = skipped_.data() + piece.column * skips_;
    const int64_t middle_start = edges[width / 2 - 1], middle_stop = edges[width / 2];
    if (!piece.count || (middle_start <= piece.low && piece.high < middle_stop)) return;
    std::vector<Bin>& bins = bins_[piece.thread * columns + piece.column];
    bins.resize(width + 1);
    for (size_t at = 0; at < piece.rows; ++at) {
        const int64_t key = piece.keys[at];
        if (middle_start <= key && key < middle_stop) continue;
        const bool is_missing = key < piece.low;
        if (is_missing || std::find(skipped, skipped + skips_, key) != skipped + skips_) continue;
        Bin& bin = bins[std::partition_point(edges, edges + width, [&](int64_t edge) { return edge <= key; }) - edges];
        ++bin.count, bin.keys.include({key, key});
        bin.first_row = std::min(bin.first_row, piece.first_row + int64_t(at));
    }
}

void Tails::take(const Piece<int32_t>& piece) { count(piece); }
void Tails::take(const Piece<int64_t>& piece) { count(piece); }

Tails::Bin Tails::result(size_t column, size_t number) const {
    Bin all;
    for (size_t at = column; at < bins_.size(); at += columns) {
        if (bins_[at].empty()) continue;
        const Bin& bin = bins_[at][number];
        all.count += bin.count, all.keys.include(bin.keys), all.first_row = std::min(all.first_row, bin.first_row);
    }
    return all;
}

}  // namespace mm::stats
