#include "text/census.hpp"

#include "text/decimal.hpp"
#include "text/labels.hpp"
#include "text/vocabulary.hpp"

namespace mm::text {

Traits Census::add(std::string_view cell, const Dialect& dialect, const TimeSpelling& spelling) {
    using namespace trait;
    constexpr size_t longest_word = 80;
    if (cell.empty() || is_missing_time(cell, dialect)) {
        const Traits own = MISSING | (cell.empty() ? 0 : MISSING_WORD);
        return traits |= own, own;
    }
    CellNote note;
    if (float value; !spelling.is_asked && is_read(read_cell(cell, dialect, decorations | ROUNDED | LONG, value, note))) {
        if (!parse_integer_label(cell)) {
            const bool is_plain = std::all_of(cell.begin(), cell.end(), is_digit);
            note.traits |= !is_plain ? RESPELLED : cell[0] == '0' ? RESPELLED | PADDED : 0;
        }
        note.traits &= ~ROUNDED_WHOLE;
        return add(note), note.traits;
    }
    hashes.push_back(Vocabulary::hash_of(Vocabulary::Key::of(cell)));
    if (const std::optional<Time> time = read_time(cell, spelling)) return add(*time), time->traits;
    if (!(traits & WORD)) word = cell.substr(0, longest_word);
    return traits |= WORD, WORD;
}

}  // namespace mm::text
