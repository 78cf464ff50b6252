// Vectors of LANES numbers. The compiler gives them C's arithmetic operators, lane by lane.
#pragma once

#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

INLINE Floats load(const void *address) {
    Floats vector;
    memcpy(&vector, address, sizeof vector);
    return vector;
}

INLINE void store(void *address, Floats vector) {
    memcpy(address, &vector, sizeof vector);
}

// Subtracting zero changes no value, not even -0, so the compiler emits only the broadcast.
INLINE Floats splat(float value) {
    return value - (Floats){0};
}

INLINE Floats absolute(Floats vector) {
    return (Floats)((Bits)vector & 0x7fffffff);
}

INLINE Floats to_floats(Integers vector) {
    return __builtin_convertvector(vector, Floats);
}

// Keep the lanes from `begin` up to `end`, and put `filler` in the others.
INLINE Floats keep_lanes(Floats vector, int begin, int end, float filler) {
    static const int32_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Integers lanes = (Integers)load(counting);
    Integers is_kept = (lanes >= begin) & (lanes < end);
    return (Floats)(((Integers)vector & is_kept) | ((Integers)splat(filler) & ~is_kept));
}

// A float near this value has no fraction bits. Adding it therefore rounds a small number to an
// integer, which then stands in the low bits of the sum.
static const float ROUNDER = 0x1.8p23f;
