// The search for plain lines, 64 bytes a step.
#include "simd/simd.hpp"
#include "text/masks.hpp"
#include "text/plain_lines.hpp"

namespace mm::text {
namespace {

using simd::Step, simd::write_positions;

struct Found {
    size_t fields = 0, feeds = 0;
    uint64_t quotes = 0, returns = 0, padding = 0;  // whether there are any; padding counts at the edge of a field

    MM_INLINE bool is_enough(size_t bytes) const { return fields >= PlainLines::enough_fields || bytes >= PlainLines::enough_bytes; }
};

// Lists the separators and line feeds as `ends`, up to a quote.
MM_VECTOR Found scan_unquoted(const char* text, size_t start, size_t limit, const Dialect& dialect, PlainLines& lines) {
    const char separator = dialect.separator, quote = dialect.quote, comment = dialect.comment, special = dialect.last_special();
    uint32_t* const list = lines.ends.get();
    Found found;
    for (size_t at = start; at < limit; at += 64) {
        const Step step(text + at);
        uint64_t feeds = step.equal('\n'), ends = step.equal(separator) | feeds, stops = 0;
        if (~(step.above(special) | ends) || at + 64 > limit) {
            // This looks at a byte to either side of the step, so that the other steps need keep no state.
            const uint64_t returns = step.equal('\r'), edges = ends | returns, padding = step.at_most(' ') & ~edges;
            const char before = text[at - 1], after = text[at + 64];
            found.quotes = step.equal(quote) & ~feeds;
            stops = found.quotes | (returns & ~(feeds >> 1 | uint64_t(after == '\n') << 63)) | past(limit, at);
            if (comment != no_character) stops |= step.equal(comment);
            const uint64_t beside_edges = edges << 1 | edges >> 1 | ((before == separator) | (uint8_t(before) <= '\r')) |
                                          uint64_t((after == separator) | (uint8_t(after) <= '\r')) << 63;
            found.returns |= returns, found.padding |= padding & beside_edges;
            ends &= before_first(stops), feeds &= before_first(stops);
        }
        found.fields += write_positions(ends, at, list + found.fields);
        found.feeds += __builtin_popcountll(feeds);
        if (stops || (found.is_enough(at - start) && feeds)) break;
    }
    return found;
}

MM_VECTOR Found find_unquoted(const char* text, size_t start, size_t limit, const Dialect& dialect, PlainLines& lines) {
    const size_t width = lines.width;
    const Found found = scan_unquoted(text, start, limit, dialect, lines);
    lines.begins[0] = uint32_t(start);
    for (size_t at = 0; at < found.fields; at += 2 * simd::lanes) {
        simd::store(&lines.begins[at + 1], simd::load<simd::Words>(&lines.ends[at]) + 1);
    }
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
    const char separator = dialect.separator, quote = dialect.quote, comment = dialect.comment, special = dialect.last_special();
    const bool is_narrow = lines.width < 48;  // so a branch for the steps with a line end would not be predicted
    Found found;
    Following after_gap{1}, after_padding{0}, after_return{0}, after_opening{0}, after_closing{0};
    size_t begun = 0;
    uint64_t was_quoted = 0;
    for (size_t at = start; at < limit; at += 64) {
        const Step step(text + at);
        const uint64_t feeds = step.equal('\n');
        if constexpr (is_spaced) {  // most steps have nothing but numbers and spaces
            const uint64_t gaps = step.equal(' ') | feeds;
            if (!(~(step.above(special) | gaps) | found.quotes | after_return.carry) && at + 64 <= limit) {
                const uint64_t past_gap = after_gap(gaps);
                begun += write_positions(past_gap & ~gaps, at, &lines.begins[begun]);
                found.fields += write_positions(gaps & ~past_gap, at, &lines.ends[found.fields]);
                if (is_narrow || feeds) found.feeds += write_positions(feeds, at, &lines.line_feeds[found.feeds]);
                if (found.is_enough(at - start) && feeds) break;
                continue;
            }
        }
        const uint64_t returns = step.equal('\r'), quotes = step.equal(quote) & ~feeds;
        const uint64_t comments = comment == no_character ? 0 : step.equal(comment);
        const uint64_t quoted = running_parity(quotes) ^ was_quoted;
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
        begun += write_positions(((begins & ~openings) | after_opening(openings)) & kept, at, &lines.begins[begun]);
        found.fields += write_positions(((ends & ~past_closing) | closings) & kept, at, &lines.ends[found.fields]);
        if (is_narrow || feeds) found.feeds += write_positions(feeds & kept, at, &lines.line_feeds[found.feeds]);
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

MM_VECTOR void pick(const PlainLines& lines, const Picking& picking, uint32_t* begins, uint32_t* ends) {
    using simd::load, simd::picked, simd::store, simd::Words;
    const Picking::Step *const first_step = picking.steps.data(), *const last_step = first_step + picking.steps.size();
    const size_t cells = lines.count * picking.columns, more_fields = picking.lines * lines.width, more_cells = picking.lines * picking.columns;
    for (size_t from = 0, to = 0; to < cells; from += more_fields, to += more_cells) {
        for (const Picking::Step* step = first_step; step < last_step && to + step->to < cells; ++step) {
            const Words places = load<Words>(step->places);
            const size_t source = from + step->from, target = to + step->to;
            store(begins + target, picked(load<Words>(&lines.begins[source]), places));
            store(ends + target, picked(load<Words>(&lines.ends[source]), places));
        }
    }
}

}  // namespace

const LineKernels MM_KERNELS(line_kernels) = {find_plain_lines, pick, 2 * simd::lanes};

}  // namespace mm::text
