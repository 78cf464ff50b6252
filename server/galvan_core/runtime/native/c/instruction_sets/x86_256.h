// The primitives on 256-bit vectors, apart from the dot products.
#include <immintrin.h>

enum { LANES = 8, TILE_ROWS = 6, TILE_VECTORS = 2, INPUT_SHIFT = 0 };

#include "../kernels/vector.h"

INLINE Floats multiply_add(Floats first, Floats second, Floats addend) {
    return _mm256_fmadd_ps(first, second, addend);
}

INLINE Floats maximum(Floats first, Floats second) {
    return _mm256_max_ps(first, second);
}

INLINE Floats minimum(Floats first, Floats second) {
    return _mm256_min_ps(first, second);
}

INLINE float sum_of_lanes(Floats vector) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(vector), _mm256_extractf128_ps(vector, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return two[0] + two[1];
}

INLINE float maximum_of_lanes(Floats vector) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(vector), _mm256_extractf128_ps(vector, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

INLINE void store_low_bytes(uint8_t *bytes, Integers vector) {
    __m256i low = (__m256i)(vector & 0xff);
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    _mm_storel_epi64((__m128i *)bytes, _mm_packus_epi16(words, words));
}
