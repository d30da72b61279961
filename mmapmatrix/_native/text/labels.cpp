#include "text/labels.hpp"

#include <charconv>
#include <limits>

#include "dispatch.hpp"
#include "text/dialect.hpp"

namespace mm::text {
namespace {

class Cursor {
public:
    explicit Cursor(std::string_view text) : rest_(text) {}

    bool at_end() const { return rest_.empty(); }
    bool at_digit() const { return !at_end() && is_digit(rest_[0]); }

    bool skip(char c) {
        if (at_end() || rest_[0] != c) return false;
        rest_.remove_prefix(1);
        return true;
    }

    template <size_t digits>
    bool number(int lowest, int highest, int& out) {
        if (rest_.size() < digits) return false;
        bool are_digits = true;
        out = 0;
        for (size_t at = 0; at < digits; ++at) out = out * 10 + (rest_[at] - '0'), are_digits &= is_digit(rest_[at]);
        if (are_digits) rest_.remove_prefix(digits);
        return are_digits && lowest <= out && out <= highest;
    }

private:
    std::string_view rest_;
};

std::optional<int64_t> read_days(Cursor cursor) {
    static constexpr int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int year, month, day;
    if (!cursor.number<4>(1, 9999, year) || !cursor.skip('-') || !cursor.number<2>(1, 12, month)) return std::nullopt;
    const bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const int month_length = days_before[month] - days_before[month - 1] + (is_leap && month == 2);
    if (!cursor.skip('-') || !cursor.number<2>(1, month_length, day)) return std::nullopt;
    auto days_to = [](int64_t to) { return --to, to * 365 + to / 4 - to / 100 + to / 400; };
    return days_to(year) - days_to(1970) + days_before[month - 1] + (is_leap && month > 2) + day - 1;
}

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

TimeReader::TimeReader(int decimals) : decimals_(decimals) {
    while (decimals--) ticks_a_second_ *= 10;
}

bool TimeReader::read(std::string_view text, Timestamp& out) {
    if (text.size() < sizeof date_) return false;
    if (std::memcmp(text.data(), date_, sizeof date_)) {
        const auto days = read_days(Cursor(text));
        if (!days) return false;
        days_ = *days, text.copy(date_, sizeof date_);
    }
    Cursor cursor(text.substr(sizeof date_));
    int hour = 0, minute = 0, second = 0, zone_hours = 0, zone_minutes = 0, zone_sign = 0, digit;
    int64_t fraction = 0;
    bool has_fraction = false, has_zone = false;
    const bool has_time = cursor.skip('T') || cursor.skip(' ');
    if (has_time) {
        if (!cursor.number<2>(0, 23, hour) || !cursor.skip(':') || !cursor.number<2>(0, 59, minute)) return false;
        if (cursor.skip(':')) {
            if (!cursor.number<2>(0, 59, second)) return false;
            has_fraction = cursor.skip('.');
        }
    }
    for (int place = 0; has_fraction && place < decimals_; ++place) {
        fraction = fraction * 10 + (cursor.number<1>(0, 9, digit) ? digit : 0);
    }
    while (has_fraction && cursor.skip('0')) continue;
    if (has_time) {
        zone_sign = cursor.skip('+') ? 1 : cursor.skip('-') ? -1 : 0;
        has_zone = zone_sign || cursor.skip('Z');
        if (zone_sign && !cursor.number<2>(0, 23, zone_hours)) return false;
        if (zone_sign && (cursor.skip(':') || cursor.at_digit()) && !cursor.number<2>(0, 59, zone_minutes)) {
            return false;
        }
    }
    const int64_t minutes = (days_ * 24 + hour) * 60 + minute - zone_sign * (zone_hours * 60 + zone_minutes);
    out.has_zone = has_zone;
    return cursor.at_end() && !__builtin_mul_overflow(minutes * 60 + second, ticks_a_second_, &out.ticks) &&
           !__builtin_add_overflow(out.ticks, fraction, &out.ticks);
}

}  // namespace mm::text
