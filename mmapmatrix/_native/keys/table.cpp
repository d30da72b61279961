#include "keys/table.hpp"

#include <cmath>
#include <mutex>
#include <stdexcept>

#include "text/vocabulary.hpp"

namespace mm::keys {
namespace {

using TextKey = text::Vocabulary::Key;

constexpr size_t block_rows = 256;
constexpr size_t padding = sizeof TextKey::head;
constexpr int least_bits = 6, most_bits = 32, most_cached_bits = 16;
constexpr uint64_t number_mask = 0xffffffff;
constexpr const char* too_many = "there are more than 2,863,311,530 different values";

// Each collision costs a wrong prediction, so a table stays very sparse while it fits in the cache.
size_t capacity(int bits) {
    const size_t slots = size_t{1} << bits;
    return bits <= most_cached_bits ? slots / 8 : bits <= 20 ? slots / 3 : slots / 3 * 2;
}

int bits_for(size_t keys) {
    int bits = least_bits;
    while (capacity(bits) < keys && bits < most_bits) ++bits;
    return bits;
}

// Both halves of a wide product, so that every bit of the word reaches the top bits of the next product.
uint64_t folded(uint64_t word) {
    const auto product = static_cast<unsigned __int128>(word) * 0xd6e8feb86659fd93;
    return uint64_t(product) ^ uint64_t(product >> 64);
}

}  // namespace

// The rows of `Keys` beside the table's own keys. A `fixed_width` of 0 stands for any.
template <size_t fixed_width>
struct Table::WordRows {
    using Key = const uint64_t*;
    const uint64_t* given;
    uint64_t* own;
    size_t any_width;

    size_t width() const { return fixed_width ? fixed_width : any_width; }
    Key key(size_t row) const { return given + row * width(); }
    uint64_t hash(Key key) const {
        uint64_t hash = 0;
        for (size_t at = 0; at < width(); ++at) hash = folded(hash ^ key[at]) * 0x9e3779b97f4a7c15;
        return hash;
    }
    bool equals(Key key, size_t number) const {
        uint64_t difference = 0;
        for (size_t at = 0; at < width(); ++at) difference |= key[at] ^ own[number * width() + at];
        return !difference;
    }
    void keep(Key key, size_t number) const { std::copy_n(key, width(), own + number * width()); }
    void prefetch(size_t number) const { __builtin_prefetch(own + number * width()); }
    void prefetch_more(size_t) const {}
};

struct Table::TextRows {
    using Key = TextKey;
    text::Strings given;
    size_t readable;
    char* own;
    uint64_t* bounds;

