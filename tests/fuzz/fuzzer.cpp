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

// Only what _table/options.py and _text/layout.py can make.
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
    layout.blank_is_row = layout.most_fields == 1 && shape.spare & 128;
    for (size_t at = 0; shape.flags & 2 && at < first_width; ++at) {
        layout.header.emplace_back(text.substr(found.cells[at].begin, found.cells[at].end - found.cells[at].begin));
    }
    enum { Own = 3, Vector, Side, Category, LeftOut };
    for (size_t field = 0; field < layout.width; ++field) {
        const int role = field < 4 ? shape.roles[field] % 8 : 0;
        auto* run = layout.runs.empty() ? nullptr : &layout.runs.back();
        if (role == Side) {
            layout.text_fields.push_back(field);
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
            own.missing_texts = {"-", "1"}, own.missing_numbers = {1};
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
    layout.needed_categories = shape.flags & 16 ? std::vector<size_t>() : layout.category_fields;
    layout.tallies = !(shape.flags & 32);
    layout.allowed.assign(layout.columns, given.allowed);
    for (const auto& vector : layout.vectors) {
        std::fill_n(&layout.allowed[vector.runs[0].column], vector.runs[0].count, given.allowed & mm::text::trait::ROUNDED);
    }
    const bool takes_units = given.allowed & mm::text::trait::UNIT && given.dialect.thousands != ' ';
    if (takes_units && shape.flags >> 6 && !layout.runs.empty()) {
        const char* const affixes[][2] = {{"$", ""}, {"", "%"}, {"", " kg"}};
        layout.affixes.push_back({layout.runs[0].column, affixes[(shape.flags >> 6) - 1][0], affixes[(shape.flags >> 6) - 1][1]});
    }
    return layout;
}

// What a survey or a final plan allows. Only float32 is checked for whether it keeps the cells.
mm::text::Traits draw_allowed(FuzzedDataProvider& input, mm::ElementType type) {
    using namespace mm::text::trait;
    const mm::text::Traits allowed = input.PickValueInArray<mm::text::Traits>(
        {decorations | LONG, decorations | LONG | WORD, decorations & ~UNIT, AMOUNT | GROUPS, 0});
    return allowed | (!input.ConsumeBool() && type.kind == 'f' && type.size == 4 ? ROUNDED : 0);
}

mm::text::TimeSpelling draw_spelling(FuzzedDataProvider& input) {
    const char* const formats[] = {"", "", "", "", "%Y-%m-%d %H:%M:%S.%f%z", "%d %b. %y", "%Y%j", "%a %B %d %Y %I%p %Z", "%%%d/%m%"};
    const bool day_first = input.ConsumeBool(), is_asked = input.ConsumeBool();
    const std::string format = input.PickValueInArray(formats);
    return {day_first, is_asked || !format.empty(), format};
}

// Times and amounts whose values are known, since the input's last bytes choose them.
void check_spelled(const uint8_t* data, size_t size) {
    FuzzedDataProvider input(data, size);
    const int64_t seconds = input.ConsumeIntegralInRange<int64_t>(-30'000'000'000, 250'000'000'000);  // years of four digits
    const int32_t nanoseconds = input.ConsumeIntegralInRange(0, 999'999'999);
    const int offset_minutes = 15 * input.ConsumeIntegralInRange(-48, 56);
    check_spelled_time(seconds, nanoseconds, offset_minutes, input.ConsumeIntegral<uint8_t>());
    const int shift = input.ConsumeIntegralInRange(0, 36);
    check_spelled_amount(seconds >> shift, input.ConsumeIntegral<uint8_t>());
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
    given.allowed = draw_allowed(input, given.type);
    given.spelling = draw_spelling(input);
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
        check_float32_keeps(field, given);
        check_amount(field, given);
        check_integer_label(field);
        check_time(field, given);
        check_census(field, given);
    }
    given.layout = layout_of(shape, given, found);
    check_blocks(given);
    check_spelled(data, size);
    return 0;
}
