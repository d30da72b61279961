// Which kernels run. Vector code is compiled per function, so the library loads on any x86-64.
#pragma once

#include <atomic>

#if defined(__x86_64__)
#define MM_HAS_AVX2 1
#define MM_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt,f16c")))
#else
#define MM_HAS_AVX2 0
#endif

#define MM_INLINE inline __attribute__((always_inline))

namespace mm {

inline bool cpu_has_avx2() {
#if MM_HAS_AVX2
    __builtin_cpu_init();
    // Every processor with AVX2 and BMI2 has the other instructions that MM_AVX2 names.
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
    return false;
#endif
}

inline std::atomic<bool> use_avx2{cpu_has_avx2()};

}  // namespace mm
