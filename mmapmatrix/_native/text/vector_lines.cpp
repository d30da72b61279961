// The search for plain lines, 64 bytes a step. Masks have a bit for each byte of the step.
#include "simd/simd.hpp"
#include "text/plain_lines.hpp"

namespace mm::text {
namespace {

using simd::Step, simd::write_positions;

// Lines with fewer fields end so often that a branch for the steps without a line end would not be predicted.
constexpr size_t least_wide = 48;

// Takes the mask of each step in turn, and gives that of the bytes after its bytes.
struct Following {
    uint64_t carry;

    MM_INLINE uint64_t operator()(uint64_t mask) {
        const uint64_t following = mask << 1 | carry;
        carry = mask >> 63;
        return following;
    }
};

MM_INLINE uint64_t before_first(uint64_t mask) { return ~mask & (mask - 1); }
MM_INLINE uint64_t past(size_t limit, size_t at) { return limit - at < 64 ? ~uint64_t{0} << (limit - at) : 0; }

// Each bit becomes the parity of those up to it.
MM_INLINE uint64_t running_parity(uint64_t mask) {
    for (int shift = 1; shift < 64; shift *= 2) mask ^= mask << shift;
    return mask;
}

struct Found {
    size_t fields = 0, feeds = 0;
    uint64_t quotes = 0, returns = 0, padding = 0;  // whether there are any; padding counts at the edge of a field

