// The order of texts by their bytes, which for UTF-8 is that of their code points, and so Python's.
#pragma once

#include "text/format.hpp"

namespace mm::keys {

// Writes the place of each of the texts of `rows` among their distinct ones to `ranks[row]`, counting from `first`.
// Gives the next free place.
int64_t rank_texts(text::Strings texts, size_t readable, const int64_t* rows, size_t count, int64_t first, int64_t* ranks);

}  // namespace mm::keys
