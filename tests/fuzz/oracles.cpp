// Numbers and labels against the C library.
#include <algorithm>
#include <ctime>
#include <limits>

#include "text/cell.hpp"
#include "checks.hpp"
#include "text/labels.hpp"

namespace fuzz {
namespace {

using mm::text::Cell;
using std::string_view;

// The field as strtod spells it, if it is a decimal number. Thousands separators are dropped unchecked.
std::optional<std::string> c_spelling(string_view field, const mm::text::Dialect& dialect) {
    std::string text;
    for (char c : field) {
        if (c == dialect.thousands && c != mm::text::no_character) continue;
        const bool is_exponent = string_view("eEdD").find(c) != string_view::npos;
        if (!mm::text::is_digit(c) && !is_exponent && c != dialect.decimal && c != '-' && c != '+') return std::nullopt;
        text += c == dialect.decimal ? '.' : is_exponent ? 'e' : c;
    }
    char* end;
    std::strtod(text.c_str(), &end);
    return text.empty() || *end ? std::nullopt : std::optional(text);
}

// Rounding twice misleads only at a tie, and there either neighbour passes.
void check_half(Cell cell, mm::Half half, const std::string& text) {
    const long double exact = std::strtold(text.c_str(), nullptr), size = std::fabs(exact);
    if (cell == Cell::OutOfRange) return CHECK(size >= 65520);
    const uint16_t bits = half.bits & 0x7fff;
    auto distance = [&](int to) { return std::fabs(size - float(mm::Half{uint16_t(to)})); };
    CHECK(size <= 65520 && bool(half.bits >> 15) == std::signbit(exact));
    CHECK(distance(bits) <= distance(bits + 1) && (bits == 0 || distance(bits) <= distance(bits - 1)));
}

template <class T>
void check_as(string_view field, const std::optional<std::string>& text, const mm::text::Dialect& dialect) {
    T value{};
    const Cell cell = mm::text::parse_cell(field, dialect, value);
    const mm::text::Look look = mm::text::look_of(field, dialect);
    CHECK(look == mm::text::Look::Empty || (cell == Cell::NotNumber) == (look == mm::text::Look::Text));
    if (!text) {  // of digits and their punctuation alone, so no word either, and nothing to trim
        CHECK(cell == Cell::NotNumber || cell == Cell::Missing ||
              field.find_first_not_of("0123456789+-eEdD.,") != field.npos);
        return;
    }
    const bool has_groups = field.find(dialect.thousands) != field.npos;
    if (cell == Cell::NotNumber) return CHECK(has_groups);
    const double nearest = std::strtod(text->c_str(), nullptr);
    const auto& missing = dialect.missing_numbers;
    CHECK((cell == Cell::Missing) == (std::isfinite(nearest) && std::count(missing.begin(), missing.end(), nearest)));
    if (cell == Cell::Missing) return;

    if constexpr (std::is_same_v<T, mm::Half>) {
        check_half(cell, value, *text);
    } else if constexpr (mm::is_float<T>) {
        const T expected = sizeof(T) == 4 ? std::strtof(text->c_str(), nullptr) : nearest;
        CHECK((cell == Cell::OutOfRange) == std::isinf(expected));
        CHECK(cell == Cell::OutOfRange || !std::memcmp(&value, &expected, sizeof value));
    } else {
        static_assert(std::numeric_limits<long double>::digits >= 64);
        const long double exact = std::strtold(text->c_str(), nullptr);
        const bool fits = exact >= std::numeric_limits<T>::min() && exact <= std::numeric_limits<T>::max();
        if (cell == Cell::Number) CHECK(exact == value);
        if (cell == Cell::OutOfRange) CHECK(!fits);
        if (cell == Cell::Fraction) CHECK(text->find_first_of(".e") != text->npos);
    }
}

void check_time(const std::string& text, const mm::text::Timestamp& found, int decimals) {
    std::tm date{};
    std::sscanf(text.c_str(), "%4d-%2d-%2d%*c%2d:%2d:%2d", &date.tm_year, &date.tm_mon, &date.tm_mday, &date.tm_hour,
                &date.tm_min, &date.tm_sec);
    date.tm_year -= 1900, date.tm_mon -= 1;
    const int day = date.tm_mday;
    __int128 seconds = timegm(&date);
    CHECK(date.tm_mday == day);  // timegm moves a day that does not exist

    const size_t zone = std::min(text.find_first_of("+-Z", 10), text.size()), point = text.find('.');
    CHECK(found.has_zone == (zone < text.size()));
    if (found.has_zone && text[zone] != 'Z') {
        const int minutes = text.size() > zone + 3 ? std::stoi(text.substr(text.size() - 2)) : 0;
        seconds -= (text[zone] == '-' ? -60 : 60) * (std::stoi(text.substr(zone + 1, 2)) * 60 + minutes);
    }
    std::string fraction = point == text.npos ? "" : text.substr(point + 1, zone - point - 1);
    CHECK(fraction.find_first_not_of('0', decimals) == fraction.npos);
    fraction.resize(decimals, '0');
    CHECK(found.ticks == seconds * std::stoll('1' + std::string(decimals, '0')) + std::stoll(fraction));
    CHECK(found.ticks != std::numeric_limits<int64_t>::min());  // which is NaT
}

}  // namespace

void check_number(string_view field, const Case& given) {
    const auto text = c_spelling(field, given.dialect);
    mm::with_element(given.type, [&](auto element) { check_as<decltype(element)>(field, text, given.dialect); });
}

void check_label(string_view field, int decimals) {
    const std::string text(field);
    const long long integer = std::strtoll(text.c_str(), nullptr, 10);
    const bool is_own_spelling = std::to_string(integer) == text;
    CHECK(mm::text::parse_integer_label(field) == (is_own_spelling ? std::optional<int64_t>(integer) : std::nullopt));
    const Exact after_digits(std::string(16, '7') + text);
    if (int64_t value, end = int64_t(16 + text.size()); mm::text::parse_short_integer_labels(after_digits, 16, &end, 1, &value)) {
        CHECK(is_own_spelling && value == integer);
    }
    if (mm::text::Timestamp time; mm::text::TimeReader(decimals).read(field, time)) check_time(text, time, decimals);
}

}  // namespace fuzz
