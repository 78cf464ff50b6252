// Arm's NEON with the dot product extension: Graviton 2 and later, Ampere, and Apple's cores.
#include <arm_neon.h>

// Arm multiplies signed bytes, so an input's 0 to 255 is stored as -128 to 127.
enum { LANES = 4, TILE_ROWS = 6, INTEGER_TILE_ROWS = 6, TILE_VECTORS = 4, INPUT_SHIFT = 128 };

#include "../kernels/vector.h"

INLINE Floats multiply_add(Floats first, Floats second, Floats addend) {
    return vfmaq_f32(addend, first, second);
}

INLINE Floats maximum(Floats first, Floats second) {
    return vmaxq_f32(first, second);
}

INLINE Floats minimum(Floats first, Floats second) {
    return vminq_f32(first, second);
}

INLINE float sum_of_lanes(Floats vector) {
    return vaddvq_f32(vector);
}

INLINE float maximum_of_lanes(Floats vector) {
    return vmaxvq_f32(vector);
}

INLINE void store_low_bytes(uint8_t *bytes, Integers vector) {
    int16x4_t words = vmovn_s32(vector);
    int8x8_t narrow = vmovn_s16(vcombine_s16(words, words));
    memcpy(bytes, &narrow, LANES);
}

INLINE Integers dot_bytes(Integers sums, Integers inputs, Integers weights) {
    return vdotq_s32(sums, (int8x16_t)inputs, (int8x16_t)weights);
}

INLINE Integers dot_words(Integers sums, Integers first, Integers second) {
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)first), vget_low_s16((int16x8_t)second));
    int32x4_t high = vmull_high_s16((int16x8_t)first, (int16x8_t)second);
    return sums + vpaddq_s32(low, high);
}

#include "../kernels/all.h"

const Kernels neon_dot_kernels = {"neon-dot", .weight_bits = 8, VECTOR_KERNELS};
