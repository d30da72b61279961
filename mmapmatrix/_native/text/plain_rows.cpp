#include "text/plain_rows.hpp"

namespace mm::text {
namespace {

// Plans how to put fields in the order of the columns. `fields` has the field of each column.
Picking plan_picking(const std::vector<size_t>& fields, size_t width) {
    const size_t span = line_kernels().fields_a_step, columns = fields.size();
    Picking picking{128 / width + 1, columns, {}};
    std::vector<size_t> sources;
    for (size_t line = 0; line < picking.lines; ++line) {
        for (size_t field : fields) sources.push_back(line * width + field);
    }
    for (size_t at = 0; at < sources.size();) {
        Picking::Step step{{}, uint32_t(sources[at]), uint32_t(at)};
        for (; at < sources.size() && at - step.to < span && sources[at] - step.from < span; ++at) {
            step.places[at - step.to] = uint32_t(sources[at] - step.from);
        }
        picking.steps.push_back(step);
    }
    return picking;
}

}  // namespace

const LineKernels line_kernels_portable = {};

bool PlainRows::are_possible(const Dialect& dialect, const Layout& layout) {
    return line_kernels().find_plain_lines && dialect.long_separator.empty() && !dialect.brackets && layout.vectors.empty() &&
           layout.usual_fields <= 2 * PlainLines::enough_fields && layout.columns <= layout.width;
}

PlainRows::PlainRows(std::string_view text, const Dialect& dialect, const Layout& layout, Numbers& numbers)
    : lines(layout.usual_fields, text.size()), text_(text), layout_(layout), numbers_(numbers), strictest_(dialect),
      field_of_(layout.columns, no_field) {
    std::vector<double>& missing = strictest_.missing_numbers;
    for (const Layout::Run& run : layout.runs) {
        for (size_t at = 0; at < run.count; ++at) field_of_[run.column + at] = run.field + at;
        const Dialect& own = layout.dialect_of(run.field, dialect);
        strictest_.default_missing &= own.default_missing;
        if (&own != &dialect) missing.insert(missing.end(), own.missing_numbers.begin(), own.missing_numbers.end());
    }
    std::sort(missing.begin(), missing.end());
    missing.erase(std::unique(missing.begin(), missing.end()), missing.end());
    if (!layout.runs.empty()) {
        // The column of a category borrows the cell of a number, so that the kernels can write whole rows.
        std::vector<size_t> fields = field_of_;
        size_t borrowed = layout.runs.back().field + layout.runs.back().count - 1;
        for (size_t at = fields.size(); at--;) borrowed = fields[at] = fields[at] == no_field ? borrowed : fields[at];
        for (const Layout::Affix& affix : layout.affixes) {
            for (size_t at = 0; at < fields.size(); ++at) {
                if (fields[at] == field_of_[affix.column]) affixes_.push_back({at, affix.prefix, affix.suffix});
            }
        }
        if (layout.runs[0].count < lines.width || !layout.affixes.empty()) picking_ = plan_picking(fields, lines.width);
    }

    std::fill_n(odd_sizes_, 256, lines.width > layout.width ? UINT64_MAX : 1);
    for (const char opening : {'\xef', '#', '%'}) odd_sizes_[uint8_t(opening)] |= opens_oddly(opening) ? UINT64_MAX : 0;
    if (!layout.header.empty()) odd_sizes_[uint8_t(layout.header[0].c_str()[0])] |= uint64_t{1} << layout.header[0].size() % 64;
}

void PlainRows::read(size_t start, size_t most_rows, char* out) {
    line_kernels().find_plain_lines(text_, start, strictest_, lines);
    lines.count = std::min(lines.count, most_rows);
    size_t unread = 0;
    if (out && !layout_.runs.empty()) {
        cells_ = in_column_order();
        for (const Layout::Affix& affix : affixes_) strip(affix);
        unread = numbers_.reader.read(cells_, strictest_, out, left_.get());
    }
    left_[unread] = UINT32_MAX;
    out_ = out, next_left_ = left_.get(), odd_ = next_odd(0);
}

size_t PlainRows::next_doubtful(size_t first) {
    if (odd_ < first) odd_ = next_odd(first);
    const uint32_t columns = uint32_t(layout_.columns);
    while (*next_left_ < first * columns) ++next_left_;
    for (; *next_left_ < odd_ * columns; ++next_left_) {
        const size_t line = *next_left_ / columns, column = *next_left_ % columns, field = field_of_[column];
        char* const row = out_ + line * columns * numbers_.type.size;
        if (field != no_field && !numbers_.convert_left(all_cells()[line * lines.width + field], field, column, row)) return line;
    }
    return odd_;
}

Cells PlainRows::in_column_order() {
    if (!picking_) return all_cells();
    line_kernels().pick(lines, *picking_, begins_.get(), ends_.get());
    return {text_.data(), begins_.get(), ends_.get(), lines.count * layout_.columns};
}

// Leaves the kernels only the numbers of a column's amounts. A cell without the affix gets a length that no kernel
// takes, unless it is empty, so that `read_cell` sees it.
void PlainRows::strip(const Layout::Affix& affix) {
    constexpr uint32_t too_long = 40;
    const uint32_t before = uint32_t(affix.prefix.size()), after = uint32_t(affix.suffix.size());
    auto has = [&](uint32_t at, const std::string& part) {
        bool is_there = true;
        for (const char c : part) is_there &= text_.data()[at++] == c;
        return is_there;
    };
    for (size_t at = affix.column; at < cells_.count; at += layout_.columns) {
        uint32_t &begin = begins_[at], &end = ends_[at];
        if (end - begin > before + after && has(begin, affix.prefix) && has(end - after, affix.suffix) && is_digit(text_[end - after - 1])) {
            begin += before, end -= after;
        } else if (end > begin) {
            end = begin + too_long;
        }
    }
}

// Whether a line opens as a byte order mark or a comment does.
bool PlainRows::opens_oddly(char opening) const {
    return opening == '\xef' || (strictest_.comment_lines && (opening == '#' || opening == '%'));
}

// The next line that may be no row. The first field clears most lines.
size_t PlainRows::next_odd(size_t line) const {
    const Cells cells = all_cells();
    const size_t width = lines.width, count = lines.count;
    for (size_t at = line * width; line < count; ++line, at += width) {
        const bool may_be_odd = odd_sizes_[uint8_t(cells.text[cells.begins[at]])] >> cells.size_of(at) % 64 & 1;
        if (may_be_odd && is_odd(cells.part(at, width))) break;
    }
    return line;
}

// Whether the line may be a comment, too long, empty or the header.
bool PlainRows::is_odd(Cells fields) const {
    if (opens_oddly(*fields[0].data())) return true;
    for (size_t at = layout_.width; at < fields.count; ++at) {
        if (fields.size_of(at)) return true;
    }
    size_t empty = 0, named = 0;
    while (empty < fields.count && !fields.size_of(empty)) ++empty;
    const size_t names = std::min(layout_.header.size(), fields.count);
    while (named < names && fields[named] == layout_.header[named]) ++named;
    return empty == fields.count || (names && named == names);
}

}  // namespace mm::text
