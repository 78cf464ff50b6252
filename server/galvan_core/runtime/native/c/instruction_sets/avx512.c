// AVX-512 without VNNI: Intel's Skylake servers.
#include "x86_512.h"

INLINE Integers dot_words(Integers sums, Integers first, Integers second) {
    return sums + (Integers)_mm512_madd_epi16((__m512i)first, (__m512i)second);
}

// Two products are added in 16 bits, which only 7-bit weights cannot overflow.
INLINE Integers dot_bytes(Integers sums, Integers inputs, Integers weights) {
    Integers pairs = (Integers)_mm512_maddubs_epi16((__m512i)inputs, (__m512i)weights);
    return dot_words(sums, pairs, (Integers)_mm512_set1_epi16(1));
}

#include "../kernels/all.h"

const Kernels avx512_kernels = {"avx512", .weight_bits = 7, VECTOR_KERNELS};
