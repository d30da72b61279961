#include "text/parser.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <utility>

#include "text/cell.hpp"
#include "text/vector_cells.hpp"
#include "text/elements.hpp"
#include "text/scans.hpp"

namespace mm::text {
namespace {

using std::string_view;

constexpr size_t reported_lines = 10;
constexpr size_t longest_quotation = 400;
constexpr size_t widest_plain_row = 128;

struct Problem {
    Fault fault;
    size_t field;
    std::optional<string_view> element = std::nullopt;  // of a vector
};

struct PlainRows {
    PlainLines lines;
    uint32_t left[PlainLines::room];
};

// A line that opens so is not blank and no comment.
bool opens_number(char c) { return is_digit(c) | (c == '-'); }

// #N/A, #DIV/0!, #NAME?: what spreadsheets put in a cell.
bool is_spreadsheet_error(string_view cell) {
    auto is_made_of = [&](const char* characters) { return cell.find_first_not_of(characters) == cell.npos; };
    return cell.size() > 2 && (cell == "#N/A" || ((cell.back() == '!' || cell.back() == '?') &&
                                                  is_made_of("#ABCDEFGHIJKLMNOPQRSTUVWXYZ0/!?")));
}

size_t longest_vector(const Layout& layout) {
    size_t longest = 0;
    for (const Layout::Vector& vector : layout.vectors) longest = std::max(longest, vector.length);
    return longest;
}

template <class T>
class Parser {
public:
    Parser(string_view text, const Dialect& dialect, const Layout& layout, Request request, T* out, size_t capacity)
        : dialect_(dialect), layout_(layout), request_(request), out_(out), capacity_(capacity),
          records_(text, dialect, std::max(layout.most_fields, layout.header.size()) + 1),
          elements_(longest_vector(layout)), left_(new uint32_t[std::max(layout.width, elements_.capacity)]),
          known_(layout.category_fields.size()) {
        for (const Layout::Vector& vector : layout.vectors) bracketed_.push_back(inside_brackets(dialect_of(vector.field)));
        parsed_.categories.resize(known_.size());
    }

    ParsedText run() {
        if (request_.marks) mark();
        size_t plain_from = may_have_plain_rows() ? 0 : records_.text.size();
        while (!records_.at_end() && parsed_.rows < request_.most_rows && !has_failed()) {
            if (records_.position < plain_from || parsed_.pending_rows) {
                take_record();
            } else if (!take_plain_rows()) {
                plain_from = records_.position + 16 * PlainLines::most_bytes;
            }
        }
        if (request_.rows_follow && !has_failed()) settle_pending();
        if (request_.marks && size_t(parsed_.marks.back().offset) < records_.position) mark();
        parsed_.lines = records_.lines;
        return std::move(parsed_);
    }

private:
    bool has_failed() const { return parsed_.bad_row && !layout_.skip_bad_rows; }

    const Dialect& dialect_of(size_t field) const {
        if (layout_.own_dialects.empty()) return dialect_;
        const auto own = layout_.own_dialects.find(field);
        return own == layout_.own_dialects.end() ? dialect_ : own->second;
    }

    void mark() {
        const size_t rows = parsed_.rows + (bare_rows_are_good() ? parsed_.pending_rows : 0);
        parsed_.marks.push_back({int64_t(records_.position), int64_t(records_.lines), int64_t(rows)});
        mark_from_ = records_.position + std::min(request_.marks->least_bytes, request_.marks->most_bytes);
    }

    // Called before each record.
    void mark_if_due() {
        if (records_.position < mark_from_) return;
        const Mark& last = parsed_.marks.back();
        if (records_.lines - last.lines >= request_.marks->least_lines ||
            records_.position - last.offset >= request_.marks->most_bytes) {
            mark();
        }
    }

    bool may_have_plain_rows() const {
        const bool is_all_numbers = layout_.runs.size() == 1 && layout_.runs[0].count == layout_.width &&
                                    layout_.columns == layout_.width && !layout_.label_field && known_.empty();
        return vector_ && is_all_numbers && layout_.width <= widest_plain_row && layout_.usual_fields <= layout_.width &&
               !dialect_.is_spaced() && dialect_.missing_numbers.empty() && dialect_.long_separator.empty() &&
               !dialect_.brackets && layout_.own_dialects.empty();
    }

    // Whether a plain line, from this cell on, has the header's names. Most differ in the length of the first.
    bool may_be_header(size_t cell) const {
        for (size_t at = 0; at < std::min(layout_.header.size(), layout_.width); ++at) {
            size_t begin = plain_->lines.begins[cell + at], end = plain_->lines.ends[cell + at];
            while (begin < end && dialect_.is_padding(records_.text[end - 1])) --end;
            while (at && begin < end && dialect_.is_padding(records_.text[begin])) ++begin;
            if (records_.text.substr(begin, end - begin) != layout_.header[at]) return false;
        }
        return true;
    }

