// Counts of keys in bins of equal width.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>
#include <type_traits>

#include "stats/pieces.hpp"

namespace mm::stats {

template <class Key>
MM_INLINE size_t bin_of(Key key, Key low, int shift) {
    using Unsigned = std::make_unsigned_t<Key>;
    return (Unsigned(key) - Unsigned(low)) >> shift;
}

// The low 16 bits of the counts are kept apart from the rest, so that the bins of many columns fit in the cache.
class Bins {
public:
    explicit operator bool() const { return bool(low_); }
    void allocate(size_t size) { low_ = zeros<uint16_t>(size), size_ = size; }

    // The count of the bins from `start` up to `stop`.
    int64_t sum(size_t start, size_t stop) const {
        uint32_t low = 0;  // there are at most 2**16 bins
        int64_t high = 0;
        for (size_t bin = start; bin < stop; ++bin) low += low_[bin];
        for (size_t bin = start; high_ && bin < stop; ++bin) high += high_[bin];
        return low + (high << 16);
    }

    MM_INLINE void add(size_t bin, uint16_t count) {
        if (__builtin_add_overflow(low_[bin], count, &low_[bin])) carry(bin);
    }

    // Counts at most `piece_rows` keys.
    template <class Key>
    MM_INLINE static void add_keys(Bins& bins, const Key* keys, size_t count, Key low, int shift) {
        alignas(64) std::make_unsigned_t<Key> places[piece_rows];  // in a loop of their own, which becomes vector code
        for (size_t at = 0; at < count; ++at) places[at] = bin_of(keys[at], low, shift);
        uint16_t* counts = bins.low_.get();
#pragma GCC unroll 8
        for (size_t at = 0; at < count; ++at) {
            if (__builtin_expect(!++counts[places[at]], 0)) bins.carry(places[at]);
        }
    }

private:
    struct Free {
        void operator()(void* table) const { std::free(table); }
    };
    template <class Count>
    using Table = std::unique_ptr<Count[], Free>;

    // Pages of bins that no key falls in need not be touched, and then take no memory.
    template <class Count>
    static Table<Count> zeros(size_t size) {
        Table<Count> table(static_cast<Count*>(std::calloc(size, sizeof(Count))));
        if (!table) throw std::bad_alloc();
        return table;
    }

    __attribute__((noinline, cold)) void carry(size_t bin) {
        if (!high_) high_ = zeros<uint32_t>(size_);
        ++high_[bin];
    }

    Table<uint16_t> low_;
    Table<uint32_t> high_;
    size_t size_ = 0;
};

}  // namespace mm::stats
