// Keys whose bytes sort in the natural order of their texts.
//
// Texts that spell a decimal number come first, by value. The others follow in any letter case, with each run of digits
// going by its value, so that "a2" precedes "a10". Texts that tie go by their own bytes, so no two have one key.
#pragma once

#include <string>
#include <string_view>

namespace mm::text {

// Appends the key of a text. `folded` is that text with its letters beyond ASCII in one case.
void append_natural_key(std::string_view text, std::string_view folded, std::string& key);

}  // namespace mm::text
