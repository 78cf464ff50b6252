// AVX2 with FMA: Intel since Haswell, and every AMD Zen.

// The dot products need two of the sixteen registers for themselves, so their tile is smaller.
enum { INTEGER_TILE_ROWS = 5 };

#include "x86_256.h"

INLINE Integers dot_words(Integers sums, Integers first, Integers second) {
    return sums + (Integers)_mm256_madd_epi16((__m256i)first, (__m256i)second);
}

// Two products are added in 16 bits, which only 7-bit weights cannot overflow.
INLINE Integers dot_bytes(Integers sums, Integers inputs, Integers weights) {
    Integers pairs = (Integers)_mm256_maddubs_epi16((__m256i)inputs, (__m256i)weights);
    return dot_words(sums, pairs, (Integers)_mm256_set1_epi16(1));
}

#include "../kernels/all.h"

const Kernels avx2_kernels = {"avx2", .weight_bits = 7, VECTOR_KERNELS};
