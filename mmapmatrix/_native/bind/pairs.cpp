// Bindings for the sums of pairs of columns.
#include "stats/pairs.hpp"

#include "bind/bindings.hpp"

namespace mm::bind {
namespace {

using Strided = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;

stats::StoredRows stored_rows(const Strided& values) {
    const ElementType type = element_type(values);
    require(type.kind == 'f' && (type.size == 4 || type.size == 8), "unsupported dtype");
    require(values.shape(1) < 2 || !values.shape(0) || values.stride(1) == 1, "the columns are not side by side");
    return {values.data(), type.size == 4, values.shape(0), values.shape(1), values.stride(0)};
}

void add_pairs_with(Strided values, Vector<const double> other, Table<double> table) {
    const stats::StoredRows rows = stored_rows(values);
    require(other.shape(0) == rows.count, "lengths differ");
    require(table.shape(0) == stats::pair_sums && table.shape(1) == rows.width, "wrong output");
    nb::gil_scoped_release unlocked;
    stats::add_pairs_with(rows, other.data(), table.data());
}

void add_gap_sums(Strided values, Table<const double> tile, Vector<const bool> takes_present, Table<double> sums) {
    const stats::StoredRows rows = stored_rows(values);
    require(tile.shape(0) == rows.count && rows.count <= UINT32_MAX && tile.shape(1) >= rows.width, "lengths differ");
    require(takes_present.shape(0) == rows.width, "lengths differ");
    require(sums.shape(0) == 3 * rows.width + 1 && sums.shape(1) == rows.width, "wrong output");
    nb::gil_scoped_release unlocked;
    stats::add_gap_sums(rows, tile.data(), tile.shape(1), takes_present.data(), sums.data());
}

}  // namespace

void bind_pairs(nb::module_& module) {
    module.def("add_pairs_with", &add_pairs_with, "values"_a.noconvert(), "other"_a, "table"_a.noconvert(),
               "Add each column's finite pairs with `other` to a table that starts as zeros. Its rows are the count, the "
               "anchor, sum and squares of the column, those of `other`, and the products.");
    module.def("add_gap_sums", &add_gap_sums, "values"_a.noconvert(), "tile"_a, "takes_present"_a, "sums"_a.noconvert(),
               "Add the counts, sums and squares of the tile's columns, over the rows where each column of `values` is "
               "NaN, or for `takes_present` is not, to three squares of `sums`. Its last row counts those rows.");
}

}  // namespace mm::bind
