// The entry point. An input is a text, and its last bytes choose how to read it.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "checks.hpp"
#include "dispatch.hpp"
#include "text/elements.hpp"
#include "text/survey.hpp"

namespace fuzz {
namespace {

constexpr char none = mm::text::no_character;

// Only what _text/options.py and _text/dialect.py can make.
mm::text::Dialect draw_dialect(FuzzedDataProvider& input) {
    mm::text::Dialect dialect;
    dialect.separator = input.PickValueInArray({',', ';', '\t', ' ', '|', none});
    dialect.quote = input.PickValueInArray({'"', '\'', '~', none});
    dialect.decimal = input.PickValueInArray({'.', ','});
    dialect.thousands = input.PickValueInArray({none, ',', '.', ' ', '_'});
    if (dialect.thousands == dialect.decimal) dialect.thousands = none;
    dialect.comment = input.PickValueInArray({none, '#', '!', '}'});
    dialect.comment_lines = input.ConsumeBool() && dialect.comment == none;
    dialect.default_missing = !input.ConsumeBool();
    const std::string missing = input.PickValueInArray<const char*>({"none", "", "x", "-999", "0", "1e3", "inf", "1e-7"});
    if (missing != "none") dialect.missing_texts = {missing};
    char* end;
    if (const double number = std::strtod(missing.c_str(), &end); end != missing.c_str()) {
        dialect.missing_numbers = {number};
    }
    const std::string longer = input.PickValueInArray<const char*>({"", "", "", "", "::", " | ", ", ", "\xc2\xa7"});
    if (!longer.empty()) dialect.separator = mm::text::long_separator_mark, dialect.long_separator = longer;
    dialect.brackets = input.ConsumeIntegral<uint8_t>() % 4 == 3;
    return dialect;
}

struct Shape {
    uint8_t width, spare, flags, roles[4];
};

// The width is mostly that of the first record, or few inputs would have a row.
mm::text::Layout layout_of(const Shape& shape, const Case& given, const mm::text::Survey& found) {
    const std::string_view text = given.text;
    const size_t first_width = found.records[0].field_count;
    mm::text::Layout layout;
    layout.width = shape.width < 224 ? std::max<size_t>(first_width, 1) : shape.width - 223;
    layout.usual_fields = layout.width + (shape.spare % 4 == 3);
    layout.most_fields = layout.usual_fields + shape.spare / 4 % 3;
    layout.skip_bad_rows = shape.flags & 1;
    for (size_t at = 0; shape.flags & 2 && at < first_width; ++at) {
        layout.header.emplace_back(text.substr(found.cells[at].begin, found.cells[at].end - found.cells[at].begin));
    }
    enum { Own = 3, Vector, Label, Category, LeftOut };
    for (size_t field = 0; field < layout.width; ++field) {
        const int role = field < 4 ? shape.roles[field] % 8 : 0;
        auto* run = layout.runs.empty() ? nullptr : &layout.runs.back();
        if (role == Label) {
            layout.label_field = field;
        } else if (role == Category) {
            layout.category_fields.push_back(field), ++layout.columns;
        } else if (role == Vector) {
            const auto cell = field < first_width ? found.cells[field] : mm::text::Survey::Cell{};
            const size_t length = std::max<size_t>(vector_length(text.substr(cell.begin, cell.end - cell.begin), given.dialect), 1);
            const size_t unused = length > 1 && shape.flags & 8;
            layout.vectors.push_back({field, length, {{unused, layout.columns, length - unused}}});
            layout.columns += length - unused;
        } else if (role == Own) {
            mm::text::Dialect& own = layout.own_dialects[field] = given.dialect;
            own.missing_texts = {"1", "-"}, own.missing_numbers = {1};
            layout.runs.push_back({field, layout.columns++, 1});
        } else if (role != LeftOut && run && run->field + run->count == field && run->column + run->count == layout.columns &&
                   !layout.own_dialects.count(run->field)) {
            ++run->count, ++layout.columns;
        } else if (role != LeftOut) {
            layout.runs.push_back({field, layout.columns++, 1});
        }
    }
    if (shape.flags & 4) {  // as when a later file has its columns in another order
        for (auto& run : layout.runs) run.column = layout.columns - run.column - run.count;
        for (auto& vector : layout.vectors) vector.runs[0].column = layout.columns - vector.runs[0].column - vector.runs[0].count;
    }
    return layout;
}

template <class Item>
bool same_bytes(const std::vector<Item>& a, const std::vector<Item>& b) {
    return a.size() == b.size() && (a.empty() || !std::memcmp(a.data(), b.data(), a.size() * sizeof(Item)));
}

mm::text::Survey checked_survey(const Case& given, size_t most_fields) {
    mm::instruction_set = &mm::instruction_sets[0];
    const mm::text::Survey portable = mm::text::survey(Exact(given.text, mm::text::text_padding), given.dialect, SIZE_MAX, most_fields);
    mm::instruction_set = given.set;
    const Exact text(given.text, mm::text::text_padding, given.filler);
    const mm::text::Survey vector = mm::text::survey(text, given.dialect, SIZE_MAX, most_fields);
    CHECK(same_bytes(portable.records, vector.records));
    CHECK(same_bytes(portable.cells, vector.cells));
    CHECK(vector.records.back().end == given.text.size());
    for (const auto& cell : vector.cells) CHECK(cell.begin <= cell.end && cell.end < given.text.size());
    return vector;
}

// Both kernels find the same elements, in order and within the cell.
void check_elements(std::string_view cell, const Case& given) {
    const Exact padded(cell, mm::text::text_padding + 1, given.filler);
    const std::string_view text = padded;
    mm::text::Fields portable(cell.size() + 1), vector(cell.size() + 1);
    mm::instruction_set = &mm::instruction_sets[0];
    split_elements(text.data(), text, given.dialect, portable);
    mm::instruction_set = given.set;
    split_elements(text.data(), text, given.dialect, vector);
    CHECK(portable.count == vector.count);
    for (size_t at = 0; at < vector.count; ++at) {
        CHECK(portable.begins[at] == vector.begins[at] && portable.ends[at] == vector.ends[at]);
        CHECK(vector.begins[at] <= vector.ends[at] && vector.ends[at] <= cell.size());
        CHECK(at == 0 || vector.ends[at - 1] < vector.begins[at]);
    }
    const size_t length = vector_length(cell, given.dialect);
    CHECK(length == 0 || length == vector.count);
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace fuzz;
    FuzzedDataProvider input(data, size);
    auto byte = [&] { return input.ConsumeIntegral<uint8_t>(); };
    Case given;
    given.dialect = draw_dialect(input);
    given.type = input.PickValueInArray<mm::ElementType>(
        {{'f', 4}, {'f', 8}, {'f', 2}, {'i', 1}, {'i', 2}, {'i', 4}, {'i', 8}, {'u', 1}, {'u', 2}, {'u', 4}, {'u', 8}});
    const Shape shape{byte(), byte(), byte(), {byte(), byte(), byte(), byte()}};
    given.block_bytes = 1 + byte();
    given.most_rows = byte() % 8;
    given.decimals = input.PickValueInArray({6, 9});
    given.filler = input.PickValueInArray({'7', '"', ',', '\n', '.', 'e', ' ', '\xff'});
    const size_t vector_sets = mm::best_instruction_set() - mm::instruction_sets;
    given.set = &mm::instruction_sets[vector_sets ? 1 + byte() % vector_sets : 0];
    const size_t copies = input.PickValueInArray({1, 1, 1, 8});  // so that a short input fills the vectors
    given.text = input.ConsumeRemainingBytesAsString();
    if (given.text.empty() || !mm::text::is_line_end(given.text.back())) given.text += '\n';
    for (size_t copy = 1, size = given.text.size(); copy < copies && size < 128; ++copy) given.text += given.text.substr(0, size);

    checked_survey(given, given.most_rows);
    const mm::text::Survey found = checked_survey(given, SIZE_MAX);
    for (const auto& cell : found.cells) {
        const Exact field(std::string_view(given.text).substr(cell.begin, cell.end - cell.begin));
        check_number(field, given);
        check_elements(field, given);
        check_label(field, given.decimals);
    }
    given.layout = layout_of(shape, given, found);
    check_blocks(given);
    return 0;
}
