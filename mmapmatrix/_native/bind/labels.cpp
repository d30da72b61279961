// Labels as integers or times.
#include <nanobind/stl/string.h>

#include <limits>

#include "bind/bindings.hpp"
#include "text/labels.hpp"

namespace mm::bind {

using namespace mm::text;

namespace {

using Bytes = Vector<const uint8_t>;

// Fills `out` from the labels for as long as `convert` succeeds, and says whether it always did.
template <class Convert>
bool convert_labels(const Bytes& text, const Vector<const int64_t>& ends, Vector<int64_t>& out, Convert convert) {
    require(out.shape(0) == ends.shape(0), "the output has the wrong length");
    nb::gil_scoped_release unlocked;
    const char* const bytes = reinterpret_cast<const char*>(text.data());
    const size_t size = text.shape(0), count = ends.shape(0);
    const int64_t* const stops = ends.data();
    int64_t *const values = out.data(), begin = 0;
    for (size_t at = 0; at < count; ++at) {
        const int64_t end = stops[at];
        require(begin <= end && size_t(end) <= size, "a label lies outside the text");
        if (!convert(std::string_view(bytes + begin, size_t(end - begin)), size_t(begin), values[at])) return false;
        begin = end;
    }
    return true;
}

}  // namespace

void bind_labels(nb::module_& module) {
    module.def(
        "parse_integer_labels",
        [](Bytes text, Vector<const int64_t> ends, Vector<int64_t> out) {
            return convert_labels(text, ends, out, [](std::string_view label, size_t before, int64_t& value) {
                if (before >= 16 && parse_short_integer_label(label, value)) return true;
                const auto integer = parse_integer_label(label);
                return value = integer.value_or(0), integer.has_value();
            });
        },
        "text"_a, "ends"_a, "out"_a.noconvert(), "Fill `out`, and say whether every label is an integer.");
    module.def(
        "parse_time_labels",
        [](Bytes text, Vector<const int64_t> ends, Vector<int64_t> out, int decimals, bool zoned,
           const std::string& pattern) {
            require(0 <= decimals && decimals <= 9, "at most nanoseconds");
            TimeReader reader(decimals);
            const TimePattern spelling(pattern);
            return convert_labels(text, ends, out, [&](std::string_view label, size_t, int64_t& value) {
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
