#include "text/elements.hpp"

#include "text/cell.hpp"
#include "text/decimal.hpp"
#include "text/scans.hpp"

namespace mm::text {
namespace {

using std::string_view;

string_view without_white(string_view text) {
    while (!text.empty() && is_white(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_white(text.back())) text.remove_suffix(1);
    return text;
}

// What stands in the round brackets of a call such as np.float32(0.5). Other text is left as it is.
string_view argument_of(string_view text) {
    if (text.empty() || text.back() != ')' || !is_letter(text[0])) return text;
    size_t at = 0;
    while (is_letter(text[at]) || is_digit(text[at]) || text[at] == '.' || text[at] == '_') ++at;
    return text[at] == '(' ? text.substr(at + 1, text.size() - at - 2) : text;
}

// Removes a vector's brackets. The first and last rows of a printed matrix have a bracket more at one end.
bool remove_brackets(string_view& cell) {
    if (const string_view argument = argument_of(cell); argument.size() < cell.size() && argument.substr(0, 1) == "[") {
        cell = argument.substr(0, argument.rfind(']') + 1);  // dtype=float32 may follow
    }
    if (cell.size() < 2 || closing_bracket(cell.front()) == no_character || closing_bracket(cell.front()) != cell.back()) {
        return false;
    }
    const char opening = cell.front(), closing = cell.back();
    while (!cell.empty() && cell.front() == opening) cell.remove_prefix(1);
    while (!cell.empty() && cell.back() == closing) cell.remove_suffix(1);
    cell = without_white(cell);
    if (!cell.empty() && cell.back() == ',') cell = without_white(cell.substr(0, cell.size() - 1));  // as in (1,)
    return true;
}

char separator_of(string_view cell, char decimal) {
    auto is_separator = [&](char c) { return (c == ',' || c == ';' || c == '|') && c != decimal; };
    size_t at = 0;
    while (at < cell.size() && !is_white(cell[at]) && !is_separator(cell[at])) ++at;
    while (at < cell.size() && is_white(cell[at])) ++at;
    return at < cell.size() && is_separator(cell[at]) ? cell[at] : no_character;
}

// Each element starts after the separator before it, and mostly after one space more.
void begin_after_separators(const char* text, size_t start, Fields& elements) {
    uint32_t *const begins = elements.begins.get(), *const ends = elements.ends.get();
    uint32_t begin = uint32_t(start);
    for (size_t at = 0, count = elements.slot(elements.count); at < count; ++at) {
        begins[at] = begin + (begin < ends[at] && text[begin] == ' ');
        begin = ends[at] + 1;
    }
}

}  // namespace

bool split_elements(const char* text, string_view cell, const Dialect& dialect, Fields& elements) {
    cell = without_white(cell);
    const bool is_bracketed = remove_brackets(cell);
    elements.count = 0;
    if (cell.empty()) return is_bracketed;
    const char separator = separator_of(cell, is_bracketed ? '.' : dialect.decimal);
    const size_t start = cell.data() - text, stop = start + cell.size();
    scans().scan_elements(text, start, stop, separator, elements);
    elements.ends[elements.slot(elements.count++)] = uint32_t(stop);
    if (separator != no_character) begin_after_separators(text, start, elements);
    return is_bracketed;
}

string_view bare_element(string_view element) {
    element = without_white(element);
    if (element.substr(0, 3) == "np.") element = argument_of(element);
    const bool is_quoted = element.size() > 1 && element.front() == '\'' && element.back() == '\'';
    return is_quoted ? element.substr(1, element.size() - 2) : element;
}

Dialect inside_brackets(Dialect dialect) {
    dialect.decimal = '.', dialect.thousands = no_character;
    return dialect;
}

size_t vector_length(string_view cell, const Dialect& dialect) {
    const std::string text = std::string(cell) + std::string(text_padding, '\n');
    Fields elements(cell.size() + 1);
    const bool is_bracketed = split_elements(text.data(), string_view(text).substr(0, cell.size()), dialect, elements);
    const Dialect inner = is_bracketed ? inside_brackets(dialect) : dialect;
    size_t numbers = 0;
    for (size_t at = 0; at < elements.count; ++at) {
        const string_view element = bare_element({&text[elements.begins[at]], elements.ends[at] - elements.begins[at]});
        const Look look = look_of(element, inner);
        if (look == Look::Text && element != ellipsis) return 0;
        numbers += look != Look::Text && look != Look::Empty;
    }
    return numbers && (is_bracketed || elements.count > 1) ? elements.count : 0;
}

}  // namespace mm::text
