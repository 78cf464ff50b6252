// AVX2 with VNNI on 256 bits: Intel's desktop and laptop cores since Alder Lake.
enum { INTEGER_TILE_ROWS = 6 };

#include "x86_256.h"

// With the intrinsics, GCC copies each sum to another register and back. The prefix asks for the
// encoding that needs no AVX-512.
INLINE Integers dot_bytes(Integers sums, Integers inputs, Integers weights) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
    return sums;
}

INLINE Integers dot_words(Integers sums, Integers first, Integers second) {
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(first), "x"(second));
    return sums;
}

#include "../kernels/all.h"

const Kernels avx_vnni_kernels = {"avx-vnni", .weight_bits = 8, VECTOR_KERNELS};
