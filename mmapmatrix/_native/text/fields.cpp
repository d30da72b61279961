#include "text/fields.hpp"

#include <algorithm>
#include <cstring>

#include "text/scans.hpp"

namespace mm::text {
namespace {

using std::string_view;
constexpr size_t nowhere = string_view::npos;

size_t line_end_from(string_view text, size_t at) {
    while (!is_line_end(text[at])) ++at;
    return at;
}

size_t after_line_end(string_view text, size_t at) {
    return at + 1 + (text[at] == '\r' && at + 1 < text.size() && text[at + 1] == '\n');
}

// Skips a byte order mark. Files that were joined end to end have theirs at the starts of lines.
size_t after_byte_order_mark(string_view text, size_t at) {
    return text[at] == '\xef' && text.substr(at, 3) == "\xef\xbb\xbf" ? at + 3 : at;
}

bool opens_comment_line(string_view text, size_t at, const Dialect& dialect) {
    while (dialect.is_padding(text[at])) ++at;
    return dialect.comment_lines && (text[at] == '#' || text[at] == '%');
}

bool has_long_separator_at(string_view text, size_t at, const Dialect& dialect) {
    const std::string& separator = dialect.long_separator;
    return !separator.empty() && text[at] == separator[0] && text.substr(at, separator.size()) == separator;
}

// Whether a quote opens a field. Anywhere else it is a character like any other, as in 5" or O'Neill.
bool opens_field(string_view text, size_t record, size_t at, const Dialect& dialect) {
    if (dialect.is_spaced()) return at == record || dialect.is_padding(text[at - 1]);
    const size_t length = dialect.long_separator.size();
    auto follows_long_separator = [&] { return length && at - record >= length && has_long_separator_at(text, at - length, dialect); };
    while (at > record && dialect.is_padding(text[at - 1]) && !follows_long_separator()) --at;
    return at == record || text[at - 1] == dialect.separator || follows_long_separator();
}

struct Quoted {
    enum { Closed, Stray, Unfinished } state;
    size_t end;  // after the closing quote, or else at the end of the opening line
    size_t lines;
};

// Finds the closing quote. A field takes in further lines only where that quote ends it, or it could swallow rows.
Quoted find_closing(string_view text, size_t opening, bool one_line, const Dialect& dialect) {
    const size_t limit = std::min(text.size(), opening + longest_quoted_field);
    const auto find_quote = scans().find_quote;
    size_t lines = 0;
    for (size_t at = opening + 1; at < limit; ++at) {
        // Only a long field, such as a vector, is worth the call.
        if (at - opening > 16 && !one_line && find_quote && (at = find_quote(text, at, limit, dialect.quote, lines)) >= limit) break;
        const char c = text[at];
        if (is_line_end(c)) {
            if (one_line) return {Quoted::Stray, at, 0};
            at = after_line_end(text, at) - 1, ++lines;
        } else if (c == dialect.quote && text[++at] != c) {
            size_t next = at;
            while (!dialect.is_spaced() && dialect.is_padding(text[next]) && !has_long_separator_at(text, next, dialect)) ++next;
            const char after = text[next];
            if (!lines || is_line_end(after) || after == dialect.separator || after == dialect.comment ||
                dialect.is_padding(after) || has_long_separator_at(text, next, dialect)) {
                return {Quoted::Closed, at, lines};
            }
            return {Quoted::Stray, line_end_from(text, opening), 0};
        }
    }
    return {limit == text.size() ? Quoted::Unfinished : Quoted::Stray, line_end_from(text, opening), 0};
}

MM_INLINE void begin_after(const uint32_t* __restrict ends, size_t count, uint32_t* __restrict begins) {
    for (size_t at = 0; at < count; ++at) begins[at] = ends[at] + 1;
}

}  // namespace

Records::Records(string_view whole, const Dialect& dialect, size_t most_fields)
    : text(whole), fields(most_fields), dialect_(dialect), scans_(scans()) {}

void Records::split_next() {
    start = after_byte_order_mark(text, position), line = lines;
    may_be_comment = opens_comment_line(text, start, dialect_);
    has_stray_quote = fields.is_untidy = false;
    fields.count = up_to_last_quote_ = 0;
    const bool is_unusual = dialect_.brackets || !dialect_.long_separator.empty();
    const size_t stop = dialect_.is_spaced() ? split_spaced() : is_unusual ? split_by_steps() : split_separated();
    has_comment = !is_line_end(text[stop]);
    position = after_line_end(text, line_end_from(text, stop));
    ++lines;
    if (fields.is_untidy || up_to_last_quote_) tidy(fields.is_untidy ? fields.count : up_to_last_quote_);
}

size_t Records::split_separated() {
    const auto scan = scans_.scan_separators;
    size_t at = scan(text.data(), start, dialect_, fields);
    while (text[at] == dialect_.quote && !is_line_end(text[at])) {
        at = scan(text.data(), opens_field(text, start, at, dialect_) ? skip_quoted(at) : at + 1, dialect_, fields);
    }
    fields.ends[fields.slot(fields.count++)] = uint32_t(at);
    fields.begins[0] = uint32_t(start);
    compiled<begin_after>()(fields.ends.get(), fields.slot(fields.count - 1), fields.begins.get() + 1);
    return at;
}

size_t Records::split_spaced() {
    if (scans_.scan_spaced && !dialect_.brackets) {
        const size_t stop = scans_.scan_spaced(text.data(), start, dialect_, fields);
        if (is_line_end(text[stop]) || text[stop] != dialect_.quote) return stop;
        fields.count = 0;
    }
    auto is_stop = [&](char c) { return is_line_end(c) || c == dialect_.comment; };
    for (size_t at = start;;) {
        while (dialect_.is_padding(text[at])) ++at;
        if (is_stop(text[at])) return at;
        const size_t slot = fields.slot(fields.count++);
        fields.begins[slot] = uint32_t(at);
        at = text[at] == dialect_.quote ? skip_quoted(at) : skip_bracketed(at);
        while (!dialect_.is_padding(text[at]) && !is_stop(text[at])) ++at;
        fields.ends[slot] = uint32_t(at);
    }
}

// Splits a record a byte at a time, for the separators that the scans do not know.
size_t Records::split_by_steps() {
    const size_t length = std::max<size_t>(dialect_.long_separator.size(), 1);
    fields.is_untidy = true;
    bool is_opening = true;
    for (size_t at = start, begin = start;;) {
        const char c = text[at];
        const bool is_stop = is_line_end(c) || c == dialect_.comment;
        if (is_stop || c == dialect_.separator || has_long_separator_at(text, at, dialect_)) {
            const size_t slot = fields.slot(fields.count++);
            fields.begins[slot] = uint32_t(begin), fields.ends[slot] = uint32_t(at);
            if (is_stop) return at;
            begin = at += length, is_opening = true;
        } else {
            const bool is_quote = c == dialect_.quote && opens_field(text, start, at, dialect_);
            at = is_quote ? skip_quoted(at) : is_opening ? skip_bracketed(at) + 1 : at + 1;
            is_opening = is_opening && dialect_.is_padding(c);
        }
    }
}

// Moves to the closing bracket, if one comes before any quote, comment or line end.
size_t Records::skip_bracketed(size_t opening) {
    const char closing = dialect_.brackets ? closing_bracket(text[opening]) : no_character;
    if (closing == no_character || opening < unclosed_until_) return opening;
    const size_t stop = scans_.find_stop(text.data(), opening, closing, dialect_.quote, dialect_.comment);
    if (text[stop] == closing && closing != dialect_.quote && closing != dialect_.comment) return stop;
    unclosed_until_ = stop;
    return opening;
}

size_t Records::skip_quoted(size_t opening) {
    const Quoted quoted = find_closing(text, opening, may_be_comment, dialect_);
    has_stray_quote = quoted.state != Quoted::Closed;
    up_to_last_quote_ = fields.count + 1;
    lines += quoted.lines;
    return quoted.end;
}

void Records::tidy(size_t wanted) {
    auto is_padding = [&](char c) { return c <= ' ' && dialect_.is_padding(c); };  // most take one comparison
    for (size_t at = 0, count = fields.slot(std::min(wanted, fields.count)); at < count; ++at) {
        uint32_t begin = fields.begins[at], end = fields.ends[at];
        while (begin < end && is_padding(text[begin])) ++begin;
        while (begin < end && is_padding(text[end - 1])) --end;
        if (end - begin >= 2 && text[begin] == dialect_.quote && text[end - 1] == dialect_.quote) ++begin, --end;
        fields.begins[at] = begin, fields.ends[at] = end;
    }
}

bool Records::is_quoted(size_t at) const {
    return fields.begins[at] > start && text[fields.begins[at] - 1] == dialect_.quote;
}

void Records::append_unescaped(size_t at, std::string& out) const {
    const string_view raw = field(at);
    if (!is_quoted(at)) return void(out += raw);
    for (size_t i = 0; i < raw.size(); ++i) {
        i += i + 1 < raw.size() && raw[i] == dialect_.quote && raw[i + 1] == raw[i];
        out += raw[i];
    }
}

// The search goes from quote to quote, as most text has none, and then costs one memchr.
size_t whole_records(string_view text, const Dialect& dialect) {
    if (dialect.quote == no_character) return text.size();
    size_t record = 0, settled = 0;  // up to `settled`, the record is known to go on
    const auto skip_closed_lines = scans().skip_closed_lines;
    size_t skip_from = skip_closed_lines ? 0 : SIZE_MAX;
    for (size_t quote; (quote = text.find(dialect.quote, settled)) != nowhere;) {
        size_t line = quote;
        while (line > settled && !is_line_end(text[line - 1])) --line;
        if (line > settled) record = line;
        if (record >= std::max(settled, skip_from)) {
            record = settled = skip_closed_lines(text, record, dialect);
            skip_from = record + 256;  // where few lines can be skipped, it seldom tries
            continue;
        }
        const size_t start = after_byte_order_mark(text, record);
        settled = quote + 1;
        if (text.substr(line, quote - line).find(dialect.comment) != nowhere) {
            settled = line_end_from(text, quote);
        } else if (opens_field(text, start, quote, dialect)) {
            const Quoted quoted = find_closing(text, quote, opens_comment_line(text, start, dialect), dialect);
            if (quoted.state == Quoted::Unfinished) return record;
            settled = quoted.end;
        }
    }
    return text.size();
}

}  // namespace mm::text
