// What the fuzzer asserts of the text kernels.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

#include "dispatch.hpp"
#include "text/parser.hpp"

#define CHECK(claim) \
    ((claim) ? void() : (std::fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #claim), std::abort()))

namespace fuzz {

// A copy on the heap with not a byte to spare, so that ASan sees any read past it.
class Exact {
public:
    explicit Exact(std::string_view text, size_t padding = 0, char filler = 0)
        : bytes_(new char[text.size() + padding]), size_(text.size()) {
        text.copy(bytes_.get(), size_);
        std::memset(bytes_.get() + size_, filler, padding);
    }
    operator std::string_view() const { return {bytes_.get(), size_}; }

private:
    std::unique_ptr<char[]> bytes_;
    size_t size_;
};

struct Case {
    std::string text;  // ends with a line end
    mm::text::Dialect dialect;
    mm::text::Layout layout;
    mm::ElementType type;
    const mm::InstructionSet* set;  // to compare with the portable one
    size_t block_bytes, most_rows;
    mm::text::Traits allowed;  // what the layout allows in its columns
    mm::text::TimeSpelling spelling;
    char filler;  // of the padding, which in a real buffer is whatever text came next
};

// The kernels agree with each other, and so do the ways to cut the text and to stop early.
void check_blocks(const Case& given);

// One field against the C library, as each kind of thing that it could be.
void check_number(std::string_view field, const Case& given);
void check_float32_keeps(std::string_view field, const Case& given);
void check_amount(std::string_view field, const Case& given);
void check_integer_label(std::string_view field);
void check_time(std::string_view field, const Case& given);

// The census of one field says what reading it does.
void check_census(std::string_view field, const Case& given);

// A time that the C library has written in some spelling is read as that time, and is written as the C library would.
void check_spelled_time(int64_t seconds, int32_t nanoseconds, int offset_minutes, size_t choice);

// The same for an amount of so many cents.
void check_spelled_amount(int64_t cents, size_t choice);

}  // namespace fuzz
