// Numbers, amounts and labels against the C library.
#include <algorithm>
#include <limits>

#include "checks.hpp"
#include "text/amounts.hpp"
#include "text/cell.hpp"
#include "text/labels.hpp"

namespace fuzz {
namespace {

using mm::text::Cell;
using std::string_view;
using namespace mm::text::trait;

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
    mm::text::CellNote note;
    const Cell cell = mm::text::read_cell(field, dialect, 0, value, note);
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

// The digits of a text, without whatever stands between them.
std::string digits_of(string_view text) {
    std::string digits;
    std::copy_if(text.begin(), text.end(), std::back_inserter(digits), mm::text::is_digit);
    return digits;
}

// A sum with two decimals, and its thousands in groups of three.
std::string grouped(int64_t cents, const std::string& thousands, char decimal) {
    std::string text = std::to_string(cents / 100);
    for (size_t at = text.size(); at > 3;) text.insert(at -= 3, thousands);
    return text + decimal + std::to_string(100 + cents % 100).substr(1);
}

}  // namespace

void check_number(string_view field, const Case& given) {
    const auto text = c_spelling(field, given.dialect);
    mm::with_element(given.type, [&](auto element) { check_as<decltype(element)>(field, text, given.dialect); });
}

void check_float32_keeps(string_view field, const Case& given) {
    const auto text = c_spelling(field, given.dialect);
    float value;
    mm::text::CellNote note;
    if (!text || !is_read(mm::text::read_cell(field, given.dialect, ROUNDED, value, note)) || note.traits & VAST_INTEGER) return;
    const bool is_kept = !(note.traits & ROUNDED);
    const float nearest = std::strtof(text->c_str(), nullptr);
    const long double exact = std::strtold(text->c_str(), nullptr);
    if (text->find_first_of(".e") == text->npos) return CHECK(is_kept == (nearest == exact && std::fabs(exact) < 1e13L));

    std::string digits = digits_of(text->substr(0, text->find('e')));
    digits.erase(0, digits.find_first_not_of('0'));
    if (digits.empty()) return CHECK(is_kept);
    if (nearest == 0 || std::isinf(nearest)) return CHECK(!is_kept);
    if (digits.size() > 15) return;  // a long double then has too few digits to spare
    const long double last_places = std::fabs((nearest - exact) / exact) * std::stoll(digits);
    CHECK(is_kept ? last_places < 0.501L : last_places > 0.499L);
}

void check_amount(string_view field, const Case& given) {
    mm::text::Dialect dialect = given.dialect;
    dialect.missing_texts.clear(), dialect.missing_numbers.clear();
    double value;
    mm::text::CellNote note, plain_note;
    if (!is_read(mm::text::read_cell(field, dialect, decorations, value, note)) || !(note.traits & AMOUNT)) return;
    double unused;
    CHECK(mm::text::read_cell(field, dialect, 0, unused, plain_note) == Cell::NotNumber);
    CHECK(note.unit.empty() == !(note.traits & (UNIT | CURRENCY)) && field.find(note.unit) != field.npos);

    // Without its unit, the cell's digits and its decimal mark give the number.
    std::string text(field);
    if (!note.unit.empty()) text.erase(note.unit.data() - field.data(), note.unit.size());
    if (text.find_first_of("eEdDrRsS") != text.npos) return;  // an exponent, or a currency that ends in a point
    const size_t mark = std::min(text.find(dialect.decimal), text.size());
    const int scale = note.traits & THOUSANDS ? 3 : note.traits & MILLIONS ? 6 : note.traits & BILLIONS ? 9 : note.traits & TRILLIONS ? 12 : 0;
    const std::string number = '0' + digits_of(text.substr(0, mark)) + '.' + digits_of(text.substr(mark)) + 'e' + std::to_string(scale);
    CHECK(std::fabs(value) == std::strtod(number.c_str(), nullptr));
    CHECK(!std::signbit(value) || text.find_first_of("-(\xe2") != text.npos);
}

void check_spelled_amount(int64_t cents, size_t choice) {
    struct Spelling {
        const char *positive, *negative, *thousands, *unit;
        char decimal;
        int scale;
    };
    static constexpr Spelling spellings[] = {
        {"$%s", "-$%s", ",", "$", '.', 0},        {" $ %s ", " $ (%s)", ",", "$", '.', 0},  {"%s €", "−%s €", ".", "€", ',', 0},
        {"%s%%", "(%s%%)", "", "%", '.', 0},      {"CHF %s", "CHF -%s", "'", "CHF", '.', 0}, {"%s kg", "-%s kg", "\xc2\xa0", "kg", ',', 0},
        {"£%sM", "(£%sM)", ",", "£", '.', 6},     {"%sK", "-%sK", "", "", '.', 3},           {"%s", "%s-", ",", "", '.', 0}};
    const Spelling& spelling = spellings[choice % std::size(spellings)];
    char text[64];
    std::snprintf(text, sizeof text, cents < 0 ? spelling.negative : spelling.positive,
                  grouped(std::abs(cents), spelling.thousands, spelling.decimal).c_str());
    mm::text::Dialect dialect;
    dialect.decimal = spelling.decimal;
    double value;
    mm::text::CellNote note;
    const Exact field(text);
    CHECK(is_read(mm::text::read_cell(field, dialect, decorations & ~GROUPS_IN_DOUBT, value, note)) && note.unit == spelling.unit);
    CHECK(value == std::strtod((std::to_string(cents) + 'e' + std::to_string(spelling.scale - 2)).c_str(), nullptr));
}

void check_census(string_view field, const Case& given) {
    mm::text::Census census;
    const mm::text::Traits traits = census.add(field, given.dialect, given.spelling);
    CHECK(traits == census.traits && __builtin_popcountll(traits & (MISSING | NUMBER | TIME | WORD)) == 1);
    CHECK(census.hashes.size() == bool(traits & (TIME | WORD)));
    // A column of times is read without asking whether a cell is a number, so none may be both.
    CHECK(!(traits & NUMBER) || !mm::text::read_time(field, given.spelling));
}

void check_integer_label(string_view field) {
    const std::string text(field);
    const long long integer = std::strtoll(text.c_str(), nullptr, 10);
    const bool is_own_spelling = std::to_string(integer) == text;
    CHECK(mm::text::parse_integer_label(field) == (is_own_spelling ? std::optional<int64_t>(integer) : std::nullopt));
    const Exact after_digits(std::string(16, '7') + text);
    if (int64_t value, end = int64_t(16 + text.size()); mm::text::parse_short_integer_labels(after_digits, 16, &end, 1, &value)) {
        CHECK(is_own_spelling && value == integer);
    }
}

}  // namespace fuzz
