// The vector operations in NEON. Include simd.hpp instead. avx2.hpp says what each does.
#pragma once

#include <arm_neon.h>

#include "element.hpp"
#include "simd/bit_positions.hpp"

namespace mm::simd {
inline namespace neon {

// ---- Searching text

struct Step {
    uint8x16x4_t bytes;  // dealt out like cards: the first vector has bytes 0, 4, 8 and so on

    MM_INLINE explicit Step(const char* at) : bytes(vld4q_u8(reinterpret_cast<const uint8_t*>(at))) {}

    // No instruction takes a bit from each byte. Shifts stack the four results, as both halves of one byte, and
    // then each two such bytes give one half each.
    template <class Compare>
    MM_INLINE uint64_t bits(Compare compare) const {
        const uint8x16_t early = vsriq_n_u8(compare(bytes.val[1]), compare(bytes.val[0]), 1);
        const uint8x16_t late = vsriq_n_u8(compare(bytes.val[3]), compare(bytes.val[2]), 1);
        const uint8x16_t four = vsriq_n_u8(late, early, 2);
        return vget_lane_u64(uint64x1_t(vshrn_n_u16(uint16x8_t(vsriq_n_u8(four, four, 4)), 4)), 0);
    }
    MM_INLINE uint64_t equal(char c) const {
        return bits([c](uint8x16_t some) { return vceqq_u8(some, vdupq_n_u8(c)); });
    }
    MM_INLINE uint64_t at_most(char c) const {
        return bits([c](uint8x16_t some) { return vcleq_u8(some, vdupq_n_u8(c)); });
    }
    MM_INLINE uint64_t above(char c) const {
        return bits([c](uint8x16_t some) { return vcgtq_s8(int8x16_t(some), vdupq_n_s8(c)); });
    }
};

MM_INLINE size_t write_positions(uint64_t bits, size_t base, uint32_t* out) {
    // Each byte counts the set bits up to the end of that byte of `bits`.
    const uint64_t totals = vget_lane_u64(uint64x1_t(vcnt_u8(vcreate_u8(bits))), 0) * 0x0101010101010101;
    const size_t count = totals >> 56;
    if (count <= 8) {
        for (size_t group = 0; group < 8; group += 4) {
            for (size_t at = group; at < group + 4; ++at, bits &= bits - 1) {
                out[at] = uint32_t(base + __builtin_ctzll(bits | uint64_t{1} << 63));
            }
            if (!bits) break;
        }
        return count;
    }
#pragma GCC unroll 8
    for (int bit = 0; bit < 64; bit += 8) {
        const uint16x8_t places = vmovl_u8(vld1_u8(bit_positions.of[bits >> bit & 255]));
        const uint32x4_t offset = vdupq_n_u32(uint32_t(base + bit));
        uint32_t* const to = out + (totals << 8 >> bit & 255);
        vst1q_u32(to, vaddw_u16(offset, vget_low_u16(places))), vst1q_u32(to + 4, vaddw_high_u16(offset, places));
    }
    return count;
}

// ---- Reading digits

template <int step = 1>
MM_INLINE Sixteen load_sixteen(const char* text, const uint32_t* places) {
    const uint64x2_t even = load<uint64x2_t>(text + places[0]), odd = load<uint64x2_t>(text + places[step]);
    return {Lanes(vzip1q_u64(even, odd)), Lanes(vzip2q_u64(even, odd))};
}

MM_INLINE Words load_fours(const char* text, const uint32_t* places) {
    auto at = [&](int cell) { return load<uint32_t>(text + places[cell]); };
    return Words{at(0), at(1), at(2), at(3)};
}

MM_INLINE Lanes load_widened(const uint32_t* at) { return Lanes(vmovl_u32(vld1_u32(at))); }

MM_INLINE Lanes where_equal(Lanes text, char c, Lanes marks) { return Lanes(vceqq_u8(uint8x16_t(text), vdupq_n_u8(c))) & marks; }
MM_INLINE Lanes ones_where_equal(Lanes text, char c, Lanes others) { return Lanes(vceqq_u8(uint8x16_t(text), vdupq_n_u8(c))) | others; }

MM_INLINE Lanes bytes_max(Lanes a, Lanes b) { return Lanes(vmaxq_u8(uint8x16_t(a), uint8x16_t(b))); }
MM_INLINE Lanes above_nine(Lanes bytes) { return Lanes(vqsubq_u8(uint8x16_t(bytes), vdupq_n_u8(9))); }
MM_INLINE Lanes sum_of_bytes(Lanes bytes) { return Lanes(vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(uint8x16_t(bytes))))); }
MM_INLINE Lanes count_ones(Lanes mask) { return sum_of_bytes(mask & 0x0808080808080808); }
MM_INLINE Lanes excess(Lanes a, Lanes b) { return Lanes(vqsubq_u16(uint16x8_t(a), uint16x8_t(b))); }

