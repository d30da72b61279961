// Splitting text into records and their fields.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "text/dialect.hpp"

namespace mm::text {

// Where the fields of one record lie. Past `capacity` they are only counted.
struct Fields {
    static constexpr size_t slack = 80;  // vector code writes a whole step's worth

    explicit Fields(size_t most)
        : capacity(most), begins(new uint32_t[most + slack]), ends(new uint32_t[most + slack]) {}

    size_t slot(size_t field) const { return field < capacity ? field : capacity; }

    const size_t capacity;
    const std::unique_ptr<uint32_t[]> begins, ends;
    size_t count = 0;
    bool is_untidy = false;  // some field may have padding
};

struct Scans;

// Walks over whole records. Fields come without their padding and enclosing quotes.
class Records {
public:
    Records(std::string_view text, const Dialect& dialect, size_t most_fields);

    bool at_end() const { return position >= text.size(); }
    void split_next();

    std::string_view field(size_t at) const {
        return {text.data() + fields.begins[at], size_t(fields.ends[at] - fields.begins[at])};
    }
    bool is_quoted(size_t at) const;
    void append_unescaped(size_t at, std::string& out) const;

    const std::string_view text;
    Fields fields;
    size_t position = 0;  // of the next record
    size_t lines = 0;     // before `position`

    // These describe the record that was split last.
    size_t start = 0, line = 0;
    bool may_be_comment = false;
    bool has_comment = false;
    bool has_stray_quote = false;  // opens its last field and is never closed properly

private:
    size_t split_separated();
    size_t split_spaced();
    size_t split_by_steps();
    size_t skip_bracketed(size_t opening);
    size_t skip_quoted(size_t opening);
    void tidy(size_t wanted);

    const Dialect& dialect_;
    const Scans& scans_;
    size_t up_to_last_quote_ = 0;  // without padding, only so many fields need tidying
    size_t unclosed_until_ = 0;  // brackets before here are plain characters, so no text is searched twice
};

// How many bytes of these whole lines make whole records. More text may follow them.
size_t whole_records(std::string_view lines, const Dialect& dialect);

}  // namespace mm::text
