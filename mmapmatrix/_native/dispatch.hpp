// Which kernels run. The choice is made when the library loads, and tests can force each.
#pragma once

#include <atomic>

#include "simd/simd.hpp"

namespace mm {

struct InstructionSet {
    const char* name;
    bool (*is_supported)();
};

// From the slowest to the fastest. The portable code defines what is right for the others.
inline constexpr InstructionSet instruction_sets[] = {
    {"portable", [] { return true; }},
#if MM_HAS_VECTOR
    {simd::name, simd::is_supported},
#endif
};

inline const InstructionSet* best_instruction_set() {
    const InstructionSet* best = instruction_sets;
    for (const InstructionSet& each : instruction_sets) best = each.is_supported() ? &each : best;
    return best;
}

inline std::atomic<const InstructionSet*> instruction_set{best_instruction_set()};

inline bool uses_vectors() { return instruction_set != instruction_sets; }

}  // namespace mm
