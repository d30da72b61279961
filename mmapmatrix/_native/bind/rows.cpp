// Bindings for the maps from positions to rows.
#include <algorithm>
#include <optional>

#include "bind/bindings.hpp"
#include "rows/draws.hpp"
#include "rows/order.hpp"
#include "rows/split.hpp"

namespace mm::bind {

using namespace mm::rows;

namespace {

constexpr uint64_t most_rows = uint64_t{1} << 60;
constexpr size_t most_filled_under_gil = 1 << 15;  // so many take no longer than getting the GIL back can

void require_below(uint64_t size, const int64_t* positions, size_t count) {
    const auto is_inside = [&](uint64_t position) { return position < size; };
    require(std::all_of(positions, positions + count, is_inside), "position out of range");
}

void bind_split(nb::module_& module) {
    module.def(
        "find_in_choice",
        [](uint64_t total, uint64_t chosen, uint64_t key, bool among_chosen, Vector<const int64_t> positions,
           Vector<int64_t> rows) {
            require(total <= most_rows && chosen <= total / 2, "at most half of the rows can be chosen");
            require(rows.size() == positions.size(), "lengths differ");
            const uint64_t size = among_chosen ? chosen : total - chosen;
            nb::gil_scoped_release unlocked;
            require_below(size, positions.data(), positions.size());
            find_in_choice({total, chosen, key}, among_chosen, positions.data(), positions.size(), rows.data());
        },
        "total"_a, "chosen"_a, "key"_a, "among_chosen"_a, "positions"_a, "rows"_a.noconvert(),
        "Fill `rows` with those at `positions` in a keyed choice of `chosen` among `total`, or in the rest.");
}

void bind_draws(nb::module_& module) {
    module.def(
        "draw_items",
        [](uint64_t key, Vector<double> weights, Table<const int64_t> lots, Vector<int64_t> drawn) {
            require(lots.shape(1) == 4, "a lot is its first item, its items, its first draw and its draws");
            nb::gil_scoped_release unlocked;
            size_t weighed = 0, done = 0;
            for (size_t at = 0; at < lots.shape(0); ++at) {
                const Lot lot{lots(at, 0), lots(at, 1), lots(at, 2), lots(at, 3)};
                require(uint64_t(lot.first_item | lot.first_draw) < most_rows && lot.items > 0, "bad lot");
                require(uint64_t(lot.items) <= weights.size() - weighed, "too few weights");
                require(uint64_t(lot.draws) <= drawn.size() - done, "too many draws");
                require(draw_items(key, lot, weights.data() + weighed, drawn.data() + done),
                        "the weights have changed since the loader was made");
                weighed += lot.items, done += lot.draws;
            }
            require(done == drawn.size(), "too few draws");
        },
        "key"_a, "weights"_a.noconvert(), "lots"_a, "drawn"_a.noconvert(),
        "Fill `drawn` with an item for each draw of each lot: see draws.hpp. The weights are overwritten.");
}

void bind_order(nb::module_& module) {
    nb::class_<Runs>(module, "Runs", "Runs of consecutive numbers, as one sequence.")
        .def(
            "__init__",
            [](Runs* self, Vector<const int64_t> firsts, Vector<const int64_t> lengths) {
                require(firsts.size() == lengths.size(), "lengths differ");
                uint64_t size = 0;
                for (size_t run = 0; run < firsts.size(); ++run) {
                    require(uint64_t(firsts(run)) < most_rows && lengths(run) > 0, "bad run");
                    require((size += lengths(run)) <= most_rows, "too many rows");
                }
                new (self) Runs(firsts.data(), lengths.data(), firsts.size());
            },
            "firsts"_a, "lengths"_a)
        .def("__len__", &Runs::size)
        .def(
            "look_up",
            [](const Runs& self, Vector<int64_t> positions) {
                nb::gil_scoped_release unlocked;
                require_below(self.size(), positions.data(), positions.size());
                self.look_up(positions.data(), positions.size());
            },
            "positions"_a.noconvert(), "Replace each position with the number that stands there.");

    nb::class_<Permutation>(module, "Permutation", "A keyed permutation of range(size), never stored.")
        .def(
            "__init__",
            [](Permutation* self, uint64_t size, uint64_t key) {
                require(size <= most_rows, "too many rows");
                new (self) Permutation(size, key);
            },
            "size"_a, "key"_a)
        .def(
            "fill",
            [](const Permutation& self, uint64_t first, Vector<int64_t> values, const Runs* of) {
                require(first <= self.size() && values.size() <= self.size() - first, "position out of range");
                require(!of || uint64_t(of->size()) == self.size(), "sizes differ");
                std::optional<nb::gil_scoped_release> unlocked;
                if (values.size() > most_filled_under_gil) unlocked.emplace();
                self.fill(first, values.size(), values.data());
                if (of) of->look_up(values.data(), values.size());
            },
            "first"_a, "values"_a.noconvert(), "of"_a.none() = nb::none(),
            "The values from position `first` on: of range(size), or `of` a sequence of that size.")
        .def(
            "position_of",
            [](const Permutation& self, uint64_t value) {
                require(value < self.size(), "value out of range");
                return self.position_of(value);
            },
            "value"_a);
}

}  // namespace

void bind_rows(nb::module_& module) {
    bind_split(module);
    bind_draws(module);
    bind_order(module);
    bind_gather(module);
}

}  // namespace mm::bind
