// What differs between Linux and macOS. No other C++ file asks which one it is built for.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

// `make test-libcxx` defines MM_LIKE_MACOS, to run on Linux the code that a Mac gets.
#if defined(__linux__) && !defined(MM_LIKE_MACOS)
#define MM_FOR_LINUX 1
#else
#define MM_FOR_LINUX 0
#endif

// Whether the kernel takes many reads in one call. Without that, each read has a thread.
#define MM_HAS_READ_QUEUE MM_FOR_LINUX

namespace mm::system {

// The size of a page: 4 KiB on x86, 16 KiB on Apple's processors, and up to 64 KiB on ARM servers.
inline size_t page_bytes() { return size_t(sysconf(_SC_PAGESIZE)); }

// Linux cuts a read of 2 GiB short, and macOS refuses it.
inline constexpr size_t most_read_bytes = (size_t{1} << 31) - (2 << 20);

#if MM_FOR_LINUX

// MADV_DONTNEED unmaps pages and leaves them cached. Unmapping all that a page table covers lets the kernel free the
// table too. That is 2 MiB with small pages, and with large ones it would take in the rows of other threads.
inline size_t release_alignment() { return std::max<size_t>(page_bytes(), 2 << 20); }

#else

// Here MADV_DONTNEED marks pages as the next to be evicted, so it must spare their neighbours.
inline size_t release_alignment() { return page_bytes(); }

#endif

#ifdef __linux__
using PageState = unsigned char;
#else
using PageState = char;
#endif

inline bool is_cached(const std::byte* address) {
    PageState state;
    return !mincore(const_cast<std::byte*>(address - uintptr_t(address) % page_bytes()), 1, &state) && state & 1;
}

}  // namespace mm::system
