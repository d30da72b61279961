// Bindings for keys: the hash table that numbers them, the order of texts, and the totals of groups.
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <vector>

#include "bind/texts.hpp"
#include "keys/table.hpp"
#include "keys/text_sort.hpp"
#include "keys/totals.hpp"

namespace mm::bind {
namespace {

using keys::Keys;
using Numbers = Vector<int64_t>;
using Words = Table<const uint64_t>;
using AnyColumn = nb::ndarray<nb::ro, nb::ndim<1>, nb::device::cpu>;

Keys checked_keys(const keys::Table& table, const Words& words, const Numbers& numbers) {
    require(table.width() && words.shape(1) == table.width() && words.shape(0) == numbers.size(), "the keys do not fit");
    return {numbers.size(), table.width(), words.data()};
}

Keys checked_keys(const keys::Table& table, const Bytes& text, const Ends& ends, const Numbers& numbers) {
    require(!table.width() && ends.size() == numbers.size(), "the keys do not fit");
    return {numbers.size(), 0, nullptr, checked_strings(text, ends), text.size()};
}

int64_t find_one(const keys::Table& table, const Keys& key) {
    require(table.width() == key.width, "the key does not fit");
    int64_t number;
    return table.find(key, &number), number;
}

void fill_words(AnyColumn values, Table<uint64_t> words, size_t column) {
    require(words.shape(0) == values.shape(0) && column < words.shape(1), "the words do not fit");
    with_element(element_type(values), [&](auto element) {
        using T = decltype(element);
        const T* const given = static_cast<const T*>(values.data());
        uint64_t* const out = words.data() + column;
        const int64_t rows = values.shape(0), stride = values.stride(0), width = words.shape(1);
        for (int64_t row = 0; row < rows; ++row) {
            if constexpr (is_float<T>) {
                const double value = double(given[row * stride]) + 0.0;
                out[row * width] = value == value ? bit_cast<uint64_t>(value) : 0x7ff8000000000000;
            } else {
                out[row * width] = uint64_t(given[row * stride]);
            }
        }
    });
}

void require_below(const Vector<const int64_t>& numbers, size_t limit) {
    const int64_t* const first = numbers.data();
    uint64_t signs = 0;
    for (size_t at = 0, count = numbers.size(); at < count; ++at) signs |= uint64_t(first[at]) | (limit - 1 - first[at]);
    require(!(signs >> 63), "a number is out of range");
}

void tally(const Vector<const int64_t>& numbers, const Numbers& counts) {
    int64_t* const out = counts.data();
    std::for_each(numbers.data(), numbers.data() + numbers.size(), [out, size = counts.size()](uint64_t number) {
        require(number < size, "a number is out of range");
        ++out[number];
    });
}

using AnyCells = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
using Weights = std::optional<Vector<const double>>;
using Totals = nb::ndarray<nb::ndim<3>, nb::c_contig, nb::device::cpu>;

// Rows without their groups. They point into `offsets`.
keys::GroupedRows checked_rows(keys::Total total, const AnyCells& values, const Vector<const int64_t>& columns, const Weights& weights,
                               bool has_gaps, const Totals& totals, std::vector<ptrdiff_t>& offsets) {
    const ElementType type = element_type(values);
    const bool are_floats = type.kind == 'f';
    const size_t count = values.shape(0), width = columns.size();
    require(!weights || weights->size() == count, "lengths differ");
    require(totals.dtype() == (are_floats ? nb::dtype<double>() : nb::dtype<int64_t>()) &&
                totals.shape(1) == keys::field_count(total, are_floats) && totals.shape(2) == width,
            "the totals do not fit");
    require_below(columns, values.shape(1));
    const ptrdiff_t size = type.size;
    for (size_t at = 0; at < width; ++at) offsets.push_back(columns(at) * values.stride(1) * size);
    const ptrdiff_t row_bytes = values.stride(0) * size;
    return {static_cast<const char*>(values.data()), type, count, width, row_bytes, offsets.data(), nullptr, weights ? weights->data() : nullptr, has_gaps};
}

void add_to_groups(keys::Total total, const AnyCells& values, const Vector<const int64_t>& columns, const Vector<const int64_t>& groups,
                   const Weights& weights, bool has_gaps, const Totals& totals) {
    std::vector<ptrdiff_t> offsets;
    keys::GroupedRows rows = checked_rows(total, values, columns, weights, has_gaps, totals, offsets);
    require(groups.size() == rows.count, "lengths differ"), require_below(groups, totals.shape(0));
    rows.groups = groups.data();
    keys::add_rows(total, rows, totals.data());
}

bool add_by_key(keys::Total total, const AnyCells& values, const Vector<const int64_t>& columns, const AnyColumn& key, int32_t lowest,
                const Weights& weights, bool has_gaps, const Totals& totals, const Numbers& sizes) {
    std::vector<ptrdiff_t> offsets;
    const keys::GroupedRows rows = checked_rows(total, values, columns, weights, has_gaps, totals, offsets);
    const size_t groups = totals.shape(0);
    require(key.shape(0) == rows.count && sizes.size() == groups && groups && groups <= INT32_MAX, "lengths differ");
    const ptrdiff_t row_bytes = key.stride(0) * ptrdiff_t(key.itemsize());
    const keys::DirectKeys direct{static_cast<const char*>(key.data()), element_type(key), row_bytes, lowest, int32_t(groups), sizes.data()};
    return keys::add_rows_by_key(total, rows, direct, totals.data());
}

}  // namespace

void bind_keys(nb::module_& module) {
    using KeyTable = keys::Table;
    const nb::call_guard<nb::gil_scoped_release> unlocked;
    nb::class_<KeyTable>(module, "HashTable", "Numbers keys of `width` words, or with 0 texts: see keys/table.hpp.")
        .def(nb::init<size_t>(), "width"_a)
        .def("__len__", &KeyTable::size)
        .def_prop_ro("text_bytes", &KeyTable::text_bytes)
        .def("bytes_with", &KeyTable::bytes_with, "keys"_a, "text"_a)
        .def("reserve", &KeyTable::reserve, "keys"_a, unlocked)
        .def(
            "find", [](const KeyTable& self, const Words& words, const Numbers& out) { self.find(checked_keys(self, words, out), out.data()); },
            "words"_a, "numbers"_a.noconvert(), unlocked)
        .def(
            "find",
            [](const KeyTable& self, const Bytes& text, const Ends& ends, const Numbers& out) { self.find(checked_keys(self, text, ends, out), out.data()); },
            "text"_a, "ends"_a, "numbers"_a.noconvert(), unlocked)
        .def(
            "add", [](KeyTable& self, const Words& words, const Numbers& out) { self.add(checked_keys(self, words, out), out.data()); },
            "words"_a, "numbers"_a.noconvert(), unlocked)
        .def(
            "add",
            [](KeyTable& self, const Bytes& text, const Ends& ends, const Numbers& out) { self.add(checked_keys(self, text, ends, out), out.data()); },
            "text"_a, "ends"_a, "numbers"_a.noconvert(), unlocked)
        .def(
            "open_window",
            [](KeyTable& self, int64_t lowest, uint32_t count, bool is_float) { self.open_window({lowest, count, is_float}); },
            "lowest"_a, "count"_a, "is_float"_a, unlocked)
        .def("find_word", [](const KeyTable& self, uint64_t word) { return find_one(self, {1, 1, &word}); }, "word"_a)
        .def(
            "find_text",
            [](const KeyTable& self, const nb::bytes& text) {
                const int64_t end = text.size();
                return find_one(self, {1, 0, nullptr, {text.c_str(), &end}, text.size()});
            },
            "text"_a)
        .def(
            "copy_words", [](const KeyTable& self, const Table<uint64_t>& words) { require(self.copy_words(words.data(), words.size()), "the sizes differ"); },
            "words"_a.noconvert(), unlocked)
        .def(
            "copy_texts",
            [](const KeyTable& self, const Vector<uint8_t>& text, const Numbers& ends) {
                require(self.copy_texts(reinterpret_cast<char*>(text.data()), text.size(), ends.data(), ends.size()), "the sizes differ");
            },
            "text"_a.noconvert(), "ends"_a.noconvert(), unlocked);

    module.def("fill_words", &fill_words, "values"_a.noconvert(), "words"_a.noconvert(), "column"_a, unlocked,
               "Write numbers to a column of `words` as int64, uint64 or float64, with one zero and one NaN.");
    module.def("tally", &tally, "numbers"_a, "counts"_a.noconvert(), unlocked, "Add 1 to the count of each number.");
    nb::enum_<keys::Total>(module, "Total", "What the totals of a group hold: see keys/totals.hpp.")
        .value("sum", keys::Total::sum)
        .value("spread", keys::Total::spread)
        .value("least", keys::Total::least)
        .value("most", keys::Total::most)
        .value("bare_sum", keys::Total::bare_sum);
    module.def("add_to_groups", &add_to_groups, "total"_a, "values"_a.noconvert(), "columns"_a, "groups"_a, "weights"_a.none(), "has_gaps"_a,
               "totals"_a.noconvert(), unlocked, "Add these columns of each row to the totals of its group.");
    module.def("add_by_key", &add_by_key, "total"_a, "values"_a.noconvert(), "columns"_a, "key"_a.noconvert(), "lowest"_a, "weights"_a.none(),
               "has_gaps"_a, "totals"_a.noconvert(), "sizes"_a.noconvert(), unlocked,
               "The same, where a row's group is its key less `lowest`, or the last for NaN. False if some key has no group.");
    module.def(
        "rank_texts",
        [](const Bytes& text, const Ends& ends, const Vector<const int64_t>& rows, int64_t first, const Numbers& ranks) {
            require(ranks.size() == ends.size(), "lengths differ");
            require_rows(ends, rows);
            return keys::rank_texts(checked_strings(text, ends), text.size(), rows.data(), rows.size(), first, ranks.data());
        },
        "text"_a, "ends"_a, "rows"_a, "first"_a, "ranks"_a.noconvert(), unlocked,
        "Write the ranks of these rows among their distinct texts, from `first` on. Gives the next rank.");
}

}  // namespace mm::bind
