// Bindings for record batches, through Arrow's C data interface, which spares Python a step for each column.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <string_view>

#include "bind/bindings.hpp"
#include "rows/interleave.hpp"

namespace mm::bind {
namespace {

// The leading members of the interface's ArrowSchema and ArrowArray. Their capsules own them.
struct Schema {
    const char *format, *name, *metadata;
    int64_t flags, child_count;
    const Schema* const* children;
    const Schema* dictionary;
};

struct Array {
    int64_t length, null_count, offset, buffer_count, child_count;
    const void* const* buffers;
    const Array* const* children;
};

ElementType type_of(const Schema& field) {
    constexpr std::string_view formats = "cCsSiIlLfg";
    constexpr ElementType types[] = {{'i', 1}, {'u', 1}, {'i', 2}, {'u', 2}, {'i', 4},
                                     {'u', 4}, {'i', 8}, {'u', 8}, {'f', 4}, {'f', 8}};
    const size_t at = formats.find(field.format[0]);
    require(at != formats.npos && !field.format[1] && !field.dictionary, "a field is not of plain numbers");
    return types[at];
}

}  // namespace

void bind_arrow(nb::module_& module) {
    module.attr("IS_LARGE") = int(rows::is_large);
    module.attr("IS_ROUNDED") = int(rows::is_rounded);
    module.def(
        "interleave",
        [](const std::vector<std::pair<nb::capsule, nb::capsule>>& batches, Table<const int64_t> moves,
           AnyTable values, Vector<uint8_t> findings) {
            const ElementType type = element_type(values);
            require(type.kind == 'f' && (type.size == 4 || type.size == 8), "the rows are float32 or float64");
            require(moves.shape(1) == 3 && moves.shape(0) == findings.size(), "shapes differ");
            std::vector<std::pair<const Schema*, const Array*>> opened;
            for (const auto& [schema, array] : batches) {
                opened.emplace_back(static_cast<const Schema*>(schema.data("arrow_schema")),
                                    static_cast<const Array*>(array.data("arrow_array")));
            }
            nb::gil_scoped_release unlocked;
            std::vector<rows::ColumnToInterleave> columns;
            for (size_t at = 0; at < moves.shape(0); ++at) {
                const uint64_t part = moves(at, 0), field = moves(at, 1), place = moves(at, 2);
                require(part < opened.size() && place < values.shape(1), "batch or column out of range");
                const auto [schema, batch] = opened[part];
                require(field < uint64_t(std::min(schema->child_count, batch->child_count)), "field out of range");
                const ElementType own = type_of(*schema->children[field]);
                const Array& array = *batch->children[field];
                require(uint64_t(batch->length) == values.shape(0) && array.length >= batch->offset + batch->length,
                        "lengths differ");
                const auto* validity = static_cast<const uint8_t*>(array.null_count ? array.buffers[0] : nullptr);
                columns.push_back({own, array.buffers[1], validity, size_t(array.offset + batch->offset), place});
            }
            rows::interleave(columns.data(), columns.size(), values.shape(0), values.shape(1), type, values.data(),
                             findings.data());
        },
        "batches"_a, "moves"_a, "values"_a.noconvert(), "findings"_a.noconvert(),
        "Copy fields into columns of `values`. A batch is what `__arrow_c_array__` gave, and a move is a batch, a "
        "field and a column. Each move gets its `findings`: see interleave.hpp.");
}

}  // namespace mm::bind
