#include "text/scans.hpp"

namespace mm::text {
namespace {

size_t find_stop(const char* text, size_t at, char first, char second, char third) {
    while (!is_line_end(text[at]) && text[at] != first && text[at] != second && text[at] != third) ++at;
    return at;
}

size_t scan_separators(const char* text, size_t at, const Dialect& dialect, Fields& fields) {
    for (;; ++at) {
        const char c = text[at];
        if (is_line_end(c) || c == dialect.quote || c == dialect.comment) return at;
        if (c == dialect.separator) fields.ends[fields.slot(fields.count++)] = uint32_t(at);
        fields.is_untidy |= dialect.is_padding(c);
    }
}

void scan_elements(const char* text, size_t at, size_t stop, char separator, Fields& elements) {
    const bool is_spaced = separator == no_character;
    while (at < stop) {
        const size_t begin = at;
        while (at < stop && !(is_spaced ? is_white(text[at]) : text[at] == separator)) ++at;
        if (at == stop) elements.begins[elements.slot(elements.count)] = uint32_t(begin);
        if (at < stop && (!is_spaced || at > begin)) {
            elements.begins[elements.slot(elements.count)] = uint32_t(begin);
            elements.ends[elements.slot(elements.count++)] = uint32_t(at);
        }
        ++at;
    }
}

}  // namespace

const Scans scans_portable = {find_stop, scan_separators, scan_elements, nullptr, nullptr, nullptr};

}  // namespace mm::text
