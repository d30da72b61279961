#include "text/format.hpp"

#include <charconv>
#include <limits>
#include <vector>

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
        if (layout.labels.ends) put(layout.labels[row]);
        const size_t numbers_start = used;
        for (size_t column = 0; column < columns; ++column) {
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
        // Readers drop blank lines, and some drop lines of nothing but commas.
        if (used - line_start == columns + (layout.labels.ends != nullptr)) {
            used = numbers_start;
            for (size_t column = 0; column < columns; ++column) put("NaN");
        }
        out[used - 1] = '\n';
    }
    out.resize(used);
    return out;
}

}  // namespace

std::string format_lines(const void* values, ElementType type, size_t rows, size_t columns,
                         const LineLayout& layout) {
    return with_element(type, [&](auto element) {
        return format(static_cast<const decltype(element)*>(values), rows, columns, layout);
    });
}

}  // namespace mm::text
