#include "text/format.hpp"

#include <charconv>
#include <limits>

#include "text/decimal.hpp"

namespace mm::text {
namespace {

constexpr size_t longest_number = 32;

template <class T>
char* write_number(char* out, T value) {
    if constexpr (is_float<T>) {
        // Whole numbers in full: to_chars would write 100000 as 1e+05.
        constexpr T exact_below = T(uint64_t{1} << std::numeric_limits<T>::digits);
        if (value == 0 && std::signbit(value)) return static_cast<char*>(std::memcpy(out, "-0.0", 4)) + 4;
        if (std::fabs(value) <= exact_below && T(int64_t(value)) == value) return write_number(out, int64_t(value));
    }
    return std::to_chars(out, out + longest_number, value).ptr;
}

// For each positive binary16, the decimal with the fewest places that rounds to it.
const std::vector<float>& shortest_halves() {
    static const std::vector<float> table = [] {
        std::vector<float> decimals(0x7c00);
        for (uint16_t bits = 0; bits < decimals.size(); ++bits) {
            for (double scale = 1;; scale *= 10) {
                const double decimal = std::nearbyint(double(Half{bits}) * scale) / scale;
                decimals[bits] = float(decimal);
                if (Half::nearest(decimal).bits == bits) break;
            }
        }
        return decimals;
    }();
    return table;
}

char* write_number(char* out, Half value) {
    const float wide = value;
    return write_number(out, std::isinf(wide) ? wide : std::copysign(shortest_halves()[value.bits & 0x7fff], wide));
}

template <class T>
std::string format(const T* values, size_t rows, size_t columns, const LineLayout& layout) {
    std::string out;
    size_t used = 0;
    auto room = [&](size_t bytes) {
        if (out.size() - used < bytes) out.resize(used + bytes + used / 2 + 4096);
        return out.data() + used;
    };
    auto put = [&](std::string_view field) {
        char* at = room(field.size() + 1);
        at[field.copy(at, field.size())] = ',';
        used += field.size() + 1;
    };
    for (size_t row = 0; row < rows; ++row) {
        const size_t line_start = used;
        auto side = layout.sides.begin();
        auto put_sides = [&](size_t position) {
            for (; side != layout.sides.end() && side->position <= position; ++side) put(side->fields[row]);
        };
        for (size_t column = 0; column < columns; ++column) {
            put_sides(column);
            T value;
            std::memcpy(&value, values + row * columns + column, sizeof value);  // it need not be aligned
            const double number = double(value);
            const int64_t first_word = layout.word_bounds[column];
            const int64_t words = layout.word_bounds[column + 1] - first_word;
            if (std::isnan(number)) {
                put({});
            } else if (words) {
                if (!(number >= 0 && number < double(words))) throw std::invalid_argument("a code has no word");
                put(layout.words[size_t(first_word + int64_t(number))]);
            } else {
                char* end = write_number(room(longest_number + 1), value);
                *end = ',';
                used = size_t(end + 1 - out.data());
            }
        }
        put_sides(columns);
        // Readers drop blank lines, and some drop lines of nothing but commas. NaN would be a word among categories.
        if (used - line_start == columns + layout.sides.size()) {
            used = line_start, side = layout.sides.begin();
            for (size_t column = 0; column < columns; ++column) put_sides(column), put(layout.is_coded(column) ? "" : "NaN");
            put_sides(columns);
            if (used - line_start == columns + layout.sides.size()) used = line_start, put("\"\"" + std::string(columns + layout.sides.size() - 1, ','));
        }
        out[used - 1] = '\n';
    }
    out.resize(used);
    return out;
}

// The length of the white space that opens a text, by Unicode's list.
size_t white_length(std::string_view text) {
    auto byte = [&](size_t at) { return at < text.size() ? uint32_t(uint8_t(text[at])) : 0; };
    if (byte(0) == ' ' || (byte(0) >= 9 && byte(0) <= 13) || (byte(0) >= 0x1c && byte(0) <= 0x1f)) return 1;
    if (byte(0) == 0xc2) return byte(1) == 0x85 || byte(1) == 0xa0 ? 2 : 0;
    const uint32_t code = byte(0) >> 4 == 0xe ? (byte(0) & 15) << 12 | (byte(1) & 63) << 6 | (byte(2) & 63) : 0;
    const bool is_white = (code >= 0x2000 && code <= 0x200a) || code == 0x1680 || code == 0x2028 || code == 0x2029 ||
                          code == 0x202f || code == 0x205f || code == 0x3000;
    return is_white && text.size() >= 3 ? 3 : 0;
}

bool is_formula(std::string_view text) {
    if (!text.empty() && (text[0] == '\t' || text[0] == '\r')) return true;
    std::string_view rest = text;
    while (const size_t length = white_length(rest)) rest.remove_prefix(length);
    if (rest.size() < 2 || std::string_view("=+@-").find(rest[0]) == rest.npos) return false;
    size_t groups;
    return text.find_first_not_of("+-.eE0123456789") != text.npos || !remove_decimal(text, '.', no_character, groups) || !text.empty();
}

bool needs_quotes(std::string_view text) {
    if (text.empty() || text[0] == '#' || text[0] == '%' || text.substr(0, 3) == "\xef\xbb\xbf" || white_length(text)) return true;
    for (size_t length = 1; length <= std::min<size_t>(text.size(), 3); ++length) {
        if (white_length(text.substr(text.size() - length)) == length) return true;
    }
    return std::any_of(text.begin(), text.end(), [](char c) { return c == '"' || c == ',' || c == ';' || c == '\t' || is_line_end(c); });
}

}  // namespace

bool is_guarded(std::string_view text) {
    const size_t guards = text.find_first_not_of('\'');
    return guards && guards != text.npos && is_formula(text.substr(guards));
}

bool append_field(std::string_view text, bool is_quoted, TextList& fields) {
    const bool is_defused = is_formula(text) || is_guarded(text);
    const std::string defused = is_defused ? "'" + std::string(text) : "";
    if (is_defused) text = defused;
    if (!is_quoted && !needs_quotes(text)) return fields.push_back(text), is_defused;
    std::string field(1, '"');
    for (const char c : text) field.append(c == '"' ? 2 : 1, c);
    return fields.push_back(field + '"'), is_defused;
}

double as_written(float value) {
    if (!std::isfinite(value) || value == 0) return value;
    char digits[longest_number];
    std::string_view text(digits, write_number(digits, value) - digits);
    size_t groups;
    return std::copysign(nearest<double>(*remove_decimal(text, '.', no_character, groups)), value);
}

std::string format_lines(const void* values, ElementType type, size_t rows, size_t columns,
                         const LineLayout& layout) {
    return with_element(type, [&](auto element) {
        return format(static_cast<const decltype(element)*>(values), rows, columns, layout);
    });
}

}  // namespace mm::text
