// Many cells at once, for the usual spellings. Whatever the kernels cannot prove right is left to read_cell.
#pragma once

#include <vector>

#include "dispatch.hpp"
#include "element.hpp"
#include "text/dialect.hpp"

namespace mm::text {

// The spellings that have kernels. Each takes in those before it, and costs more.
enum class Spelling {
    Small,   // 255: one to four digits
    Brief,   // -0.123456: seven digits
    Short,   // -12345.67890123: sixteen characters
    Long,    // -0.12345678901234567: twenty-four characters
    Any,     // +1.234567890123456789e-05: thirty-two characters
    Count,
};

// Cell `at` is text[begins[at]:ends[at]].
struct Cells {
    const char* text;
    const uint32_t *begins, *ends;
    size_t count;

    size_t size_of(size_t at) const { return ends[at] - begins[at]; }
    std::string_view operator[](size_t at) const { return {text + begins[at], size_of(at)}; }
    Cells part(size_t first, size_t size) const { return {text, begins + first, ends + first, size}; }
};

// Kernels load so many bytes before the end of a cell, so they take none that ends earlier in the text.
constexpr size_t least_cell_end = 16;

// Kernels read `begins` and `ends`, and write lists of cells, a vector at a time. All have so much spare room.
constexpr size_t list_slack = 64;

// Writes all cells to `out`, lists those that it got wrong in `left`, and gives their number.
using CellKernel = size_t (*)(Cells cells, char decimal, void* out, uint32_t* left);

struct CellKernels {
    // The kernel for a type and a spelling, or null. Every vector set has one for Any.
    // With `minds_digits`, one for float32 also leaves every cell that it cannot prove to be kept.
    CellKernel (*choose)(ElementType type, Spelling spelling, bool minds_digits);
};
MM_KERNEL_TABLE(CellKernels, cell_kernels)

// Runs the cheapest kernel that reads most of the cells lately seen, and the kernel for Any on the rest.
class CellReader {
public:
    CellReader(ElementType type, bool minds_digits);

    // Converts what it can, lists the other cells in `left` in rising order, and gives their number.
    // Cells that end before `least_cell_end` come first.
    size_t read(Cells cells, const Dialect& dialect, void* out, uint32_t* left);

private:
    static constexpr size_t trial_cells = 64, piece_cells = 2048, cells_between_trials = 32 << 10;
    static constexpr size_t rarity = 8, most_listed = piece_cells / rarity;  // a kernel may fail once in so many cells
    static constexpr size_t any = size_t(Spelling::Any);

    size_t read_piece(Cells cells, const Dialect& dialect, char* out, uint32_t* left);
    size_t read_listed(Cells cells, char decimal, char* out, uint32_t* list, size_t count);
    size_t read_missing(Cells cells, char* out, uint32_t* list, size_t count) const;
    size_t add_suspects(const void* values, size_t count, const Dialect& dialect, uint32_t* list, size_t listed);

    const ElementType type_;
    CellKernel kernels_[size_t(Spelling::Count)];
    size_t spelling_ = 0, since_trial_ = 0;
    std::vector<uint8_t> is_suspect_;
    uint32_t begins_[most_listed + list_slack], ends_[most_listed + list_slack], wrong_[most_listed + list_slack];
    uint64_t values_[most_listed];
};

}  // namespace mm::text
