// Texts laid end to end, in memory that Python can view without a copy.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

namespace mm::text {

inline uint64_t word_at(const void* at) {
    uint64_t word;
    std::memcpy(&word, at, sizeof word);
    return word;
}

// A growing array. Unlike std::vector, it lets the caller write past its size and count the items afterwards.
template <class T>
class Buffer {
public:
    T* data() const { return items_.get(); }
    size_t size() const { return size_; }
    size_t room() const { return capacity_ - size_; }
    T& operator[](size_t at) const { return items_[at]; }

    // Makes room for more items, and returns the end. If it has to grow, it expects `growth` times as much in the end.
    T* room_for(size_t more, double growth = 2) {
        if (more > room()) {
            capacity_ = std::max({size_t(double(size_ + more) * growth), size_ + more, capacity_ * 3 / 2});
            std::unique_ptr<T[]> larger(new T[capacity_]);
            std::copy_n(data(), size_, larger.get());
            items_ = std::move(larger);
        }
        return data() + size_;
    }

    void add_written(size_t count) { size_ += count; }
    void push_back(T item) { *room_for(1) = item, ++size_; }

private:
    std::unique_ptr<T[]> items_;
    size_t size_ = 0, capacity_ = 0;
};

struct TextList {
    Buffer<char> text;
    Buffer<int64_t> ends;

    size_t size() const { return ends.size(); }

    std::string_view operator[](size_t at) const {
        const size_t begin = at ? ends[at - 1] : 0;
        return {text.data() + begin, ends[at] - begin};
    }

    void push_back(std::string_view item) {
        std::copy_n(item.data(), item.size(), text.room_for(item.size()));
        text.add_written(item.size());
        ends.push_back(int64_t(text.size()));
    }
};

}  // namespace mm::text
