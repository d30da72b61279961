// The numbers of many plain lines in one go, as the steps for each record cost more than its cells in a narrow table.
// It decides nothing: a line that may be anything but a good row is doubtful, and goes the usual way.
#pragma once

#include "text/numbers.hpp"
#include "text/plain_lines.hpp"

namespace mm::text {

class PlainRows {
public:
    static bool are_possible(const Dialect& dialect, const Layout& layout);

    PlainRows(std::string_view text, const Dialect& dialect, const Layout& layout, Numbers& numbers);

    // Finds at most so many lines from `start`, which is `least_cell_end` or more. Converts them, unless `out` is null.
    void read(size_t start, size_t most_rows, char* out);

    // The first doubtful line from this one on, or else their number. Each call starts past the last one's result.
    size_t next_doubtful(size_t first);

    PlainLines lines;

private:
    static constexpr size_t no_field = SIZE_MAX;

    Cells all_cells() const { return {text_.data(), lines.begins.get(), lines.ends.get(), lines.count * lines.width}; }
    Cells in_column_order();
    void strip(const Layout::Affix& affix);
    bool opens_oddly(char opening) const;
    size_t next_odd(size_t first) const;
    bool is_odd(Cells fields) const;

    const std::string_view text_;
    const Layout& layout_;
    Numbers& numbers_;
    Dialect strictest_;             // it doubts every cell that the dialect of any field doubts
    std::vector<size_t> field_of_;  // for each column; no_field for a category
    std::optional<Picking> picking_;
    std::vector<Layout::Affix> affixes_;  // with those of the cells that categories borrow
    uint64_t odd_sizes_[256];  // for a first field's first byte, a bit for each size (mod 64) with which a line may be odd

    char* out_ = nullptr;
    Cells cells_{};  // one for each value in `out_`
    size_t odd_ = 0;
    const uint32_t* next_left_ = nullptr;
    const std::unique_ptr<uint32_t[]> begins_ = lines.new_list(), ends_ = lines.new_list(), left_ = lines.new_list();
};

}  // namespace mm::text
