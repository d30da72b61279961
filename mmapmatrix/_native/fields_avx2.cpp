// The field scans, 64 bytes a step.
#include "cpu.hpp"
#include "fields.hpp"

#if MM_HAS_AVX2
#include <immintrin.h>

#include <algorithm>

namespace mm {
namespace {

struct Step {
    __m256i low, high;

    MM_AVX2 MM_INLINE explicit Step(const char* at)
        : low(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at))),
          high(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at + 32))) {}

    MM_AVX2 MM_INLINE static uint64_t bits(__m256i first, __m256i second) {
        return uint32_t(_mm256_movemask_epi8(first)) | uint64_t(uint32_t(_mm256_movemask_epi8(second))) << 32;
    }
    MM_AVX2 MM_INLINE uint64_t equal(char c) const {
        const __m256i wanted = _mm256_set1_epi8(c);
        return bits(_mm256_cmpeq_epi8(low, wanted), _mm256_cmpeq_epi8(high, wanted));
    }
    MM_AVX2 MM_INLINE uint64_t above(char c) const {
        const __m256i bound = _mm256_set1_epi8(c);
        return bits(_mm256_cmpgt_epi8(low, bound), _mm256_cmpgt_epi8(high, bound));
    }
    MM_AVX2 MM_INLINE uint64_t stops(const Dialect& dialect) const {
        return equal('\n') | equal('\r') | equal(dialect.quote) | equal(dialect.comment);
    }
};

// Numbers are made of characters above all those that need a closer look, so one comparison clears a step.
char last_special(const Dialect& dialect) { return std::max({' ', dialect.quote, dialect.comment}); }

struct BitPositions {
    uint8_t of[256][8];

    constexpr BitPositions() : of() {
        for (int byte = 0; byte < 256; ++byte) {
            for (int bit = 0, count = 0; bit < 8; ++bit) {
                if (byte >> bit & 1) of[byte][count++] = uint8_t(bit);
            }
        }
    }
};
constexpr BitPositions bit_positions;

// Writes more entries than there are bits, to spare a branch that could not be predicted.
MM_AVX2 MM_INLINE size_t write_positions(uint64_t bits, size_t base, uint32_t* out) {
    const size_t count = _mm_popcnt_u64(bits);
    if (count <= 12) {
        for (size_t group = 0; group < 12; group += 4) {
            for (size_t at = group; at < group + 4; ++at, bits = _blsr_u64(bits)) {
                out[at] = uint32_t(base + _tzcnt_u64(bits));
                asm("" ::: "memory");  // or the compiler gathers the four into a vector, slowly
            }
            if (!bits) break;
        }
        return count;
    }
    __m256i offset = _mm256_set1_epi32(int(base));
    for (int byte = 0; byte < 8; ++byte, bits >>= 8) {
        const __m128i positions = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(bit_positions.of[bits & 255]));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_add_epi32(_mm256_cvtepu8_epi32(positions), offset));
        out += _mm_popcnt_u64(bits & 255);
        offset = _mm256_add_epi32(offset, _mm256_set1_epi32(8));
    }
    return count;
}

}  // namespace

MM_AVX2 size_t scan_separators_avx2(const char* text, size_t at, const Dialect& dialect, Fields& fields) {
    const char separator = dialect.separator, special = last_special(dialect);
    uint32_t* const ends = fields.ends.get();
    const size_t capacity = fields.capacity;
    for (size_t count = fields.count;; at += 64) {
        const Step step(text + at);
        uint64_t separators = step.equal(separator), stops = 0;
        if (~(step.above(special) | separators)) {
            stops = step.stops(dialect);
            const uint64_t before_stop = ~stops & (stops - 1);
            // A space inside a field is no padding. What lies beyond the step is not known.
            const uint64_t edges = separators << 1 | (separators | stops) >> 1 | 1 | uint64_t{1} << 63;
            fields.is_untidy |= ((step.equal(' ') | step.equal('\t')) & ~separators & edges & before_stop) != 0;
            separators &= before_stop;
        }
        count += write_positions(separators, at, ends + std::min(count, capacity));
        if (stops) {
            fields.count = count;
            return at + _tzcnt_u64(stops);
        }
    }
}

MM_AVX2 size_t scan_spaced_avx2(const char* text, size_t at, const Dialect& dialect, Fields& fields) {
    const char special = last_special(dialect);
    uint32_t *const begins = fields.begins.get(), *const ends = fields.ends.get();
    const size_t capacity = fields.capacity;
    size_t begun = 0, ended = 0;
    for (uint64_t was_inside = 0;; at += 64) {
        const Step step(text + at);
        uint64_t inside = ~step.equal(' '), stops = 0;
        if (inside & ~step.above(special)) {
            stops = step.stops(dialect);
            inside &= ~step.equal('\t') & ~stops & (stops - 1);
        }
        const uint64_t follows_inside = inside << 1 | was_inside;
        begun += write_positions(inside & ~follows_inside, at, begins + std::min(begun, capacity));
        ended += write_positions(~inside & follows_inside, at, ends + std::min(ended, capacity));
        was_inside = inside >> 63;
        if (stops) {
            fields.count = ended;
            return at + _tzcnt_u64(stops);
        }
    }
}

MM_AVX2 size_t find_plain_lines_avx2(std::string_view text, size_t start, const Dialect& dialect, size_t width,
                                     PlainLines& out) {
    const char separator = dialect.separator, quote = dialect.quote, comment = dialect.comment, special = last_special(dialect);
    const size_t limit = std::min(text.size(), start + PlainLines::most_bytes);
    size_t fields = 0, lines = 0;
    for (size_t at = start; at < limit; at += 64) {
        const Step step(text.data() + at);
        const uint64_t separators = step.equal(separator);
        if (!~(step.above(special) | separators) && limit - at >= 64) {
            fields += write_positions(separators, at, out.ends + fields);
            continue;
        }
        const uint64_t feeds = step.equal('\n'), before_feeds = feeds >> 1 | uint64_t(text.data()[at + 64] == '\n') << 63;
        uint64_t stops = ((step.equal(quote) | step.equal(comment)) & ~feeds) | (step.equal('\r') & ~before_feeds);
        if (limit - at < 64) stops |= uint64_t{1} << (limit - at);
        const uint64_t before_stop = ~stops & (stops - 1);
        fields += write_positions((separators | feeds) & before_stop, at, out.ends + fields);
        lines += write_positions(feeds & before_stop, at, out.line_feeds + lines);
        if (stops) break;
    }
    out.begins[0] = uint32_t(start);
    for (size_t field = 1; field < fields; ++field) out.begins[field] = out.ends[field - 1] + 1;
    size_t line = 0;
    for (size_t last = width - 1; last < fields && line < lines && out.ends[last] == out.line_feeds[line]; last += width) {
        out.ends[last] -= out.ends[last] > out.begins[last] && text[out.ends[last] - 1] == '\r';
        ++line;
    }
    return line;
}

}  // namespace mm
#endif
