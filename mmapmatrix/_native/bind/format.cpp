#include <nanobind/stl/optional.h>

#include <algorithm>
#include <memory>

#include "bind/bindings.hpp"
#include "text/format.hpp"

namespace mm::bind {

using namespace mm::text;

namespace {

using Text = Vector<const uint8_t>;
using Ends = Vector<const int64_t>;

void require_rising(const Ends& ends, size_t limit) {
    const int64_t *first = ends.data(), *last = first + ends.size();
    require(first == last || (*first >= 0 && std::is_sorted(first, last) && size_t(last[-1]) <= limit),
            "offsets fall, or lie outside what they index");
}

Strings checked_strings(const Text& text, const Ends& ends) {
    require_rising(ends, text.size());
    return {reinterpret_cast<const char*>(text.data()), ends.data()};
}

nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>> lines(AnyConstTable values, Text label_text,
                                                   std::optional<Ends> label_ends, Text word_text,
                                                   Ends word_ends, Ends word_bounds) {
    const size_t rows = values.shape(0), columns = values.shape(1);
    require(columns > 0 && word_bounds.size() == columns + 1, "word_bounds has one more entry than the columns");
    require(!label_ends || label_ends->size() == rows, "there is one label a row");
    auto text = std::make_unique<std::string>();
    {
        nb::gil_scoped_release unlocked;
        require_rising(word_bounds, word_ends.size());
        const LineLayout layout{label_ends ? checked_strings(label_text, *label_ends) : Strings{},
                                checked_strings(word_text, word_ends), word_bounds.data()};
        *text = format_lines(values.data(), element_type(values), rows, columns, layout);
    }
    nb::capsule owner(text.get(), [](void* pointer) noexcept { delete static_cast<std::string*>(pointer); });
    std::string* owned = text.release();
    return {owned->data(), {owned->size()}, owner};
}

}  // namespace

void bind_format(nb::module_& module) {
    module.def("format_lines", &lines, "values"_a.noconvert(), "label_text"_a, "label_ends"_a.none(),
               "word_text"_a, "word_ends"_a, "word_bounds"_a,
               "Rows as lines of CSV. Labels and words are written as they are, so quote them first.");
}

}  // namespace mm::bind
