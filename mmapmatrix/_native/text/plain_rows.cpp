#include "text/plain_rows.hpp"

namespace mm::text {
namespace {

// Copies in whole chunks, and so past the end of each run. The next run writes over that.
MM_INLINE void pick_runs(const PlainLines& lines, const std::vector<Layout::Run>& runs, size_t columns, uint32_t* begins, uint32_t* ends) {
    constexpr size_t chunk = 8;
    const size_t count = lines.count, width = lines.width;
    const Layout::Run *const first_run = runs.data(), *const last_run = first_run + runs.size();
    for (size_t line = 0; line < count; ++line) {
        for (const Layout::Run* run = first_run; run < last_run; ++run) {
            size_t from = line * width + run->field, to = line * columns + run->column;
            for (const size_t stop = to + run->count; to < stop; from += chunk, to += chunk) {
                std::memcpy(begins + to, lines.begins + from, chunk * sizeof *begins);
                std::memcpy(ends + to, lines.ends + from, chunk * sizeof *ends);
            }
        }
    }
}

}  // namespace

const LineKernels line_kernels_portable = {nullptr};

bool PlainRows::are_possible(const Dialect& dialect, const Layout& layout) {
    return line_kernels().find_plain_lines && dialect.long_separator.empty() && !dialect.brackets && layout.vectors.empty() &&
           layout.usual_fields <= 2 * PlainLines::enough_fields && layout.columns <= layout.width;
}

PlainRows::PlainRows(std::string_view text, const Dialect& dialect, const Layout& layout, Numbers& numbers)
    : text_(text), layout_(layout), numbers_(numbers), strictest_(dialect), runs_(layout.runs), field_of_(layout.columns, no_field) {
    lines.width = layout.usual_fields;
    for (const Layout::Run& run : layout.runs) {
        for (size_t at = 0; at < run.count; ++at) field_of_[run.column + at] = run.field + at;
        const Dialect& own = layout.dialect_of(run.field, dialect);
        strictest_.default_missing &= own.default_missing;
        for (double number : own.missing_numbers) {
            std::vector<double>& all = strictest_.missing_numbers;
            if (std::find(all.begin(), all.end(), number) == all.end()) all.push_back(number);
        }
    }
    for (size_t column = 0; column < layout.columns && !layout.runs.empty(); ++column) {
        if (field_of_[column] == no_field) runs_.push_back({layout.runs[0].field, column, 1});
    }
    std::sort(runs_.begin(), runs_.end(), [](const Layout::Run& a, const Layout::Run& b) { return a.column < b.column; });
    is_in_order_ = layout.columns == lines.width &&
                   std::all_of(runs_.begin(), runs_.end(), [](const Layout::Run& run) { return run.field == run.column; });
    opens_oddly_[0xef] = true;  // as a byte order mark does
    opens_oddly_[uint8_t('#')] = opens_oddly_[uint8_t('%')] = dialect.comment_lines;
}

void PlainRows::read(size_t start, size_t most_rows, char* out) {
    line_kernels().find_plain_lines(text_, start, strictest_, lines);
    lines.count = std::min(lines.count, most_rows);
    size_t unread = 0;
    if (out && !runs_.empty()) {
        cells_ = is_in_order_ ? all_cells() : in_column_order();
        unread = numbers_.reader.read(cells_, strictest_, out, left_);
    }
    left_[unread] = UINT32_MAX;
    out_ = out, next_left_ = left_, odd_ = next_odd(0);
}

size_t PlainRows::next_doubtful(size_t first) {
    if (odd_ < first) odd_ = next_odd(first);
    const uint32_t columns = uint32_t(layout_.columns);
    while (*next_left_ < first * columns) ++next_left_;
    for (; *next_left_ < odd_ * columns; ++next_left_) {
        const size_t line = *next_left_ / columns, column = *next_left_ % columns, field = field_of_[column];
        char* const row = out_ + line * columns * numbers_.type.size;
        if (field != no_field && !numbers_.convert_quietly(cells_[*next_left_], field, column, row)) return line;
    }
    return odd_;
}

Cells PlainRows::in_column_order() {
    compiled<pick_runs>()(lines, runs_, layout_.columns, begins_, ends_);
    return {text_.data(), begins_, ends_, lines.count * layout_.columns};
}

// The first field clears most lines.
size_t PlainRows::next_odd(size_t line) const {
    const Cells cells = all_cells();
    const size_t width = lines.width, count = lines.count;
    const std::string_view name = layout_.header.empty() ? std::string_view() : layout_.header[0];
    const char initial = name.empty() ? '\n' : name[0];
    const bool has_spare_fields = width > layout_.width;
    for (; line < count; ++line) {
        const std::string_view first = cells[line * width];
        const char opening = *first.data();
        const bool may_be_odd = has_spare_fields | first.empty() | opens_oddly_[uint8_t(opening)] |
                                ((first.size() == name.size()) & (opening == initial));
        if (may_be_odd && is_odd(cells.part(line * width, width))) break;
    }
    return line;
}

// Whether the line may be a comment, too long, empty or the header.
bool PlainRows::is_odd(Cells fields) const {
    if (opens_oddly_[uint8_t(*fields[0].data())]) return true;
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
