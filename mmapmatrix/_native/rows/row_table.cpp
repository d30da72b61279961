#include "rows/row_table.hpp"

namespace mm::rows {

RowTable::RowTable(std::vector<Segment> segments, size_t width, size_t item_size)
    : segments_(std::move(segments)),
      width_(width),
      item_size_(item_size),
      end_(segments_.empty() ? 0 : segments_.back().stop) {
    std::vector<int64_t> starts;
    starts.reserve(segments_.size() + 1);
    for (const Segment& segment : segments_) starts.push_back(segment.first);
    finder_ = Finder(std::move(starts), end_);
}

std::vector<Segment> RowTable::segments_in(const int64_t* ranges, size_t count) const {
    std::vector<Segment> found;
    for (const int64_t* range = ranges; range < ranges + 2 * count; range += 2) {
        if (uint64_t(range[0]) >= uint64_t(end_)) continue;
        for (size_t at = finder_(range[0]); at < segments_.size() && segments_[at].first < range[1]; ++at) {
            const Segment part = segments_[at].within(range[0], range[1]);
            if (part.first < part.stop) found.push_back(part);
        }
    }
    return found;
}

Bytes RowTable::mapped_bytes(const Segment& segment) const {
    const auto& [first, stop, data, layout] = segment;
    if (!layout->is_mapped || layout->column_stride != item_size_) return {data, data};
    return {data, data + (stop - first - 1) * layout->row_stride + width_ * item_size_};
}

std::vector<Bytes> RowTable::mapped_bytes(const int64_t* ranges, size_t count, size_t alignment) const {
    std::vector<Bytes> found;
    const Layout* previous = nullptr;
    for (const int64_t* range = ranges; range < ranges + 2 * count; range += 2) {
        for (const Segment& segment : segments_in(range, 1)) {
            auto [begin, end] = mapped_bytes(segment);
            if (begin == end) continue;
            const Layout* layout = segment.layout;
            begin -= std::min<size_t>(uintptr_t(begin) % alignment, begin - layout->buffer.begin);
            end += std::min<size_t>(-uintptr_t(end) % alignment, layout->buffer.end - end);
            if (layout == previous && found.back().begin <= begin && begin <= found.back().end) {
                found.back().end = std::max(found.back().end, end);
            } else {
                found.push_back({begin, end});
            }
            previous = layout;
        }
    }
    return found;
}

}  // namespace mm::rows
