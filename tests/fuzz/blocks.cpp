// One text, parsed in every way that must give the same rows.
#include <algorithm>
#include <tuple>

#include "checks.hpp"
#include "dispatch.hpp"
#include "text/fields.hpp"

namespace fuzz {
namespace {

using std::string_view;

// What a user would get from consecutive blocks.
struct Outcome {
    std::vector<std::string> rows;  // each has its numbers' bytes, its side fields and its categories
    std::optional<std::tuple<mm::text::Fault, size_t, size_t, size_t, std::string>> first_fault;
    size_t lines = 0, blank_lines = 0, comment_lines = 0, repeated_headers = 0, skipped_rows = 0, pending_rows = 0;
    std::vector<mm::text::Traits> traits;
    std::vector<mm::text::Census> censuses;

    auto counts() const { return std::tie(lines, blank_lines, comment_lines, repeated_headers, skipped_rows); }
};

std::string delimited(string_view text) { return std::to_string(text.size()) + ':' + std::string(text); }

std::string row_of(size_t row, const mm::text::ParsedText& block, const char* out, const Case& given) {
    const mm::text::Layout& layout = given.layout;
    std::string bytes;
    std::vector<mm::text::Layout::Run> runs = layout.runs;
    for (const auto& vector : layout.vectors) runs.insert(runs.end(), vector.runs.begin(), vector.runs.end());
    for (const auto& run : runs) {
        bytes.append(out + (row * layout.columns + run.column) * given.type.size, run.count * given.type.size);
    }
    CHECK(block.texts.size() == layout.text_fields.size());
    for (const mm::text::TextList& texts : block.texts) {
        CHECK(texts.size() == block.rows);
        bytes += delimited(texts[row]);
    }
    for (size_t at = 0; at < block.categories.size(); ++at) {
        CHECK(block.categories[at].codes.size() == block.rows);
        const int32_t code = block.categories[at].codes[row];
        CHECK(code >= -1 && code < int32_t(block.categories[at].values.size()));
        bytes += code < 0 ? "missing" : delimited(block.categories[at].values[code]);
    }
    return bytes;
}

// The rows that Parser.room_for allows.
size_t room_for(string_view text, const Case& given) {
    return text.size() / (given.layout.width * (given.dialect.is_spaced() && !given.layout.blank_is_row ? 2 : 1)) + 1;
}

void parse_into(Outcome& outcome, string_view text, const Case& given, mm::text::Request request, size_t capacity) {
    const bool is_vector = mm::instruction_set != mm::instruction_sets;
    const size_t size = capacity * given.layout.columns * given.type.size;
    const std::unique_ptr<char[]> out(new char[size]);
    std::memset(out.get(), is_vector ? 0x55 : 0xaa, size);  // so that a cell left unset differs
    const Exact padded(text, mm::text::text_padding, is_vector ? given.filler : 0);
    request.marks = mm::text::Spacing{given.block_bytes, given.most_rows, 2 * given.block_bytes};
    const auto block = mm::text::parse_text(padded, given.dialect, given.layout, request, out.get(), given.type, capacity);

    for (size_t at = 1; at < block.marks.size(); ++at) {
        const mm::text::Mark before = block.marks[at - 1], mark = block.marks[at];
        CHECK(before.offset < mark.offset && before.lines < mark.lines && mm::text::is_line_end(text.at(mark.offset - 1)));
    }
    CHECK(size_t(block.marks.back().lines) == block.lines && size_t(block.marks.back().rows) >= block.rows);
    for (size_t row = 0; row < block.rows; ++row) {
        outcome.rows.push_back(request.count_only ? "" : row_of(row, block, out.get(), given));
    }
    if (const auto& bad = block.bad_row; bad && !outcome.first_fault) {
        CHECK(bad->line < block.lines && bad->start < text.size());
        outcome.first_fault = {bad->fault, outcome.lines + bad->line, bad->field, bad->field_count, bad->text};
    }
    outcome.traits.resize(given.layout.columns), outcome.censuses.resize(given.layout.columns);
    for (size_t column = 0; column < given.layout.columns; ++column) outcome.traits[column] |= block.traits.at(column);
    for (const auto& [column, later] : block.censuses) {
        mm::text::Census& census = outcome.censuses.at(column);
        census.scaled += later.scaled;
        census.hashes.insert(census.hashes.end(), later.hashes.begin(), later.hashes.end());
    }
    outcome.lines += block.lines, outcome.blank_lines += block.blank_lines;
    outcome.comment_lines += block.comment_lines, outcome.repeated_headers += block.repeated_headers;
    outcome.skipped_rows += block.skipped_rows, outcome.pending_rows += block.pending_rows;
}

Outcome parsed(const Case& given, mm::text::Request request, size_t capacity) {
    Outcome outcome;
    parse_into(outcome, given.text, given, request, capacity);
    return outcome;
}

bool has_stopped(const Outcome& outcome, const Case& given) {
    return outcome.first_fault && !given.layout.skip_bad_rows;
}

// The length of the next block, as TextStream.next_records finds it, but growing by any number of lines.
size_t next_block(string_view rest, const Case& given) {
    for (size_t size = given.block_bytes; size < rest.size(); ++size) {
        if (!mm::text::is_line_end(rest[size - 1]) || rest.substr(size - 1, 2) == "\r\n") continue;
        const Exact lines(rest.substr(0, size), mm::text::text_padding, given.filler);
        const size_t cut = mm::text::whole_records(lines, given.dialect);
        const mm::InstructionSet* set = mm::instruction_set.exchange(mm::instruction_sets);
        CHECK(cut == mm::text::whole_records(lines, given.dialect));
        mm::instruction_set = set;
        CHECK(cut <= size && (cut == 0 || mm::text::is_line_end(rest[cut - 1])));
        if (cut) return cut;
    }
    return rest.size();
}

Outcome parsed_in_blocks(const Case& given, mm::text::Request request) {
    Outcome outcome;
    for (string_view rest = given.text; !rest.empty() && !has_stopped(outcome, given);) {
        const string_view block = rest.substr(0, next_block(rest, given));
        parse_into(outcome, block, given, request, room_for(block, given));
        rest.remove_prefix(block.size());
    }
    return outcome;
}

// The traits of a column on which a plan may rest, which therefore cannot depend on the kernel or on the cuts.
mm::text::Traits telling_traits(size_t column, const Case& given) {
    using namespace mm::text::trait;
    // Python compares the units and offsets of different blocks. Booleans are noted only beside other news.
    mm::text::Traits ignored = OTHER_UNIT | OTHER_OFFSET | BOOLEAN | (given.layout.tallies ? 0 : of_values);
    // The first rows have shown the unit of an affix, so the kernels need not report it.
    for (const auto& affix : given.layout.affixes) ignored |= affix.column == column ? AMOUNT | CURRENCY | UNIT : 0;
    return ~ignored;
}

void check_same(const Outcome& a, const Outcome& b, const Case& given, bool with_counts) {
    CHECK(a.rows == b.rows);
    CHECK(a.first_fault == b.first_fault);
    for (size_t column = 0; column < given.layout.columns; ++column) {
        CHECK(!((a.traits[column] ^ b.traits[column]) & telling_traits(column, given)));
        CHECK(a.censuses[column].scaled == b.censuses[column].scaled && a.censuses[column].hashes == b.censuses[column].hashes);
    }
    CHECK(!with_counts || a.counts() == b.counts());
}

}  // namespace

void check_blocks(const Case& given) {
    const mm::text::Request everything{SIZE_MAX, true, false};
    const size_t room = room_for(given.text, given);
    mm::instruction_set = &mm::instruction_sets[0];
    const Outcome whole = parsed(given, everything, room);
    mm::instruction_set = given.set;

    // No room to spare, but for a bad row, which is written before it is found to be bad.
    check_same(whole, parsed(given, everything, whole.rows.size() + bool(whole.first_fault)), given, true);
    check_same(whole, parsed_in_blocks(given, everything), given, !has_stopped(whole, given));

    const Outcome first = parsed(given, {given.most_rows, true, false}, room);
    CHECK(first.rows.size() == std::min(given.most_rows, whole.rows.size()));
    CHECK(std::equal(first.rows.begin(), first.rows.end(), whole.rows.begin()));

    const Outcome counted = parsed(given, {SIZE_MAX, false, true}, 0);
    if (whole.first_fault) {
        CHECK(counted.rows.size() + counted.pending_rows >= whole.rows.size());
    } else {
        CHECK(counted.rows.size() + counted.pending_rows == whole.rows.size());
        CHECK(!counted.first_fault && counted.counts() == whole.counts());
    }
}

}  // namespace fuzz
