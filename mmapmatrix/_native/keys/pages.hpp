// Large arrays that are read at random. They ask for huge pages, as each small one would cost a miss in the TLB.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "system.hpp"

namespace mm::keys {

// An array of plain values. Only the pages that are written to take memory, and growing moves them without a copy.
template <class T>
class Pages {
public:
    Pages() = default;
    static Pages of_zeros(size_t count) {
        Pages pages;
        pages.take(std::calloc(count + 1, sizeof(T)), count);
        return pages;
    }

    T* data() const { return items_.get(); }
    T& operator[](size_t at) const { return items_.get()[at]; }

    void reserve(size_t count) {
        if (count > capacity_) take(std::realloc(data(), 2 * count * sizeof(T)), 2 * count);
    }

private:
    void take(void* memory, size_t count) {
        if (!memory) throw std::bad_alloc();
        items_.release(), items_.reset(static_cast<T*>(memory)), capacity_ = count;
#ifdef MADV_HUGEPAGE
        const size_t before = uintptr_t(memory) % system::page_bytes(), bytes = count * sizeof(T);
        if (bytes >= 4 << 20) madvise(static_cast<char*>(memory) - before, before + bytes, MADV_HUGEPAGE);
#endif
    }

    struct Free {
        void operator()(T* items) const { std::free(items); }
    };
    std::unique_ptr<T, Free> items_;
    size_t capacity_ = 0;
};

}  // namespace mm::keys
