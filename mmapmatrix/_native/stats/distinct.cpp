#include "stats/distinct.hpp"

#include <algorithm>

namespace mm::stats {
namespace {

using List = std::vector<Occurrences>;

constexpr auto is_lower = [](const Occurrences& one, const Occurrences& other) { return one.key < other.key; };
constexpr auto is_higher = [](const Occurrences& one, const Occurrences& other) { return one.key > other.key; };
constexpr auto is_commoner = [](const Occurrences& one, const Occurrences& other) {
    return one.count != other.count ? one.count > other.count : one.first_row < other.first_row;
};

// Adds to an open-addressing table, and returns whether the key is new. `size` is a power of two, and there is room.
MM_INLINE bool add(Occurrences* table, size_t size, Occurrences more) {
    size_t at = uint64_t(more.key) * 0x9e3779b97f4a7c15 >> (__builtin_clzll(size) + 1);
    for (; table[at].count; at = (at + 1) & (size - 1)) {
        if (table[at].key != more.key) continue;
        table[at].count += more.count;
        if (more.first_row < table[at].first_row) table[at].first_row = more.first_row;
        return false;
    }
    table[at] = more;
    return true;
}

// Makes the table at most half full with `keys` in it.
void make_room(List& table, size_t keys) {
    if (table.size() >= 2 * keys) return;
    size_t size = 2;
    while (size < 2 * keys) size *= 2;
    List larger(size);
    for (const Occurrences& each : table) {
        if (each.count) add(larger.data(), size, each);
    }
    table = std::move(larger);
}

template <class Before>
List first_of(const List& table, size_t count, Before before) {
    List entries;
    std::copy_if(table.begin(), table.end(), std::back_inserter(entries), [](auto& each) { return each.count > 0; });
    List first(std::min(count, entries.size()));
    std::partial_sort_copy(entries.begin(), entries.end(), first.begin(), first.end(), before);
    return first;
}

// Counts the keys that equal `key`, and moves it to the next one inwards. It stays where there is none.
template <class Key, bool from_top>
MM_INLINE int64_t count_and_step(const Key* keys, size_t count, Key innermost, Key& key) {
    const Key outer = key;
    Key equal = 0, next = innermost;
    for (size_t at = 0; at < count; ++at) {
        const Key each = keys[at], candidate = (from_top ? each < outer : each > outer) ? each : innermost;
        equal += each == outer;
        next = from_top ? std::max(next, candidate) : std::min(next, candidate);
    }
    key = next;
    return equal;
}

// Updates the list of a column's lowest or highest keys, which is full and stays so.
template <bool from_top, class Key>
void keep_extremes(const Piece<Key>& piece, List& extremes) {
    const Key innermost = from_top ? piece.low : piece.high;
    Key key = from_top ? piece.high : piece.low;
    for (auto place = extremes.begin();; ++place) {
        while (place != extremes.end() && (from_top ? place->key > key : place->key < key)) ++place;
        if (place == extremes.end()) return;
        if (place->key != key) {
            std::copy_backward(place, extremes.end() - 1, extremes.end());
            *place = {key, 0, std::numeric_limits<int64_t>::max()};
        }
        if (piece.first_row < place->first_row) {
            place->first_row = piece.first_row + (std::find(piece.keys, piece.keys + piece.rows, key) - piece.keys);
        }
        const bool is_last = key == innermost;
        place->count += compiled<count_and_step<Key, from_top>>()(piece.present, piece.count, innermost, key);
        if (is_last) return;
    }
}

}  // namespace

template <class Key>
void DistinctKeys::count(const Piece<Key>& piece) {
    Seen& seen = seen_[piece.thread * columns + piece.column];
    if (!piece.count) return;
    if (seen.has_too_many) return keep_extremes<false>(piece, seen.lowest), keep_extremes<true>(piece, seen.highest);
    make_room(seen.table, seen.used + piece.count);
    Occurrences* table = seen.table.data();
    const size_t size = seen.table.size();
    const bool has_missing = piece.count < piece.rows;
    size_t used = seen.used;
    if (piece.low == piece.high && !has_missing) {
        used += add(table, size, {piece.low, int64_t(piece.count), piece.first_row});
    } else {
        for (size_t at = 0; at < piece.rows; ++at) {
            if (has_missing && piece.keys[at] == missing_key<Key>) continue;
            used += add(table, size, {piece.keys[at], 1, piece.first_row + int64_t(at)});
        }
    }
    seen.used = used;
    if (used > std::max<size_t>(limits_[piece.column], kept_extremes)) {
        seen.lowest = first_of(seen.table, kept_extremes, is_lower), seen.highest = first_of(seen.table, kept_extremes, is_higher);
        seen.table = List(), seen.has_too_many = true;
    }
}

void DistinctKeys::take(const Piece<int32_t>& piece) { count(piece); }
void DistinctKeys::take(const Piece<int64_t>& piece) { count(piece); }

DistinctKeys::Result DistinctKeys::result(size_t column, size_t commonest) const {
    // A key that is among the lowest of all is so for each thread that saw it, and so its count is whole.
    List table;
    size_t used = 0;
    bool has_too_many = false;
    for (size_t at = column; at < seen_.size(); at += columns) {
        const Seen& seen = seen_[at];
        has_too_many |= seen.has_too_many;
        make_room(table, used + (seen.has_too_many ? 2 * kept_extremes : seen.used));
        for (const List* list : {&seen.table, &seen.lowest, &seen.highest}) {
            for (const Occurrences& each : *list) {
                const bool is_in_both = list == &seen.highest && each.key <= seen.lowest.back().key;
                if (each.count && !is_in_both) used += add(table.data(), table.size(), each);
            }
        }
    }
    has_too_many |= used > size_t(limits_[column]);
    return {has_too_many ? -1 : int64_t(used), first_of(table, kept_extremes, is_lower), first_of(table, kept_extremes, is_higher),
            has_too_many ? List() : first_of(table, commonest, is_commoner)};
}

}  // namespace mm::stats
