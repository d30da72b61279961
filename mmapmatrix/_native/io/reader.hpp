// Many reads at once. A disk only reaches its speed on small blocks while its queue is kept full.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace mm::io {

struct Read {
    int descriptor;
    int64_t offset;
    size_t size;
    std::byte* to;
    int64_t result;  // the bytes that were read, or an errno negated
};

class Reader {
public:
    // Both ways to read return once no read is under way, and leave a result in each.

    // Reads with a thread for each read that waits. This works for any file.
    void read_on_threads(std::vector<Read>& reads, size_t depth) const;
    // Reads from this thread alone, for a third of the processor time. That needs direct I/O on a local disk, since
    // Linux otherwise finishes each read before it takes the next. False where the system has no queue for us.
    bool read_through_queue(std::vector<Read>& reads, size_t depth) const;

    // Stops for good, from any thread. Reads that have not begun get ECANCELED.
    void cancel() { is_cancelled_ = true; }

private:
    std::atomic<bool> is_cancelled_{false};
};

}  // namespace mm::io
