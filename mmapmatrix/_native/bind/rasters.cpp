// Bindings for the kernels behind plots of every row.
#include "stats/rasters.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "bind/bindings.hpp"

namespace mm::bind {
namespace {

using Strided = nb::ndarray<nb::ro, nb::ndim<1>, nb::device::cpu>;
using Limits = nb::ndarray<nb::ro, nb::shape<2>, nb::c_contig, nb::device::cpu>;
using Extent = nb::ndarray<nb::shape<2>, nb::c_contig, nb::device::cpu>;
using BinTable = nb::ndarray<const int32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using AxisFields = std::tuple<Strided, Limits, double, double, int32_t, bool, std::optional<BinTable>>;
template <class T>
using Raster = nb::ndarray<T, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

stats::Series series_of(const Strided& values) {
    const ptrdiff_t stride = values.stride(0) * ptrdiff_t(values.itemsize());
    return {static_cast<const char*>(values.data()), element_type(values), values.shape(0), stride};
}

// An axis of `rows` values, whose bins must all be among the `room` that a raster has for them.
stats::Axis axis_of(const AxisFields& fields, size_t rows, size_t room) {
    const auto& [values, limits, offset, bins_per_unit, bins, has_gaps, table] = fields;
    require(limits.dtype() == values.dtype() && values.shape(0) == rows, "types or lengths differ");
    require(bins > 0 && bins <= INT32_MAX - stats::further_bins, "there are no bins, or too many");
    require(size_t(bins + stats::further_bins) == (table ? table->shape(0) : room), "shapes differ");
    const int32_t* entries = table ? table->data() : nullptr;
    const auto is_in_room = [room](int32_t bin) { return size_t(bin) < room; };
    require(!table || std::all_of(entries, entries + table->shape(0), is_in_room), "the table leads outside the raster");
    return {series_of(values), {limits.data(), offset, bins_per_unit, bins, has_gaps, entries}};
}

template <class T>
std::optional<stats::Axis> layers_of(const std::optional<AxisFields>& hue, size_t rows, const Raster<T>& raster) {
    require(raster.shape(0) > 0 && raster.shape(0) * raster.shape(1) <= INT32_MAX, "there are no layers, or too many bins");
    return hue ? std::optional(axis_of(*hue, rows, raster.shape(0))) : std::nullopt;
}

}  // namespace

void bind_rasters(nb::module_& module) {
    module.def(
        "find_extent",
        [](Strided values, Limits limits, Extent extent) {
            require(limits.dtype() == values.dtype() && extent.dtype() == values.dtype(), "types differ");
            nb::gil_scoped_release unlocked;
            return stats::find_extent(series_of(values), limits.data(), extent.data());
        },
        "values"_a.noconvert(), "limits"_a.noconvert(), "extent"_a.noconvert(),
        "Fill `extent` with the lowest and highest value within `limits`. Gives whether there is any.");
    module.def(
        "count_points",
        [](const AxisFields& x, const AxisFields& y, const std::optional<AxisFields>& hue, Raster<int64_t> counts) {
            const size_t rows = std::get<0>(x).shape(0), height = counts.shape(1), width = counts.shape(2);
            const stats::Axis across = axis_of(x, rows, width), down = axis_of(y, rows, height);
            const auto layers = layers_of(hue, rows, counts);
            nb::gil_scoped_release unlocked;
            stats::count_points(across, down, layers ? &*layers : nullptr, height, width, counts.data());
        },
        "x"_a, "y"_a, "hue"_a.none(), "counts"_a.noconvert(),
        "Add each point to counts[hue's bin, y's bin, x's bin]. An axis is (values, limits, offset, bins per unit, bins, "
        "whether NaT is among the values, table).");
    module.def(
        "widen_spans",
        [](const AxisFields& x, Strided y, const std::optional<AxisFields>& hue, size_t counted_layers, Raster<double> spans) {
            const stats::Axis across = axis_of(x, y.shape(0), spans.shape(1));
            const auto layers = layers_of(hue, y.shape(0), spans);
            require(spans.shape(2) * sizeof(double) == sizeof(stats::Span), "shapes differ");
            auto* data = reinterpret_cast<stats::Span*>(spans.data());
            nb::gil_scoped_release unlocked;
            return stats::widen_spans(across, series_of(y), layers ? &*layers : nullptr, counted_layers, spans.shape(1), data);
        },
        "x"_a, "y"_a.noconvert(), "hue"_a.none(), "counted_layers"_a, "spans"_a.noconvert(),
        "Take each y into spans[hue's bin, x's bin]: lowest, highest, and counts of NaN, -inf and inf. Gives how many are "
        "in a bin of the counted layers.");
    module.def(
        "add_to_sums",
        [](const AxisFields& x, Strided y, const std::optional<AxisFields>& hue, Raster<double> sums) {
            const stats::Axis across = axis_of(x, y.shape(0), sums.shape(1));
            const auto layers = layers_of(hue, y.shape(0), sums);
            require(sums.shape(2) * sizeof(double) == sizeof(stats::Sums), "shapes differ");
            auto* data = reinterpret_cast<stats::Sums*>(sums.data());
            nb::gil_scoped_release unlocked;
            stats::add_to_sums(across, series_of(y), layers ? &*layers : nullptr, sums.shape(1), data);
        },
        "x"_a, "y"_a.noconvert(), "hue"_a.none(), "sums"_a.noconvert(),
        "Add each finite y to sums[hue's bin, x's bin]: the count, the first value, and the sums of the distances from it "
        "and of their squares.");
}

}  // namespace mm::bind
