// Times against the C library's calendar.
#include <ctime>

#include "checks.hpp"
#include "text/times.hpp"

namespace fuzz {
namespace {

using mm::text::Time;
using std::string_view;
using namespace mm::text::trait;

std::string formatted(int64_t seconds, const std::string& format) {
    const std::time_t time = seconds;
    std::tm date;
    char text[128];
    return {text, std::strftime(text, sizeof text, format.c_str(), gmtime_r(&time, &date))};
}

std::string written(const Time& time) {
    char text[mm::text::longest_written_time];
    const auto offset = time.traits & ZONED ? std::optional(60 * time.offset_minutes) : std::nullopt;
    return {text, mm::text::write_time(text, time.seconds + offset.value_or(0), time.nanoseconds, 9, offset)};
}

bool are_same(const Time& a, const Time& b) {
    return a.seconds == b.seconds && a.nanoseconds == b.nanoseconds && a.offset_minutes == b.offset_minutes;
}

void replace(std::string& text, const std::string& part, const std::string& with) {
    if (const size_t at = text.find(part); at != text.npos) text.replace(at, part.size(), with);
}

}  // namespace

void check_time(string_view field, const Case& given) {
    const std::optional<Time> time = mm::text::read_time(field, given.spelling);

    // With a space in front, a cell misses the fast path for ISO 8601.
    const std::optional<Time> slowly = mm::text::read_time(Exact(' ' + std::string(field)), given.spelling);
    CHECK(field.size() > 64 || bool(time) == bool(slowly));
    if (!time) return;
    CHECK(!slowly || (are_same(*time, *slowly) && time->traits == slowly->traits));
    CHECK(time->nanoseconds >= 0 && time->nanoseconds < 1'000'000'000 && bool(time->traits & ZONED) != bool(time->traits & NAIVE));

    for (const int per_second : {1'000'000, 1'000'000'000}) {
        const std::optional<int64_t> ticks = time->ticks(per_second > 1'000'000);
        CHECK(!ticks || __int128{*ticks} * (1'000'000'000 / per_second) == __int128{time->seconds} * 1'000'000'000 + time->nanoseconds);
        CHECK(ticks != INT64_MIN);  // which is NaT
    }

    // Only a date that says so depends on the order of day and month.
    mm::text::TimeSpelling swapped = given.spelling;
    swapped.day_first = !swapped.day_first;
    const std::optional<Time> other = mm::text::read_time(field, swapped);
    CHECK(other && are_same(*time, *other) == !(time->traits & EITHER_FIRST));

    const std::string text = written(*time);
    const std::optional<Time> again = mm::text::read_time(Exact(text), {});
    CHECK(text[4] != '-' || (again && are_same(*time, *again)));  // 24:00 may have begun the year 10000
}

void check_spelled_time(int64_t seconds, int32_t nanoseconds, int offset_minutes, size_t choice) {
    struct Spelling {
        const char* format;  // strftime's, with FRACTION and OFFSET
        int step;            // the seconds that its last place stands for
        bool day_first = false;
    };
    static constexpr Spelling spellings[] = {
        {"%Y-%m-%dT%H:%M:%S.FRACTIONOFFSET", 1}, {"%Y-%m-%d %H:%M", 60},                 {"%Y/%m/%d", 86'400},
        {"%d/%m/%Y %H:%M:%S", 1, true},          {"%m/%d/%Y %I:%M %p", 60},              {"%d.%m.%Y", 86'400, true},
        {"%a, %d %b %Y %H:%M:%S OFFSET", 1},     {"%A, %B %d, %Y at %I %p", 3600},       {"%a %b %e %H:%M:%S %Y", 1},
        {"%d/%b/%Y:%H:%M:%S OFFSET", 1},         {"%d-%b-%Y %I.%M.%S.FRACTION %p", 1},   {"%Y%m%dT%H%M%SOFFSET", 1}};
    const Spelling& spelling = spellings[choice % std::size(spellings)];
    std::string format = spelling.format;
    const bool is_zoned = format.find("OFFSET") != format.npos;
    if (!is_zoned) offset_minutes = 0;
    if (format.find("FRACTION") == format.npos) nanoseconds = 0;
    seconds -= (seconds % spelling.step + spelling.step) % spelling.step;

    char fraction[16], offset[32];
    std::snprintf(fraction, sizeof fraction, "%09d", nanoseconds);
    std::snprintf(offset, sizeof offset, "%c%02d:%02d", offset_minutes < 0 ? '-' : '+', std::abs(offset_minutes) / 60, std::abs(offset_minutes) % 60);
    replace(format, "FRACTION", fraction), replace(format, "OFFSET", offset);

    const std::optional<Time> time = mm::text::read_time(Exact(formatted(seconds, format)), {spelling.day_first, false, ""});
    CHECK(time && are_same(*time, {seconds - 60 * offset_minutes, nanoseconds, offset_minutes, 0}));
    CHECK(written(*time) == formatted(seconds, "%Y-%m-%dT%H:%M:%S.") + fraction + (is_zoned ? offset : ""));
}

}  // namespace fuzz