    Key key(size_t row) const {
        return size_t(given.ends[row]) + padding <= readable ? Key::of_padded(given[row]) : Key::of(given[row]);
    }
    uint64_t hash(const Key& key) const { return folded(text::Vocabulary::hash_of(key)) * 0x9e3779b97f4a7c15; }
    bool equals(const Key& key, size_t number) const {
        const Key kept = Key::of_padded({own + bounds[number], size_t(bounds[number + 1] - bounds[number])});
        const bool is_alike = !((kept.head[0] ^ key.head[0]) | (kept.head[1] ^ key.head[1]) | (kept.text.size() ^ key.text.size()));
        return is_alike && (key.text.size() <= padding || kept.text == key.text);
    }
    void keep(const Key& key, size_t number) const {
        if (key.text.size() <= padding) std::memcpy(own + bounds[number], key.head, padding);
        else key.text.copy(own + bounds[number], key.text.size());
        bounds[number + 1] = bounds[number] + key.text.size();
    }
    void prefetch(size_t number) const { __builtin_prefetch(bounds + number); }
    void prefetch_more(size_t number) const { __builtin_prefetch(own + bounds[number]); }
};

Table::Table(size_t width) : width_(width), slots_(Pages<uint64_t>::of_zeros(size_t{1} << least_bits)), bits_(least_bits) {
    words_.reserve(1), words_[0] = 0;
}

template <class Visit>
void Table::with_rows(const Keys& keys, Visit visit) const {
    if (width_ == 0) visit(TextRows{keys.texts, keys.readable, text_.data(), words_.data()});
    else if (width_ == 1) visit(WordRows<1>{keys.words, words_.data(), width_});
    else if (width_ == 2) visit(WordRows<2>{keys.words, words_.data(), width_});
    else visit(WordRows<0>{keys.words, words_.data(), width_});
}

// Numbers one block of rows. With `adds` there must be room for all of them, and `size` counts the new ones.
template <bool adds, class Rows>
void Table::probe(const Rows& rows, size_t first, size_t count, int64_t* numbers, size_t& size) const {
    uint64_t* const slots = slots_.data();
    const int shift = 64 - bits_;
    const size_t last_slot = ~uint64_t{0} >> shift;
    const auto settle = [&, rows](size_t row, const typename Rows::Key& key, uint64_t hash) {
        for (size_t at = hash >> shift;; at = (at + 1) & last_slot) {
            const uint64_t slot = slots[at], number = (slot & number_mask) - 1;
            if (slot && (slot ^ hash) <= number_mask && rows.equals(key, number)) return void(numbers[row] = number);
            if (slot) continue;
            if constexpr (adds) rows.keep(key, size), numbers[row] = size, slots[at] = (hash & ~number_mask) | ++size;
            else numbers[row] = absent;
            return;
        }
    };
    if (bits_ <= most_cached_bits) {
        for (size_t row = first; row < first + count; ++row) {
            if (adds && numbers[row] != absent) continue;
            const auto key = rows.key(row);
            settle(row, key, rows.hash(key));
        }
        return;
    }
    uint64_t hashes[block_rows];
    uint32_t pending[block_rows], likely[block_rows];
    size_t waiting = 0, likely_count = 0;
    for (size_t at = 0; at < count; ++at) pending[waiting] = at, waiting += !adds || numbers[first + at] == absent;
    for (size_t at = 0; at < waiting; ++at) {
        hashes[at] = rows.hash(rows.key(first + pending[at]));
        __builtin_prefetch(slots + (hashes[at] >> shift));
    }
    for (size_t at = 0; at < waiting; ++at) {
        size_t place = hashes[at] >> shift;
        while (slots[place] && (slots[place] ^ hashes[at]) > number_mask) place = (place + 1) & last_slot;
        if (slots[place]) rows.prefetch(likely[likely_count++] = (slots[place] & number_mask) - 1);
    }
    for (size_t at = 0; at < likely_count; ++at) rows.prefetch_more(likely[at]);
    for (size_t at = 0; at < waiting; ++at) settle(first + pending[at], rows.key(first + pending[at]), hashes[at]);
}

inline uint64_t Window::place_of(uint64_t word) const {
    if (!is_float) return word - uint64_t(lowest);
    double value;
    std::memcpy(&value, &word, sizeof value);
    const int64_t whole = std::fabs(value) < 0x1p53 ? int64_t(value) : 0;
    return double(whole) == value ? uint64_t(whole) - uint64_t(lowest) : count;
}

// Numbers one block of rows as `probe` does, which gets those outside the window. Gives how many keys that has added.
template <bool adds>
size_t Table::number_block(const Keys& keys, size_t first, size_t count, int64_t* numbers, size_t& size) const {
    const Window window = window_;
    uint32_t* const direct = direct_.data();
    uint64_t* const own = words_.data();
    size_t hashed = 0;
    for (size_t row = first, stop = first + count; row < stop;) {
        size_t known = size;
        for (uint64_t place; window.count && row < stop && (place = window.place_of(keys.words[row])) < window.count; ++row) {
            uint32_t number = direct[place];
            if constexpr (adds) {  // without a branch, as new keys come at random
                const bool is_new = !number;
                own[known] = keys.words[row], known += is_new;
                direct[place] = number += uint32_t(known) & -uint32_t(is_new);
            }
            numbers[row] = int64_t(number) - 1;
        }
        size_t end = window.count ? row : stop;
        while (end < stop && window.place_of(keys.words[end]) >= window.count) ++end;
        size = known;
        with_rows(keys, [&](const auto& rows) { this->probe<adds>(rows, row, end - row, numbers, size); });
        hashed += size - known, row = end;
    }
    return hashed;
}

void Table::find(const Keys& keys, int64_t* numbers) const {
    const std::shared_lock reading(lock_);
    size_t size = size_;
    for (size_t first = 0; first < keys.rows; first += block_rows) {
        number_block<false>(keys, first, std::min(block_rows, keys.rows - first), numbers, size);
    }
}

void Table::add(const Keys& keys, int64_t* numbers) {
    size_t first = std::find(numbers, numbers + keys.rows, absent) - numbers;
    if (first == keys.rows) return;
    const std::unique_lock writing(lock_);
    for (; first < keys.rows; first += block_rows) {
        const size_t count = std::min(block_rows, keys.rows - first);
        size_t size = size_;
        if (size + count > capacity(most_bits)) throw std::length_error(too_many);
        grow_for(hashed_ + count);
        words_.reserve((size + count) * std::max<size_t>(width_, 1) + 1);
        if (!width_) text_.reserve(text_bytes_ + keys.texts.ends[first + count - 1] - (first ? keys.texts.ends[first - 1] : 0) + padding);
        hashed_ += number_block<true>(keys, first, count, numbers, size);
        size_ = size, text_bytes_ = width_ ? 0 : words_[size];
    }
}

void Table::open_window(Window window) {
    const std::unique_lock writing(lock_);
    if (size_ || width_ != 1) return;
    direct_ = Pages<uint32_t>::of_zeros(window.count), window_ = window;
}

void Table::reserve(size_t keys) {
    const std::unique_lock writing(lock_);
    grow_for(keys);
}

void Table::grow_for(size_t keys) {
    if (keys <= capacity(bits_)) return;
    if (keys > capacity(most_bits)) throw std::length_error(too_many);
    const int bits = bits_for(keys), shift = 64 - bits;
    auto larger = Pages<uint64_t>::of_zeros(size_t{1} << bits);
    const size_t last_slot = ~uint64_t{0} >> shift, count = size_t{1} << bits_;
    for (size_t first = 0; first < count; first += size_t{1} << least_bits) {
        uint64_t used[size_t{1} << least_bits];
        size_t found = 0;  // gathered without a branch, as free slots come at random
        for (size_t at = 0; at < std::size(used); ++at) found += (used[found] = slots_[first + at]) != 0;
        for (size_t each = 0; each < found; ++each) {
            size_t at = used[each] >> shift;
            while (larger[at]) at = (at + 1) & last_slot;
            larger[at] = used[each];
        }
    }
    slots_ = std::move(larger), bits_ = bits;
}

size_t Table::bytes_with(size_t keys, size_t text) const {
    const int now = bits_, then = keys ? bits_for(size_ + keys + block_rows) : now;
    const size_t slots = then > now ? (size_t{3} << then) / 2 : size_t{1} << now;
    return 8 * (slots + (size_ + keys) * std::max<size_t>(width_, 1)) + text_bytes_ + text;
}

bool Table::copy_words(uint64_t* words, size_t count) const {
    const std::shared_lock reading(lock_);
    if (!width_ || count != size_ * width_) return false;
    return std::copy_n(words_.data(), count, words), true;
}

bool Table::copy_texts(char* text, size_t bytes, int64_t* ends, size_t count) const {
    const std::shared_lock reading(lock_);
    if (width_ || count != size_ || bytes != text_bytes_) return false;
    std::copy_n(text_.data(), bytes, text);
    return std::copy_n(words_.data() + 1, count, ends), true;
}

}  // namespace mm::keys
