#include "text/labels.hpp"

#include <charconv>
#include <limits>

#include "dispatch.hpp"
#include "text/dialect.hpp"

namespace mm::text {
namespace {

// Whether a text is UTF-8: no character has more bytes than it needs, is a surrogate, or lies past U+10FFFF.
bool is_utf8(std::string_view text) {
    static constexpr uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    for (size_t at = 0; at < text.size();) {
        const uint8_t lead = text[at++];
        if (lead < 0x80) continue;
        const size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
        if (lead < 0xc0 || lead >= 0xf8 || text.size() - at < more) return false;
        uint32_t code = lead & (0x3f >> more);
        for (const size_t stop = at + more; at < stop; ++at) {
            if ((text[at] & 0xc0) != 0x80) return false;
            code = code << 6 | (text[at] & 0x3f);
        }
        if (code < lowest[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
    }
    return true;
}

// Each label is four words of four digits, with zeros before it. Says whether all of them are digits.
MM_INLINE bool join_digits(uint32_t* __restrict words, size_t count, int64_t* __restrict values) {
    uint32_t faults = 0;
    for (size_t at = 0; at < 4 * count; ++at) {
        const uint32_t digits = words[at], pairs = (digits * 10 + (digits >> 8)) & 0x00ff00ff;
        faults |= digits | (digits + 0x01010101 * (0x7f - 9));
        words[at] = (pairs & 0xffff) * 100 + (pairs >> 16);
    }
    for (size_t at = 0; at < count; ++at) {
        const uint32_t high = words[4 * at] * 10'000 + words[4 * at + 1], low = words[4 * at + 2] * 10'000 + words[4 * at + 3];
        values[at] = int64_t(uint64_t{high} * 100'000'000 + low);
    }
    return !(faults & 0x80808080);
}

}  // namespace

std::optional<size_t> first_not_utf8(const TextList& labels) {
    uint8_t bits = 0;
    for (size_t at = 0; at < labels.text.size(); ++at) bits |= labels.text[at];
    for (size_t at = 0; bits >= 0x80 && at < labels.size(); ++at) {
        if (!is_utf8(labels[at])) return at;
    }
    return std::nullopt;
}

std::optional<int64_t> parse_integer_label(std::string_view text) {
    int64_t value;
    const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
    if (result.ec != std::errc() || result.ptr != text.data() + text.size()) return std::nullopt;
    return text[text[0] == '-'] != '0' || text.size() == 1 ? std::optional(value) : std::nullopt;
}

bool parse_short_integer_labels(std::string_view text, size_t begin, const int64_t* ends, size_t count, int64_t* values) {
    using Digits = uint8_t __attribute__((vector_size(16)));
    constexpr size_t longest = sizeof(Digits);
    static constexpr uint8_t masks[2 * longest] = {0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,   0,
                                                   255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || begin < longest || count > label_block) return false;
    uint32_t words[4 * label_block];
    for (size_t at = 0; at < count; ++at) {
        const size_t end = size_t(ends[at]), size = end - begin;
        if (size - 1 >= longest || end > text.size() || (text[begin] == '0' && size > 1)) return false;
        Digits digits, mask;
        std::memcpy(&digits, text.data() + end - longest, longest);
        std::memcpy(&mask, masks + size, longest);
        digits = (digits ^ '0') & mask;
        std::memcpy(words + 4 * at, &digits, longest);
        begin = end;
    }
    return compiled<join_digits>()(words, count, values);
}

}  // namespace mm::text