    // Many rows in one go, as the steps for each cost more than its cells in a narrow table. A line that
    // may be no good row goes the usual way. Says whether enough of them were plain for it to pay.
    bool take_plain_rows() {
#if MM_HAS_avx2
        if (!plain_) plain_.reset(new PlainRows);
        const char* text = records_.text.data();
        const PlainLines& lines = plain_->lines;
        const size_t width = layout_.width, start = records_.position, first_row = parsed_.rows;
        const size_t room = std::min(request_.most_rows, request_.count_only ? SIZE_MAX : capacity_) - first_row;
        const size_t rows = std::min(scans().find_plain_lines(records_.text, start, dialect_, width, plain_->lines), room);
        T* const out = rows && !request_.count_only ? next_row() : nullptr;
        uint32_t* left = plain_->left;
        const size_t unread = out ? parse_cells_vector(text, lines.begins, lines.ends, rows * width, dialect_.decimal, out, left) : 0;
        left[unread] = UINT32_MAX;
        size_t doubtful = 0;
        const bool has_numeric_header = !layout_.header.empty() && opens_number(layout_.header[0].c_str()[0]);
        for (size_t row = 0, cell = 0; row < rows && parsed_.rows == first_row + row; ++row, cell += width) {
            bool is_good = opens_number(text[lines.begins[cell]]) && !(has_numeric_header && may_be_header(cell));
            for (; *left < cell + width; ++left) {
                const string_view field(text + lines.begins[*left], lines.ends[*left] - lines.begins[*left]);
                is_good = is_good && !convert_cell(field, dialect_, *left - cell, out + cell);
            }
            if (is_good) {
                mark_if_due();
                ++parsed_.rows, ++records_.lines, records_.position = lines.line_feeds[row] + 1;
            } else {
                ++doubtful, take_record();
            }
        }
        return records_.position - start > PlainLines::most_bytes / 2 && 4 * unread < rows * width && 2 * doubtful < rows;
#else
        return false;
#endif
    }

    void take_record() {
        mark_if_due();
        records_.split_next();
        const size_t count = records_.fields.count;
        if (is_empty()) {
            if (count > 1 && count >= layout_.width && count <= layout_.most_fields) {
                if (!parsed_.pending_rows++) parsed_.pending_line = records_.line, pending_start_ = records_.start;
            } else {
                ++(records_.has_comment ? parsed_.comment_lines : parsed_.blank_lines);
            }
            return;
        }
        if (is_header()) return void(++parsed_.repeated_headers);
        if (records_.may_be_comment && is_comment()) return void(++parsed_.comment_lines);
        if (parsed_.pending_rows) {
            settle_pending();
            if (has_failed() || parsed_.rows == request_.most_rows) return;
        }
        std::optional<Problem> problem = check_width();
        if (!problem && !request_.count_only) problem = convert(next_row());
        if (problem) {
            const size_t shown = problem->fault == Fault::ShortRow ? count - 1 : problem->field;
            const string_view cell = shown < records_.fields.slot(count) ? records_.field(shown) : "";
            std::string text(problem->element.value_or(cell).substr(0, longest_quotation));
            const size_t found = problem->fault == Fault::OtherLength ? elements_.count : count;
            return reject({problem->fault, records_.line, problem->field, found, std::move(text), records_.start}, 1);
        }
        if (!request_.count_only) keep_text();
        ++parsed_.rows;
    }

    bool is_empty() const {
        const Fields& fields = records_.fields;
        for (size_t at = 0; at < fields.slot(fields.count); ++at) {
            if (fields.begins[at] != fields.ends[at]) return false;
        }
        if (fields.count > fields.capacity) {
            const string_view rest = records_.text.substr(0, records_.position).substr(fields.ends[fields.capacity - 1]);
            return rest.find_first_not_of(std::string{dialect_.separator, ' ', '\r', '\n'} + dialect_.long_separator) == rest.npos;
        }
        return fields.count != 1 || !records_.is_quoted(0);  // "" is how a lone missing value is written
    }

    bool is_header() const {
        const size_t count = records_.fields.count, names = layout_.header.size();
        if (!names || count < names || count > records_.fields.capacity) return false;
        for (size_t at = 0; at < count; ++at) {
            if (records_.field(at) != (at < names ? string_view(layout_.header[at]) : "")) return false;
        }
        return true;
    }

