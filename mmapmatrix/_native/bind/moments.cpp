#include "bind/bindings.hpp"
#include "stats/moments.hpp"

using namespace mm::stats;

void mm::bind::bind_moments(nb::module_& module) {
    module.def(
        "measure_moments",
        [](AnyConstTable values, Table<double> table) {
            require(table.shape(0) == MomentCount && table.shape(1) == values.shape(1), "wrong table shape");
            nb::gil_scoped_release unlocked;
            measure_moments(values.data(), element_type(values), values.shape(0), values.shape(1), table.data());
        },
        "values"_a.noconvert(), "table"_a.noconvert(),
        "Fill `table` with each column's count, mean, squared deviations, minimum and maximum.");
    module.def(
        "merge_moments",
        [](Table<double> table, Table<const double> other) {
            require(table.shape(0) == MomentCount && other.shape(0) == MomentCount &&
                        table.shape(1) == other.shape(1),
                    "wrong table shape");
            // A narrow table is merged in less time than it takes to get the GIL back.
            if (table.shape(1) < 4096) return merge_moments(table.data(), other.data(), table.shape(1));
            nb::gil_scoped_release unlocked;
            merge_moments(table.data(), other.data(), table.shape(1));
        },
        "table"_a.noconvert(), "other"_a, "Make `table` describe the rows of `other` too.");
}
