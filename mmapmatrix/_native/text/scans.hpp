// The searches for separators, quotes and line ends, which have kernels for each instruction set.
#pragma once

#include "dispatch.hpp"
#include "text/fields.hpp"

namespace mm::text {

// The searches of one instruction set. Those that may be null are short cuts, which the portable code goes without.
struct Scans {
    // The next line end, or one of these characters.
    size_t (*find_stop)(const char* text, size_t at, char first, char second, char third);

    // Adds the separators from `at` to `fields.ends`. Stops at a line end, quote or comment, and says where.
    size_t (*scan_separators)(const char* text, size_t at, const Dialect& dialect, Fields& fields);

    // Counts and ends all elements of a vector before `stop` but the last. no_character stands for runs of
    // white space, and then it also finds where each begins.
    void (*scan_elements)(const char* text, size_t at, size_t stop, char separator, Fields& elements);

    // The next quote, or else a place from `limit` on. Adds the line ends on the way to `lines`. May be null.
    size_t (*find_quote)(std::string_view text, size_t at, size_t limit, char quote, size_t& lines);

    // Passes over lines from `at` whose quotes all open a field and are closed in the line. May be null.
    size_t (*skip_closed_lines)(std::string_view text, size_t at, const Dialect& dialect);

    // Finds the fields between runs of spaces. Stops as scan_separators does, and counts a field that the stop
    // cuts short. May be null.
    size_t (*scan_spaced)(const char* text, size_t at, const Dialect& dialect, Fields& fields);
};
MM_KERNEL_TABLE(Scans, scans)

}  // namespace mm::text
