#include "text/parser.hpp"

#include <utility>

#include "text/labels.hpp"
#include "text/plain_rows.hpp"
#include "text/record_kinds.hpp"
#include "text/words.hpp"

namespace mm::text {
namespace {

using std::string_view;

constexpr size_t reported_lines = 10;
constexpr size_t longest_quotation = 400;

// Where the search for plain rows does not pay, it rests for so many bytes, and twice as long each time.
constexpr size_t shortest_rest = 64, longest_rest = 256 << 10;

class Parser {
public:
    Parser(string_view text, const Dialect& dialect, const Layout& layout, Request request, void* out, ElementType type,
           size_t capacity)
        : dialect_(dialect), layout_(layout), request_(request), out_(static_cast<char*>(out)), capacity_(capacity),
          records_(text, dialect, std::max(layout.most_fields, layout.header.size()) + 1), numbers_(dialect, layout, type),
          words_(records_, dialect, layout, parsed_) {}

    ParsedText run() {
        if (request_.marks) mark();
        size_t plain_from = PlainRows::are_possible(dialect_, layout_) ? least_cell_end : SIZE_MAX, rest = shortest_rest;
        while (!records_.at_end() && parsed_.rows < request_.most_rows && !has_failed()) {
            if (records_.position < plain_from || parsed_.pending_rows) {
                take_record();
            } else if (take_plain_rows()) {
                rest = shortest_rest;
            } else {
                plain_from = records_.position + rest, rest = std::min(2 * rest, longest_rest);
            }
        }
        if (request_.rows_follow && !has_failed()) settle_pending();
        if (request_.marks && size_t(parsed_.marks.back().offset) < records_.position) mark();
        parsed_.lines = records_.lines;
        parsed_.traits = numbers_.traits(), parsed_.censuses = std::move(numbers_.censuses);
        for (const TextList& texts : parsed_.texts) parsed_.bad_texts.push_back(first_not_utf8(texts));
        return std::move(parsed_);
    }

private:
    bool has_failed() const { return parsed_.bad_row && !layout_.skip_bad_rows; }
    bool holds_nan() const { return numbers_.type.kind == 'f'; }
    bool bare_rows_are_good() const { return holds_nan() && is_missing("", dialect_); }

    void mark() {
        const size_t rows = parsed_.rows + (bare_rows_are_good() ? parsed_.pending_rows : 0);
        parsed_.marks.push_back({int64_t(records_.position), int64_t(records_.lines), int64_t(rows)});
        mark_from_ = records_.position + std::min(request_.marks->least_bytes, request_.marks->most_bytes);
    }

    // Leaves a mark before the next record, if one is due.
    void mark_if_due() {
        if (records_.position < mark_from_) return;
        const Mark& last = parsed_.marks.back();
        if (records_.lines - last.lines >= request_.marks->least_lines ||
            records_.position - last.offset >= request_.marks->most_bytes) {
            mark();
        }
    }

    char* next_row() const {
        if (parsed_.rows == capacity_) throw std::length_error("the output has too few rows");
        return row_at(parsed_.rows);
    }

    char* row_at(size_t row) const { return out_ + row * layout_.columns * numbers_.type.size; }

    // Takes as many plain rows as follow, and returns whether the search for them paid.
    bool take_plain_rows() {
        if (!plain_) plain_.reset(new PlainRows(records_.text, dialect_, layout_, numbers_));
        const PlainLines& lines = plain_->lines;
        const size_t first_row = parsed_.rows;
        const size_t room = std::min(request_.most_rows, request_.count_only ? SIZE_MAX : capacity_) - first_row;
        plain_->read(records_.position, room, room && !request_.count_only ? next_row() : nullptr);
        size_t line = 0, taken = 0;
        // Once a doubtful line proves to be no row, the numbers of the later ones are in the wrong place.
        while (line < lines.count && parsed_.rows == first_row + line && records_.position <= lines.line_feeds[line]) {
            size_t stop = plain_->next_doubtful(line);
            if (!request_.count_only) {
                stop = words_.keep_lines(lines, line, stop, !holds_nan());
                numbers_.accept(row_at(parsed_.rows), stop - line);
            }
            pass_lines(line, stop);
            taken += stop - line, line = stop + 1;
            if (stop < lines.count) take_record();
        }
        return taken * lines.width >= 32 && 4 * taken >= lines.count;
    }

