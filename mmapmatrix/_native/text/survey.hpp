// What a sample of text looks like under a dialect, cell by cell. Python judges the result.
#pragma once

#include <cstdint>
#include <string_view>

#include "text/dialect.hpp"

namespace mm::text {

struct Survey {
    // What is known of each record. Cells past the limit are counted in `field_count` but not listed.
    struct Record {
        uint32_t start, end, line, first_cell, field_count, may_be_comment, has_stray_quote;
    };
    struct Cell {
        uint32_t begin, end;
        uint16_t look, is_quoted;
    };
    std::vector<Record> records;
    std::vector<Cell> cells;
};

Survey survey(std::string_view text, const Dialect& dialect, size_t most_records, size_t most_fields);

}  // namespace mm::text
