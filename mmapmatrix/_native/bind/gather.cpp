// Bindings for tables of rows, for the advice to the operating system about their pages, and for the gather from them.
#include "bind/bindings.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include <memory>

#include "rows/casts.hpp"
#include "rows/gather.hpp"
#include "rows/keyed.hpp"
#include "system.hpp"

namespace mm::bind {

using namespace mm::rows;

namespace {

constexpr int64_t most_rows = int64_t{1} << 60;

struct Buffer {
    Vector<const uint8_t> bytes;
    Layout layout;
};

// A table together with the buffers that it points into.
struct HeldTable {
    RowTable table;
    std::vector<std::shared_ptr<Buffer>> buffers;
};

void append(std::vector<Segment>& segments, Segment segment) {
    require(segment.first >= (segments.empty() ? 0 : segments.back().stop), "segments must rise");
    require(segment.stop <= most_rows, "too many rows");
    if (segment.first < segment.stop) segments.push_back(segment);
}

void make_table(HeldTable* self, Vector<const uint8_t> bytes, Table<const int64_t> segments, size_t width,
                size_t item_size, size_t row_stride, size_t column_stride, bool is_swapped, bool is_mapped) {
    require(segments.shape(1) == 3, "a segment is a first row, a stop row and an offset");
    require((width | item_size | row_stride | column_stride) < uint64_t(most_rows), "impossible layout");
    const auto* begin = reinterpret_cast<const std::byte*>(bytes.data());
    const Layout layout{{begin, begin + bytes.size()}, row_stride, column_stride, is_swapped, is_mapped};
    auto buffer = std::make_shared<Buffer>(Buffer{bytes, layout});
    const Wide row_extent = width ? Wide(width - 1) * column_stride + item_size : 0;
    std::vector<Segment> checked;
    checked.reserve(segments.shape(0));
    for (size_t at = 0; at < segments.shape(0); ++at) {
        const int64_t first = segments(at, 0), stop = segments(at, 1), offset = segments(at, 2);
        require(0 <= first && first <= stop && offset >= 0, "bad segment");
        if (first == stop) continue;
        require(Wide(stop - first - 1) * row_stride + offset + row_extent <= bytes.size(),
                "a segment lies outside its buffer");
        append(checked, {first, stop, begin + offset, &buffer->layout});
    }
    new (self) HeldTable{RowTable(std::move(checked), width, item_size), {buffer}};
}

HeldTable join_tables(const std::vector<const HeldTable*>& parts, const std::vector<int64_t>& shifts) {
    require(!parts.empty() && parts.size() == shifts.size(), "give some tables, and a shift for each");
    std::vector<Segment> segments;
    std::vector<std::shared_ptr<Buffer>> buffers;
    for (size_t at = 0; at < parts.size(); ++at) {
        require(parts[at] && 0 <= shifts[at] && shifts[at] <= most_rows, "bad table or shift");
        const RowTable &table = parts[at]->table, &model = parts[0]->table;
        require(table.width() == model.width() && table.item_size() == model.item_size(), "rows differ in size");
        for (const Segment& segment : table.segments()) {
            append(segments, {segment.first + shifts[at], segment.stop + shifts[at], segment.data, segment.layout});
        }
        buffers.insert(buffers.end(), parts[at]->buffers.begin(), parts[at]->buffers.end());
    }
    return {RowTable(std::move(segments), parts[0]->table.width(), parts[0]->table.item_size()), buffers};
}

HeldTable cut_table(const HeldTable& self, int64_t start, int64_t stop) {
    std::vector<Segment> segments;
    for (const Segment& segment : self.table.segments()) {
        const Segment part = segment.within(start, stop);
        if (part.first < part.stop) segments.push_back(part);
    }
    return {RowTable(std::move(segments), self.table.width(), self.table.item_size()), self.buffers};
}

std::vector<Segment> segments_in(const RowTable& table, Table<const int64_t> ranges) {
    require(ranges.shape(1) == 2, "a range is a start and a stop row");
    return table.segments_in(ranges.data(), ranges.shape(0));
}

auto list_extents(const HeldTable& self, Table<const int64_t> ranges) {
    auto cells = std::make_unique<std::vector<int64_t>>();
    for (const Segment& segment : segments_in(self.table, ranges)) {
        const auto [begin, end] = self.table.mapped_bytes(segment);
        cells->insert(cells->end(), {segment.first, segment.stop, int64_t(begin), end - begin});
    }
    std::vector<int64_t>& kept = *cells;
    nb::capsule owner(cells.release(), [](void* vector) noexcept { delete static_cast<std::vector<int64_t>*>(vector); });
    return nb::ndarray<nb::numpy, int64_t, nb::ndim<2>>(kept.data(), {kept.size() / 4, 4}, owner);
}

HeldTable move_extents(const HeldTable& self, Table<const int64_t> ranges, Vector<const uint8_t> bytes,
                       Vector<const int64_t> places) {
    const std::vector<Segment> extents = segments_in(self.table, ranges);
    require(extents.size() == places.size(), "give a place for each extent");
    const auto* begin = reinterpret_cast<const std::byte*>(bytes.data());
    std::vector<Segment> segments;
    auto buffers = self.buffers;
    const Layout* previous = nullptr;
    for (size_t at = 0; at < extents.size(); ++at) {
        Segment segment = extents[at];
        if (places(at) >= 0) {
            const Bytes mapped = self.table.mapped_bytes(segment);
            require(mapped.begin < mapped.end && size_t(places(at)) + (mapped.end - mapped.begin) <= bytes.size(),
                    "an extent lies outside its buffer");
            if (segment.layout != previous) {
                Layout layout = *(previous = segment.layout);
                layout.buffer = {begin, begin + bytes.size()}, layout.is_mapped = false;
                buffers.push_back(std::make_shared<Buffer>(Buffer{bytes, layout}));
            }
            segment.data = begin + places(at), segment.layout = &buffers.back()->layout;
        }
        append(segments, segment);
    }
    return {RowTable(std::move(segments), self.table.width(), self.table.item_size()), std::move(buffers)};
}

// Calls madvise on the pages under some rows. Advice is a hint, so a refusal is no error.
void advise(const RowTable& table, Table<const int64_t> ranges, int advice, size_t alignment, size_t most_bytes) {
    require(ranges.shape(1) == 2, "a range is a start and a stop row");
    nb::gil_scoped_release unlocked;
    for (const Bytes& bytes : table.mapped_bytes(ranges.data(), ranges.shape(0), alignment)) {
        for (size_t done = 0, size = bytes.end - bytes.begin; done < size; done += most_bytes) {
            madvise(const_cast<std::byte*>(bytes.begin) + done, std::min(size - done, most_bytes), advice);
        }
    }
}

void request_pages(const HeldTable& self, Table<const int64_t> ranges) {
    // Linux cuts one request down to the disk's read-ahead, which is this much by default.
    advise(self.table, ranges, MADV_WILLNEED, system::page_bytes(), 128 << 10);
}

void find_cached(const HeldTable& self, Table<const int64_t> ranges, Vector<bool> answers) {
    require(ranges.shape(1) == 2 && ranges.shape(0) == answers.size(), "give ranges, and room for an answer to each");
    nb::gil_scoped_release unlocked;
    for (size_t at = 0; at < answers.size(); ++at) {
        answers(at) = true;
        for (const Segment& segment : self.table.segments_in(&ranges(at, 0), 1)) {
            // The pages at the ends may be there only for the sake of a neighbour.
            const auto [begin, end] = self.table.mapped_bytes(segment);
            if (begin < end && !system::is_cached(begin + (end - begin) / 2)) answers(at) = false;
        }
    }
}

void release_pages(const HeldTable& self, Table<const int64_t> ranges) {
    advise(self.table, ranges, MADV_DONTNEED, system::release_alignment(), most_rows);
}

void set_read_ahead(const HeldTable& self, bool is_wanted) {
    nb::gil_scoped_release unlocked;
    for (const auto& buffer : self.buffers) {
        const Layout& layout = buffer->layout;
        if (!layout.is_mapped || layout.column_stride != self.table.item_size()) continue;
        const auto [begin, end] = layout.buffer;
        madvise(const_cast<std::byte*>(begin), end - begin, is_wanted ? MADV_NORMAL : MADV_RANDOM);
    }
}

void make_recipe(Recipe* self, std::tuple<char, size_t> from, std::tuple<char, size_t> to,
                 std::vector<size_t> columns, std::map<size_t, std::vector<double>> recodings,
                 std::vector<double> fill, std::vector<double> shift, std::vector<double> factor,
                 bool must_be_finite, std::vector<size_t> blanks) {
    require(std::is_sorted(blanks.begin(), blanks.end()) && (blanks.empty() || blanks.back() < columns.size()),
            "blanks out of order or out of range");
    require(recodings.empty() || recodings.rbegin()->first < columns.size(), "recoded column out of range");
    require((fill.empty() || fill.size() == columns.size()) && shift.size() == fill.size() &&
                factor.size() == fill.size(),
            "lengths differ");
    const ElementType stored{std::get<0>(from), std::get<1>(from)}, made{std::get<0>(to), std::get<1>(to)};
    widen_from(stored), narrow_to(made, must_be_finite);  // these refuse an unknown type
    new (self) Recipe{stored, made, columns, recodings, fill, shift, factor, must_be_finite, blanks};
}

std::optional<std::tuple<size_t, size_t, size_t>> gather_into(const HeldTable& self, Vector<const int64_t> rows,
                                                              const std::vector<const Recipe*>& recipes,
                                                              const std::vector<AnyTable>& arrays, size_t run_rows) {
    require(run_rows > 0, "a run has at least one row");
    require(recipes.size() == arrays.size(), "lengths differ");
    std::vector<Output> outputs;
    for (size_t at = 0; at < recipes.size(); ++at) {
        const Recipe* recipe = recipes[at];
        const AnyTable& array = arrays[at];
        require(recipe && recipe->from.size == self.table.item_size(), "the recipe is for other rows");
        for (const size_t column : recipe->columns) require(column < self.table.width(), "column out of range");
        require(array.shape(0) == Wide(rows.size()) * run_rows && array.shape(1) == recipe->columns.size() &&
                    array.itemsize() == recipe->to.size && uintptr_t(array.data()) % array.itemsize() == 0,
                "wrong output");
        outputs.push_back({recipe, static_cast<std::byte*>(array.data())});
    }
    nb::gil_scoped_release unlocked;
    const auto misfit = gather(self.table, rows.data(), rows.size(), run_rows, outputs);
    if (!misfit) return std::nullopt;
    return std::tuple(misfit->output, misfit->row, misfit->column);
}

std::optional<std::tuple<size_t, size_t>> put_given(const std::vector<Vector<const uint8_t>>& columns,
                                                    const std::vector<const Recipe*>& recipes,
                                                    const std::vector<size_t>& places, AnyTable out) {
    require(recipes.size() == columns.size() && places.size() == columns.size(), "lengths differ");
    require(uintptr_t(out.data()) % out.itemsize() == 0, "wrong output");
    std::vector<GivenColumn> given;
    for (size_t at = 0; at < columns.size(); ++at) {
        const Recipe* recipe = recipes[at];
        require(recipe && recipe->columns.size() == 1 && columns[at].size() == out.shape(0) * recipe->from.size,
                "the recipe is for another column");
        require(places[at] < out.shape(1) && out.itemsize() == recipe->to.size, "wrong output");
        given.push_back({recipe, reinterpret_cast<const std::byte*>(columns[at].data()), places[at]});
    }
    nb::gil_scoped_release unlocked;
    const auto misfit = put_columns(given, out.shape(0), static_cast<std::byte*>(out.data()), out.shape(1));
    if (!misfit) return std::nullopt;
    return std::tuple(misfit->row, misfit->column);
}

}  // namespace

void bind_gather(nb::module_& module) {
    nb::class_<Recipe>(module, "Recipe", "How an output is made of stored rows: see gather.hpp.")
        .def("__init__", &make_recipe, "stored"_a, "made"_a, "columns"_a, "recodings"_a, "fill"_a, "shift"_a,
             "factor"_a, "must_be_finite"_a = false, "blanks"_a = std::vector<size_t>());

    module.def("put_columns", &put_given, "columns"_a, "recipes"_a, "places"_a, "out"_a.noconvert(),
               "Write columns into these places of `out`, each by a recipe of one column. Each is given as its bytes. "
               "Returns the row and the place of a value that does not fit.");

    nb::class_<HeldTable>(module, "RowTable", "Where some rows lie in memory. It keeps that memory alive.")
        .def("__init__", &make_table, "buffer"_a.noconvert(), "segments"_a, "width"_a, "item_size"_a,
             "row_stride"_a, "column_stride"_a, "is_swapped"_a, "is_mapped"_a,
             "A segment is a first row, a stop row and an offset. `is_mapped` is only for what map_file gave.")
        .def_static("join", &join_tables, "tables"_a, "shifts"_a,
                    "One table of the rows of several, each moved up by its shift. They must then rise.")
        .def("within", &cut_table, "start"_a, "stop"_a, "A table of our rows from `start` up to `stop`.")
        .def("extents", &list_extents, "ranges"_a,
             "The parts of the ranges that lie together: a first row, a stop row, an address and a size for each.\n"
             "The size is 0 unless they are mapped, and each row is in one piece.")
        .def("moved", &move_extents, "ranges"_a, "buffer"_a.noconvert(), "places"_a,
             "A table of the ranges, whose extents were copied to these places in the buffer. One at -1 was not.")
        .def("request", &request_pages, "ranges"_a, "Have the kernel start to read these rows, where mapped.")
        .def("find_cached", &find_cached, "ranges"_a, "answers"_a.noconvert(),
             "Whether each range seems to be in the page cache: the middle of each of its mapped extents is.")
        .def("release", &release_pages, "ranges"_a, "Unmap these rows' pages. They stay readable.")
        .def("set_read_ahead", &set_read_ahead, "is_wanted"_a,
             "Whether a page that is missing from our maps brings its neighbours in too, as by default.")
        .def("gather", &gather_into, "rows"_a, "recipes"_a, "outputs"_a.noconvert(), "run_rows"_a = 1,
             "Fill an output for each recipe, with `run_rows` consecutive rows from each of `rows`. "
             "Returns the output, row and column of a value that does not fit.");
}

}  // namespace mm::bind
