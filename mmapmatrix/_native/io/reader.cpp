#include "io/reader.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>

#include "system.hpp"

#if MM_HAS_READ_QUEUE
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#endif

namespace mm::io {
namespace {

void read_now(Read& read) {
    ssize_t count;
    do count = pread(read.descriptor, read.to, std::min(read.size, system::most_read_bytes), read.offset);
    while (count < 0 && errno == EINTR);
    read.result = count < 0 ? -errno : count;
}

void mark_cancelled(std::vector<Read>& reads) {
    for (Read& read : reads) read.result = -ECANCELED;
}

#if MM_HAS_READ_QUEUE

// A queue of Linux's own asynchronous I/O (io_submit). Containers allow that, while most do not allow io_uring.
class Queue {
public:
    static constexpr size_t capacity = 256;

    Queue() : context_(idle_.exchange(0)) {
        const bool is_ours = context_ && syscall(SYS_io_submit, context_, 0L, nullptr) == 0;  // not after a fork
        if (is_ours) return;
        context_ = 0;
        if (syscall(SYS_io_setup, capacity, &context_)) context_ = 0;
    }

    Queue(const Queue&) = delete;

    // To destroy a context takes tens of milliseconds, so one is left for the next queue. It also waits for
    // the reads that are still under way, after which their memory is the caller's again.
    ~Queue() {
        const aio_context_t spare = context_ && !waiting_ ? idle_.exchange(context_) : context_;
        if (spare) syscall(SYS_io_destroy, spare);
    }

    bool exists() const { return context_; }
    size_t waiting() const { return waiting_; }

    // Submits some reads, and returns how many of them the kernel took.
    size_t submit(Read* reads, size_t count) {
        iocb requests[capacity], *pointers[capacity];
        for (size_t at = 0; at < count; ++at) {
            iocb& request = *(pointers[at] = requests + at) = {};
            request.aio_lio_opcode = IOCB_CMD_PREAD, request.aio_data = uintptr_t(reads + at);
            request.aio_fildes = reads[at].descriptor, request.aio_offset = reads[at].offset;
            request.aio_buf = uintptr_t(reads[at].to), request.aio_nbytes = reads[at].size;
        }
        const size_t taken = std::max(syscall(SYS_io_submit, context_, count, pointers), 0L);
        waiting_ += taken;
        return taken;
    }

    // Waits for about so many results. False if there will be no more.
    bool collect(size_t least) {
        io_event events[capacity];
        const long count = syscall(SYS_io_getevents, context_, std::min(least, waiting_), capacity, events, nullptr);
        if (count < 0) return errno == EINTR;
        for (long at = 0; at < count; ++at) reinterpret_cast<Read*>(events[at].data)->result = events[at].res;
        waiting_ -= count;
        return true;
    }

private:
    static inline std::atomic<aio_context_t> idle_{0};
    aio_context_t context_;
    size_t waiting_ = 0;
};

#endif

}  // namespace

void Reader::read_on_threads(std::vector<Read>& reads, size_t depth) const {
    mark_cancelled(reads);
    std::atomic<size_t> next{0};
    const auto work = [&] {
        for (size_t at; !is_cancelled_ && (at = next++) < reads.size();) read_now(reads[at]);
    };
    std::vector<std::thread> threads;
    threads.reserve(depth);
    try {
        while (threads.size() + 1 < std::min(depth, reads.size())) threads.emplace_back(work);
    } catch (const std::system_error&) {  // a limit on threads: those that started do all the work
    }
    work();
    for (std::thread& thread : threads) thread.join();
}

bool Reader::read_through_queue([[maybe_unused]] std::vector<Read>& reads, [[maybe_unused]] size_t depth) const {
#if MM_HAS_READ_QUEUE
    Queue queue;
    if (!queue.exists()) return false;
    mark_cancelled(reads);
    depth = std::min(depth, Queue::capacity);
    for (size_t next = 0;;) {
        const size_t wanted = is_cancelled_ ? 0 : std::min(depth - queue.waiting(), reads.size() - next);
        if (!wanted && !queue.waiting()) return true;
        const size_t taken = queue.submit(reads.data() + next, wanted);
        next += taken;
        if (wanted && !taken) read_now(reads[next++]);  // for its own error, if it has one
        // Results are collected a quarter of the queue at a time. One by one, the calls would cost more than the reads.
        if (!queue.collect((depth + 3) / 4)) return false;
    }
#else
    return false;
#endif
}

}  // namespace mm::io
