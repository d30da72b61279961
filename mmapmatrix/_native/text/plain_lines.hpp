// Splitting many lines in one go. A line is plain if it has the usual number of fields, ends in LF or CRLF, and has
// no comment. Its quotes enclose whole fields, with no quote or line end inside.
#pragma once

#include <cstdint>
#include <string_view>

#include "dispatch.hpp"
#include "text/fields.hpp"

namespace mm::text {

// The fields of some plain lines, line after line. They are those that Records would give.
struct PlainLines {
    // The search ends with the line in which it has enough, so that all it finds stays in the first-level cache.
    static constexpr size_t enough_fields = 1024, enough_bytes = 16 << 10, most_bytes = 32 << 10;

    PlainLines(size_t fields, size_t text_size) : width(fields), room(std::min(text_size, most_bytes) + Fields::slack) {}

    // A new list with room for an entry for each field.
    std::unique_ptr<uint32_t[]> new_list() const { return std::unique_ptr<uint32_t[]>(new uint32_t[room]); }

    const size_t width, room;
    const std::unique_ptr<uint32_t[]> begins = new_list(), ends = new_list(), line_feeds = new_list();
    size_t count = 0;
    bool has_quotes = false;  // so the next search expects some
};

// How to put the fields of `lines` lines in another order, and so on for the lines after them.
struct Picking {
    // Takes fields from one vector of them. Whatever it writes too many, the next step writes over.
    struct Step {
        uint32_t places[16];  // counted from `from`
        uint32_t from, to;
    };

    size_t lines, columns;
    std::vector<Step> steps;
};

struct LineKernels {
    // Finds the plain lines that follow each other from `at`, which is above 0. The portable code goes without.
    void (*find_plain_lines)(std::string_view text, size_t at, const Dialect& dialect, PlainLines& lines);

    // Lists the field of each column of each line.
    void (*pick)(const PlainLines& lines, const Picking& picking, uint32_t* begins, uint32_t* ends);
    size_t fields_a_step;
};
MM_KERNEL_TABLE(LineKernels, line_kernels)

}  // namespace mm::text