    // A line that opens with # or % is a row, good or bad, where its first cell belongs in its column
    // and the rest is mostly numbers.
    bool is_comment() const {
        if (is_spreadsheet_error(records_.field(0))) return false;
        if (check_width()) return true;
        size_t cells = 0, numbers = 0;
        for (const Layout::Run& run : layout_.runs) {
            for (size_t field = run.field; field < run.field + run.count; ++field, ++cells) {
                const bool is_number = look_of(records_.field(field), dialect_of(field)) != Look::Text;
                if (field == 0 && !is_number) return true;
                numbers += is_number;
            }
        }
        for (const Layout::Vector& vector : layout_.vectors) {
            const bool is_vector = vector_length(records_.field(vector.field), dialect_of(vector.field)) > 0;
            if (vector.field == 0 && !is_vector) return true;
            ++cells, numbers += is_vector;
        }
        return cells && numbers * 2 <= cells;
    }

    std::optional<Problem> check_width() const {
        const size_t count = records_.fields.count;
        if (records_.has_stray_quote) return Problem{Fault::StrayQuote, count - 1};
        if (count < layout_.width || (count < layout_.usual_fields && records_.field(count - 1).empty())) {
            return Problem{Fault::ShortRow, std::min(count, layout_.width - 1)};
        }
        for (size_t at = layout_.width; at < count; ++at) {
            if (at == layout_.most_fields || !records_.field(at).empty()) return Problem{Fault::LongRow, at};
        }
        return std::nullopt;
    }

    T* next_row() const {
        if (parsed_.rows == capacity_) throw std::length_error("the output has too few rows");
        return out_ + parsed_.rows * layout_.columns;
    }

    // Gives the leftmost problem of the plain numbers, as the runs are in the order of their fields.
    std::optional<Problem> convert(T* row) {
        for (const Layout::Run& run : layout_.runs) {
            const Dialect& dialect = dialect_of(run.field);
            for (size_t at = 0, count = convert_usual(records_.fields, run, dialect, row); at < count; ++at) {
                const size_t field = run.field + left_[at], column = run.column + left_[at];
                if (const auto fault = convert_cell(records_.field(field), dialect, column, row)) return Problem{*fault, field};
            }
        }
        for (size_t at = 0; at < layout_.vectors.size(); ++at) {
            if (const auto problem = convert_vector(layout_.vectors[at], bracketed_[at], row)) return problem;
        }
        for (size_t field : layout_.category_fields) {
            if (!is_float<T> && is_missing_category(records_.field(field), dialect_of(field))) return Problem{Fault::Missing, field};
        }
        return std::nullopt;
    }

    std::optional<Problem> convert_vector(const Layout::Vector& vector, const Dialect& bracketed, T* row) {
        const char* text = records_.text.data();
        const string_view cell = records_.field(vector.field);
        const Dialect& own = dialect_of(vector.field);
        if (is_missing(cell, own)) {
            if (!is_float<T>) return Problem{Fault::Missing, vector.field};
            for (const Layout::Run& run : vector.runs) std::fill_n(row + run.column, run.count, missing_value());
            return std::nullopt;
        }
        const Dialect& dialect = split_elements(text, cell, own, elements_) ? bracketed : own;
        if (elements_.count != vector.length) {
            return Problem{cell.find(ellipsis) == cell.npos ? Fault::OtherLength : Fault::Abridged, vector.field};
        }
        for (const Layout::Run& run : vector.runs) {
            for (size_t at = 0, count = convert_usual(elements_, run, dialect, row); at < count; ++at) {
                const uint32_t begin = elements_.begins[run.field + left_[at]], end = elements_.ends[run.field + left_[at]];
                const string_view element = bare_element({text + begin, end - begin});
                if (element == ellipsis) return Problem{Fault::Abridged, vector.field};
                if (const auto fault = convert_cell(element, dialect, run.column + left_[at], row)) {
                    return Problem{*fault, vector.field, element};
                }
            }
        }
        return std::nullopt;
    }

    std::optional<Fault> convert_cell(string_view text, const Dialect& dialect, size_t column, T* row) {
        switch (parse_cell(text, dialect, row[column])) {
            case Cell::Number: break;
            case Cell::RoundedWhole: note_rounded(column); break;
            case Cell::Missing:
                if (!is_float<T>) return Fault::Missing;
                row[column] = missing_value();
                break;
            case Cell::NotNumber: return Fault::NotNumber;
            case Cell::OutOfRange: return Fault::OutOfRange;
            case Cell::Fraction: return Fault::Fraction;
        }
        return std::nullopt;
    }

