#include "text/numbers.hpp"

#include <limits>

#include "text/elements.hpp"

namespace mm::text {
namespace {

using std::string_view;

template <class T>
T missing_value() {
    return from_double<T>(is_float<T> ? std::numeric_limits<double>::quiet_NaN() : 0);
}

// Reads a cell, and makes a missing float NaN.
template <class T>
Cell read_or_miss(string_view text, const Dialect& dialect, Traits allowed, void* out, CellNote& note) {
    const Cell cell = read_cell(text, dialect, allowed, *static_cast<T*>(out), note);
    if (cell != Cell::Missing || !is_float<T>) return cell;
    *static_cast<T*>(out) = missing_value<T>();
    return Cell::Number;
}

// Adds the traits of values to `tallies`, which start again after every `stripe` of them.
template <class T>
MM_INLINE void tally(const T* __restrict values, size_t count, uint32_t* __restrict tallies, size_t stripe) {
    using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
    constexpr Real all_whole = exact_integer_limit<Real> / 2;  // a sum with this has no fraction left
    for (size_t first = 0; first < count; first += stripe) {
        for (size_t at = 0, size = std::min(stripe, count - first); at < size; ++at) {
            const Real value = Real(values[first + at]), magnitude = std::fabs(value);
            const bool is_fraction = (magnitude < all_whole) & (magnitude + all_whole - all_whole != magnitude);
            tallies[at] |= uint32_t(value == value ? trait::NUMBER : 0) | uint32_t(magnitude > 0 ? trait::BARE : 0) |
                           uint32_t(is_fraction ? trait::FRACTION : 0) | uint32_t(value < 0 ? trait::NEGATIVE : 0);
        }
    }
}

size_t longest_vector(const Layout& layout) {
    size_t longest = 0;
    for (const Layout::Vector& vector : layout.vectors) longest = std::max(longest, vector.length);
    return longest;
}

}  // namespace

Numbers::Numbers(const Dialect& dialect, const Layout& layout, ElementType element_type)
    : type(element_type), reader(type, layout.minds_digits()), dialect_(dialect), layout_(layout),
      read_cell_(with_element(type, [](auto element) { return &read_or_miss<decltype(element)>; })),
      elements_(longest_vector(layout)), left_(new uint32_t[std::max(layout.width, elements_.capacity) + list_slack]),
      has_affix_(layout.columns), tallies_(layout.tallies && layout.columns ? (256 / layout.columns + 1) * layout.columns : 0) {
    for (const Layout::Affix& affix : layout.affixes) has_affix_[affix.column] = true;
    for (const Layout::Vector& vector : layout.vectors) bracketed_.push_back(inside_brackets(layout.dialect_of(vector.field, dialect)));
}

std::optional<Problem> Numbers::convert(const Records& records, char* row) {
    for (const Layout::Run& run : layout_.runs) {
        const Dialect& dialect = layout_.dialect_of(run.field, dialect_);
        for (size_t at = 0, count = convert_usual(records.text.data(), records.fields, run, dialect, row); at < count; ++at) {
            const size_t field = run.field + left_[at], column = run.column + left_[at];
            if (const auto fault = convert_cell(records.field(field), dialect, column, row)) return Problem{*fault, field};
        }
    }
    for (size_t at = 0; at < layout_.vectors.size(); ++at) {
        if (const auto problem = convert_vector(records, layout_.vectors[at], bracketed_[at], row)) return problem;
    }
    for (size_t field : layout_.needed_categories) {
        if (type.kind != 'f' && is_missing_category(records.field(field), layout_.dialect_of(field, dialect_))) {
            return Problem{Fault::Missing, field};
        }
    }
    return std::nullopt;
}

bool Numbers::convert_left(string_view text, size_t field, size_t column, char* row) {
    return !convert_cell(text, layout_.dialect_of(field, dialect_), column, row);
}

void Numbers::accept(char* rows, size_t count) {
    const size_t values = count * layout_.columns;
    if (!tallies_.empty()) {
        with_element(type, [&](auto element) {
            using T = decltype(element);
            compiled<tally<T>>()(reinterpret_cast<const T*>(rows), values, tallies_.data(), tallies_.size());
        });
    }
    for (const Pending& cell : pending_) {
        if (cell.place >= rows + values * type.size) break;
        std::memcpy(cell.place, &cell.value, type.size);
        if (cell.dialect) censuses[cell.column].add(cell.text, *cell.dialect, {});
        else censuses[cell.column].add(cell.note);
    }
    pending_.clear();
}

std::vector<Traits> Numbers::traits() {
    std::vector<Traits> found(layout_.columns);
    // The columns of categories are in no run. They were tallied with the others, but hold no values yet.
    auto add_tallies = [&](const std::vector<Layout::Run>& runs) {
        for (size_t first = 0; first < tallies_.size(); first += found.size()) {
            for (const Layout::Run& run : runs) {
                for (size_t column = run.column; column < run.column + run.count; ++column) found[column] |= tallies_[first + column];
            }
        }
    };
    add_tallies(layout_.runs);
    for (const Layout::Vector& vector : layout_.vectors) add_tallies(vector.runs);
    for (const Layout::Affix& affix : layout_.affixes) found[affix.column] &= ~trait::BARE;  // the kernels saw no unit
    for (const auto& [column, census] : censuses) found[column] |= census.traits;
    return found;
}

void Numbers::fill_missing(char* row, size_t column, size_t count) const {
    with_element(type, [&](auto element) {
        using T = decltype(element);
        std::fill_n(reinterpret_cast<T*>(row) + column, count, missing_value<T>());
    });
}

std::optional<Problem> Numbers::convert_vector(const Records& records, const Layout::Vector& vector, const Dialect& bracketed,
                                               char* row) {
    const char* text = records.text.data();
    const string_view cell = records.field(vector.field);
    const Dialect& own = layout_.dialect_of(vector.field, dialect_);
    if (is_missing(cell, own)) {
        if (type.kind != 'f') return Problem{Fault::Missing, vector.field};
        for (const Layout::Run& run : vector.runs) fill_missing(row, run.column, run.count);
        return std::nullopt;
    }
    const Dialect& dialect = split_elements(text, cell, own, elements_) ? bracketed : own;
    if (elements_.count != vector.length) {
        return Problem{cell.find(ellipsis) == cell.npos ? Fault::OtherLength : Fault::Abridged, vector.field, std::nullopt, elements_.count};
    }
    for (const Layout::Run& run : vector.runs) {
        for (size_t at = 0, count = convert_usual(text, elements_, run, dialect, row); at < count; ++at) {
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

std::optional<Fault> Numbers::convert_cell(string_view text, const Dialect& dialect, size_t column, char* row) {
    using namespace trait;
    char* const place = row + column * type.size;
    const Traits allowed = layout_.allowed[column];
    CellNote note;
    const Cell cell = read_cell_(text, dialect, allowed, place, note);
    const bool is_text = cell == Cell::NotNumber && allowed & WORD;
    const bool is_news = note.traits & ~(of_values | BOOLEAN) || has_affix_[column];
    if (is_text || (is_read(cell) && is_news)) {
        if (is_text) fill_missing(row, column, 1);
        pending_.push_back({place, column, 0, note, text, is_text ? &dialect : nullptr});
        std::memcpy(&pending_.back().value, place, type.size);
        fill_missing(row, column, 1);
        return std::nullopt;
    }
    switch (cell) {
        case Cell::Number:
        case Cell::RoundedWhole: break;
        case Cell::Missing: return Fault::Missing;
        case Cell::NotNumber: return Fault::NotNumber;
        case Cell::OutOfRange: return Fault::OutOfRange;
        case Cell::Fraction: return Fault::Fraction;
    }
    return std::nullopt;
}

// Converts what the kernels can, and lists the other cells in `left_`.
size_t Numbers::convert_usual(const char* text, const Fields& fields, const Layout::Run& run, const Dialect& dialect, char* row) {
    const Cells cells{text, &fields.begins[run.field], &fields.ends[run.field], run.count};
    uint32_t* const left = left_.get();
    size_t count = reader.read(cells, dialect, row + run.column * type.size, left);
    // In a column with an affix, a bare number is news, which only `convert_cell` notes.
    for (const Layout::Affix& affix : layout_.affixes) {
        if (affix.column - run.column >= run.count) continue;
        const uint32_t cell = uint32_t(affix.column - run.column);
        uint32_t* const place = std::lower_bound(left, left + count, cell);
        if (place < left + count && *place == cell) continue;
        std::copy_backward(place, left + count, left + count + 1);
        *place = cell, ++count;
    }
    return count;
}

}  // namespace mm::text
