// Bindings for the kernels that work down columns, on the keys of stats/keys.hpp.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bind/bindings.hpp"
#include "stats/ranks.hpp"

using namespace mm::stats;

namespace mm::bind {
namespace {

using AnyStrided = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;

void bind_pieces(nb::module_& module) {
    nb::class_<ColumnKernel>(module, "ColumnKernel", "What `read_pieces` gives each column's keys to.");
    module.def(
        "read_pieces",
        [](AnyStrided values, int64_t first_row, size_t thread, const std::vector<ColumnKernel*>& kernels) {
            const ElementType type = element_type(values);
            for (const ColumnKernel* kernel : kernels) {
                require(kernel && kernel->type.kind == type.kind && kernel->type.size == type.size, "types differ");
                require(kernel->columns == values.shape(1) && thread < kernel->threads, "widths differ, or no such thread");
            }
            const ptrdiff_t size = type.size;
            const StridedRows rows{static_cast<const char*>(values.data()), type, values.shape(0), values.shape(1),
                                   values.stride(0) * size, values.stride(1) * size};
            nb::gil_scoped_release unlocked;
            read_pieces(rows, first_row, thread, kernels);
        },
        "values"_a.noconvert(), "first_row"_a, "thread"_a, "kernels"_a,
        "Give some rows to `kernels`. Calls that run at the same time have different numbers as `thread`.");
    module.def(
        "values_of_keys",
        [](Vector<const int64_t> keys, AnyTable values) {
            require(keys.size() == values.size(), "lengths differ");
            with_element(element_type(values), [&](auto element) {
                using T = decltype(element);
                auto* bits = static_cast<BitsOf<T>*>(values.data());
                for (size_t at = 0; at < keys.size(); ++at) bits[at] = bits_of<T>(KeyOf<T>(keys(at)));
            });
        },
        "keys"_a, "values"_a.noconvert(), "Fill `values` with those that `keys` stand for.");
    module.def(
        "keys_of_values",
        [](AnyConstTable values, Vector<int64_t> keys) {
            require(keys.size() == values.size(), "lengths differ");
            with_element(element_type(values), [&](auto element) {
                using T = decltype(element);
                const auto* bits = static_cast<const BitsOf<T>*>(values.data());
                for (size_t at = 0; at < keys.size(); ++at) keys(at) = key_of<T>(bits[at]);
            });
        },
        "values"_a.noconvert(), "keys"_a.noconvert(), "Fill `keys` with those of `values`.");
}

void bind_ranks(nb::module_& module) {
    nb::class_<RankSearch, ColumnKernel>(module, "RankSearch", "Finds the keys at given ranks of each column, in a few scans.")
        .def(
            "__init__",
            [](RankSearch* self, AnyConstTable model, size_t threads, int64_t rows, size_t column_bytes) {
                require(threads > 0 && rows >= 0, "no threads, or a negative count");
                new (self) RankSearch(element_type(model), model.shape(1), threads, rows, column_bytes);
            },
            "model"_a.noconvert(), "threads"_a, "rows"_a, "column_bytes"_a, "`model` has the width and the dtype.")
        .def(
            "count_present",
            [](const RankSearch& self, Vector<int64_t> counts) {
                require(counts.size() == self.columns, "lengths differ");
                for (size_t column = 0; column < self.columns; ++column) counts(column) = self.present(column);
            },
            "counts"_a.noconvert(), "After the first scan, fill `counts` with how many values are not NaN.")
        .def(
            "seek",
            [](RankSearch& self, Table<const int64_t> ranks, Vector<const int64_t> least_common) {
                require(ranks.shape(0) == self.columns && least_common.size() == self.columns, "lengths differ");
                for (size_t column = 0; column < self.columns; ++column) {
                    require(least_common(column) > 0, "a common value occurs at least once");
                    self.seek(column, ranks.data() + column * ranks.shape(1), ranks.shape(1), least_common(column));
                }
            },
            "ranks"_a, "least_common"_a, "After the first scan: a row of ranks for each column, and the count that is common.")
        .def(
            "narrow",
            [](RankSearch& self, size_t start, size_t stop) {
                require(stop <= self.columns, "no such column");
                nb::gil_scoped_release unlocked;
                bool goes_on = false;
                for (size_t column = start; column < stop; ++column) self.narrow(column), goes_on |= self.wants(column);
                return goes_on;
            },
            "start"_a, "stop"_a, "After each scan. Gives whether any of these columns needs another.")
        .def(
            "fill_found",
            [](const RankSearch& self, Table<int64_t> keys) {
                require(keys.shape(0) == self.columns, "lengths differ");
                for (size_t column = 0; column < self.columns; ++column) {
                    require(self.found(column).size() == keys.shape(1), "lengths differ");
                    std::copy_n(self.found(column).data(), keys.shape(1), keys.data() + column * keys.shape(1));
                }
            },
            "keys"_a.noconvert(), "Fill `keys` with those at the ranks.")
        .def(
            "common",
            [](const RankSearch& self, size_t column) {
                require(column < self.columns, "no such column");
                std::vector<std::pair<int64_t, int64_t>> pairs;
                for (const KeyCount& each : self.common(column)) pairs.emplace_back(each.key, each.count);
                return pairs;
            },
            "column"_a, "Each common key with its count.");
}

}  // namespace

void bind_columns(nb::module_& module) {
    bind_pieces(module);
    bind_ranks(module);
}

}  // namespace mm::bind
