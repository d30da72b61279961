// Stratified sampling. The rows are cut into `chosen` equal strata, with one random point in each. The points in a
// group of 64 rows are its quota, and that many of its rows are drawn. So every row has the same chance, the count is
// exact, and no period in the data lines up with the choice.
#include "rows/split.hpp"

#include <algorithm>

#include "rows/keyed.hpp"

namespace mm::rows {
namespace {

constexpr uint64_t group_rows = 64;

// Where a stratum's point is, in units of 1 / total of the stratum.
uint64_t point_in(const Choice& choice, uint64_t stratum) {
    uint64_t bits = keyed(choice.key, stratum);
    return draw(bits, choice.total);
}

uint64_t chosen_before(const Choice& choice, uint64_t row) {
    const Wide scaled = Wide(row) * choice.chosen;
    const uint64_t stratum = uint64_t(scaled / choice.total);
    return stratum + (point_in(choice, stratum) < uint64_t(scaled) - stratum * choice.total);
}

// A random choice of `quota` among the lowest `size` bits, by Floyd's algorithm (Bentley and Floyd, 1987).
uint64_t draw_members(uint64_t key, uint64_t size, uint64_t quota) {
    uint64_t members = 0, bits = 0;
    for (uint64_t last = size - quota, drawn = 0; last < size; ++last, ++drawn) {
        if (drawn % 8 == 0) bits = keyed(key, drawn);
        const uint64_t bit = uint64_t{1} << draw(bits, last + 1);
        members |= members & bit ? uint64_t{1} << last : bit;
    }
    return members;
}

// The place of the set bit that has `rank` others below it, without a branch.
uint64_t nth_member(uint64_t members, uint64_t rank) {
    constexpr uint64_t ones = 0x0101010101010101, tops = ones << 7;
    const auto bytes_up_to = [](uint64_t sums, uint64_t limit) {
        return (((((limit * ones) | tops) - sums) & tops) >> 7) * ones >> 56;
    };
    uint64_t counts = members - (members >> 1 & 0x5555555555555555);
    counts = (counts & 0x3333333333333333) + (counts >> 2 & 0x3333333333333333);
    const uint64_t sums = ((counts + (counts >> 4)) & 0x0f0f0f0f0f0f0f0f) * ones;
    const uint64_t shift = bytes_up_to(sums, rank) * 8;
    const uint64_t spread = ((((members >> shift & 0xff) * ones & 0x8040201008040201) + ~tops) & tops) >> 7;
    return shift + bytes_up_to(spread * ones, rank - (sums << 8 >> shift & 0xff));
}

struct Group {
    uint64_t first_row = 0, first_position = 0, end_position = 0, members = 0;
};

Group group_with(const Choice& choice, bool among_chosen, uint64_t position) {
    const Wide scaled = Wide(position) * choice.total;
    // This first guess is exact for a chosen row, and a few rows off for another.
    const Wide near = among_chosen ? (scaled + point_in(choice, position)) / choice.chosen
                                   : scaled / (choice.total - choice.chosen);
    for (uint64_t first = uint64_t(near) / group_rows * group_rows;;) {
        const uint64_t end = std::min(first + group_rows, choice.total);
        const uint64_t before = chosen_before(choice, first), through = chosen_before(choice, end);
        Group group{first, among_chosen ? before : first - before, among_chosen ? through : end - through};
        if (position < group.first_position) {
            first -= group_rows;
        } else if (position >= group.end_position) {
            first += group_rows;
        } else {
            const uint64_t members = draw_members(keyed(~choice.key, first), end - first, through - before);
            group.members = among_chosen ? members : ~members;
            return group;
        }
    }
}

}  // namespace

void find_in_choice(Choice choice, bool among_chosen, const int64_t* positions, size_t count, int64_t* rows) {
    Group group;
    for (size_t at = 0; at < count; ++at) {
        const uint64_t position = positions[at];
        if (position - group.first_position >= group.end_position - group.first_position) {
            group = group_with(choice, among_chosen, position);
        }
        rows[at] = group.first_row + nth_member(group.members, position - group.first_position);
    }
}

}  // namespace mm::rows
