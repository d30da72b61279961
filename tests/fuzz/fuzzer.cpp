// The entry point. An input is a text, and its last bytes choose how to read it.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "checks.hpp"
#include "dispatch.hpp"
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
    return dialect;
}

struct Shape {
    uint8_t width, spare, flags, roles[4];
};

// The width is mostly that of the first record, or few inputs would have a row.
mm::text::Layout layout_of(const Shape& shape, std::string_view text, const mm::text::Survey& found) {
    const size_t first_width = found.records[0].field_count;
    mm::text::Layout layout;
    layout.width = shape.width < 224 ? std::max<size_t>(first_width, 1) : shape.width - 223;
    layout.usual_fields = layout.width + (shape.spare % 4 == 3);
    layout.most_fields = layout.usual_fields + shape.spare / 4 % 3;
    layout.skip_bad_rows = shape.flags & 1;
    for (size_t at = 0; shape.flags & 2 && at < first_width; ++at) {
        layout.header.emplace_back(text.substr(found.cells[at].begin, found.cells[at].end - found.cells[at].begin));
    }
    enum { Label = 5, Category, LeftOut };
    for (size_t field = 0; field < layout.width; ++field) {
        const int role = field < 4 ? shape.roles[field] % 8 : 0;
        auto* run = layout.runs.empty() ? nullptr : &layout.runs.back();
        if (role == Label) {
            layout.label_field = field;
        } else if (role == Category) {
            layout.category_fields.push_back(field), ++layout.columns;
        } else if (role != LeftOut && run && run->field + run->count == field) {
            ++run->count, ++layout.columns;
        } else if (role != LeftOut) {
            layout.runs.push_back({field, layout.columns++, 1});
        }
    }
    if (shape.flags & 4) {  // as when a later file has its columns in another order
        for (auto& run : layout.runs) run.column = layout.columns - run.column - run.count;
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
    mm::instruction_set = mm::best_instruction_set();
    const Exact text(given.text, mm::text::text_padding, given.filler);
    const mm::text::Survey vector = mm::text::survey(text, given.dialect, SIZE_MAX, most_fields);
    CHECK(same_bytes(portable.records, vector.records));
    CHECK(same_bytes(portable.cells, vector.cells));
    CHECK(vector.records.back().end == given.text.size());
    for (const auto& cell : vector.cells) CHECK(cell.begin <= cell.end && cell.end < given.text.size());
    return vector;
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
    given.text = input.ConsumeRemainingBytesAsString();
    if (given.text.empty() || !mm::text::is_line_end(given.text.back())) given.text += '\n';

    checked_survey(given, given.most_rows);
    const mm::text::Survey found = checked_survey(given, SIZE_MAX);
    for (const auto& cell : found.cells) {
        const Exact field(std::string_view(given.text).substr(cell.begin, cell.end - cell.begin));
        check_number(field, given);
        check_label(field, given.decimals);
    }
    given.layout = layout_of(shape, given.text, found);
    check_blocks(given);
    return 0;
}
