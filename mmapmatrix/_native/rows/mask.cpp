#include "rows/mask.hpp"

#include <algorithm>

#include "dispatch.hpp"

namespace mm::rows {

struct Search {
    // The place of a word's set bit number `rank`, from 0.
    static MM_INLINE int set_bit(uint64_t word, int rank) {
        int place = 0;
        for (int half = 32; half; half /= 2) {
            const int below = __builtin_popcountll(word >> place & ((uint64_t{1} << half) - 1));
            const int is_above = -(rank >= below);
            place += half & is_above, rank -= below & is_above;
        }
        return place;
    }

    // The last group with at most `position` rows before it. It has no branch, as none could be predicted.
    static MM_INLINE size_t group_of(const std::vector<int64_t>& before, int64_t position) {
        const int64_t* first = before.data();
        for (size_t length = before.size(); length > 1; length -= length / 2) {
            first += first[length / 2] <= position ? length / 2 : 0;
        }
        return first - before.data();
    }

    static MM_INLINE void find(const Mask& mask, const int64_t* positions, size_t count, int64_t* rows) {
        size_t word = 0;
        int64_t before = 0;  // the rows that are kept before `word`
        for (size_t at = 0; at < count; ++at) {
            const int64_t position = positions[at];
            const size_t near = word / Mask::group_words + 1;
            if (position < before || position >= mask.before_[near]) {  // rising positions seldom need a search
                const size_t group = group_of(mask.before_, position);
                word = group * Mask::group_words, before = mask.before_[group];
            }
            for (int bits; before + (bits = __builtin_popcountll(mask.words_[word])) <= position; ++word) before += bits;
            rows[at] = int64_t(word * 64) + set_bit(mask.words_[word], int(position - before));
        }
    }
};

Mask::Mask(const uint64_t* words, size_t count) : words_(words), before_{0} {
    for (size_t first = 0; first < count; first += group_words) {
        int64_t kept = before_.back();
        for (size_t at = first; at < std::min(first + group_words, count); ++at) kept += __builtin_popcountll(words[at]);
        before_.push_back(kept);
    }
}

void Mask::find(const int64_t* positions, size_t count, int64_t* rows) const {
    compiled<Search::find>()(*this, positions, count, rows);
}

}  // namespace mm::rows
