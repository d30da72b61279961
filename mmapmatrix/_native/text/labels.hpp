// The cells of a side column: whether they are UTF-8, and as integers where that loses nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/text_list.hpp"

namespace mm::text {

// The first label that Python would not decode.
std::optional<size_t> first_not_utf8(const TextList& labels);

// A label as an integer, if it is that integer's own spelling: 007 and +7 are text.
std::optional<int64_t> parse_integer_label(std::string_view text);

// Does the same for a block of the usual ids, of which the first starts at `begin`. It may refuse any block, and does
// where a label lies outside the text.
constexpr size_t label_block = 256;
bool parse_short_integer_labels(std::string_view text, size_t begin, const int64_t* ends, size_t count, int64_t* values);

}  // namespace mm::text
