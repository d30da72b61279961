// What the bindings of texts share. Python holds texts as two arrays: their bytes end to end, and where each one ends.
#pragma once

#include <algorithm>

#include "bind/bindings.hpp"
#include "text/format.hpp"

namespace mm::bind {

using Bytes = Vector<const uint8_t>;
using Ends = Vector<const int64_t>;

inline void require_rising(const Ends& ends, size_t limit) {
    const int64_t *first = ends.data(), *last = first + ends.size();
    require(first == last || (*first >= 0 && std::is_sorted(first, last) && size_t(last[-1]) <= limit),
            "offsets fall, or lie outside what they index");
}

inline void require_rows(const Ends& ends, const Vector<const int64_t>& rows) {
    const int64_t* const wanted = rows.data();
    uint64_t outside = 0;  // its top bit is set by a row that is negative, or above the last
    for (size_t at = 0, count = rows.size(), last = ends.size() - 1; at < count; ++at) outside |= wanted[at] | (last - wanted[at]);
    if (outside >> 63) throw std::out_of_range("a row is out of range");
}

inline text::Strings checked_strings(const Bytes& text, const Ends& ends) {
    require_rising(ends, text.size());
    return {reinterpret_cast<const char*>(text.data()), ends.data()};
}

// A NumPy view of a buffer. It keeps the buffer's owner alive, if it is returned with the policy reference_internal.
template <class T, class Item>
nb::ndarray<nb::numpy, const T, nb::ndim<1>> view_of(const text::Buffer<Item>& buffer) {
    static const T nothing{};
    return {buffer.size() ? static_cast<const void*>(buffer.data()) : &nothing, {buffer.size()}};
}

}  // namespace mm::bind
