// The side columns and the categories of rows.
#pragma once

#include "text/parser.hpp"
#include "text/plain_lines.hpp"
#include "text/vocabulary.hpp"

namespace mm::text {

// Adds the side columns and the categories of rows to a ParsedText, row after row.
class WordKeeper {
public:
    WordKeeper(const Records& records, const Dialect& dialect, const Layout& layout, ParsedText& parsed);

    // Keeps those of the record that was split last.
    void keep_record();

    // Keeps missing ones, for a row of bare separators.
    void keep_missing();

    // Keeps those of the lines from `first`, which is the next record, up to `stop`. With `needs_codes` it stops before
    // a line that lacks one of the layout's `needed_categories`. Returns where it stopped.
    size_t keep_lines(const PlainLines& lines, size_t first, size_t stop, bool needs_codes);

private:
    std::string_view unescaped(size_t field);
    bool is_missing(size_t category, std::string_view word) const;
    int32_t add(size_t category, const Vocabulary::Key& key, size_t line);
    size_t find_missing(const PlainLines& lines, size_t category, size_t first, size_t stop) const;
    void keep_codes(const PlainLines& lines, size_t category, size_t first, size_t stop, double growth);
    void keep_texts(const PlainLines& lines, size_t side, size_t first, size_t stop, double growth);

    const Records& records_;
    const Dialect& dialect_;
    const Layout& layout_;
    ParsedText& parsed_;
    std::vector<Vocabulary> known_;  // for each category; missing values have the code -1
    std::string unescaped_;
};

}  // namespace mm::text
