// Bindings for the sums and extremes of a scan, and for masks of rows.
#include <algorithm>

#include "bind/bindings.hpp"
#include "rows/mask.hpp"
#include "stats/sums.hpp"

namespace mm::bind {

void bind_scans(nb::module_& module) {
    module.def(
        "sum_columns",
        [](AnyConstTable values, bool skips_nan, Vector<double> sums) {
            require(sums.shape(0) == values.shape(1), "lengths differ");
            nb::gil_scoped_release unlocked;
            stats::sum_columns(values.data(), element_type(values), values.shape(0), values.shape(1), skips_nan, sums.data());
        },
        "values"_a.noconvert(), "skips_nan"_a, "sums"_a.noconvert(), "Fill `sums` with each column's.");
    module.def(
        "extreme_columns",
        [](AnyConstTable values, bool is_max, bool skips_nan, AnyTable extremes) {
            require(values.shape(0) > 0 && extremes.dtype() == values.dtype(), "no rows, or types differ");
            require(extremes.shape(0) == 1 && extremes.shape(1) == values.shape(1), "lengths differ");
            nb::gil_scoped_release unlocked;
            stats::extreme_columns(values.data(), element_type(values), values.shape(0), values.shape(1), is_max, skips_nan,
                                   extremes.data());
        },
        "values"_a.noconvert(), "is_max"_a, "skips_nan"_a, "extremes"_a.noconvert(),
        "Fill the one row of `extremes` with each column's maximum or minimum.");
    module.def(
        "pick_texts",
        [](Vector<const uint8_t> text, Vector<const int64_t> stops, Vector<const int64_t> sizes, Vector<uint8_t> out) {
            require(stops.shape(0) == sizes.shape(0), "lengths differ");
            nb::gil_scoped_release unlocked;
            for (size_t at = 0, done = 0; at < stops.shape(0); done += sizes(at++)) {
                const size_t stop = stops(at), size = sizes(at);
                require(size <= stop && stop <= text.shape(0) && size <= out.shape(0) - done, "a text is out of range");
                std::copy_n(text.data() + stop - size, size, out.data() + done);
            }
        },
        "text"_a, "stops"_a, "sizes"_a, "out"_a.noconvert(), "Lay the pieces of `text` that end at `stops` end to end.");
    module.def(
        "dot_rows",
        [](AnyConstTable values, Vector<const int64_t> columns, Vector<const double> weights, Vector<double> products) {
            require(weights.shape(0) == columns.shape(0) && products.shape(0) == values.shape(0), "lengths differ");
            for (size_t at = 0; at < columns.size(); ++at) require(size_t(columns(at)) < values.shape(1), "column out of range");
            nb::gil_scoped_release unlocked;
            stats::dot_rows(values.data(), element_type(values), values.shape(0), values.shape(1),
                            {columns.data(), weights.data(), columns.size()}, products.data());
        },
        "values"_a.noconvert(), "columns"_a, "weights"_a, "products"_a.noconvert(),
        "Fill `products` with `values[:, columns] @ weights`.");

    nb::class_<rows::Mask>(module, "Mask", "The rows whose bits are set, as a rising sequence.")
        .def(
            "__init__", [](rows::Mask* self, Vector<const uint64_t> words) { new (self) rows::Mask(words.data(), words.shape(0)); },
            "words"_a.noconvert(), nb::keep_alive<1, 2>())
        .def("__len__", &rows::Mask::size)
        .def(
            "find",
            [](const rows::Mask& self, Vector<const int64_t> positions, Vector<int64_t> rows) {
                const int64_t *first = positions.data(), *last = first + positions.shape(0);
                require(rows.shape(0) == positions.shape(0), "lengths differ");
                require(std::all_of(first, last, [&](int64_t at) { return at >= 0 && at < self.size(); }), "no such position");
                nb::gil_scoped_release unlocked;
                self.find(first, positions.shape(0), rows.data());
            },
            "positions"_a, "rows"_a.noconvert(), "Fill `rows` with those at `positions`.");
}

}  // namespace mm::bind
