// A most-significant-digit radix sort that caches the next seven bytes of each text beside its row (Ng and Kakehi,
// 2007), so that a text is fetched once for every seven bytes that it shares with another.
#include "keys/text_sort.hpp"

#include <vector>

#include "keys/pages.hpp"
#include "text/text_list.hpp"

namespace mm::keys {
namespace {

constexpr size_t cached_bytes = 7, most_inserted = 24;

struct Item {
    uint64_t word;  // seven bytes, padded with zeros, and below them how many are left, or 8 for more than seven
    int64_t row;
};

struct Span {
    size_t first, stop;
    size_t depth;   // of the cached bytes in the texts
    bool is_spare;  // which of the two buffers has the items
};

uint64_t word_of(std::string_view text, size_t depth, const char* end) {
    const size_t left = text.size() - depth, used = std::min(left, cached_bytes);
    uint64_t bytes = 0;
    if (size_t(end - text.data()) >= depth + 8) bytes = text::word_at(text.data() + depth);
    else text.copy(reinterpret_cast<char*>(&bytes), used, depth);
    return __builtin_bswap64(bytes & ((uint64_t{1} << 8 * used) - 1)) | std::min(left, cached_bytes + 1);
}

void insertion_sort(Item* items, size_t count) {
    for (size_t next = 1; next < count; ++next) {
        const Item item = items[next];
        size_t at = next;
        for (; at && items[at - 1].word > item.word; --at) items[at] = items[at - 1];
        items[at] = item;
    }
}

}  // namespace

int64_t rank_texts(text::Strings texts, size_t readable, const int64_t* rows, size_t count, int64_t rank, int64_t* ranks) {
    const char* const end = texts.text + readable;
    const Pages<Item> buffers[] = {Pages<Item>::of_zeros(count), Pages<Item>::of_zeros(count)};
    for (size_t at = 0; at < count; ++at) buffers[0][at] = {word_of(texts[rows[at]], 0, end), rows[at]};
    std::vector<Span> pending(count > 0, {0, count, 0, false});  // a stack, with the lowest texts on top
    while (!pending.empty()) {
        const auto [first, stop, depth, is_spare] = pending.back();
        pending.pop_back();
        Item* const items = buffers[is_spare].data() + first;
        const size_t size = stop - first;
        uint64_t differing = 0;
        for (size_t at = 1; at < size; ++at) differing |= items[at].word ^ items[0].word;
        if (!differing && (size == 1 || uint8_t(items[0].word) <= cached_bytes)) {
            for (size_t at = 0; at < size; ++at) ranks[items[at].row] = rank;
            ++rank;
        } else if (!differing) {
            for (size_t at = 0; at < size; ++at) items[at].word = word_of(texts[items[at].row], depth + cached_bytes, end);
            pending.push_back({first, stop, depth + cached_bytes, is_spare});
        } else if (size <= most_inserted) {
            insertion_sort(items, size);
            size_t done = 0;  // the texts that differ from all the others already
            for (; done < size && (done + 1 == size || items[done].word != items[done + 1].word); ++done) ranks[items[done].row] = rank++;
            for (size_t last = size, at = size; at-- > done;) {
                if (at == done || items[at - 1].word != items[at].word) pending.push_back({first + at, first + last, depth, is_spare}), last = at;
            }
        } else {
            const int bits = size < 256 ? 5 : 8, shift = std::max(64 - __builtin_clzll(differing) - bits, 0);
            const size_t mask = (size_t{1} << bits) - 1;
            size_t places[256];
            std::fill_n(places, mask + 1, 0);
            for (size_t at = 0; at < size; ++at) ++places[items[at].word >> shift & mask];
            for (size_t last = stop, digit = mask + 1; digit--; last = places[digit]) {
                if ((places[digit] = last - places[digit]) < last) pending.push_back({places[digit], last, depth, !is_spare});
            }
            for (size_t at = 0; at < size; ++at) buffers[!is_spare][places[items[at].word >> shift & mask]++] = items[at];
        }
    }
    return rank;
}

}  // namespace mm::keys
