// Bindings that spell rows, texts and times for a CSV.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "bind/texts.hpp"
#include "text/times.hpp"

namespace mm::bind {

using namespace mm::text;

namespace {

nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>> lines(AnyConstTable values, const std::vector<std::tuple<Bytes, Ends, size_t>>& sides,
                                                   Bytes word_text, Ends word_ends, Ends word_bounds) {
    const size_t rows = values.shape(0), columns = values.shape(1);
    require(columns > 0 && word_bounds.size() == columns + 1, "word_bounds has one more entry than the columns");
    auto text = std::make_unique<std::string>();
    {
        nb::gil_scoped_release unlocked;
        require_rising(word_bounds, word_ends.size());
        LineLayout layout{{}, checked_strings(word_text, word_ends), word_bounds.data()};
        for (const auto& [side_text, ends, position] : sides) {
            require(ends.size() == rows && position <= columns, "a side column has a field a row, and stands among the columns");
            layout.sides.push_back({checked_strings(side_text, ends), position});
        }
        *text = format_lines(values.data(), element_type(values), rows, columns, layout);
    }
    nb::capsule owner(text.get(), [](void* pointer) noexcept { delete static_cast<std::string*>(pointer); });
    std::string* owned = text.release();
    return {owned->data(), {owned->size()}, owner};
}

std::pair<TextList, size_t> fields(Bytes text, Ends ends, bool is_quoted, bool empty_is_missing) {
    const Strings texts = checked_strings(text, ends);
    std::pair<TextList, size_t> made;
    for (size_t at = 0; at < ends.size(); ++at) {
        if (empty_is_missing && texts[at].empty()) made.first.push_back("");
        else made.second += append_field(texts[at] == "\xff" ? "" : texts[at], is_quoted, made.first);
    }
    return made;
}

TextList times(Vector<const int64_t> ticks, int64_t ticks_a_second, int decimals, std::optional<Vector<const int32_t>> offsets) {
    require(ticks_a_second > 0 && 1'000'000'000 % ticks_a_second == 0 && decimals <= 9, "at most nanoseconds");
    require(!offsets || offsets->size() == ticks.size(), "there is one offset a time");
    TextList texts;
    char text[longest_written_time];
    for (size_t at = 0; at < ticks.size(); ++at) {
        const int64_t tick = ticks(at), rest = (tick % ticks_a_second + ticks_a_second) % ticks_a_second;
        // ISO 8601 has no seconds in an offset, which local mean times do.
        const auto offset = offsets ? std::optional((*offsets)(at) / 60 * 60) : std::nullopt;
        int64_t seconds = tick / ticks_a_second - (tick % ticks_a_second < 0);
        const bool is_missing = tick == INT64_MIN || __builtin_add_overflow(seconds, offset.value_or(0), &seconds);
        const char* end = is_missing ? text : write_time(text, seconds, int32_t(rest * (1'000'000'000 / ticks_a_second)), decimals, offset);
        texts.push_back({text, size_t(end - text)});
    }
    return texts;
}

}  // namespace

void bind_format(nb::module_& module) {
    const nb::call_guard<nb::gil_scoped_release> unlocked;
    module.def("format_lines", &lines, "values"_a.noconvert(), "sides"_a, "word_text"_a, "word_ends"_a, "word_bounds"_a,
               "Rows as lines of CSV. A side column is its text, its ends, and how many columns come before it.\n"
               "Those and the words are written as they are, so make fields of them first.");
    module.def("format_fields", &fields, "text"_a, "ends"_a, "is_quoted"_a = false, "empty_is_missing"_a = false, unlocked,
               "Texts as fields of CSV, and how many were formulas. The byte 255 alone stands for an empty text.");
    module.def("format_times", &times, "ticks"_a, "ticks_a_second"_a, "decimals"_a, "offsets"_a.none(), unlocked,
               "Times in ISO 8601, on the clocks that are `offsets` seconds ahead of UTC. NaT is empty.");
    module.def(
        "widen_as_written",
        [](Vector<double> values) { std::for_each_n(values.data(), values.size(), [](double& value) { value = as_written(float(value)); }); },
        "values"_a.noconvert(), unlocked, "Replace doubles that were floats by what those floats' fewest digits spell.");
}

}  // namespace mm::bind