    MM_INLINE bool is_enough(size_t bytes) const { return fields >= PlainLines::enough_fields || bytes >= PlainLines::enough_bytes; }
};

// Lists the separators and line feeds as `ends`, up to a quote.
template <bool is_wide>
MM_VECTOR Found scan_unquoted(const char* text, size_t start, size_t limit, const Dialect& dialect, PlainLines& lines) {
    const char separator = dialect.separator, quote = dialect.quote, comment = dialect.comment, special = dialect.last_special();
    Found found;
    Following after_edge{1}, after_padding{0}, after_return{0};
    for (size_t at = start; at < limit; at += 64) {
        Step step(text + at);
        uint64_t separators = step.equal(separator);
        if (is_wide && !(after_padding.carry | after_return.carry)) {
            for (; at + 64 < limit && !~(step.above(special) | separators); separators = step.equal(separator)) {
                found.fields += write_positions(separators, at, lines.ends + found.fields);
                after_edge(separators);
                step = Step(text + (at += 64));
            }
        }
        const uint64_t feeds = step.equal('\n'), returns = step.equal('\r'), quotes = step.equal(quote) & ~feeds;
        const uint64_t comments = comment == no_character ? 0 : step.equal(comment);
        const uint64_t edges = separators | feeds | returns, padding = step.at_most(' ') & ~edges;
        const uint64_t stops = quotes | comments | (after_return(returns) & ~feeds) | past(limit, at), kept = before_first(stops);
        found.returns |= returns;
        found.padding |= ((padding & after_edge(edges)) | (edges & after_padding(padding))) & kept;
        found.fields += write_positions((separators | feeds) & kept, at, lines.ends + found.fields);
        found.feeds += __builtin_popcountll(feeds & kept);
        if (stops) return found.quotes = quotes, found;
        if (found.is_enough(at - start) && feeds) break;
    }
    return found;
}

MM_VECTOR Found find_unquoted(const char* text, size_t start, size_t limit, const Dialect& dialect, PlainLines& lines) {
    const size_t width = lines.width;
    const Found found = (width < least_wide ? scan_unquoted<false> : scan_unquoted<true>)(text, start, limit, dialect, lines);
    lines.begins[0] = uint32_t(start);
    for (size_t at = 0; at < found.fields; at += 2 * simd::lanes) simd::store(lines.begins + at + 1, simd::load<simd::Words>(lines.ends + at) + 1);
    size_t count = 0;
    for (size_t last = width - 1; last < found.fields && text[lines.ends[last]] == '\n'; last += width) {
        lines.line_feeds[count++] = lines.ends[last];
    }
    if (count != found.feeds) {  // two short lines may have passed for one
        size_t at = 0, place = 0;
        for (; at < count * width && (text[lines.ends[at]] == '\n') == (++place == width); ++at) place = place == width ? 0 : place;
        count = at / width;
    }
    for (size_t line = 0; found.returns && line < count; ++line) {
        lines.ends[(line + 1) * width - 1] -= text[lines.line_feeds[line] - 1] == '\r';
    }
    lines.count = count;
    return found;
}

// Lists where each field begins and ends, inside its quotes or between runs of spaces.
template <bool is_spaced>
MM_VECTOR Found find_enclosed(const char* text, size_t start, size_t limit, const Dialect& dialect, PlainLines& lines) {
    const char separator = dialect.separator, quote = dialect.quote, comment = dialect.comment;
    Found found;
    Following after_gap{1}, after_padding{0}, after_return{0}, after_opening{0}, after_closing{0};
    size_t begun = 0;
    uint64_t was_quoted = 0;
    for (size_t at = start; at < limit; at += 64) {
        const Step step(text + at);
        const uint64_t feeds = step.equal('\n'), returns = step.equal('\r'), quotes = step.equal(quote) & ~feeds;
        const uint64_t comments = comment == no_character ? 0 : step.equal(comment);
        const uint64_t quoted = is_spaced && !found.quotes && !quotes ? 0 : running_parity(quotes) ^ was_quoted;
        const uint64_t openings = quotes & quoted, closings = quotes & ~quoted;
        const uint64_t separators = (is_spaced ? step.equal(' ') | step.equal('\t') : step.equal(separator)) & ~quoted;
        const uint64_t gaps = separators | feeds | returns, past_return = after_return(returns), past_closing = after_closing(closings);
        uint64_t begins, ends;
        if constexpr (is_spaced) {
            const uint64_t past_gap = after_gap(gaps);
            begins = past_gap & ~gaps, ends = gaps & ~past_gap;
        } else {
            begins = after_gap(separators | feeds), ends = gaps & ~past_return;
            const uint64_t padding = step.at_most(' ') & ~gaps;
            found.padding |= (padding & begins) | (gaps & after_padding(padding));
        }
        const uint64_t stops = comments | (past_return & ~feeds) | ((feeds | returns) & quoted) | (openings & ~begins) |
                               (past_closing & ~gaps) | past(limit, at);
        const uint64_t kept = before_first(stops);
        begun += write_positions(((begins & ~openings) | after_opening(openings)) & kept, at, lines.begins + begun);
        found.fields += write_positions(((ends & ~past_closing) | closings) & kept, at, lines.ends + found.fields);
        if (lines.width < least_wide || feeds) found.feeds += write_positions(feeds & kept, at, lines.line_feeds + found.feeds);
        found.quotes |= quotes, was_quoted = -(quoted >> 63);
        if (stops || (found.is_enough(at - start) && feeds)) break;
    }
    lines.ends[found.fields] = UINT32_MAX;
    size_t count = 0;
    for (size_t next = lines.width; count < found.feeds && next <= found.fields; next += lines.width, ++count) {
        if (lines.ends[next - 1] > lines.line_feeds[count] || lines.ends[next] <= lines.line_feeds[count]) break;
    }
    lines.count = count;
    return found;
}

void remove_padding(const char* text, const Dialect& dialect, PlainLines& lines) {
    auto is_padding = [&](char c) { return c <= ' ' && dialect.is_padding(c); };
    const char quote = dialect.quote;
    for (size_t at = 0, count = lines.count * lines.width; at < count; ++at) {
        uint32_t begin = lines.begins[at], end = lines.ends[at];
        if (text[end] == quote && quote != no_character) continue;
        while (is_padding(text[begin])) ++begin;
        while (begin < end && is_padding(text[end - 1])) --end;
        lines.begins[at] = begin, lines.ends[at] = end;
    }
}

void find_plain_lines(std::string_view text, size_t start, const Dialect& dialect, PlainLines& lines) {
    const auto find = dialect.is_spaced() ? find_enclosed<true> : lines.has_quotes ? find_enclosed<false> : find_unquoted;
    const Found found = find(text.data(), start, std::min(text.size(), start + PlainLines::most_bytes), dialect, lines);
    lines.has_quotes = found.quotes;
    if (found.padding) remove_padding(text.data(), dialect, lines);
}

}  // namespace

const LineKernels MM_KERNELS(line_kernels) = {find_plain_lines};

}  // namespace mm::text
