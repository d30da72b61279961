// Bindings that read row labels as integers or times.
#include <nanobind/stl/string.h>

#include <limits>

#include "bind/bindings.hpp"
#include "text/labels.hpp"

namespace mm::bind {

using namespace mm::text;

namespace {

using Bytes = Vector<const uint8_t>;

// Fills `out` from the labels for as long as `convert` succeeds, and says whether it always did.
// `convert_block` gets the first try at each block.
template <class Convert>
bool convert_labels(const Bytes& bytes, const Vector<const int64_t>& ends, Vector<int64_t>& out, Convert convert,
                    decltype(&parse_short_integer_labels) convert_block = nullptr) {
    require(out.shape(0) == ends.shape(0), "the output has the wrong length");
    nb::gil_scoped_release unlocked;
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.shape(0));
    const size_t count = ends.shape(0);
    const int64_t* const stops = ends.data();
    int64_t *const values = out.data(), begin = 0;
    for (size_t first = 0; first < count; first += label_block) {
        const size_t last = std::min(first + label_block, count);
        if (convert_block && convert_block(text, size_t(begin), stops + first, last - first, values + first)) {
            begin = stops[last - 1];
            continue;
        }
        for (size_t at = first; at < last; ++at) {
            const int64_t end = stops[at];
            require(begin <= end && size_t(end) <= text.size(), "a label lies outside the text");
            if (!convert(std::string_view(text.data() + begin, size_t(end - begin)), values[at])) return false;
            begin = end;
        }
    }
    return true;
}

}  // namespace

void bind_labels(nb::module_& module) {
    module.def(
        "parse_integer_labels",
        [](Bytes text, Vector<const int64_t> ends, Vector<int64_t> out) {
            auto convert = [](std::string_view label, int64_t& value) {
                const auto integer = parse_integer_label(label);
                return value = integer.value_or(0), integer.has_value();
            };
            return convert_labels(text, ends, out, convert, parse_short_integer_labels);
        },
        "text"_a, "ends"_a, "out"_a.noconvert(), "Fill `out`, and say whether every label is an integer.");
    module.def(
        "parse_time_labels",
        [](Bytes text, Vector<const int64_t> ends, Vector<int64_t> out, int decimals, bool zoned,
           const std::string& pattern) {
            require(0 <= decimals && decimals <= 9, "at most nanoseconds");
            TimeReader reader(decimals);
            const TimePattern spelling(pattern);
            return convert_labels(text, ends, out, [&](std::string_view label, int64_t& value) {
                if (!pattern.empty() && !spelling.fits(label)) return false;
                Timestamp time{std::numeric_limits<int64_t>::min(), zoned};
                return (label.empty() || reader.read(label, time)) && (value = time.ticks, time.has_zone == zoned);
            });
        },
        "text"_a, "ends"_a, "out"_a.noconvert(), "decimals"_a, "zoned"_a, "pattern"_a = "",
        "Fill `out`, and say whether every label is empty (NaT) or an ISO timestamp, with a zone or without.\n"
        "With a pattern, such as ####-##-## ##:##Z, every label must be spelled so.");
}

}  // namespace mm::bind