// A shift reads only the lowest byte of its count, and goes down where that is negative. So large counts need care.
MM_INLINE Lanes ones_from(Lanes bit) { return Lanes(vshlq_u64(vcltq_u64(uint64x2_t(bit), vdupq_n_u64(64)), int64x2_t(bit))); }
MM_INLINE Words shifted_up(Words words, Words bits) {
    return Words(vshlq_u32(uint32x4_t(words), int32x4_t(vminq_u32(uint32x4_t(bits), vdupq_n_u32(32)))));
}
MM_INLINE Lanes from_bit(Sixteen text, Lanes bit) {
    return text.first >> bit | Lanes(vshlq_u64(uint64x2_t(text.second), int64x2_t(64 - bit)));
}

MM_INLINE Lanes add_byte_pairs(Lanes bytes, uint64_t weights) {
    const uint8x16_t values = uint8x16_t(bytes), factors = uint8x16_t(vdupq_n_u64(weights));
    return Lanes(vpaddq_u16(vmull_u8(vget_low_u8(values), vget_low_u8(factors)), vmull_high_u8(values, factors)));
}
MM_INLINE Lanes add_short_pairs(Lanes shorts, uint64_t weights) {
    const int16x8_t values = int16x8_t(shorts), factors = int16x8_t(vdupq_n_u64(weights));
    return Lanes(vpaddq_s32(vmull_s16(vget_low_s16(values), vget_low_s16(factors)), vmull_high_s16(values, factors)));
}
MM_INLINE Lanes packed(Lanes low, Lanes high) {
    const uint32x4_t first = vzip1q_u32(uint32x4_t(low), uint32x4_t(high)), second = vzip2q_u32(uint32x4_t(low), uint32x4_t(high));
    const uint32x4_t even = uint32x4_t(vzip1q_u64(uint64x2_t(first), uint64x2_t(second)));
    const uint32x4_t odd = uint32x4_t(vzip2q_u64(uint64x2_t(first), uint64x2_t(second)));
    return Lanes(vsliq_n_u32(even, odd, 16));
}
MM_INLINE Lanes low_word_times(Lanes words, uint32_t factor) { return Lanes(vmull_n_u32(vmovn_u64(uint64x2_t(words)), factor)); }

MM_INLINE Words paired(Lanes even, Lanes odd) { return Words(vtrn1q_u32(uint32x4_t(even), uint32x4_t(odd))); }

// The places of the four bytes of each of these words.
MM_INLINE uint8x16_t byte_places(Words places) { return uint8x16_t(places * 0x04040404 + 0x03020100); }
MM_INLINE Words picked(Words words, Words places) { return Words(vqtbl1q_u8(uint8x16_t(words), byte_places(places & 3))); }

MM_INLINE unsigned nonzero(Lanes values) { return unsigned(vaddvq_u64(uint64x2_t(Lanes(values != 0) & Lanes{1, 2}))); }
MM_INLINE unsigned nonzero(Words values) { return vaddvq_u32(uint32x4_t(Words(values != 0) & Words{1, 2, 4, 8})); }
MM_INLINE bool any(Lanes bits) { return vgetq_lane_u64(uint64x2_t(vpmaxq_u32(uint32x4_t(bits), uint32x4_t(bits))), 0); }

// ---- Transposing

