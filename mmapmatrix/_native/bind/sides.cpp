// Bindings that read the cells of one column: their census, and their values as numbers or times.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <limits>

#include "bind/texts.hpp"
#include "text/census.hpp"
#include "text/distinct_texts.hpp"
#include "text/format.hpp"
#include "text/labels.hpp"
#include "text/vocabulary.hpp"

namespace mm::bind {

using namespace mm::text;

namespace {

template <class Out>
Strings checked_column(const Bytes& text, const Ends& ends, const Out& out) {
    require(out.shape(0) == ends.shape(0), "the output has the wrong length");
    return checked_strings(text, ends);
}

Census census(Bytes text, Ends ends, const Dialect& dialect, const TimeSpelling& spelling, Vector<Traits> traits) {
    const Strings cells = checked_column(text, ends, traits);
    Census found;
    for (size_t at = 0; at < ends.size(); ++at) traits(at) = found.add(cells[at], dialect, spelling);
    return found;
}

bool read_own_integers(Bytes text, Ends ends, Vector<int64_t> out) {
    const Strings cells = checked_column(text, ends, out);
    for (size_t first = 0; first < ends.size(); first += label_block) {
        const size_t last = std::min(first + label_block, ends.size()), begin = first ? size_t(ends(first - 1)) : 0;
        if (parse_short_integer_labels({cells.text, text.size()}, begin, ends.data() + first, last - first, out.data() + first)) continue;
        for (size_t at = first; at < last; ++at) {
            const std::optional<int64_t> integer = parse_integer_label(cells[at]);
            if (!integer) return false;
            out(at) = *integer;
        }
    }
    return true;
}

template <class T>
std::optional<size_t> read_numbers(Bytes text, Ends ends, const Dialect& dialect, Vector<T> out, Vector<bool> is_gap) {
    const Strings cells = checked_column(text, ends, out);
    require(is_gap.size() == out.size(), "the mask has the wrong length");
    for (size_t at = 0; at < ends.size(); ++at) {
        CellNote note;
        const Cell cell = cells[at].empty() ? Cell::Missing : read_cell(cells[at], dialect, trait::decorations, out(at), note);
        if (!(is_gap(at) = cell == Cell::Missing) && !is_read(cell)) return at;
    }
    return std::nullopt;
}

std::pair<Census, std::optional<size_t>> read_times(Bytes text, Ends ends, const Dialect& dialect, const TimeSpelling& spelling,
                                                    bool in_nanoseconds, Traits refused, Vector<int64_t> out) {
    const Strings cells = checked_column(text, ends, out);
    const bool has_own_missing = !dialect.missing_texts.empty();
    Census found;
    for (size_t at = 0; at < ends.size(); ++at) {
        const std::string_view cell = cells[at];
        const auto time = cell.empty() || (has_own_missing && is_missing(cell, dialect)) ? std::nullopt : read_time(cell, spelling);
        const auto ticks = time && !(time->traits & refused) ? time->ticks(in_nanoseconds) : std::nullopt;
        if (ticks) found.add(*time);
        else if (!cell.empty() && !is_missing_time(cell, dialect)) return {found, at};
        out(at) = ticks.value_or(std::numeric_limits<int64_t>::min());
    }
    return {found, std::nullopt};
}

void hash_texts(Bytes text, Ends ends, Vector<uint64_t> out) {
    const Strings cells = checked_column(text, ends, out);
    for (size_t at = 0; at < ends.size(); ++at) {
        const bool has_room = size_t(ends(at)) + sizeof(Vocabulary::Key::head) <= text.size();
        out(at) = Vocabulary::hash_of(has_room ? Vocabulary::Key::of_padded(cells[at]) : Vocabulary::Key::of(cells[at]));
    }
}

nb::bytes as_bytes(const std::vector<uint64_t>& items) { return nb::bytes(items.empty() ? "" : static_cast<const void*>(items.data()), items.size() * 8); }

}  // namespace

void bind_sides(nb::module_& module) {
    const nb::call_guard<nb::gil_scoped_release> unlocked;
    nb::dict traits;
#define MM_EXPORT(name) traits[#name] = trait::name;
    MM_FOR_EACH_TRAIT(MM_EXPORT)
    module.attr("TRAITS") = traits;

    nb::class_<TimeSpelling>(module, "TimeSpelling")
        .def(nb::init<bool, bool, std::string>(), "day_first"_a = false, "is_asked"_a = false, "format"_a = "");
    nb::class_<Census>(module, "Census", "What some cells of one column show: see census.hpp.")
        .def_ro("traits", &Census::traits)
        .def_ro("scaled", &Census::scaled)
        .def_ro("offset_minutes", &Census::offset_minutes)
        .def_prop_ro("unit", [](const Census& found) { return nb::bytes(found.unit.data(), found.unit.size()); })
        .def_prop_ro("word", [](const Census& found) { return nb::bytes(found.word.data(), found.word.size()); })
        .def_prop_ro("hashes", [](const Census& found) { return as_bytes(found.hashes); });
    nb::class_<DistinctTexts>(module, "DistinctTexts", "Counts hashes, up to one more than `most`. Any thread may use it.")
        .def(nb::init<size_t>(), "most"_a)
        .def("__len__", &DistinctTexts::size)
        .def("add", [](DistinctTexts& self, Vector<const uint64_t> hashes) { self.add(hashes.data(), hashes.size()); }, "hashes"_a, unlocked)
        .def("hashes", [](const DistinctTexts& self) {
            const auto hashes = (nb::gil_scoped_release(), self.hashes());
            return as_bytes(hashes);
        })
        .def("pass_limit", &DistinctTexts::pass_limit, unlocked);

    module.def("census", &census, "text"_a, "ends"_a, "dialect"_a, "spelling"_a, "traits"_a.noconvert(), unlocked,
               "The census of some cells. Each one's own traits go to `traits`.");
    module.def("hash_texts", &hash_texts, "text"_a, "ends"_a, "out"_a.noconvert(), unlocked);
    module.def("read_own_integers", &read_own_integers, "text"_a, "ends"_a, "out"_a.noconvert(), unlocked,
               "Fill `out`, and say whether every cell is an int64's own spelling.");
    const char* const about_numbers = "Fill `out` and `is_gap`, up to the first cell that the dtype cannot hold. Gives its row.";
    module.def("read_numbers", &read_numbers<int64_t>, "text"_a, "ends"_a, "dialect"_a, "out"_a.noconvert(), "is_gap"_a.noconvert(), unlocked, about_numbers);
    module.def("read_numbers", &read_numbers<uint64_t>, "text"_a, "ends"_a, "dialect"_a, "out"_a.noconvert(), "is_gap"_a.noconvert(), unlocked);
    module.def("read_numbers", &read_numbers<double>, "text"_a, "ends"_a, "dialect"_a, "out"_a.noconvert(), "is_gap"_a.noconvert(), unlocked);
    module.def("read_times", &read_times, "text"_a, "ends"_a, "dialect"_a, "spelling"_a, "in_nanoseconds"_a, "refused"_a,
               "out"_a.noconvert(), unlocked,
               "Fill `out` with microseconds or nanoseconds, up to the first cell that is no time that they hold, or that\n"
               "has one of the `refused` traits. Gives the census of those before it, and its row.");
    module.def(
        "mark_missing_categories",
        [](Bytes text, Ends ends, const Dialect& dialect, Vector<bool> out) {
            const Strings cells = checked_column(text, ends, out);
            for (size_t at = 0; at < ends.size(); ++at) out(at) = is_missing_category(cells[at], dialect);
        },
        "text"_a, "ends"_a, "dialect"_a, "out"_a.noconvert(), unlocked);
    module.def(
        "mark_guarded",
        [](Bytes text, Ends ends, Vector<bool> out) {
            const Strings cells = checked_column(text, ends, out);
            for (size_t at = 0; at < ends.size(); ++at) out(at) = is_guarded(cells[at]);
        },
        "text"_a, "ends"_a, "out"_a.noconvert(), unlocked, "Mark the texts that open with the apostrophe of `format_fields`.");
}

}  // namespace mm::bind
