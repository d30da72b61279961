#include "text/words.hpp"

#include "text/cell.hpp"

namespace mm::text {
namespace {

using Key = Vocabulary::Key;

// One field of each line.
struct Column {
    const char* text;
    const uint32_t *begins, *ends;
    size_t width;

    Column(std::string_view whole, const PlainLines& lines, size_t field)
        : text(whole.data()), begins(&lines.begins[field]), ends(&lines.ends[field]), width(lines.width) {}

    std::string_view operator[](size_t line) const {
        return {text + begins[line * width], size_t(ends[line * width] - begins[line * width])};
    }
};

}  // namespace

WordKeeper::WordKeeper(const Records& records, const Dialect& dialect, const Layout& layout, ParsedText& parsed)
    : records_(records), dialect_(dialect), layout_(layout), parsed_(parsed), known_(layout.category_fields.size()) {
    parsed_.categories.resize(known_.size()), parsed_.texts.resize(layout.text_fields.size());
}

void WordKeeper::keep_record() {
    for (size_t at = 0; at < parsed_.texts.size(); ++at) parsed_.texts[at].push_back(unescaped(layout_.text_fields[at]));
    for (size_t at = 0; at < known_.size(); ++at) {
        const Key key = Key::of(unescaped(layout_.category_fields[at]));
        const int32_t code = known_[at].find(key);
        parsed_.categories[at].codes.push_back(code == Vocabulary::absent ? add(at, key, records_.line) : code);
    }
}

void WordKeeper::keep_missing() {
    for (TextList& texts : parsed_.texts) texts.push_back("");
    for (Category& category : parsed_.categories) category.codes.push_back(-1);
}

size_t WordKeeper::keep_lines(const PlainLines& lines, size_t first, size_t stop, bool needs_codes) {
    for (size_t at = 0; needs_codes && at < known_.size(); ++at) {
        const std::vector<size_t>& needed = layout_.needed_categories;
        if (std::count(needed.begin(), needed.end(), layout_.category_fields[at])) stop = find_missing(lines, at, first, stop);
    }
    if (first == stop) return stop;
    // The rest of the text is likely to be like its start, so the buffers seldom have to move.
    const double growth = 1.1 * double(records_.text.size()) / lines.line_feeds[stop - 1];
    for (size_t at = 0; at < known_.size(); ++at) keep_codes(lines, at, first, stop, growth);
    for (size_t at = 0; at < parsed_.texts.size(); ++at) keep_texts(lines, at, first, stop, growth);
    return stop;
}

std::string_view WordKeeper::unescaped(size_t field) {
    if (!records_.is_quoted(field)) return records_.field(field);
    unescaped_.clear();
    records_.append_unescaped(field, unescaped_);
    return unescaped_;
}

bool WordKeeper::is_missing(size_t category, std::string_view word) const {
    return is_missing_category(word, layout_.dialect_of(layout_.category_fields[category], dialect_));
}

int32_t WordKeeper::add(size_t at, const Key& key, size_t line) {
    Category& category = parsed_.categories[at];
    const int32_t code = is_missing(at, key.text) ? -1 : int32_t(category.values.size());
    known_[at].add(key, code);
    if (code >= 0) category.values.push_back(key.text), category.first_lines.push_back(line);
    return code;
}

size_t WordKeeper::find_missing(const PlainLines& lines, size_t category, size_t line, size_t stop) const {
    const Column words(records_.text, lines, layout_.category_fields[category]);
    while (line < stop && (known_[category].find(Key::of_padded(words[line])) >= 0 || !is_missing(category, words[line]))) ++line;
    return line;
}

void WordKeeper::keep_codes(const PlainLines& lines, size_t category, size_t first, size_t stop, double growth) {
    const Column words(records_.text, lines, layout_.category_fields[category]);
    const Vocabulary& known = known_[category];
    Buffer<int32_t>& codes = parsed_.categories[category].codes;
    int32_t* next = codes.room_for(stop - first, growth);
    const auto key_at = [&](size_t at) { return Key::of_padded(words[first + at]); };
    known.for_each(stop - first, key_at, [&](size_t at, const Key& key) {
        const int32_t code = known.find(key);
        next[at] = code == Vocabulary::absent ? add(category, key_at(at), records_.lines + at) : code;
    });
    codes.add_written(stop - first);
}

void WordKeeper::keep_texts(const PlainLines& lines, size_t side, size_t first, size_t stop, double growth) {
    constexpr size_t chunk = 32;  // a copy of a fixed size needs no call and no branch
    const Column labels(records_.text, lines, layout_.text_fields[side]);
    TextList& kept = parsed_.texts[side];
    // The bytes of these lines bound those of their cells, which spares a sum for as long as there is such room.
    if (kept.text.room() < lines.line_feeds[stop - 1] - labels.begins[first * lines.width] + chunk) {
        size_t more = chunk;
        for (size_t line = first; line < stop; ++line) more += labels[line].size();
        kept.text.room_for(more, growth);
    }
    int64_t* ends = kept.ends.room_for(stop - first, growth);
    char* const text = kept.text.data();
    size_t size = kept.text.size();
    for (size_t line = first; line < stop; ++line) {
        const std::string_view label = labels[line];
        std::memcpy(text + size, label.data(), chunk);
        if (label.size() > chunk) std::memcpy(text + size, label.data(), label.size());
        *ends++ = int64_t(size += label.size());
    }
    kept.ends.add_written(stop - first), kept.text.add_written(size - kept.text.size());
}

}  // namespace mm::text
