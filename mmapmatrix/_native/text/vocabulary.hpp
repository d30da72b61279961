// A hash table from texts to codes, for the short texts that categories mostly are.
#pragma once

#include <vector>

#include "text/text_list.hpp"

namespace mm::text {

class Vocabulary {
public:
    static constexpr int32_t absent = -2;

    // Up to sixteen bytes are hashed and compared as two integers, with no branch on their length.
    struct Key {
        std::string_view text;
        uint64_t head[2];

        static Key of(std::string_view text) {
            Key key{text, {}};
            text.copy(reinterpret_cast<char*>(key.head), sizeof head);
            return key;
        }

        // The key of a text, of which sixteen bytes must be readable, however short it is.
        static Key of_padded(std::string_view text) {
            static constexpr char masks[33] = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff";
            const char* mask = masks + sizeof head - std::min(text.size(), sizeof head);
            return {text, {word_at(text.data()) & word_at(mask), word_at(text.data() + 8) & word_at(mask + 8)}};
        }
    };

    // The code that the text was added with, or `absent`.
    int32_t find(const Key& key) const {
        for (size_t at = hash_of(key) >> shift_;; at = (at + 1) & (slots_.size() - 1)) {
            if (slots_[at] == 0) return absent;
            const Entry& entry = entries_[slots_[at] - 1];
            const bool is_alike = !((entry.head[0] ^ key.head[0]) | (entry.head[1] ^ key.head[1]) | (entry.size ^ key.text.size()));
            if (is_alike && (entry.size <= sizeof key.head || texts_[slots_[at] - 1] == key.text)) return entry.code;
        }
    }

    // Calls `visit(at, key)` for each of `count` keys. In a table that outgrows the cache, a look-up waits for a slot
    // and then for its entry, so both are prefetched for a block of keys first. `visit` may add to the table.
    template <class KeyAt, class Visit>
    void for_each(size_t count, KeyAt key_at, Visit visit) const {
        constexpr size_t block = 32, most_cached = 4096;
        for (size_t first = 0; first < count; first += block) {
            const size_t stop = std::min(first + block, count);
            if (entries_.size() > most_cached) {
                const uint32_t* slots[block];
                for (size_t at = first; at < stop; ++at) __builtin_prefetch(slots[at - first] = &slots_[hash_of(key_at(at)) >> shift_]);
                for (size_t at = first; at < stop; ++at) __builtin_prefetch(&entries_[std::max(*slots[at - first], 1u) - 1]);
            }
            for (size_t at = first; at < stop; ++at) visit(at, key_at(at));
        }
    }

    // Adds a text that is absent.
    void add(const Key& key, int32_t code);

    // The texts, in the order in which they were added.
    const TextList& texts() const { return texts_; }

    // A multiplicative hash, whose highest bits are the best.
    static uint64_t hash_of(const Key& key) {
        auto mixed = [](uint64_t hash, uint64_t word) { return ((hash >> 32 | hash << 32) ^ word) * 0x9e3779b97f4a7c15; };
        uint64_t hash = mixed(key.head[0] * 0xd6e8feb86659fd93, key.head[1] + key.text.size());
        for (size_t at = sizeof key.head; at < key.text.size(); at += 8) {
            hash = mixed(hash, word_at(key.text.data() + std::min(at, key.text.size() - 8)));
        }
        return hash;
    }

private:
    struct Entry {
        uint64_t head[2];
        uint32_t size;
        int32_t code;
    };

    void place(const Key& key, size_t number);

    std::vector<uint32_t> slots_ = std::vector<uint32_t>(16);  // an entry's number from 1, or 0
    int shift_ = 60;
    std::vector<Entry> entries_;
    TextList texts_;
};

}  // namespace mm::text
