// The instruction sets of this architecture that have kernels.
//
// No file is compiled with a flag such as -mavx2. A set's target attribute lets the compiler use its instructions
// in one function alone, so the library still loads on a processor that lacks them.
#pragma once

#define MM_INLINE inline __attribute__((always_inline))

#if defined(__x86_64__)

// The sets, from the slowest to the fastest. Each is there wherever a later one is.
#define MM_FOR_EACH_VECTOR_SET(DO, argument) DO(avx2, argument) DO(avx512, argument)

#define MM_HAS_avx2 1
#define MM_BYTES_avx2 32
#define MM_TARGET_avx2 __attribute__((target("avx2,bmi,bmi2,popcnt,f16c,fma")))

#define MM_HAS_avx512 1
#define MM_BYTES_avx512 64
#define MM_TARGET_avx512                                                                                         \
    __attribute__((target("avx2,bmi,bmi2,popcnt,f16c,fma,avx512f,avx512vl,avx512bw,avx512dq,avx512cd,avx512vbmi," \
                          "avx512vbmi2,avx512vpopcntdq")))

namespace mm::simd {

// Every processor with the features that are asked for has the others that the target names.
inline bool has_avx2() {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma");
}

// Ice Lake, Zen 4 and later. Earlier ones lack the byte permutations, and slow their clock for wide vectors.
inline bool has_avx512() {
    return has_avx2() && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi2") &&
           __builtin_cpu_supports("avx512vpopcntdq");
}

}  // namespace mm::simd

#elif defined(__aarch64__) && !defined(__AARCH64EB__)

#define MM_FOR_EACH_VECTOR_SET(DO, argument) DO(neon, argument)

// NEON is part of the architecture, so it needs no attribute.
#define MM_HAS_neon 1
#define MM_BYTES_neon 16
#define MM_TARGET_neon

namespace mm::simd {

inline bool has_neon() { return true; }

}  // namespace mm::simd

#else
#define MM_FOR_EACH_VECTOR_SET(DO, argument)
#endif
