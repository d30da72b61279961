// Bindings for what the linear models compute.
#include <nanobind/stl/optional.h>

#include <algorithm>

#include "bind/bindings.hpp"
#include "fit/descent.hpp"
#include "fit/gram.hpp"
#include "fit/levels.hpp"
#include "fit/staging.hpp"

namespace mm::bind {
namespace {

using Strided = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
using StridedDoubles = nb::ndarray<double, nb::ndim<2>, nb::device::cpu>;
using Optional = std::optional<Vector<const double>>;

fit::Shifted shifted(const Strided& values, const Vector<const int64_t>& rows, const Vector<const double>& shifts) {
    const auto is_row = [&](int64_t row) { return uint64_t(row) < values.shape(0); };
    require(std::all_of(rows.data(), rows.data() + rows.shape(0), is_row), "no such row");
    require(shifts.shape(0) == values.shape(1), "lengths differ");
    return {values.data(), element_type(values), values.stride(0), values.stride(1),
            rows.data(),   rows.shape(0),        values.shape(1),  shifts.data()};
}

bool stage(Strided values, Vector<const int64_t> rows, Vector<const double> shifts, Optional fills, Optional scales,
           StridedDoubles out) {
    const fit::Shifted source = shifted(values, rows, shifts);
    require(out.shape(0) == source.count && out.shape(1) == source.width, "wrong output");
    require(source.width < 2 || out.stride(1) == 1, "wrong output");
    require((!fills || fills->shape(0) == source.width) && (!scales || scales->shape(0) == source.count), "lengths differ");
    nb::gil_scoped_release unlocked;
    return fit::stage(source, fills ? fills->data() : nullptr, scales ? scales->data() : nullptr, out.data(), out.stride(0));
}

bool add_weighted_rows(Strided values, Vector<const int64_t> rows, Vector<const double> shifts, Table<const double> weights,
                       Table<double> sums) {
    const fit::Shifted source = shifted(values, rows, shifts);
    require(source.width < 2 || source.column_stride == 1, "the columns are not side by side");
    require(weights.shape(1) == source.count, "lengths differ");
    require(sums.shape(0) == weights.shape(0) && sums.shape(1) == source.width, "wrong output");
    nb::gil_scoped_release unlocked;
    return fit::add_weighted_rows(source, weights.data(), weights.shape(0), sums.data());
}

bool multiply_rows(Strided values, Vector<const int64_t> rows, Vector<const double> shifts, Table<const double> factors,
                   Table<double> out) {
    const fit::Shifted source = shifted(values, rows, shifts);
    require(source.width < 2 || source.column_stride == 1, "the columns are not side by side");
    require(factors.shape(1) == source.width, "lengths differ");
    require(out.shape(0) == source.count && out.shape(1) == factors.shape(0), "wrong output");
    nb::gil_scoped_release unlocked;
    return fit::multiply_rows(source, factors.data(), factors.shape(0), out.data());
}

bool look_up_levels(Strided values, size_t column, Vector<const int32_t> table, Table<int32_t> out, size_t feature) {
    require(column < values.shape(1) && table.shape(0) > 0, "no such column");
    require(out.shape(0) == values.shape(0) && feature < out.shape(1), "wrong output");
    const ElementType type = element_type(values);
    const char* codes = static_cast<const char*>(values.data()) + ptrdiff_t(column * type.size) * values.stride(1);
    nb::gil_scoped_release unlocked;
    return fit::look_up_levels(codes, type, values.stride(0), values.shape(0), table.data(), table.shape(0) - 1,
                               out.data() + feature, out.shape(1));
}

fit::Levels checked_levels(const Table<const int32_t>& levels, size_t count, const Vector<const double>& weights) {
    uint32_t highest = 0;
    for (size_t at = 0; at < levels.size(); ++at) highest = std::max(highest, uint32_t(levels.data()[at]));
    require(!levels.size() || highest < std::min<size_t>(count, INT32_MAX), "no such level");
    require(weights.shape(0) == levels.shape(0), "lengths differ");
    return {levels.data(), levels.shape(0), levels.shape(1)};
}

void add_level_sums(Table<const int32_t> levels, Table<const double> values, Vector<const double> weights, Table<double> sums) {
    const fit::Levels checked = checked_levels(levels, sums.shape(0), weights);
    require(values.shape(0) == checked.rows && sums.shape(1) <= values.shape(1), "lengths differ");
    nb::gil_scoped_release unlocked;
    fit::add_level_sums(checked, values.data(), ptrdiff_t(values.shape(1)), sums.shape(1), weights.data(), sums.data());
}

void add_level_pairs(Table<const int32_t> levels, Vector<const double> weights, Table<double> pairs) {
    const fit::Levels checked = checked_levels(levels, pairs.shape(0), weights);
    require(pairs.shape(1) <= pairs.shape(0), "wrong output");
    const size_t first = pairs.shape(0) - pairs.shape(1);
    size_t lowest = first;
    for (size_t row = 0; row < checked.rows; ++row) {
        const int32_t* own = checked.levels + row * checked.features;
        for (size_t at = 1; at < checked.features; ++at) lowest = std::min(lowest, size_t(own[at]));
    }
    require(lowest == first, "no such level");
    nb::gil_scoped_release unlocked;
    fit::add_level_pairs(checked, weights.data(), first, pairs.shape(1), pairs.data());
}

void add_column_products(Table<const double> tile, Table<double> gram) {
    const size_t width = tile.shape(1);
    require(width > 0 && width % fit::gram_step == 0 && gram.shape(0) == width && gram.shape(1) == width, "wrong output");
    nb::gil_scoped_release unlocked;
    fit::gram_kernels().add_columns(tile.data(), tile.shape(0), width, gram.data());
}

double descend(Table<const double> columns, Vector<const double> target, double l1, double l2, double wanted_gap,
               double most_work, Vector<double> coefficients) {
    require(target.shape(0) == columns.shape(1) && coefficients.shape(0) == columns.shape(0), "lengths differ");
    require(l1 >= 0 && l2 >= 0 && l1 + l2 > 0, "there must be a penalty");
    nb::gil_scoped_release unlocked;
    return fit::descend({columns.data(), columns.shape(0), columns.shape(1), target.data(), l1, l2}, wanted_gap, most_work,
                        coefficients.data());
}

}  // namespace

void bind_fit(nb::module_& module) {
    module.def("stage", &stage, "values"_a.noconvert(), "rows"_a, "shifts"_a, "fills"_a.none(), "scales"_a.none(),
               "out"_a.noconvert(),
               "Fill `out` with `(values[rows] - shifts) * scales[:, None]`, where a NaN first takes its column's fill. "
               "False, and `out` is unfinished, if a result is not finite.");
    module.def("add_weighted_rows", &add_weighted_rows, "values"_a.noconvert(), "rows"_a, "shifts"_a, "weights"_a,
               "sums"_a.noconvert(), "Add `weights @ (values[rows] - shifts)` to `sums`. False as for `stage`.");
    module.def("multiply_rows", &multiply_rows, "values"_a.noconvert(), "rows"_a, "shifts"_a, "factors"_a, "out"_a.noconvert(),
               "Fill `out` with `(values[rows] - shifts) @ factors.T`. False as for `stage`.");
    module.def("look_up_levels", &look_up_levels, "values"_a.noconvert(), "column"_a, "table"_a, "out"_a.noconvert(), "feature"_a,
               "Fill `out[:, feature]` with `table[values[:, column]]`, where NaN takes the last entry. False at any other "
               "value that is no code.");
    module.def("add_level_sums", &add_level_sums, "levels"_a, "values"_a, "weights"_a, "sums"_a.noconvert(),
               "Add the first columns of each row of `values`, times its weight, to `sums` at each of its levels.");
    module.def("add_level_pairs", &add_level_pairs, "levels"_a, "weights"_a, "pairs"_a.noconvert(),
               "Add each row's weight to `pairs` at each two of its levels. The columns stand for the last levels.");
    module.def("add_column_products", &add_column_products, "tile"_a, "gram"_a.noconvert(),
               "Add the products of the tile's columns to the upper triangle. The width is a multiple of GRAM_STEP.");
    module.attr("GRAM_STEP") = fit::gram_step;
    module.def("descend", &descend, "columns"_a, "target"_a, "l1"_a, "l2"_a, "wanted_gap"_a, "most_work"_a,
               "coefficients"_a.noconvert(), "Improve an elastic net's `coefficients`, and give their duality gap.");
}

}  // namespace mm::bind
