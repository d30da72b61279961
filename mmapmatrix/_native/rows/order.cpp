// A Feistel network with cycle walking (Black and Rogaway, 2002). It works on pairs (high, low), where low has a whole
// number of bits and high has just enough values to cover the size. So few results fall past the size and have to go
// round again.
#include "rows/order.hpp"

#include <algorithm>

#include "dispatch.hpp"
#include "rows/keyed.hpp"

namespace mm::rows {

struct Rounds {
    static MM_INLINE uint32_t scramble(uint32_t value, uint32_t key) {
        value = (value ^ key) * 0x9e3779b1u;
        return (value ^ value >> 15) * 0x85ebca6bu;
    }

    static MM_INLINE uint32_t below(uint32_t bits, uint32_t limit) { return uint64_t(bits) * limit >> 32; }

    static MM_INLINE void round_pair(const Permutation& p, const uint32_t* keys, uint32_t& high, uint32_t& low) {
        high += below(scramble(low, keys[0]), p.high_count_);
        high = std::min(high, high - p.high_count_);
        low ^= scramble(high, keys[1]) >> (32 - p.low_bits_);
    }

    static MM_INLINE uint64_t forward(const Permutation& p, uint64_t value) {
        uint32_t high = value >> p.low_bits_, low = value & ((1u << p.low_bits_) - 1);
        for (const auto& keys : p.keys_) round_pair(p, keys, high, low);
        return uint64_t(high) << p.low_bits_ | low;
    }

    static uint64_t backward(const Permutation& p, uint64_t value) {
        uint32_t high = value >> p.low_bits_, low = value & ((1u << p.low_bits_) - 1);
        for (int pair = p.round_pairs; pair--;) {
            low ^= scramble(high, p.keys_[pair][1]) >> (32 - p.low_bits_);
            high -= below(scramble(low, p.keys_[pair][0]), p.high_count_);
            high = std::min(high, high + p.high_count_);
        }
        return uint64_t(high) << p.low_bits_ | low;
    }

    static MM_INLINE void fill(const Permutation p, uint64_t first, size_t count, int64_t* values) {
        // A round at a time over many positions, so that no multiplication waits for the one before.
        constexpr size_t lanes = 128;
        uint32_t high[lanes], low[lanes];
        const uint32_t mask = (1u << p.low_bits_) - 1;
        for (size_t done = 0; done < count; done += lanes) {
            const uint32_t first_high = (first + done) >> p.low_bits_, first_low = (first + done) & mask;
            for (uint32_t at = 0; at < lanes; ++at) {
                high[at] = first_high + ((first_low + at) >> p.low_bits_), low[at] = (first_low + at) & mask;
            }
            for (const auto& keys : p.keys_) {
                for (size_t at = 0; at < lanes; ++at) round_pair(p, keys, high[at], low[at]);
            }
            for (size_t at = 0; at < std::min(lanes, count - done); ++at) {
                values[done + at] = uint64_t(high[at]) << p.low_bits_ | low[at];
            }
        }
        for (size_t at = 0; at < count; ++at) {
            while (uint64_t(values[at]) >= p.size_) values[at] = forward(p, values[at]);
        }
    }
};

Permutation::Permutation(uint64_t size, uint64_t key) : size_(size), low_bits_(4) {
    // Halves of under four bits mix badly, so a tiny permutation is cut out of a larger one.
    while (size >> 2 * low_bits_ > 1) ++low_bits_;
    high_count_ = std::max<uint64_t>((size >> low_bits_) + 1, 16);
    for (int pair = 0; pair < round_pairs; ++pair) {
        const uint64_t bits = keyed(key, pair);
        keys_[pair][0] = uint32_t(bits), keys_[pair][1] = uint32_t(bits >> 32);
    }
}

void Permutation::fill(uint64_t first, size_t count, int64_t* values) const {
    compiled<Rounds::fill>()(*this, first, count, values);
}

uint64_t Permutation::position_of(uint64_t value) const {
    do value = Rounds::backward(*this, value);
    while (value >= size_);
    return value;
}

Runs::Runs(const int64_t* firsts, const int64_t* lengths, size_t count) {
    std::vector<int64_t> starts;
    for (size_t run = 0; run < count; ++run) {
        starts.push_back(size_);
        shifts_.push_back(firsts[run] - size_);
        size_ += lengths[run];
    }
    finder_ = Finder(std::move(starts), size_);
}

void Runs::look_up(int64_t* positions, size_t count) const {
    for (size_t at = 0; at < count; ++at) positions[at] += shifts_[finder_(positions[at])];
}

}  // namespace mm::rows
