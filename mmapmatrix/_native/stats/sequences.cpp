#include "stats/sequences.hpp"

#include <algorithm>

namespace mm::stats {
namespace {

constexpr uint64_t scrambled(uint64_t bits) {
    for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15 + 1;
    return bits ^ bits >> 31;
}

constexpr auto salts = [] {
    std::array<uint32_t, 4 * piece_rows> table{};
    for (size_t at = 0; at < table.size(); ++at) table[at] = uint32_t(scrambled(at));
    return table;
}();

// The NH hash of UMAC (Black et al., 1999): a sum of products of salted words. Two different pieces give one sum for
// one salt in 2**32.
template <class Key>
MM_INLINE uint64_t hash_of(const Key* keys, size_t rows, const uint32_t* salt) {
    auto product = [&](uint32_t one, uint32_t other, size_t at) __attribute__((always_inline)) {
        return uint64_t(one + salt[at]) * uint64_t(other + salt[piece_rows + at]);
    };
    uint64_t sum = 0;
    if constexpr (sizeof(Key) == 8) {
        for (size_t at = 0; at < rows; ++at) sum += product(uint32_t(keys[at]), uint32_t(keys[at] >> 32), at);
    } else {
        const size_t half = rows / 2;
        for (size_t at = 0; at < half; ++at) sum += product(keys[at], keys[half + at], at);
        if (rows % 2) sum += product(keys[rows - 1], 0, half);
    }
    return sum;
}

// Sets `is_same` for each row that has the key of the next one.
template <class Key>
MM_INLINE void compare_neighbours(const Piece<Key>& piece, uint8_t* __restrict is_same, Sequence& sequence) {
    const Key* keys = piece.keys;
    const size_t steps = piece.rows - 1;
    const Key has_missing = piece.count < piece.rows;
    Key rises = 0, falls = 0, missing_twice = 0;
    for (size_t at = 0; at < steps; ++at) rises += keys[at + 1] > keys[at], falls += keys[at + 1] < keys[at];
    for (size_t at = 0; has_missing && at < steps; ++at) missing_twice += std::max(keys[at], keys[at + 1]) == missing_key<Key>;
    if (size_t(rises + falls) < steps) {
        for (size_t at = 0; at < steps; ++at) is_same[at] = keys[at + 1] == keys[at];
    }
    sequence.rises = rises, sequence.falls = falls, sequence.repeats = steps - rises - falls - missing_twice;
    for (size_t half = 0; half < 2; ++half) {
        const uint64_t sum = hash_of(keys, piece.rows, &salts[2 * half * piece_rows]);
        sequence.fingerprint[half] = scrambled(sum ^ scrambled(piece.first_row));
    }
}

// Whether any of these floats has bits after its binary point.
template <class Key>
MM_INLINE bool any_fraction(const Key* keys, size_t count, size_t float_bytes) {
    using Unsigned = std::make_unsigned_t<Key>;
    const Key digits = float_bytes == 2 ? 10 : float_bytes == 4 ? 23 : 52;
    const Key bias = float_bytes == 2 ? 15 : float_bytes == 4 ? 127 : 1023, width = 8 * sizeof(Key);
    Unsigned fractions = 0;
    for (size_t at = 0; at < count; ++at) {
        const Key magnitude = keys[at] < 0 ? -keys[at] : keys[at], exponent = (magnitude >> digits) - bias;
        const Key shift = exponent < 0 ? 0 : std::min<Key>(exponent, digits - 1) + width - digits;
        fractions |= exponent < digits ? Unsigned(magnitude) << shift : 0;
    }
    return fractions != 0;
}

}  // namespace

template <class Key>
void Sequences::follow(const Piece<Key>& piece) {
    Sequence &sequence = sequences_[piece.column], next;
    next.rows = piece.rows;
    if (piece.count < piece.rows && sequence.first_missing < 0) {
        next.first_missing = piece.first_row + (std::find(piece.keys, piece.keys + piece.rows, missing_key<Key>) - piece.keys);
    }
    if (type.kind == 'f' && !sequence.has_fractions) {
        next.has_fractions = compiled<any_fraction<Key>, 64>()(piece.present, piece.count, type.size);
    }
    uint8_t is_same[piece_rows] = {};
    compiled<compare_neighbours<Key>, 64>()(piece, is_same, next);

    auto stretch = [&](size_t start, size_t stop) {
        return Stretch{piece.keys[start], int64_t(stop - start), piece.first_row + int64_t(start)};
    };
    auto stop_of = [&](size_t row) { return size_t(std::find(is_same + row, is_same + piece_rows, 0) - is_same) + 1; };
    auto start_of = [&](size_t row) {
        while (row && is_same[row - 1]) --row;
        return row;
    };
    next.head = stretch(0, stop_of(0));
    const size_t tail_start = size_t(next.head.rows) == piece.rows ? 0 : start_of(piece.rows - 1);
    next.tail = stretch(tail_start, piece.rows);
    // A long stretch covers eight flags that can be tested as one word.
    const bool may_have_long = int64_t(piece.rows) - next.rises - next.falls >= shortest_stretch;
    for (size_t row = (next.head.rows + 7) / 8 * 8; may_have_long && row + 8 < tail_start; row += 8) {
        if (std::memcmp(is_same + row, "\1\1\1\1\1\1\1\1", 8)) continue;
        const size_t stop = stop_of(row);
        keep_if_long(next, stretch(start_of(row), stop));
        row = (stop - 1) / 8 * 8;
    }
    join(sequence, next);
}

void Sequences::take(const Piece<int32_t>& piece) { follow(piece); }
void Sequences::take(const Piece<int64_t>& piece) { follow(piece); }

void Sequences::keep_if_long(Sequence& sequence, Stretch stretch) const {
    if (stretch.rows < shortest_stretch) return;
    auto insert_into = [&](auto& longest) {
        for (Stretch& kept : longest) {
            if (stretch.rows > kept.rows || (stretch.rows == kept.rows && stretch.first_row < kept.first_row)) std::swap(kept, stretch);
        }
    };
    is_missing(stretch.key) ? insert_into(sequence.holes) : insert_into(sequence.longest);
}

void Sequences::join(Sequence& sequence, const Sequence& later) const {
    if (!later.rows) return;
    if (!sequence.rows) return void(sequence = later);
    const bool is_one_stretch = sequence.head.rows == sequence.rows, later_is_one = later.head.rows == later.rows;
    const int64_t before = sequence.tail.key, after = later.head.key;
    if (before == after) {
        sequence.tail.rows += later.head.rows;
        if (is_one_stretch) sequence.head = sequence.tail;
    } else if (!later_is_one) {
        keep_if_long(sequence, later.head);
    }
    if (before != after || !later_is_one) {
        if (!is_one_stretch) keep_if_long(sequence, sequence.tail);
        sequence.tail = later.tail;
    }
    for (const Stretch& stretch : later.longest) keep_if_long(sequence, stretch);
    for (const Stretch& hole : later.holes) keep_if_long(sequence, hole);
    sequence.rows += later.rows, sequence.has_fractions |= later.has_fractions;
    sequence.repeats += later.repeats + (before == after && !is_missing(after));
    sequence.rises += later.rises + (after > before), sequence.falls += later.falls + (after < before);
    if (sequence.first_missing < 0) sequence.first_missing = later.first_missing;
    for (size_t half = 0; half < 2; ++half) sequence.fingerprint[half] += later.fingerprint[half];
}

void Sequences::append(const Sequences& later) {
    for (size_t column = 0; column < columns; ++column) join(sequences_[column], later.sequences_[column]);
}

Sequence Sequences::whole(size_t column) const {
    Sequence sequence = sequences_[column];
    keep_if_long(sequence, sequence.head);
    if (sequence.head.rows < sequence.rows) keep_if_long(sequence, sequence.tail);
    return sequence;
}

}  // namespace mm::stats