    // Converts what the vector kernel can, and lists the other cells in `left_`.
    size_t convert_usual([[maybe_unused]] const Fields& fields, const Layout::Run& run,
                         [[maybe_unused]] const Dialect& dialect, [[maybe_unused]] T* row) {
#if MM_HAS_avx2
        if (vector_) {
            T* const out = row + run.column;
            const size_t left = parse_cells_vector(records_.text.data(), &fields.begins[run.field], &fields.ends[run.field],
                                                 run.count, dialect.decimal, out, left_.get());
            return dialect.missing_numbers.empty() ? left : add_suspects(out, run.count, left, dialect);
        }
#endif
        for (size_t at = 0; at < run.count; ++at) left_[at] = uint32_t(at);
        return run.count;
    }

    // The vector kernel knows no missing numbers, so cells that come near one are read again.
    size_t add_suspects(const T* values, size_t count, size_t left, const Dialect& dialect) {
        const std::vector<uint32_t> unread(left_.get(), left_.get() + left);
        auto next = unread.begin();
        left = 0;
        for (uint32_t at = 0; at < count; ++at) {
            bool again = next != unread.end() && *next == at;
            next += again;
            for (double suspect : dialect.missing_numbers) {
                again |= std::fabs(double(values[at]) - suspect) <= std::fabs(suspect) * 0x1p-10 + 0x1p-24;
            }
            if (again) left_[left++] = at;
        }
        return left;
    }

    static T missing_value() { return from_double<T>(is_float<T> ? std::numeric_limits<double>::quiet_NaN() : 0); }

    void note_rounded(size_t column) {
        is_rounded_.resize(layout_.columns);
        if (!is_rounded_[column]) parsed_.rounded_columns.push_back(column);
        is_rounded_[column] = true;
    }

    void keep_text() {
        if (layout_.label_field) {
            records_.append_unescaped(*layout_.label_field, parsed_.label_text);
            parsed_.label_ends.push_back(int64_t(parsed_.label_text.size()));
        }
        for (size_t at = 0; at < known_.size(); ++at) {
            const size_t field = layout_.category_fields[at];
            const auto [entry, is_new] = known_[at].try_emplace(records_.field(field), -1);
            if (is_new && !is_missing_category(entry->first, dialect_of(field))) {
                Category& category = parsed_.categories[at];
                entry->second = int32_t(category.values.size());
                records_.append_unescaped(field, category.values.emplace_back());
                category.first_lines.push_back(records_.line);
            }
            parsed_.codes.push_back(entry->second);
        }
    }

    bool bare_rows_are_good() const { return is_float<T> && is_missing("", dialect_); }

    void settle_pending() {
        size_t count = std::exchange(parsed_.pending_rows, 0);
        if (count && !bare_rows_are_good()) {
            const size_t field = layout_.runs.empty() ? 0 : layout_.runs[0].field;
            return reject({is_float<T> ? Fault::NotNumber : Fault::Missing, parsed_.pending_line, field, layout_.width, "",
                           pending_start_}, count);
        }
        for (; count && parsed_.rows < request_.most_rows; --count, ++parsed_.rows) {
            if (request_.count_only) continue;
            std::fill_n(next_row(), layout_.columns, missing_value());
            if (layout_.label_field) parsed_.label_ends.push_back(int64_t(parsed_.label_text.size()));
            parsed_.codes.insert(parsed_.codes.end(), known_.size(), -1);
        }
    }

    void reject(BadRow row, size_t count) {
        parsed_.skipped_rows += count;
        if (parsed_.skipped_lines.size() < reported_lines) parsed_.skipped_lines.push_back(row.line);
        if (!parsed_.bad_row) parsed_.bad_row = std::move(row);
    }

    const Dialect& dialect_;
    const Layout& layout_;
    const Request request_;
    T* const out_;
    const size_t capacity_;
    const bool vector_ = instruction_set != instruction_sets;
    Records records_;
    Fields elements_;
    std::vector<Dialect> bracketed_;  // for each vector
    const std::unique_ptr<uint32_t[]> left_;
    std::unique_ptr<PlainRows> plain_;
    size_t mark_from_ = SIZE_MAX, pending_start_ = 0;
    std::vector<std::unordered_map<string_view, int32_t>> known_;
    std::vector<bool> is_rounded_;
    ParsedText parsed_;
};

}  // namespace

ParsedText parse_text(string_view text, const Dialect& dialect, const Layout& layout, Request request, void* out,
                        ElementType type, size_t capacity) {
    return with_element(type, [&](auto element) {
        using T = decltype(element);
        return Parser<T>(text, dialect, layout, request, static_cast<T*>(out), capacity).run();
    });
}

}  // namespace mm::text
