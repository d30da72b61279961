#include "text/cells.hpp"

#include <numeric>

namespace mm::text {
namespace {

// Calls `visit` with an unsigned integer of this size, in which to move elements of any type.
template <class Visit>
auto with_size(size_t size, Visit&& visit) {
    return size == 4 ? visit(uint32_t{}) : size == 8 ? visit(uint64_t{}) : size == 2 ? visit(uint16_t{}) : visit(uint8_t{});
}

size_t list_all(size_t count, uint32_t* list) {
    std::iota(list, list + count, 0);
    return count;
}

// Each missing number costs a pass over the cells. With more of them, it is quicker to read the cells one by one.
constexpr size_t most_suspects = 32;

constexpr uint32_t na = 'n' | 'a' << 8, nan = na | 'n' << 16, lower_case = 0x202020;

}  // namespace

const CellKernels cell_kernels_portable = {[](ElementType, Spelling, bool) { return CellKernel{}; }};

CellReader::CellReader(ElementType type, bool minds_digits) : type_(type) {
    for (size_t at = 0; at <= any; ++at) kernels_[at] = cell_kernels().choose(type, Spelling(at), minds_digits);
}

size_t CellReader::read(Cells cells, const Dialect& dialect, void* out, uint32_t* left) {
    if (!kernels_[any] || dialect.missing_numbers.size() > most_suspects) return list_all(cells.count, left);
    size_t first = 0;
    while (first < cells.count && cells.ends[first] < least_cell_end) ++first;
    size_t listed = list_all(first, left);
    while (first < cells.count) {
        if (since_trial_ >= cells_between_trials) spelling_ = since_trial_ = 0;
        const size_t size = std::min(cells.count - first, since_trial_ ? piece_cells : trial_cells);
        const size_t more = read_piece(cells.part(first, size), dialect, static_cast<char*>(out) + first * type_.size, left + listed);
        for (const size_t end = listed + more; listed < end; ++listed) left[listed] += uint32_t(first);
        first += size, since_trial_ += size;
    }
    return dialect.missing_numbers.empty() ? listed : add_suspects(out, cells.count, dialect, left, listed);
}

size_t CellReader::read_piece(Cells cells, const Dialect& dialect, char* out, uint32_t* left) {
    for (;; ++spelling_) {
        if (!kernels_[spelling_]) continue;
        size_t count = kernels_[spelling_](cells, dialect.decimal, out, left);
        if (count && dialect.default_missing && type_.kind == 'f') count = read_missing(cells, out, left, count);
        if (!count || spelling_ == any) return count;
        if (rarity * count <= cells.count) return read_listed(cells, dialect.decimal, out, left, count);
    }
}

// Reads the listed cells with the kernel for Any, and keeps in the list those that are still unread.
size_t CellReader::read_listed(Cells cells, char decimal, char* out, uint32_t* list, size_t count) {
    for (size_t at = 0; at < count; ++at) begins_[at] = cells.begins[list[at]], ends_[at] = cells.ends[list[at]];
    const size_t wrong = kernels_[any]({cells.text, begins_, ends_, count}, decimal, values_, wrong_);
    with_size(type_.size, [&](auto item) {
        const char* values = reinterpret_cast<const char*>(values_);
        for (size_t at = 0; at < count; ++at) std::memcpy(out + list[at] * sizeof item, values + at * sizeof item, sizeof item);
    });
    for (size_t at = 0; at < wrong; ++at) list[at] = list[wrong_[at]];
    return wrong;
}

// Reads the missing values that pandas, R and NumPy write. All listed cells become NaN, and the others stay listed.
size_t CellReader::read_missing(Cells cells, char* out, uint32_t* list, size_t count) const {
    return with_size(type_.size, [&](auto item) {
        item = decltype(item)(sizeof item == 2 ? 0x7e00 : sizeof item == 4 ? 0x7fc00000 : 0x7ff8000000000000);
        size_t kept = 0;
        for (size_t at = 0; at < count; ++at) {
            const uint32_t cell = list[at];
            const size_t size = cells.size_of(cell);
            uint32_t word;
            std::memcpy(&word, cells.text + cells.begins[cell], sizeof word);
            word |= lower_case;
            const int is_missing = int(size == 0) | (int(size == 2) & int((word & 0xffff) == na)) |
                                   (int(size == 3) & int((word & 0xffffff) == nan));
            std::memcpy(out + cell * sizeof item, &item, sizeof item);
            list[kept] = cell, kept += !is_missing;
        }
        return kept;
    });
}

// Lists the cells that come near a number that stands for a missing value, as the kernels know of none.
size_t CellReader::add_suspects(const void* values, size_t count, const Dialect& dialect, uint32_t* list, size_t listed) {
    is_suspect_.assign(count, false);
    uint8_t* __restrict is_suspect = is_suspect_.data();
    for (size_t at = 0; at < listed; ++at) is_suspect[list[at]] = true;
    for (const double suspect : dialect.missing_numbers) {
        const double near = std::fabs(suspect) * 0x1p-10 + 0x1p-24;
        with_element(type_, [=](auto element) {
            const auto* typed = static_cast<const decltype(element)*>(values);
            for (size_t at = 0; at < count; ++at) is_suspect[at] |= std::fabs(double(typed[at]) - suspect) <= near;
        });
    }
    listed = 0;
    for (size_t at = 0; at < count; ++at) list[listed] = uint32_t(at), listed += is_suspect[at];
    return listed;
}

}  // namespace mm::text
