// A hash table that numbers distinct keys from 0, in the order in which they come. A key is a text, or some words.
//
// It uses open addressing with linear probing. A slot has the upper half of a key's hash and its number, and the keys
// lie apart from the slots, end to end. A key's place comes from the top bits of that half, so growing reads no key
// and writes the slots in order. Rows go through in blocks, which lets the misses in the cache overlap.
//
// Whole numbers within one `Window` need no hash: each has a slot of its own, in an array that is far smaller.
#pragma once

#include <atomic>
#include <shared_mutex>

#include "keys/pages.hpp"
#include "text/format.hpp"

namespace mm::keys {

constexpr int64_t absent = -1;

// The keys of some rows: `width` words for each, or with a width of 0 a text.
struct Keys {
    size_t rows = 0, width = 0;
    const uint64_t* words = nullptr;
    text::Strings texts{};
    size_t readable = 0;  // the bytes from `texts.text` on
};

// Some consecutive whole numbers, as keys of one word that holds an integer, or with `is_float` a double.
struct Window {
    int64_t lowest = 0;
    uint64_t count = 0;
    bool is_float = false;

    // Where a key is in the window, or `count` and beyond for one that is not.
    uint64_t place_of(uint64_t word) const;
};

// Any thread may use it. Many look keys up at once, and one at a time adds.
class Table {
public:
    explicit Table(size_t width);

    size_t width() const { return width_; }
    size_t size() const { return size_; }
    size_t text_bytes() const { return text_bytes_; }

    // The most memory that the table takes while it gets so many more keys, with so much more text.
    size_t bytes_with(size_t keys, size_t text) const;

    // Writes each row's number, or `absent`.
    void find(const Keys& keys, int64_t* numbers) const;

    // Replaces each `absent` by the number of its row's key, which may be a new one.
    void add(const Keys& keys, int64_t* numbers);

    // Addresses the keys of a window directly. It does nothing once there are keys, or if they are not single words.
    void open_window(Window window);

    // Makes room for so many keys in all, which spares the steps on the way there.
    void reserve(size_t keys);

    // Copies the keys out: all the words of each in turn, or the texts and their ends. False if the sizes are not ours.
    bool copy_words(uint64_t* words, size_t count) const;
    bool copy_texts(char* text, size_t bytes, int64_t* ends, size_t count) const;

private:
    template <size_t fixed_width>
    struct WordRows;
    struct TextRows;
    template <class Visit>
    void with_rows(const Keys& keys, Visit visit) const;
    template <bool adds, class Rows>
    void probe(const Rows& rows, size_t first, size_t count, int64_t* numbers, size_t& size) const;
    template <bool adds>
    size_t number_block(const Keys& keys, size_t first, size_t count, int64_t* numbers, size_t& size) const;
    void grow_for(size_t keys);

    const size_t width_;
    mutable std::shared_mutex lock_;
    Pages<uint64_t> slots_;  // the upper half of a hash, and below it the number plus 1; or 0
    std::atomic<int> bits_;  // of a place among the slots
    std::atomic<size_t> size_ = 0, text_bytes_ = 0;
    Pages<uint64_t> words_;  // or for texts 0, and then where each one ends
    Pages<char> text_;
    Window window_;
    Pages<uint32_t> direct_;  // for each place in the window, its key's number plus 1; or 0
    size_t hashed_ = 0;  // how many keys are in `slots_`
};

}  // namespace mm::keys
