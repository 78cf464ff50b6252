// AVX-512 with VNNI: Intel since Cascade Lake, and AMD since Zen 4.
#include "x86_512.h"

// With the intrinsics, GCC copies each sum to another register and back.
INLINE Integers dot_bytes(Integers sums, Integers inputs, Integers weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
}

INLINE Integers dot_words(Integers sums, Integers first, Integers second) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(first), "v"(second));
    return sums;
}

#include "../kernels/all.h"

const Kernels avx512_vnni_kernels = {"avx512-vnni", .weight_bits = 8, VECTOR_KERNELS};