template <size_t bytes>
MM_INLINE void swap_blocks(Lanes& upper, Lanes& lower) {
    if constexpr (bytes == 8) {
        const uint64x2_t a = uint64x2_t(upper), b = uint64x2_t(lower);
        upper = Lanes(vtrn1q_u64(a, b)), lower = Lanes(vtrn2q_u64(a, b));
    } else {
        static_assert(bytes == 4);
        const uint32x4_t a = uint32x4_t(upper), b = uint32x4_t(lower);
        upper = Lanes(vtrn1q_u32(a, b)), lower = Lanes(vtrn2q_u32(a, b));
    }
}

// ---- Floating point

MM_INLINE Singles look_up(const float (&table)[8], Words places) {
    return Singles(vqtbl2q_u8({{load<uint8x16_t>(table), load<uint8x16_t>(table + 4)}}, byte_places(places & 7)));
}
MM_INLINE Doubles look_up(const double (&table)[16], Lanes places) { return Doubles{table[places[0] & 15], table[places[1] & 15]}; }

MM_INLINE Doubles to_doubles(Lanes integers) { return Doubles(vcvtq_f64_u64(uint64x2_t(integers))); }

template <int half>
MM_INLINE Doubles to_doubles(Singles values) {
    return Doubles(half ? vcvt_high_f64_f32(float32x4_t(values)) : vcvt_f64_f32(vget_low_f32(float32x4_t(values))));
}

// Conversions to and from halves take four at a time.
MM_INLINE float16x4_t to_halves(Floats values) { return vcvt_f16_f32(vcombine_f32(float32x2_t(values), float32x2_t(values))); }
MM_INLINE float32x2_t first_two(float16x4_t halves) { return vget_low_f32(vcvt_f32_f16(halves)); }

MM_INLINE void store_halves(Half* out, Singles values) { store(out, vcvt_f16_f32(float32x4_t(values))); }
MM_INLINE void store_halves(Half* out, Floats values) { store(out, vget_lane_u32(vreinterpret_u32_f16(to_halves(values)), 0)); }
MM_INLINE Floats rounded_to_halves(Floats values) { return Floats(first_two(to_halves(values))); }

template <class T>
MM_INLINE Doubles load_as_doubles(const T* at) {
    if constexpr (std::is_same_v<T, float>) {
        return Doubles(vcvt_f64_f32(load<float32x2_t>(at)));
    } else if constexpr (std::is_same_v<T, Half>) {
        return Doubles(vcvt_f64_f32(first_two(vreinterpret_f16_u32(vdup_n_u32(load<uint32_t>(at))))));
    } else {
        return Doubles{double(load<T>(at)), double(load<T>(at + 1))};
    }
}

MM_INLINE Floats to_floats(Doubles values) { return Floats(vcvt_f32_f64(float64x2_t(values))); }
MM_INLINE Floats magnitude(Floats values) { return Floats(vabs_f32(float32x2_t(values))); }
MM_INLINE Doubles rounded_down(Doubles values) { return Doubles(vrndmq_f64(float64x2_t(values))); }

// NEON's own minimum and maximum tell the two zeros apart, as the portable code does not.
MM_INLINE Doubles lower(Doubles value, Doubles bound) { return value < bound ? value : bound; }
MM_INLINE Doubles higher(Doubles value, Doubles bound) { return value > bound ? value : bound; }
MM_INLINE Singles lower(Singles value, Singles bound) { return value < bound ? value : bound; }
MM_INLINE Singles higher(Singles value, Singles bound) { return value > bound ? value : bound; }

MM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles sum) {
    return Doubles(vfmaq_f64(float64x2_t(sum), float64x2_t(a), float64x2_t(b)));
}

template <class Mask>
MM_INLINE unsigned bits_of(Mask mask) {
    if constexpr (sizeof mask == sizeof(Floats)) {
        return vaddv_u32(uint32x2_t(mask) & uint32x2_t{1, 2});
    } else {
        return unsigned(vaddvq_u64(uint64x2_t(mask) & uint64x2_t{1, 2}));
    }
}

}  // namespace neon
}  // namespace mm::simd
