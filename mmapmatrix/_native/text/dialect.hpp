// How a table of text is spelled. docs/reference/text.md specifies it; Python decides the dialect.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

namespace mm::text {

// Kernels load whole vectors, so this many bytes past the end of the text must be readable.
// The text itself is whole records: its last byte is a line end.
constexpr size_t text_padding = 64;

// A quote that is not closed within this many bytes was never meant to open a field.
constexpr size_t longest_quoted_field = 16 << 20;

// Stands for "no such character": the code that looks for one stops at line ends anyway.
constexpr char no_character = '\n';

// Stands for a separator of several bytes. As a line end, it matches nothing within a line.
constexpr char long_separator_mark = '\r';

struct Dialect {
    char separator = ',';  // no_character: runs of spaces and tabs
    char quote = no_character;
    char decimal = '.';
    char thousands = no_character;
    char comment = no_character;  // ends a record wherever it stands
    bool comment_lines = false;   // a line that opens with # or % and is no row is a comment
    bool default_missing = true;
    std::vector<std::string> missing_texts;  // sorted, as is the next
    std::vector<double> missing_numbers;
    std::string long_separator;  // where `separator` is long_separator_mark
    bool brackets = false;       // a field that opens with a bracket takes in the separators up to its closing one

    bool is_spaced() const { return separator == no_character; }
    bool is_padding(char c) const { return (c == ' ' || c == '\t') && c != separator; }

    // Numbers are made of characters above all that need a closer look, so one comparison clears many bytes.
    char last_special() const { return std::max({' ', quote, comment}); }
};

inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }
inline bool is_white(char c) { return c <= ' ' && (c == ' ' || c == '\t' || is_line_end(c)); }
inline char closing_bracket(char c) { return c == '[' ? ']' : c == '(' ? ')' : c == '{' ? '}' : no_character; }
inline bool is_digit(char c) { return static_cast<unsigned char>(c - '0') < 10; }

}  // namespace mm::text
