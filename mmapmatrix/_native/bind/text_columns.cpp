// Bindings that read some rows of a column of texts. Its ends may come from a damaged file, so each one is checked.
#include <nanobind/stl/optional.h>

#include "bind/texts.hpp"

namespace mm::bind {
namespace {

using Rows = Vector<const int64_t>;

struct Bounds {
    uint64_t start, stop;
    bool fit(size_t text_bytes) const { return start <= stop && stop <= text_bytes; }
};

Bounds bounds_of(const int64_t* ends, int64_t row) { return {row ? uint64_t(ends[row - 1]) : 0, uint64_t(ends[row])}; }

bool are_consecutive(const Rows& rows) {
    int64_t differing = 0;
    for (size_t at = 0; at < rows.size(); ++at) differing |= (rows.data()[at] - int64_t(at)) ^ rows.data()[0];
    return !differing;
}

std::optional<size_t> picked_ends(Ends ends, size_t text_bytes, Rows rows, Vector<int64_t> out) {
    require(out.size() == rows.size(), "lengths differ");
    require_rows(ends, rows);
    const int64_t *const given = ends.data(), *const wanted = rows.data();
    int64_t* const picked = out.data();
    size_t total = 0;
    bool fit = true;
    for (size_t at = 0, count = rows.size(); at < count; ++at) {
        const Bounds bounds = bounds_of(given, wanted[at]);
        fit &= bounds.fit(text_bytes), picked[at] = total += bounds.stop - bounds.start;
    }
    return fit ? std::optional(total) : std::nullopt;
}

void copy_picked(Bytes text, Ends ends, Rows rows, Vector<uint8_t> out) {
    require_rows(ends, rows);
    const size_t count = rows.size(), text_bytes = text.size(), room = out.size();
    const int64_t *const given = ends.data(), *const wanted = rows.data();
    size_t done = 0;
    const auto copy = [&, from = text.data(), to = out.data()](Bounds bounds) {
        const size_t size = bounds.stop - bounds.start;
        require(bounds.fit(text_bytes) && size <= room - done, "a text is out of range");
        if (size <= 16 && bounds.start + 16 <= text_bytes && done + 16 <= room) std::memcpy(to + done, from + bounds.start, 16);
        else std::copy_n(from + bounds.start, size, to + done);
        done += size;
    };
    if (count && are_consecutive(rows)) return copy({bounds_of(given, wanted[0]).start, bounds_of(given, wanted[count - 1]).stop});
    constexpr size_t ahead = 16;
    for (size_t at = 0; at < count; ++at) {
        if (at + 2 * ahead < count) __builtin_prefetch(given + wanted[at + 2 * ahead]);
        if (at + ahead < count) __builtin_prefetch(text.data() + std::min<size_t>(given[wanted[at + ahead]], text_bytes));
        copy(bounds_of(given, wanted[at]));
    }
}

nb::typed<nb::list, nb::str> decode_texts(Bytes text, Ends ends) {
    const text::Strings cells = checked_strings(text, ends);
    auto strings = nb::steal<nb::list>(PyList_New(ends.size()));
    if (!strings.is_valid()) throw nb::python_error();
    for (size_t at = 0; at < ends.size(); ++at) {
        const std::string_view cell = cells[at];
        PyObject* const string = PyUnicode_DecodeUTF8(cell.data(), cell == "\xff" ? 0 : cell.size(), nullptr);
        if (!string) throw nb::python_error();
        PyList_SetItem(strings.ptr(), at, string);
    }
    return nb::typed<nb::list, nb::str>(std::move(strings));
}

void compare_texts(Bytes text, Ends ends, Bytes bound, Vector<int8_t> out) {
    require(out.size() == ends.size(), "lengths differ");
    const text::Strings cells = checked_strings(text, ends);
    const std::string_view theirs(reinterpret_cast<const char*>(bound.data()), bound.size());
    const auto head_of = [](const char* padded, size_t size) {
        return __builtin_bswap64(text::word_at(padded) & (size < 8 ? (uint64_t{1} << 8 * size) - 1 : ~uint64_t{0}));
    };
    const uint64_t their_head = head_of((std::string(theirs) + std::string(8, 0)).data(), theirs.size());
    int8_t* const signs = out.data();
    for (size_t at = 0, count = ends.size(), text_bytes = text.size(); at < count; ++at) {
        std::string_view cell = cells[at];
        if (cell == "\xff") cell.remove_suffix(1);
        const uint64_t head = size_t(cells.ends[at]) + 8 <= text_bytes ? head_of(cell.data(), cell.size()) : their_head;
        const int sign = head != their_head ? (head > their_head) - (head < their_head) : cell.compare(theirs);
        signs[at] = (sign > 0) - (sign < 0);
    }
}

}  // namespace

void bind_text_columns(nb::module_& module) {
    const nb::call_guard<nb::gil_scoped_release> unlocked;
    module.def("picked_ends", &picked_ends, "ends"_a, "text_bytes"_a, "rows"_a, "out"_a.noconvert(), unlocked,
               "Fill `out` with the ends that these rows have on their own. Gives their bytes, or None if one is damaged.");
    module.def("copy_picked", &copy_picked, "text"_a, "ends"_a, "rows"_a, "out"_a.noconvert(), unlocked, "Lay these rows end to end.");
    module.def("compare_texts", &compare_texts, "text"_a, "ends"_a, "bound"_a, "out"_a.noconvert(), unlocked,
               "Fill `out` with -1, 0 or 1 for a text below, at or above `bound`. A missing text is an empty one.");
    module.def("decode_texts", &decode_texts, "text"_a, "ends"_a, "The texts as `str`. The byte 0xff alone stands for an empty one.");
}

}  // namespace mm::bind
