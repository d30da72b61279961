#include "stats/ranks.hpp"

#include <algorithm>
#include <numeric>

#include "stats/key_kernels.hpp"

namespace mm::stats {
namespace {

constexpr size_t fewest_bins = 16, most_bins = 1 << 16;
constexpr size_t skipped_together = 128;       // bins, where they hold nothing that is sought
constexpr size_t most_compared_brackets = 24;  // more are quicker to find by bisection

// Picking among kept keys is ten times slower than counting them, but spares a scan. The first scan would keep all.
constexpr int64_t most_kept_at_first = 1 << 9, most_kept_later = 1 << 18;

int shift_for(uint64_t span, size_t bins) {
    int shift = 0;
    while ((span >> shift) >= bins) ++shift;
    return shift;
}

// The places in `order` of the ranks from `first` up to `last`.
auto ranks_between(const std::vector<int64_t>& ranks, const std::vector<size_t>& order, int64_t first, int64_t last) {
    auto place = [&](int64_t rank) {
        return std::partition_point(order.begin(), order.end(), [&](size_t at) { return ranks[at] < rank; });
    };
    return std::pair(place(first), place(last));
}

// Does what `list_within` does, for many brackets.
template <class Key, class Bracket>
size_t list_by_bisection(const Piece<Key>& piece, const Bracket* brackets, size_t bracket_count, Key* marks, uint32_t* places) {
    size_t listed = 0;
    for (size_t at = 0; at < piece.count; ++at) {
        const Key key = piece.present[at];
        size_t first = 0;
        for (size_t left = bracket_count; left > 1; left -= left / 2) first += brackets[first + left / 2].keys.low <= key ? left / 2 : 0;
        const KeyRange range = brackets[first].keys;
        marks[at] = Key(first + 1), places[listed] = uint32_t(at);
        listed += uint64_t(key) - uint64_t(range.low) <= range.span();
    }
    return listed;
}

// Lists the keys that are in a bracket. Few are, and a test of each in turn would be slow.
template <class Key, class Bracket>
size_t list_in_brackets(const Piece<Key>& piece, const Bracket* brackets, size_t bracket_count, Key* marks, uint32_t* places) {
    if (bracket_count > most_compared_brackets) return list_by_bisection(piece, brackets, bracket_count, marks, places);
    Key lows[most_compared_brackets], highs[most_compared_brackets];
    for (size_t at = 0; at < bracket_count; ++at) lows[at] = Key(brackets[at].keys.low), highs[at] = Key(brackets[at].keys.high);
    return key_kernels<Key>().list_within(piece, lows, highs, bracket_count, marks, places);
}

}  // namespace

RankSearch::RankSearch(ElementType type, size_t columns, size_t threads, int64_t rows, size_t column_bytes)
    : ColumnKernel(type, columns, threads), column_bytes_(column_bytes), states_(columns) {
    Bracket all{all_keys(type), 0, rows};
    choose_method(all, column_bytes, most_kept_at_first);
    for (State& state : states_) state.brackets = {all}, state.seen.resize(threads);
}

void RankSearch::choose_method(Bracket& bracket, size_t bytes, int64_t most_kept) const {
    const size_t affordable = bytes / threads / sizeof(int64_t), worthwhile = bracket.count / 4;
    bracket.shift = shift_for(bracket.keys.span(), std::clamp(std::min(affordable, worthwhile), fewest_bins, most_bins));
    const int64_t room = bytes / (2 * sizeof(int64_t));  // a vector may take twice what it holds
    bracket.keeps_keys = bracket.shift > 0 && bracket.count <= std::min(most_kept, room);
}

template <class Key>
MM_INLINE void RankSearch::add(const Bracket& bracket, Seen& seen, const Key* keys, size_t count, KeyRange range, int64_t any_bits) {
    seen.count += count, seen.any_bits |= any_bits, seen.keys.include(range);
    if (bracket.keeps_keys) {
        if (seen.count > bracket.count) return;  // the file has changed, as `narrow` will say
        for (size_t at = 0; at < count; ++at) seen.kept.push_back(keys[at]);
        return;
    }
    if (!seen.bins) seen.bins.allocate(bracket.bins());
    const Key low = Key(bracket.keys.low);
    const size_t first_bin = bin_of(Key(range.low), low, bracket.shift);
    if (first_bin == bin_of(Key(range.high), low, bracket.shift)) {
        seen.bins.add(first_bin, uint16_t(count));
    } else {
        compiled<Bins::add_keys<Key>, 64>()(seen.bins, keys, count, low, bracket.shift);
    }
}

template <class Key>
void RankSearch::count(const Piece<Key>& piece) {
    State& state = states_[piece.column];
    const std::vector<Bracket>& brackets = state.brackets;
    const auto first = std::partition_point(brackets.begin(), brackets.end(), [&](auto& each) { return each.keys.high < piece.low; });
    if (!piece.count || first == brackets.end() || first->keys.low > piece.high) return;
    Seen* seen = &state.seen[piece.thread * brackets.size() + (first - brackets.begin())];
    if (first->keys.low <= piece.low && piece.high <= first->keys.high) {
        return add(*first, *seen, piece.present, piece.count, {piece.low, piece.high}, piece.any_bits);
    }
    const auto last = std::partition_point(first, brackets.end(), [&](auto& each) { return each.keys.low <= piece.high; });
    for (auto at = first; at != last && at - first < 8; ++at) __builtin_prefetch(seen + (at - first), 1);
    alignas(line_bytes) Key marks[piece_rows];
    uint32_t places[piece_rows];
    const size_t listed = list_in_brackets(piece, &*first, last - first, marks, places);
    for (size_t at = 0; at < listed; ++at) {
        const Key key = piece.present[places[at]], number = marks[places[at]] - 1;
        add(first[number], seen[number], &key, 1, {key, key}, key);
    }
}

void RankSearch::take(const Piece<int32_t>& piece) { count(piece); }
void RankSearch::take(const Piece<int64_t>& piece) { count(piece); }

int64_t RankSearch::present(size_t column) const {
    const State& state = states_[column];
    if (state.present >= 0) return state.present;
    int64_t count = 0;
    for (const Seen& seen : state.seen) count += seen.count;
    return count;
}

void RankSearch::seek(size_t column, const int64_t* ranks, size_t count, int64_t least_common) {
    State& state = states_[column];
    if (state.present >= 0) throw std::invalid_argument("the ranks were already given");
    state.present = state.brackets[0].count = present(column);
    state.ranks.assign(ranks, ranks + count), state.found.resize(count), state.order.resize(count);
    state.least_common = least_common;
    std::iota(state.order.begin(), state.order.end(), 0);
    std::sort(state.order.begin(), state.order.end(), [&](size_t one, size_t other) { return ranks[one] < ranks[other]; });
}

void RankSearch::narrow(size_t column) {
    State& state = states_[column];
    std::vector<Bracket> next;
    for (size_t number = 0; number < state.brackets.size(); ++number) {
        int64_t count = 0;
        for (size_t at = number; at < state.seen.size(); at += state.brackets.size()) count += state.seen[at].count;
        if (count != state.brackets[number].count) throw std::invalid_argument("the values changed while they were being read");
        if (count) state.brackets[number].keeps_keys ? pick_from_kept(state, number) : split(state, number, next);
    }
    for (Bracket& bracket : next) choose_method(bracket, column_bytes_ / next.size(), most_kept_later);
    state.seen = std::vector<Seen>(threads * next.size());
    state.brackets = std::move(next);
}

void RankSearch::pick_from_kept(State& state, size_t number) const {
    const Bracket& bracket = state.brackets[number];
    std::vector<int64_t> keys;
    keys.reserve(bracket.count);
    for (size_t at = number; at < state.seen.size(); at += state.brackets.size()) {
        keys.insert(keys.end(), state.seen[at].kept.begin(), state.seen[at].kept.end());
    }
    const auto [first, last] = ranks_between(state.ranks, state.order, bracket.below, bracket.below + bracket.count);
    const bool sorts = bracket.count >= state.least_common || last - first > 16;
    if (sorts) std::sort(keys.begin(), keys.end());
    auto unsettled = sorts ? keys.end() : keys.begin();
    for (auto at = first; at != last; ++at) {
        const auto place = keys.begin() + (state.ranks[*at] - bracket.below);
        if (place == unsettled) std::iter_swap(place, std::min_element(place, keys.end()));
        if (place > unsettled) std::nth_element(unsettled, place, keys.end());
        unsettled = std::max(unsettled, place + 1);
        state.found[*at] = *place;
    }
    for (auto start = keys.begin(); sorts && start != keys.end();) {
        const auto stop = std::find_if(start, keys.end(), [&](int64_t key) { return key != *start; });
        if (stop - start >= state.least_common) state.common.push_back({*start, stop - start});
        start = stop;
    }
}

void RankSearch::split(State& state, size_t number, std::vector<Bracket>& next) const {
    const Bracket& bracket = state.brackets[number];
    KeyRange range;
    uint64_t any_bits = 0;
    std::vector<const Bins*> tables;
    for (size_t at = number; at < state.seen.size(); at += state.brackets.size()) {
        const Seen& seen = state.seen[at];
        range.include(seen.keys), any_bits |= seen.any_bits;
        if (seen.bins) tables.push_back(&seen.bins);
    }
    // Low bits that no key has, as with whole numbers in floats, need no further scan.
    const uint64_t unused_bits = any_bits ? (any_bits & -any_bits) - 1 : 0;
    const uint64_t origin = bracket.keys.low, width = uint64_t{1} << bracket.shift;
    const size_t first_bin = (range.low - origin) >> bracket.shift, last_bin = (range.high - origin) >> bracket.shift;
    auto [rank, last_rank] = ranks_between(state.ranks, state.order, bracket.below, bracket.below + bracket.count);
    int64_t below = bracket.below;
    auto count_of = [&](size_t start, size_t stop) {
        int64_t count = 0;
        for (const Bins* table : tables) count += table->sum(start, stop);
        return count;
    };
    for (size_t bin = first_bin; bin <= last_bin; ++bin) {
        for (; bin % skipped_together == 0 && bin + skipped_together <= last_bin; bin += skipped_together) {
            const int64_t count = count_of(bin, bin + skipped_together);
            if (count >= state.least_common || (rank != last_rank && state.ranks[*rank] < below + count)) break;
            below += count;
        }
        const int64_t count = count_of(bin, bin + 1);
        const auto first_rank = rank;
        while (rank != last_rank && state.ranks[*rank] < below + count) ++rank;
        if (rank != first_rank || count >= state.least_common) {
            const uint64_t start = origin + bin * width;
            const int64_t low = bin == first_bin ? range.low : int64_t((start + unused_bits) & ~unused_bits);
            const int64_t high = bin == last_bin ? range.high : int64_t((start + width - 1) & ~unused_bits);
            if (low < high) {
                next.push_back({{low, high}, below, count});
            } else {
                for (auto at = first_rank; at != rank; ++at) state.found[*at] = low;
                if (count >= state.least_common) state.common.push_back({low, count});
            }
        }
        below += count;
    }
}

}  // namespace mm::stats
