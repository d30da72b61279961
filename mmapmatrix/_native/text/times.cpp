#include "text/times.hpp"

#include <charconv>
#include <cstring>

#include "text/decimal.hpp"
#include "text/text_list.hpp"

namespace mm::text {
namespace {

using std::string_view;
using namespace trait;

constexpr size_t longest_time = 96;
constexpr string_view months[] = {"january", "february", "march",     "april",   "may",      "june",
                                  "july",    "august",   "september", "october", "november", "december"};
constexpr string_view weekdays[] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

// ---- The calendar, by Howard Hinnant's algorithms, whose years start in March and come in eras of 400.

bool is_date(int year, int month, int day) {
    static constexpr int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (year < 1 || month < 1 || month > 12 || day < 1) return false;
    return day <= lengths[month - 1] || (month == 2 && day == 29 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

int64_t days_since_1970(unsigned year, unsigned month, unsigned day) {
    year -= month <= 2;
    const unsigned day_of_year = (153 * (month > 2 ? month - 3 : month + 9) + 2) / 5 + day - 1;
    return int64_t(year * 365 + year / 4 - year / 100 + year / 400 + day_of_year) - 719'468;
}

struct Fields {
    int year = 1900, month = 1, day = 1, hour = 0, minute = 0, second = 0, nanoseconds = 0, offset_minutes = 0;
    int days_more = 0;
    Traits traits = 0;
};

[[gnu::always_inline]] inline std::optional<Time> time_of(const Fields& fields) {
    const bool is_midnight = fields.hour == 24 && !fields.minute && !fields.second && !fields.nanoseconds;
    if (!is_date(fields.year, fields.month, fields.day) || (fields.hour > 23 && !is_midnight) || fields.minute > 59 || fields.second > 59) {
        return std::nullopt;
    }
    const int64_t days = days_since_1970(fields.year, fields.month, fields.day) + fields.days_more;
    const int64_t seconds = ((days * 24 + fields.hour) * 60 + fields.minute - fields.offset_minutes) * 60 + fields.second;
    Traits traits = fields.traits | TIME | (fields.traits & ZONED ? 0 : NAIVE);
    if (const int part = fields.nanoseconds) traits |= part % 1000 ? NANOSECONDS : part % 1'000'000 ? MICROSECONDS : MILLISECONDS;
    if (std::abs(seconds) >= INT64_MAX / 1'000'000'000) traits |= FAR;
    return Time{seconds, fields.nanoseconds, fields.offset_minutes, traits};
}

// ---- The steps of reading. Each removes what it has read, and may have removed anything if it fails.

class Cursor {
public:
    explicit Cursor(string_view text) : rest(text) {}

    bool at_digit() const { return !rest.empty() && is_digit(rest[0]); }
    bool skip(char c) { return remove_prefix(rest, {&c, 1}); }
    bool spaces() { return remove_spaces(rest); }

    // Reads up to so many digits, and returns their count.
    int digits(int most, int& out) {
        int count = 0;
        for (out = 0; count < most && at_digit(); ++count, rest.remove_prefix(1)) out = out * 10 + (rest[0] - '0');
        return count;
    }

    // Skips a word in any case, if it is there.
    bool word(string_view lower) {
        const bool is_there = equals_in_any_case(rest.substr(0, lower.size()), lower);
        if (is_there) rest.remove_prefix(lower.size());
        return is_there;
    }

    // Reads one of some names, whole or cut to three letters or more, and returns its number from 1, or else 0.
    template <size_t count>
    int name(const string_view (&names)[count]) {
        const size_t size = std::find_if_not(rest.begin(), rest.end(), is_letter) - rest.begin();
        for (size_t at = 0; size >= 3 && at < count; ++at) {
            if (size <= names[at].size() && word(names[at].substr(0, size))) return skip('.'), int(at + 1);
        }
        return 0;
    }

    // Reads a fraction of a second. Places beyond the ninth must be zeros.
    bool fraction(Fields& fields) {
        const int count = digits(9, fields.nanoseconds);
        for (int place = count; place < 9; ++place) fields.nanoseconds *= 10;
        while (skip('0')) {}
        return count && !at_digit();
    }

    // Reads AM or PM, if it is there.
    bool meridiem(Fields& fields) {
        Cursor ahead = *this;
        ahead.spaces();
        const bool is_late = ahead.word("pm") || ahead.word("p.m.");
        if (!is_late && !ahead.word("am") && !ahead.word("a.m.")) return false;
        const bool is_hour = fields.hour <= (is_late ? 23 : 12);  // some programs write 13:30 PM
        fields.hour = is_hour ? fields.hour % 12 + 12 * is_late : 99;
        return *this = ahead, true;
    }

    // Reads an offset from UTC, if it is there. Returns false for a broken one.
    bool zone(Fields& fields) {
        Cursor ahead = *this;
        ahead.spaces();
        const bool is_named = ahead.word("z") || ahead.word("utc") || ahead.word("gmt");
        const int sign = ahead.skip('+') ? 1 : remove_sign(ahead.rest) ? -1 : 0;
        if (!is_named && !sign) return true;
        int hours = 0, minutes = 0;
        if (sign && ahead.digits(2, hours) < (is_named ? 1 : 2)) return false;
        if (sign && (ahead.skip(':') || ahead.at_digit()) && ahead.digits(2, minutes) < 2) return false;
        fields.offset_minutes = sign * (hours * 60 + minutes), fields.traits |= ZONED;
        *this = ahead;
        if (sign && !rest.empty()) skip_zone_name();
        // No zone lies further out, and 10:30-15:00 is a span of the day.
        return hours <= (sign < 0 ? 12 : 14) && minutes < 60;
    }

    // Skips a name that only repeats the offset before it: Go's CET, Java's [Europe/Paris] or JavaScript's (Paris Time).
    void skip_zone_name() {
        Cursor ahead = *this;
        const bool has_space = ahead.spaces();
        const string_view name = ahead.rest;
        auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
        if (name.size() < 3) return;
        const bool is_enclosed = name.back() == closing_bracket(name[0]) && is_capital(name[1]);
        if (is_enclosed || (has_space && name.size() <= 5 && std::all_of(name.begin(), name.end(), is_capital))) rest = {};
    }

    // Reads what may follow the seconds.
    bool after_seconds(Fields& fields) { return !(skip('.') || skip(',')) || fraction(fields); }

    // Reads a time of day. With `allows_hour`, the hour is enough.
    bool clock(Fields& fields, bool allows_hour = false) {
        const int hour_digits = digits(2, fields.hour);
        if (!hour_digits) return false;
        fields.traits |= CLOCK;
        if (meridiem(fields)) return zone(fields);  // 3 PM
        if (rest.empty()) return allows_hour && hour_digits == 2;
        const char mark = rest[0];
        if (!skip(':') && !skip('.') && !skip('-')) return false;
        const int minute_digits = digits(2, fields.minute);
        if (minute_digits && skip(mark)) {
            if (digits(2, fields.second) < (mark == ':' ? 1 : 2)) return false;
            const bool has_milliseconds = rest.size() == 4 && skip(':');  // as SQL Server writes them
            if (!(has_milliseconds ? fraction(fields) : after_seconds(fields))) return false;
        } else if (mark != ':' || minute_digits < 2) {
            return false;  // without seconds, 10.30 may be a number and 10-12 a span
        }
        return meridiem(fields), zone(fields);
    }

    // Reads a year of four digits, or of two with the century that POSIX gives it.
    bool year(Fields& fields, int most = 4) {
        const int count = digits(most, fields.year);
        if (count == 2 && fields.year >= 40 && fields.year < 69) fields.traits |= CENTURY_IN_DOUBT;
        if (count == 2) fields.year += fields.year < 69 ? 2000 : 1900;
        return count == 2 || count == 4;
    }

    void ordinal() { word("st") || word("nd") || word("rd") || word("th"); }

    // Skips what parts a month's name from the numbers beside it.
    void gap() { skip('-') || skip('/') || skip('.') || skip(','), spaces(); }

    string_view rest;
};

// ---- The usual spellings

// 31/12/2023 or 12/31/2023, of which the first number and the separator are read.
bool read_day_and_month(Cursor& cursor, int first, int first_digits, char separator, const TimeSpelling& spelling, Fields& fields) {
    int second;
    const bool is_spaced = separator == '.' && cursor.spaces();  // 31. 12. 2023
    const int second_digits = cursor.digits(2, second);
    if (!second_digits || !cursor.skip(separator) || (is_spaced && !cursor.spaces())) return false;
    const size_t size = cursor.rest.size();
    if (!cursor.year(fields)) return false;
    if (size - cursor.rest.size() == 2) {
        const bool is_padded = first_digits == 2 && second_digits == 2;
        if (separator == '.' && !is_padded && !spelling.is_asked && cursor.rest.empty()) return false;  // a version, such as 3.11.12
        const bool may_open = separator != '.' && is_padded && is_date(2000 + first, second, fields.year % 100);
        fields.traits |= may_open ? YEAR_IN_DOUBT : YEAR_LAST;
    }
    const bool can_be_day = is_date(fields.year, second, first), can_be_month = is_date(fields.year, first, second);
    fields.traits |= !can_be_month ? DAY_FIRST : !can_be_day ? MONTH_FIRST : first != second ? EITHER_FIRST : 0;
    const bool is_day = can_be_day && (spelling.day_first || !can_be_month);
    fields.day = is_day ? first : second, fields.month = is_day ? second : first;
    return true;
}

// 20240131, alone or with a time of day, which may be 103000. The year is read.
bool read_compact(Cursor& cursor, bool is_asked, Fields& fields) {
    if (cursor.digits(2, fields.month) < 2) return false;
    if (cursor.rest.empty()) return is_asked;
    if (cursor.digits(2, fields.day) < 2) return false;
    if (cursor.rest.empty() || (cursor.at_digit() && !is_asked)) return is_asked;
    if (cursor.rest.find(':') <= 3) return true;  // the usual clock follows
    // Only with a T may the seconds be missing, since 20240131-0042 is rather an order's number.
    const bool is_parted = cursor.skip(' ') || cursor.skip('_');
    if (is_parted ? !is_asked && cursor.rest.size() < 6 : !cursor.skip('T') && !cursor.at_digit()) return false;
    fields.traits |= CLOCK;
    if (cursor.digits(2, fields.hour) < 2 || cursor.digits(2, fields.minute) == 1 || cursor.digits(2, fields.second) == 1) return false;
    return cursor.after_seconds(fields) && cursor.zone(fields);
}

// Jan 31, 2024, or as ctime has it, Jan 31 10:30:00 2024. The month is read.
bool read_after_month(Cursor& cursor, Fields& fields) {
    cursor.gap();
    if (!cursor.digits(2, fields.day) || cursor.at_digit()) return false;
    cursor.ordinal(), cursor.gap();
    if (Cursor ahead = cursor; ahead.clock(fields) && ahead.spaces()) cursor = ahead;
    else fields.hour = fields.minute = fields.second = fields.nanoseconds = fields.offset_minutes = 0, fields.traits = 0;
    return cursor.year(fields);
}

// 2024-01-31, or with other separators, or with the month's name. The year is read.
bool read_after_year(Cursor& cursor, bool is_asked, Fields& fields) {
    if (cursor.word("年")) return cursor.digits(2, fields.month) && cursor.word("月") && cursor.digits(2, fields.day) && cursor.word("日");
    const char separator = cursor.rest[0];
    if (string_view("-/.: ").find(separator) == string_view::npos) return false;
    cursor.skip(separator);
    const bool is_spaced = separator == '.' && cursor.spaces();  // 2024. 01. 31.
    if (!(fields.month = cursor.name(months)) && (separator == ' ' || !cursor.digits(2, fields.month))) return false;
    if (cursor.rest.empty()) return is_asked && separator != ':';
    if (!cursor.skip(separator) || (is_spaced && !cursor.spaces()) || !cursor.digits(2, fields.day)) return false;
    if (separator == '.') cursor.skip('.');
    return separator != ':' || !cursor.rest.empty();  // cameras add the time, and 1200:10:30 alone is a duration
}

bool read_date(Cursor& cursor, const TimeSpelling& spelling, Fields& fields) {
    if (cursor.name(weekdays)) cursor.gap();
    if ((fields.month = cursor.name(months))) return read_after_month(cursor, fields);
    int first;
    const int count = cursor.digits(4, first);
    if (count == 0 || count == 3) return false;
    if (count == 4) {
        fields.year = first, fields.month = 1;
        if (cursor.rest.empty()) return spelling.is_asked;
        return (cursor.at_digit() ? read_compact : read_after_year)(cursor, spelling.is_asked, fields);
    }
    Cursor ahead = cursor;
    ahead.ordinal(), ahead.gap(), ahead.word("of ");
    if ((fields.month = ahead.name(months))) return fields.day = first, cursor = ahead, cursor.gap(), cursor.year(fields);
    for (const char separator : {'/', '.', '-'}) {
        if (cursor.skip(separator)) return read_day_and_month(cursor, first, count, separator, spelling, fields);
    }
    return false;
}

std::optional<Time> read_usual(string_view text, const TimeSpelling& spelling) {
    Cursor cursor(text);
    Fields fields;
    if (!read_date(cursor, spelling, fields)) return std::nullopt;
    if (!cursor.rest.empty() && !(fields.traits & CLOCK)) {
        const bool is_iso = cursor.word("t");
        const bool is_marked = is_iso || cursor.skip(',') || cursor.skip(':') || cursor.skip('_') || cursor.skip('-');
        if (!cursor.spaces() && !is_marked) return std::nullopt;
        if ((cursor.word("at") || cursor.skip('-')) && !cursor.spaces()) return std::nullopt;
        const bool is_offset = cursor.rest.size() == 5 && cursor.rest.data()[-1] == '-';  // 2024-01-31-05:00, in XML
        if (is_offset || !cursor.clock(fields, is_iso || spelling.is_asked)) return std::nullopt;
    }
    return cursor.rest.empty() ? time_of(fields) : std::nullopt;
}

// The commonest spelling, 2024-01-31 10:30, is checked eight bytes at a time. Returns false for any other.
[[gnu::always_inline]] inline bool read_iso_start(string_view text, Fields& fields) {
    if (text.size() < 16 || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) return false;
    const uint64_t date = word_at(text.data()) ^ word_at("0000-00-");
    const uint64_t clock = word_at(text.data() + 8) ^ word_at(text[10] == 'T' ? "00T00:00" : "00 00:00");
    // A digit is now its value and a separator 0, and adding these carries into the top bit of any byte that is more.
    const uint64_t faults = date | (date + 0x7f76'767f'7676'7676) | clock | (clock + 0x7676'7f76'767f'7676);
    const uint64_t date_pairs = date * 10 + (date >> 8), clock_pairs = clock * 10 + (clock >> 8);
    auto pair = [](uint64_t pairs, int place) { return int(pairs >> 8 * place & 255); };
    fields.year = pair(date_pairs, 0) * 100 + pair(date_pairs, 2), fields.month = pair(date_pairs, 5);
    fields.day = pair(clock_pairs, 0), fields.hour = pair(clock_pairs, 3), fields.minute = pair(clock_pairs, 6);
    fields.traits = CLOCK;
    return !(faults & 0x8080'8080'8080'8080);
}

// ---- A format of strptime's

bool read_directive(Cursor& cursor, char directive, Fields& fields) {
    switch (directive) {
        case 'Y': return cursor.digits(4, fields.year) == 4;
        case 'y': return cursor.year(fields, 2) && (fields.traits &= ~CENTURY_IN_DOUBT, true);
        case 'm': return cursor.digits(2, fields.month);
        case 'd': return cursor.digits(2, fields.day);
        case 'j': return cursor.digits(3, fields.days_more) && fields.days_more-- && fields.days_more < 365 + is_date(fields.year, 2, 29);
        case 'b': case 'B': return (fields.month = cursor.name(months));
        case 'a': case 'A': return cursor.name(weekdays);
        case 'H': case 'I': return fields.traits |= CLOCK, cursor.digits(2, fields.hour);
        case 'M': return cursor.digits(2, fields.minute);
        case 'S': return cursor.digits(2, fields.second);
        case 'f': return cursor.fraction(fields);
        case 'p': return cursor.meridiem(fields);
        case 'z': case 'Z': return cursor.zone(fields) && fields.traits & ZONED;
    }
    return cursor.skip(directive);
}

std::optional<Time> read_formatted(string_view text, string_view format) {
    Cursor cursor(text);
    Fields fields;
    for (size_t at = 0; at < format.size(); ++at) {
        const bool is_directive = format[at] == '%' && at + 1 < format.size();
        // The point after a name that was cut short went with the name.
        const bool is_taken = format[at] == '.' && cursor.rest.size() < text.size() && cursor.rest.data()[-1] == '.';
        if (format[at] == ' ') cursor.spaces();
        else if (!(is_directive ? read_directive(cursor, format[++at], fields) : cursor.skip(format[at]) || is_taken)) return std::nullopt;
    }
    return cursor.rest.empty() ? time_of(fields) : std::nullopt;
}

char* write_digits(char* out, char before, int64_t value, int count) {
    if (before) *out++ = before;
    for (int at = count; at--; value /= 10) out[at] = char('0' + value % 10);
    return out + count;
}

int64_t floor_divided(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0); }

}  // namespace

std::optional<Time> read_time(string_view text, const TimeSpelling& spelling) {
    if (Fields fields; spelling.format.empty() && read_iso_start(text, fields)) {
        if (text.size() == 16) return time_of(fields);
        Cursor cursor(text.substr(16));
        if (cursor.skip(':') && cursor.digits(2, fields.second) == 2) {
            if (cursor.rest.empty() || (cursor.after_seconds(fields) && cursor.zone(fields) && cursor.rest.empty())) return time_of(fields);
        }
    }
    text = trimmed(text);
    if (text.size() > longest_time) return std::nullopt;
    return spelling.format.empty() ? read_usual(text, spelling) : read_formatted(text, spelling.format);
}

char* write_time(char* out, int64_t seconds, int32_t nanoseconds, int decimals, std::optional<int32_t> offset_seconds) {
    const int64_t days = floor_divided(seconds, 86'400), clock = (seconds % 86'400 + 86'400) % 86'400;
    const int64_t era = floor_divided(days + 719'468, 146'097), day_of_era = days + 719'468 - era * 146'097;
    const int64_t year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36'524 - day_of_era / 146'096) / 365;
    const int64_t day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    const int64_t from_march = (5 * day_of_year + 2) / 153, year = year_of_era + era * 400 + (from_march >= 10);
    out = year >= 0 && year <= 9999 ? write_digits(out, 0, year, 4) : std::to_chars(out, out + 20, year).ptr;
    out = write_digits(out, '-', from_march < 10 ? from_march + 3 : from_march - 9, 2);
    out = write_digits(out, '-', day_of_year - (153 * from_march + 2) / 5 + 1, 2);
    if (decimals < 0 && !clock && !nanoseconds && !offset_seconds) return out;

    out = write_digits(write_digits(write_digits(out, 'T', clock / 3600, 2), ':', clock / 60 % 60, 2), ':', clock % 60, 2);
    decimals = std::max(decimals, nanoseconds % 1000 ? 9 : nanoseconds % 1'000'000 ? 6 : nanoseconds ? 3 : 0);
    if (decimals > 0) out = write_digits(out, '.', nanoseconds, 9) - (9 - decimals);
    if (!offset_seconds) return out;
    const int32_t minutes = std::abs(*offset_seconds) / 60;
    return write_digits(write_digits(out, *offset_seconds < 0 ? '-' : '+', minutes / 60, 2), ':', minutes % 60, 2);
}

}  // namespace mm::text
