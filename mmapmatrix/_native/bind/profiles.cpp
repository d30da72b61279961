// Bindings for the kernels of a profile. A result has a row of int64 for each column, laid out as its docstring says.
#include <algorithm>

#include "bind/bindings.hpp"
#include "stats/distinct.hpp"
#include "stats/histograms.hpp"
#include "stats/sequences.hpp"

using namespace mm::stats;

namespace mm::bind {
namespace {

using Records = nb::ndarray<int64_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

void require_shape(const Records& records, size_t columns, size_t count, size_t fields) {
    require(records.shape(0) == columns && records.shape(1) == count && records.shape(2) == fields, "wrong shape");
}

void put(Records& records, size_t column, size_t at, std::initializer_list<int64_t> fields) {
    std::copy(fields.begin(), fields.end(), &records(column, at, 0));
}

void bind_sequences(nb::module_& module) {
    module.attr("KEPT_STRETCHES") = kept_stretches;
    module.attr("KEPT_HOLES") = kept_holes;
    nb::class_<Sequences, ColumnKernel>(module, "Sequences", "What the order of each column's values tells.")
        .def(
            "__init__",
            [](Sequences* self, AnyConstTable model, size_t threads) { new (self) Sequences(element_type(model), model.shape(1), threads); },
            "model"_a.noconvert(), "threads"_a)
        .def(
            "append",
            [](Sequences& self, const Sequences& later) {
                require(later.columns == self.columns, "widths differ");
                self.append(later);
            },
            "later"_a, "Take in the rows that follow ours.")
        .def(
            "fill",
            [](const Sequences& self, Records facts, Records stretches) {
                require_shape(facts, self.columns, 1, 7), require_shape(stretches, self.columns, kept_stretches, 3);
                for (size_t column = 0; column < self.columns; ++column) {
                    const Sequence it = self.whole(column);
                    put(facts, column, 0,
                        {it.first_missing, it.repeats, it.rises, it.falls, it.has_fractions, int64_t(it.fingerprint[0]), int64_t(it.fingerprint[1])});
                    for (size_t at = 0; at < kept_stretches; ++at) {
                        put(stretches, column, at, {it.longest[at].key, it.longest[at].rows, it.longest[at].first_row});
                    }
                }
            },
            "facts"_a.noconvert(), "stretches"_a.noconvert(),
            "The first missing row, repeats, rises, falls, whether there are fractions, and two words of a fingerprint; "
            "and the key, count and first row of the longest stretches.")
        .def(
            "fill_holes",
            [](const Sequences& self, Records holes) {
                require_shape(holes, self.columns, kept_holes, 2);
                for (size_t column = 0; column < self.columns; ++column) {
                    const Sequence it = self.whole(column);
                    for (size_t at = 0; at < kept_holes; ++at) put(holes, column, at, {it.holes[at].rows, it.holes[at].first_row});
                }
            },
            "holes"_a.noconvert(), "The length and first row of the longest stretches of NaN.");
}

void bind_distinct(nb::module_& module) {
    module.attr("KEPT_EXTREMES") = kept_extremes;
    nb::class_<DistinctKeys, ColumnKernel>(module, "DistinctKeys", "Counts each column's different keys, or its extreme ones.")
        .def(
            "__init__",
            [](DistinctKeys* self, AnyConstTable model, size_t threads, Vector<const int64_t> limits) {
                require(limits.size() == model.shape(1), "lengths differ");
                new (self) DistinctKeys(element_type(model), model.shape(1), threads, limits.data());
            },
            "model"_a.noconvert(), "threads"_a, "limits"_a)
        .def(
            "fill",
            [](const DistinctKeys& self, Vector<int64_t> distinct, Records lowest, Records highest, Records commonest) {
                require(distinct.size() == self.columns, "lengths differ");
                require_shape(lowest, self.columns, kept_extremes, 3), require_shape(highest, self.columns, kept_extremes, 3);
                require_shape(commonest, self.columns, commonest.shape(1), 3);
                nb::gil_scoped_release unlocked;
                for (size_t column = 0; column < self.columns; ++column) {
                    auto put_all = [&](Records& records, const std::vector<Occurrences>& list) {
                        for (size_t at = 0; at < list.size(); ++at) put(records, column, at, {list[at].key, list[at].count, list[at].first_row});
                    };
                    const auto result = self.result(column, commonest.shape(1));
                    distinct(column) = result.distinct;
                    put_all(lowest, result.lowest), put_all(highest, result.highest), put_all(commonest, result.commonest);
                }
            },
            "distinct"_a.noconvert(), "lowest"_a.noconvert(), "highest"_a.noconvert(), "commonest"_a.noconvert(),
            "How many keys there are, or -1; and a key, count and first row for as many of each list as there are.");
}

void bind_histograms(nb::module_& module) {
    nb::class_<CountsAbove, ColumnKernel>(module, "CountsAbove", "Counts each column's keys at or above each of its edges.")
        .def(
            "__init__",
            [](CountsAbove* self, AnyConstTable model, size_t threads, Table<const int64_t> edges) {
                require(edges.shape(0) == model.shape(1), "lengths differ");
                new (self) CountsAbove(element_type(model), model.shape(1), threads, edges.data(), edges.shape(1));
            },
            "model"_a.noconvert(), "threads"_a, "edges"_a)
        .def(
            "fill",
            [](const CountsAbove& self, Table<int64_t> counts) {
                require(counts.shape(0) == self.columns && counts.shape(1) == self.width, "wrong shape");
                for (size_t at = 0; at < counts.size(); ++at) counts.data()[at] = self.result(at / self.width, at % self.width);
            },
            "counts"_a.noconvert());
    nb::class_<Tails, ColumnKernel>(module, "Tails", "Bins the keys outside each column's middle two edges, less `skipped`.")
        .def(
            "__init__",
            [](Tails* self, AnyConstTable model, size_t threads, Table<const int64_t> edges, Table<const int64_t> skipped) {
                require(edges.shape(0) == model.shape(1) && skipped.shape(0) == model.shape(1), "lengths differ");
                require(edges.shape(1) > 0 && edges.shape(1) % 2 == 0, "the edges have no middle two");
                new (self) Tails(element_type(model), model.shape(1), threads, edges.data(), edges.shape(1), skipped.data(), skipped.shape(1));
            },
            "model"_a.noconvert(), "threads"_a, "edges"_a, "skipped"_a)
        .def(
            "fill",
            [](const Tails& self, Records bins) {
                require_shape(bins, self.columns, self.width + 1, 4);
                for (size_t column = 0; column < self.columns; ++column) {
                    for (size_t at = 0; at <= self.width; ++at) {
                        const Tails::Bin bin = self.result(column, at);
                        if (bin.count) put(bins, column, at, {bin.keys.low, bin.count, bin.first_row, bin.keys.high});
                    }
                }
            },
            "bins"_a.noconvert(), "The lowest key, count, first row and highest key of each bin that has any.");
}

}  // namespace

void bind_profiles(nb::module_& module) {
    bind_sequences(module);
    bind_distinct(module);
    bind_histograms(module);
}

}  // namespace mm::bind
