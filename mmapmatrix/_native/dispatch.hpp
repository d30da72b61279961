// Which kernels run. The choice is made when the library loads, and tests can force each instruction set.
// The portable code defines what is right for the others.
#pragma once

#include <atomic>
#include <cstddef>

#include "simd/sets.hpp"

namespace mm {

struct InstructionSet {
    const char* name;
    bool (*is_supported)();
};

#define MM_DESCRIBE(set, _) {#set, simd::has_##set},
inline constexpr InstructionSet instruction_sets[] = {{"portable", [] { return true; }},
                                                      MM_FOR_EACH_VECTOR_SET(MM_DESCRIBE, )};

inline const InstructionSet* best_instruction_set() {
    const InstructionSet* best = instruction_sets;
    for (const InstructionSet& each : instruction_sets) best = each.is_supported() ? &each : best;
    return best;
}

inline std::atomic<const InstructionSet*> instruction_set{best_instruction_set()};

// The entry for the chosen instruction set, from a table that has one for each.
template <class Entry, size_t count>
Entry chosen_from(const Entry (&table)[count]) {
    static_assert(count == sizeof instruction_sets / sizeof(InstructionSet));
    return table[instruction_set.load(std::memory_order_relaxed) - instruction_sets];
}

// ---- Plain loops, which the compiler turns into vector code

template <auto loop, size_t widest, class Signature = decltype(loop)>
struct Compiled;

template <auto loop, size_t widest, class Result, class... Arguments>
struct Compiled<loop, widest, Result (*)(Arguments...)> {
#define MM_COMPILE(set, _) \
    MM_TARGET_##set static Result set(Arguments... arguments) { return loop(static_cast<Arguments&&>(arguments)...); }
    MM_FOR_EACH_VECTOR_SET(MM_COMPILE, )

    static auto chosen() {
        decltype(loop) best = loop;
#define MM_BEST_SO_FAR(set, _)                                                     \
    [&] {                                                                          \
        if constexpr (16 < MM_BYTES_##set && MM_BYTES_##set <= widest) best = set; \
        return best;                                                               \
    }(),
        const decltype(loop) table[] = {best, MM_FOR_EACH_VECTOR_SET(MM_BEST_SO_FAR, )};
        return chosen_from(table);
    }
};

// The function `loop`, compiled for the chosen set: compiled<add_all<float>>()(values, count). It and whatever it
// calls in its loops are MM_INLINE. Sets with vectors of more than `widest` bytes take the code of the one before,
// since most loops wait for memory, and each further copy slows the build. The portable code has 16 already.
template <auto loop, size_t widest = 32>
auto compiled() {
    return Compiled<loop, widest>::chosen();
}

// ---- Kernels that are written with the operations of simd/simd.hpp

// `Kernels` is a struct of function pointers, and `table()` gives those of the chosen set. One file defines
// `table_portable`, and one named vector_*.cpp defines MM_KERNELS(table).
#define MM_KERNEL_TABLE(Kernels, table)                                                                     \
    extern const Kernels table##_portable MM_FOR_EACH_VECTOR_SET(MM_NAME_IN, table);                        \
    inline const Kernels& table() {                                                                         \
        static constexpr const Kernels* all[] = {&table##_portable MM_FOR_EACH_VECTOR_SET(MM_NAME_IN, &table)}; \
        return *chosen_from(all);                                                                           \
    }
#define MM_NAME_IN(set, table) , table##_##set

}  // namespace mm
