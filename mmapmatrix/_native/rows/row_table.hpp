// Where rows lie in memory: in the map of a file, or in a buffer that they were decoded into.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "rows/finder.hpp"

namespace mm::rows {

struct Bytes {
    const std::byte *begin, *end;
};

// What the segments of one buffer share.
struct Layout {
    Bytes buffer;
    size_t row_stride, column_stride;
    bool is_swapped;  // not in the machine's byte order
    bool is_mapped;   // so its pages can be dropped and read again
};

// Rows first to stop - 1, evenly spaced from `data` on.
struct Segment {
    int64_t first, stop;
    const std::byte* data;
    const Layout* layout;

    // The part of this segment from row `from` up to `to`. If there is none, its `first` is not below its `stop`.
    Segment within(int64_t from, int64_t to) const {
        from = std::clamp(from, first, stop);
        return {from, std::min(to, stop), data + (from - first) * layout->row_stride, layout};
    }
};

class RowTable {
public:
    // The segments rise, and none is empty or overlaps another.
    RowTable(std::vector<Segment> segments, size_t width, size_t item_size);

    const std::vector<Segment>& segments() const { return segments_; }
    size_t width() const { return width_; }
    size_t item_size() const { return item_size_; }

    // The segment that has a row, or null where the table lacks it.
    const Segment* find(int64_t row) const {
        if (uint64_t(row) >= uint64_t(end_)) return nullptr;
        const Segment& segment = segments_[finder_(row)];
        return segment.first <= row && row < segment.stop ? &segment : nullptr;
    }

    // What we have of `count` pairs of a start and a stop row, cut where our segments end.
    std::vector<Segment> segments_in(const int64_t* ranges, size_t count) const;

    // The bytes under a segment's rows. There are none unless it is mapped, and each row is stored in one piece.
    Bytes mapped_bytes(const Segment& segment) const;

    // The mapped bytes under `count` pairs of a start and a stop row, rounded outwards to multiples
    // of `alignment` within their map, and merged.
    std::vector<Bytes> mapped_bytes(const int64_t* ranges, size_t count, size_t alignment) const;

private:
    std::vector<Segment> segments_;
    size_t width_, item_size_;
    int64_t end_;
    Finder finder_;
};

}  // namespace mm::rows
