// Bindings for reading many pieces of files into one buffer.
#include "io/reader.hpp"

#include <climits>

#include "bind/bindings.hpp"

namespace mm::bind {
namespace {

void read_pieces(const io::Reader& self, Table<const int64_t> pieces, Vector<uint8_t> buffer, Vector<int64_t> results,
                 size_t queued, size_t threads) {
    require(pieces.shape(1) == 4, "a piece is a descriptor, an offset, a size and a place in the buffer");
    require(results.size() == pieces.shape(0), "lengths differ");
    require(0 < threads && threads <= 1024, "impossible number of threads");
    std::vector<io::Read> reads;
    reads.reserve(results.size());
    for (size_t at = 0; at < results.size(); ++at) {
        const int64_t descriptor = pieces(at, 0), offset = pieces(at, 1);
        const uint64_t size = pieces(at, 2), place = pieces(at, 3);
        require(0 <= descriptor && descriptor <= INT_MAX && offset >= 0, "bad piece");
        require(place <= buffer.size() && size <= buffer.size() - place, "a piece lies outside its buffer");
        reads.push_back({int(descriptor), offset, size, reinterpret_cast<std::byte*>(buffer.data()) + place, 0});
    }
    nb::gil_scoped_release unlocked;
    if (!queued || !self.read_through_queue(reads, queued)) self.read_on_threads(reads, threads);
    for (size_t at = 0; at < reads.size(); ++at) results(at) = reads[at].result;
}

}  // namespace

void bind_reader(nb::module_& module) {
    nb::class_<io::Reader>(module, "Reader", "Keeps many reads under way at once.")
        .def(nb::init<>())
        .def("read", &read_pieces, "pieces"_a, "buffer"_a.noconvert(), "results"_a.noconvert(), "queued"_a, "threads"_a,
             "A piece is a descriptor, an offset, a size and a place in the buffer. Its result is the bytes read, or an\n"
             "errno negated. `queued` at a time go to the kernel's queue. With 0, or no such queue, threads read them.")
        .def("cancel", &io::Reader::cancel, "From any thread, and for good: begin no more reads.");
}

}  // namespace mm::bind
