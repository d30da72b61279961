// Counting a column's different texts by their 64-bit hashes, up to a limit. Among a million texts, two share a hash
// about once in 30 million columns, and the count is then one short.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

namespace mm::text {

class DistinctTexts {
public:
    explicit DistinctTexts(size_t most) : most_(most) {}

    // The count, which stops one above the limit.
    size_t size() const { return size_; }

    void add(const uint64_t* hashes, size_t count) {
        constexpr size_t ahead = 16;
        const std::lock_guard adding(lock_);
        size_t size = size_;
        for (size_t at = 0; at < count && size <= most_; ++at) {
            if (2 * size >= slots_.size()) grow();
            if (at + ahead < count) __builtin_prefetch(&slots_[hashes[at + ahead] >> shift_]);
            size += insert(hashes[at]);
        }
        if ((size_ = size) > most_) slots_ = {};
    }

    // The hashes, or none once they are past the limit.
    std::vector<uint64_t> hashes() const {
        const std::lock_guard reading(lock_);
        std::vector<uint64_t> found;
        std::copy_if(slots_.begin(), slots_.end(), std::back_inserter(found), [](uint64_t slot) { return slot; });
        return found;
    }

    void pass_limit() {
        const std::lock_guard adding(lock_);
        size_ = most_ + 1, slots_ = {};
    }

private:
    bool insert(uint64_t hash) {
        hash |= !hash;  // 0 marks a free slot
        size_t at = hash >> shift_;
        for (; slots_[at]; at = (at + 1) & (slots_.size() - 1)) {
            if (slots_[at] == hash) return false;
        }
        return slots_[at] = hash, true;
    }

    // Eight times as many slots: few steps, which end at the 2^21 that a million texts need.
    void grow() {
        std::vector<uint64_t> old(slots_.size() * 8);
        old.swap(slots_), shift_ -= 3;
        for (const uint64_t hash : old) hash && insert(hash);
    }

    const size_t most_;
    mutable std::mutex lock_;
    std::vector<uint64_t> slots_ = std::vector<uint64_t>(64);
    int shift_ = 58;
    std::atomic<size_t> size_ = 0;
};

}  // namespace mm::text
