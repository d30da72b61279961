// Copying the bytes of one row, and watching them for NaNs and infinities while they are in registers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "simd/sets.hpp"

namespace mm::rows {

constexpr size_t line_bytes = 64;
constexpr size_t output_ahead = 2048;  // how far ahead of a short row the output is prefetched

typedef uint64_t Chunk __attribute__((vector_size(32), aligned(1), may_alias));

// Notices floats that are not finite. Their exponent has all its bits set, so adding one to it carries into the sign.
class Watch {
public:
    // `exponents` has those bits of each float in a word. With 0, nothing is ever noticed.
    MM_INLINE explicit Watch(uint64_t exponents)
        : exponents_(exponents), ones_(exponents & ~(exponents << 1)), carries_{} {}

    // It takes no reference to a Chunk, which clang would assume to be aligned.
    MM_INLINE void see(const std::byte* chunk) { carries_ |= (*(const Chunk*)chunk & exponents_) + ones_; }
    MM_INLINE bool has_noticed() const { return has_sign(carries_[0] | carries_[1] | carries_[2] | carries_[3]); }

    // Whether there is such a float among these bytes.
    MM_INLINE bool finds(const std::byte* bytes, size_t count) const {
        uint64_t carries = 0, word;
        size_t at = 0;
        for (; at + sizeof word <= count; at += sizeof word) {
            std::memcpy(&word, bytes + at, sizeof word);
            carries |= carries_of(word);
        }
        word = 0;
        if (at < count) std::memcpy(&word, bytes + at, count - at);
        return has_sign(carries | carries_of(word));
    }

private:
    MM_INLINE uint64_t carries_of(uint64_t word) const { return (word & exponents_) + ones_; }
    MM_INLINE bool has_sign(uint64_t carries) const { return carries & (exponents_ + ones_); }

    uint64_t exponents_, ones_;
    Chunk carries_;
};

// Starts to fetch the lines under the first `start` of `count` bytes, and the last one.
MM_INLINE void ask_for(const std::byte* bytes, size_t start, size_t count) {
    for (size_t at = 0; at < start; at += line_bytes) __builtin_prefetch(bytes + at);
    __builtin_prefetch(bytes + count - 1);
}

template <size_t size>
MM_INLINE void copy_ends(std::byte* to, const std::byte* from, size_t count) {
    std::memcpy(to, from, size);
    std::memcpy(to + count - size, from + count - size, size);
}

MM_INLINE void copy_chunk(std::byte* to, const std::byte* from, Watch& watch) {
    watch.see(from);
    *(Chunk*)to = *(const Chunk*)from;
}

// For lengths such as a row's, a call of memcpy costs more than the copy. Less than a chunk is not watched.
MM_INLINE void copy_bytes(std::byte* to, const std::byte* from, size_t count, Watch& watch) {
    if (count >= sizeof(Chunk)) {
        const size_t last = count - sizeof(Chunk);
        for (size_t at = 0; at < last; at += sizeof(Chunk)) copy_chunk(to + at, from + at, watch);
        copy_chunk(to + last, from + last, watch);
    } else if (count >= 8) {
        count >= 16 ? copy_ends<16>(to, from, count) : copy_ends<8>(to, from, count);
    } else if (count >= 2) {
        count >= 4 ? copy_ends<4>(to, from, count) : copy_ends<2>(to, from, count);
    } else {
        *to = *from;
    }
}

// Prefetches the output further on, and a line of a `later` row. That comes only as far as the second-level cache,
// which can wait for more lines at once than the first. This must be MM_INLINE and no lambda: GCC takes a function that
// only prefetches for one without effect, and drops its calls.
MM_INLINE void ask_ahead(std::byte* to, const std::byte* later) {
    __builtin_prefetch(later, 0, 2);
    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(to) + output_ahead), 1);
}

// Copies a row of at least a chunk, and meanwhile asks for a `later` one.
MM_INLINE void copy_short(std::byte* to, const std::byte* from, size_t count, const std::byte* later, Watch& watch) {
    // Line by line, since a burst of prefetches would stall the copy behind it.
    size_t at = 0;
    for (; at + line_bytes < count; at += line_bytes) {
        ask_ahead(to + at, later + at);
        copy_chunk(to + at, from + at, watch);
        copy_chunk(to + at + sizeof(Chunk), from + at + sizeof(Chunk), watch);
    }
    ask_ahead(to + at, later + at);
    __builtin_prefetch(later + count - 1, 0, 2);
    if (count - at > sizeof(Chunk)) copy_chunk(to + at, from + at, watch);
    copy_chunk(to + count - sizeof(Chunk), from + count - sizeof(Chunk), watch);
}

// Copies a cache line. Word by word, it gets each instruction set's widest moves; GCC gives memcpy narrow ones under
// AVX2.
MM_INLINE void copy_line(std::byte* to, const std::byte* from, Watch& watch) {
    typedef uint64_t Word __attribute__((aligned(1), may_alias));
    const Word* in = (const Word*)from;
    Word* out = (Word*)to;
    const uint64_t a = in[0], b = in[1], c = in[2], d = in[3], e = in[4], f = in[5], g = in[6], h = in[7];
    for (size_t at = 0; at < line_bytes; at += sizeof(Chunk)) watch.see(from + at);
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g, out[7] = h;
}

// Copies a row of at least one cache line. A batch of long rows outgrows the cache, so each line that is written has to
// be fetched too. As one line is copied, one more of the output and one of the `next` row are prefetched. Returns
// whether a watch with these `exponents` notices anything.
MM_INLINE bool copy_long(std::byte* to, const std::byte* from, size_t count, const std::byte* next,
                         uint64_t exponents) {
    Watch watch(exponents);
    copy_line(to, from, watch);
    for (size_t at = -uintptr_t(to) % line_bytes; at + line_bytes <= count; at += line_bytes) {
        __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(to) + at + 2 * output_ahead), 1);
        __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(next) + at), 0, 2);
        copy_line(to + at, from + at, watch);
    }
    copy_line(to + count - line_bytes, from + count - line_bytes, watch);
    return watch.has_noticed();
}

}  // namespace mm::rows
