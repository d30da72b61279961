// The field scans, 64 bytes a step.
#include <algorithm>

#include "simd/simd.hpp"
#include "text/masks.hpp"
#include "text/scans.hpp"

namespace mm::text {
namespace {

using simd::Step, simd::write_positions;

MM_VECTOR MM_INLINE uint64_t stops_in(const Step& step, const Dialect& dialect) {
    return step.equal('\n') | step.equal('\r') | step.equal(dialect.quote) | step.equal(dialect.comment);
}

MM_VECTOR size_t scan_separators(const char* text, size_t at, const Dialect& dialect, Fields& fields) {
    const char separator = dialect.separator, special = dialect.last_special();
    uint32_t* const ends = fields.ends.get();
    const size_t capacity = fields.capacity;
    for (size_t count = fields.count;; at += 64) {
        __builtin_prefetch(text + at + 2048);
        const Step step(text + at);
        uint64_t separators = step.equal(separator), stops = 0;
        if (~(step.above(special) | separators)) {
            stops = stops_in(step, dialect);
            const uint64_t before_stop = before_first(stops);
            // A space inside a field is no padding. What lies beyond the step is not known.
            const uint64_t edges = separators << 1 | (separators | stops) >> 1 | 1 | uint64_t{1} << 63;
            fields.is_untidy |= ((step.equal(' ') | step.equal('\t')) & ~separators & edges & before_stop) != 0;
            separators &= before_stop;
        }
        count += write_positions(separators, at, ends + std::min(count, capacity));
        if (stops) {
            fields.count = count;
            return at + __builtin_ctzll(stops);
        }
    }
}

MM_VECTOR size_t scan_spaced(const char* text, size_t at, const Dialect& dialect, Fields& fields) {
    const char special = dialect.last_special();
    uint32_t *const begins = fields.begins.get(), *const ends = fields.ends.get();
    const size_t capacity = fields.capacity;
    size_t begun = 0, ended = 0;
    for (uint64_t was_inside = 0;; at += 64) {
        const Step step(text + at);
        uint64_t inside = ~step.equal(' '), stops = 0;
        if (inside & ~step.above(special)) {
            stops = stops_in(step, dialect);
            inside &= ~step.equal('\t') & before_first(stops);
        }
        const uint64_t follows_inside = inside << 1 | was_inside;
        begun += write_positions(inside & ~follows_inside, at, begins + std::min(begun, capacity));
        ended += write_positions(~inside & follows_inside, at, ends + std::min(ended, capacity));
        was_inside = inside >> 63;
        if (stops) {
            fields.count = ended;
            return at + __builtin_ctzll(stops);
        }
    }
}

MM_VECTOR size_t find_stop(const char* text, size_t at, char first, char second, char third) {
    for (;; at += 64) {
        const Step step(text + at);
        const uint64_t stops = step.equal('\n') | step.equal('\r') | step.equal(first) | step.equal(second) | step.equal(third);
        if (stops) return at + __builtin_ctzll(stops);
    }
}

MM_VECTOR size_t find_quote(std::string_view text, size_t at, size_t limit, char quote, size_t& lines) {
    for (; at < limit; at += 64) {
        const Step step(text.data() + at);
        const uint64_t quotes = step.equal(quote), feeds = step.equal('\n');
        const uint64_t before_feeds = feeds >> 1 | uint64_t(text.data()[at + 64] == '\n') << 63;
        lines += __builtin_popcountll((feeds | (step.equal('\r') & ~before_feeds)) & before_first(quotes));
        if (quotes) return at + __builtin_ctzll(quotes);
    }
    return at;
}

MM_VECTOR size_t skip_closed_lines(std::string_view text, size_t start, const Dialect& dialect) {
    const char quote = dialect.quote, separator = dialect.is_spaced() ? ' ' : dialect.separator;
    Following may_open{1};  // a quote after a quote is a doubled one
    size_t passed = start;
    for (uint64_t was_quoted = 0, at = start; at < text.size(); at += 64) {
        const Step step(text.data() + at);
        const uint64_t quotes = step.equal(quote), line_ends = step.equal('\n') | step.equal('\r');
        const uint64_t quoted = running_parity(quotes) ^ was_quoted, openable = may_open(step.equal(separator) | line_ends | quotes);
        const uint64_t stops = (quoted & (line_ends | (quotes & ~openable))) | past(text.size(), at);
        const uint64_t passed_ends = line_ends & before_first(stops);
        passed = passed_ends ? at + 64 - __builtin_clzll(passed_ends) : passed;
        if (stops) break;
        was_quoted = -(quoted >> 63);
    }
    return passed;
}

MM_VECTOR void scan_elements(const char* text, size_t at, size_t stop, char separator, Fields& elements) {
    uint32_t *const begins = elements.begins.get(), *const ends = elements.ends.get();
    const size_t capacity = elements.capacity;
    size_t begun = 0, ended = 0;
    for (uint64_t was_inside = 0; at < stop; at += 64) {
        const Step step(text + at);
        const uint64_t before_stop = ~past(stop, at);
        uint64_t endings = step.equal(separator);
        if (separator == no_character) {
            const uint64_t inside = ~(endings | step.equal(' ') | step.equal('\t') | step.equal('\r'));
            const uint64_t follows_inside = inside << 1 | was_inside;
            begun += write_positions(inside & ~follows_inside & before_stop, at, begins + std::min(begun, capacity));
            endings = ~inside & follows_inside, was_inside = inside >> 63;
        }
        ended += write_positions(endings & before_stop, at, ends + std::min(ended, capacity));
    }
    elements.count = ended;
}

}  // namespace

const Scans MM_KERNELS(scans) = {find_stop, scan_separators, scan_elements, find_quote, skip_closed_lines, scan_spaced};

}  // namespace mm::text