    void pass_lines(size_t line, size_t stop) {
        while (line < stop) {
            mark_if_due();
            const size_t count = plain_->lines.line_feeds[stop - 1] < mark_from_ ? stop - line : 1;
            line += count, parsed_.rows += count, records_.lines += count;
            records_.position = plain_->lines.line_feeds[line - 1] + 1;
        }
    }

    void take_record() {
        mark_if_due();
        records_.split_next();
        const size_t count = records_.fields.count;
        if (is_empty(records_, dialect_)) {
            const bool is_bare_row = count > 1 ? count >= layout_.width && count <= layout_.most_fields
                                               : layout_.blank_is_row && !records_.has_comment;
            if (is_bare_row) {
                if (!parsed_.pending_rows++) parsed_.pending_line = records_.line, pending_start_ = records_.start;
            } else {
                ++(records_.has_comment ? parsed_.comment_lines : parsed_.blank_lines);
            }
            return;
        }
        if (is_header(records_, layout_)) return void(++parsed_.repeated_headers);
        const Marked kind = records_.may_be_comment ? judge_marked(records_, dialect_, layout_) : Marked::Row;
        if (kind == Marked::Comment) return void(++parsed_.comment_lines);
        if (parsed_.pending_rows) {
            settle_pending();
            if (has_failed() || parsed_.rows == request_.most_rows) return;
        }
        std::optional<Problem> problem = check_width(records_, layout_);
        if (kind == Marked::InDoubt) problem = Problem{Fault::MayBeComment, 0};
        if (!problem && !request_.count_only) problem = numbers_.convert(records_, next_row());
        if (!request_.count_only) numbers_.accept(row_at(parsed_.rows), !problem);
        if (problem) return reject_record(*problem);
        if (!request_.count_only) words_.keep_record();
        ++parsed_.rows;
    }

    void settle_pending() {
        size_t count = std::exchange(parsed_.pending_rows, 0);
        if (count && !bare_rows_are_good()) {
            const size_t field = layout_.runs.empty() ? 0 : layout_.runs[0].field;
            return reject({holds_nan() ? Fault::NotNumber : Fault::Missing, parsed_.pending_line, field, layout_.width, "",
                           pending_start_}, count);
        }
        for (; count && parsed_.rows < request_.most_rows; --count, ++parsed_.rows) {
            if (request_.count_only) continue;
            numbers_.fill_missing(next_row(), 0, layout_.columns);
            words_.keep_missing();
        }
    }

    void reject_record(const Problem& problem) {
        const size_t count = records_.fields.count, shown = problem.fault == Fault::ShortRow ? count - 1 : problem.field;
        const string_view cell = shown < records_.fields.slot(count) ? records_.field(shown) : "";
        std::string text(problem.element.value_or(cell).substr(0, longest_quotation));
        const size_t found = problem.fault == Fault::OtherLength ? problem.elements : count;
        reject({problem.fault, records_.line, problem.field, found, std::move(text), records_.start}, 1);
    }

    void reject(BadRow row, size_t count) {
        parsed_.skipped_rows += count;
        if (parsed_.skipped_lines.size() < reported_lines) parsed_.skipped_lines.push_back(row.line);
        if (!parsed_.bad_row) parsed_.bad_row = std::move(row);
    }

    const Dialect& dialect_;
    const Layout& layout_;
    const Request request_;
    char* const out_;
    const size_t capacity_;
    ParsedText parsed_;
    Records records_;
    Numbers numbers_;
    WordKeeper words_;
    std::unique_ptr<PlainRows> plain_;
    size_t mark_from_ = SIZE_MAX, pending_start_ = 0;
};

}  // namespace

ParsedText parse_text(string_view text, const Dialect& dialect, const Layout& layout, Request request, void* out,
                      ElementType type, size_t capacity) {
    return std::make_unique<Parser>(text, dialect, layout, request, out, type, capacity)->run();
}

}  // namespace mm::text
