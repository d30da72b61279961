// Amounts: numbers as people write them, such as $1,200.50, (35.5), 12.5%, 1200 CC and 2.5K.
//
// A cell's value never depends on the other cells. Whether its column may be read so does, which its traits settle.
#pragma once

#include "text/decimal.hpp"
#include "text/traits.hpp"

namespace mm::text {

struct Amount {
    Decimal number;
    Traits traits;
    std::string_view unit;  // or the currency
};

// Reads a trimmed cell that is no plain number.
std::optional<Amount> read_amount(std::string_view text, const Dialect& dialect);

}  // namespace mm::text
