// The primitives on 512-bit vectors, apart from the dot products.
#include <immintrin.h>

enum { LANES = 16, TILE_ROWS = 6, INTEGER_TILE_ROWS = 6, TILE_VECTORS = 4, INPUT_SHIFT = 0 };

#include "../kernels/vector.h"

INLINE Floats multiply_add(Floats first, Floats second, Floats addend) {
    return _mm512_fmadd_ps(first, second, addend);
}

INLINE Floats maximum(Floats first, Floats second) {
    return _mm512_max_ps(first, second);
}

INLINE Floats minimum(Floats first, Floats second) {
    return _mm512_min_ps(first, second);
}

INLINE float sum_of_lanes(Floats vector) {
    return _mm512_reduce_add_ps(vector);
}

INLINE float maximum_of_lanes(Floats vector) {
    return _mm512_reduce_max_ps(vector);
}

INLINE void store_low_bytes(uint8_t *bytes, Integers vector) {
    _mm_storeu_si128((__m128i *)bytes, _mm512_cvtepi32_epi8((__m512i)vector));
}
