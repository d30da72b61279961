// Bindings for the kernels behind plots of every row.
#include "stats/rasters.hpp"

#include <nanobind/stl/tuple.h>

#include "bind/bindings.hpp"

namespace mm::bind {
namespace {

using Strided = nb::ndarray<nb::ro, nb::ndim<1>, nb::device::cpu>;
using Limits = nb::ndarray<nb::ro, nb::shape<2>, nb::c_contig, nb::device::cpu>;
using Extent = nb::ndarray<nb::shape<2>, nb::c_contig, nb::device::cpu>;
using ScaleFields = std::tuple<Limits, double, double, int32_t>;

stats::Series series_of(const Strided& values) {
    const ptrdiff_t stride = values.stride(0) * ptrdiff_t(values.itemsize());
    return {static_cast<const char*>(values.data()), element_type(values), values.shape(0), stride};
}

stats::Scale scale_of(const ScaleFields& fields, const Strided& values) {
    const auto& [limits, offset, bins_per_unit, bins] = fields;
    require(limits.dtype() == values.dtype() && bins > 0, "types differ, or there are no bins");
    return {limits.data(), offset, bins_per_unit, bins};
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
        [](Strided x, const ScaleFields& x_scale, Strided y, const ScaleFields& y_scale, Table<int64_t> counts) {
            const stats::Scale across = scale_of(x_scale, x), down = scale_of(y_scale, y);
            require(x.shape(0) == y.shape(0), "lengths differ");
            require(counts.shape(0) == size_t(down.bins) + 1 && counts.shape(1) == size_t(across.bins) + 1, "shapes differ");
            nb::gil_scoped_release unlocked;
            stats::count_points(series_of(x), across, series_of(y), down, counts.data());
        },
        "x"_a.noconvert(), "x_scale"_a, "y"_a.noconvert(), "y_scale"_a, "counts"_a.noconvert(),
        "Add each point to counts[y's bin, x's bin]. A scale is (limits, offset, bins per unit, bins).");
    module.def(
        "widen_spans",
        [](Strided x, const ScaleFields& x_scale, Strided y, Table<double> spans) {
            const stats::Scale across = scale_of(x_scale, x);
            require(x.shape(0) == y.shape(0), "lengths differ");
            require(spans.shape(0) == size_t(across.bins) + 1 && spans.shape(1) * sizeof(double) == sizeof(stats::Span), "shapes differ");
            nb::gil_scoped_release unlocked;
            return stats::widen_spans(series_of(x), across, series_of(y), reinterpret_cast<stats::Span*>(spans.data()));
        },
        "x"_a.noconvert(), "x_scale"_a, "y"_a.noconvert(), "spans"_a.noconvert(),
        "Take each y into the row of x's bin: lowest, highest, and counts of NaN, -inf and inf. Gives how many are in a bin.");
}

}  // namespace mm::bind
