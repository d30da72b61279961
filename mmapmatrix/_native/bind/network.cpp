// Bindings for the network's embeddings.
#include "bind/bindings.hpp"
#include "fit/embedding.hpp"

namespace mm::bind {
namespace {

constexpr int64_t exact_in_float = 1 << 24;

template <class T>
void bind_places(nb::module_& module) {
    using Strided = nb::ndarray<const T, nb::ndim<2>, nb::device::cpu>;
    module.def(
        "find_places",
        [](Strided values, Table<const double> edges, Vector<const float> missing, Table<float> places) {
            const size_t rows = values.shape(0), columns = values.shape(1);
            require(edges.shape(0) == columns && edges.shape(1) == fit::edge_slots, "the edges have another shape");
            require(missing.size() == columns && places.shape(0) == rows && places.shape(1) == columns, "shapes differ");
            nb::gil_scoped_release unlocked;
            return fit::find_places(values.data(), values.stride(0), values.stride(1), rows, columns,
                                    {edges.data(), missing.data()}, places.data());
        },
        "values"_a.noconvert(), "edges"_a, "missing"_a, "places"_a.noconvert(),
        "Write each value's bin plus its share of that bin. Gives whether no value is infinite.");
}

template <class Rows, class Cells>
fit::Lookup lookup_of(const Table<const float>& places, const Vector<const int64_t>& starts, const Rows& table,
                      const Cells& cells) {
    const fit::Lookup lookup{places.data(), places.shape(0), places.shape(1), starts.data(), table.shape(1)};
    require(starts.size() == lookup.columns + 1 && starts(0) == 0, "the starts do not fit the places");
    for (size_t at = 0; at < lookup.columns; ++at) {
        require(starts(at) < starts(at + 1) && starts(at + 1) - starts(at) <= exact_in_float, "a column has no rows, or too many");
    }
    require(size_t(starts(lookup.columns)) == table.shape(0), "the starts do not fit the table");
    require(cells.shape(0) == lookup.rows && cells.shape(1) == lookup.columns * lookup.size, "shapes differ");
    require(fit::are_in_table(lookup), "a place is outside its table");
    return lookup;
}

}  // namespace

void bind_network(nb::module_& module) {
    module.attr("EDGE_SLOTS") = fit::edge_slots;
    bind_places<float>(module);
    bind_places<double>(module);
    module.def(
        "interpolate",
        [](Table<const float> places, Vector<const int64_t> starts, Table<const float> table, Table<float> embeddings) {
            const fit::Lookup lookup = lookup_of(places, starts, table, embeddings);
            nb::gil_scoped_release unlocked;
            fit::interpolate(lookup, table.data(), embeddings.data());
        },
        "places"_a, "starts"_a, "table"_a, "embeddings"_a.noconvert(),
        "Write each place's embedding. A column's rows of the table begin at its entry of `starts`.");
    module.def(
        "add_interpolated",
        [](Table<const float> places, Vector<const int64_t> starts, Table<const float> gradients, Table<float> table) {
            const fit::Lookup lookup = lookup_of(places, starts, table, gradients);
            nb::gil_scoped_release unlocked;
            fit::add_gradients(lookup, gradients.data(), table.data());
        },
        "places"_a, "starts"_a, "gradients"_a, "table"_a.noconvert(),
        "The transpose of `interpolate`: add the embeddings' gradients to that of the table.");
}

}  // namespace mm::bind
