// What the linear models compute.
#include <nanobind/stl/optional.h>

#include <algorithm>

#include "bind/bindings.hpp"
#include "fit/descent.hpp"
#include "fit/staging.hpp"

namespace mm::bind {
namespace {

using Strided = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
using StridedDoubles = nb::ndarray<double, nb::ndim<2>, nb::device::cpu>;
using Optional = std::optional<Vector<const double>>;

bool stage(Strided values, Vector<const int64_t> rows, Optional fills, Vector<const double> shifts, Optional scales,
           StridedDoubles out) {
    const size_t count = rows.shape(0), width = values.shape(1);
    require(out.shape(0) == count && out.shape(1) == width && (width < 2 || out.stride(1) == 1), "wrong output");
    require(shifts.shape(0) == width && (!fills || fills->shape(0) == width), "lengths differ");
    require(!scales || scales->shape(0) == count, "lengths differ");
    require(std::all_of(rows.data(), rows.data() + count, [&](int64_t row) { return uint64_t(row) < values.shape(0); }),
            "no such row");
    nb::gil_scoped_release unlocked;
    return fit::stage({values.data(), element_type(values), values.stride(0), values.stride(1), rows.data(), count, width,
                       fills ? fills->data() : nullptr, shifts.data(), scales ? scales->data() : nullptr, out.data(),
                       out.stride(0)});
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
    module.def("stage", &stage, "values"_a.noconvert(), "rows"_a, "fills"_a.none(), "shifts"_a, "scales"_a.none(),
               "out"_a.noconvert(),
               "Fill `out` with `(values[rows] - shifts) * scales[:, None]`, where a NaN first takes its column's fill. "
               "False, and `out` is unfinished, if a result is not finite.");
    module.def("descend", &descend, "columns"_a, "target"_a, "l1"_a, "l2"_a, "wanted_gap"_a, "most_work"_a,
               "coefficients"_a.noconvert(), "Improve an elastic net's `coefficients`, and give their duality gap.");
}

}  // namespace mm::bind
