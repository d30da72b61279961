#include "text/vocabulary.hpp"

namespace mm::text {

void Vocabulary::add(const Key& key, int32_t code) {
    texts_.push_back(key.text);
    entries_.push_back({{key.head[0], key.head[1]}, uint32_t(key.text.size()), code});
    // Each collision costs a wrong prediction, so a table stays very sparse while it fits in the cache.
    const size_t count = entries_.size(), slots_an_entry = count <= 2048 ? 16 : 3;
    if (count * slots_an_entry <= slots_.size()) return place(key, count);
    const int doublings = count > 2048 && count < 1 << 16 ? 2 : 1;  // each piece of text grows a table of its own
    slots_.assign(slots_.size() << doublings, 0), shift_ -= doublings;
    for (size_t at = 0; at < count; ++at) place({texts_[at], {entries_[at].head[0], entries_[at].head[1]}}, at + 1);
}

void Vocabulary::place(const Key& key, size_t number) {
    size_t at = hash_of(key) >> shift_;
    while (slots_[at]) at = (at + 1) & (slots_.size() - 1);
    slots_[at] = uint32_t(number);
}

}  // namespace mm::text
