// The matrix product at the heart of every kernel: one tile of sums, held in registers.
//
// Its operands are made of 32-bit cells. A cell holds one float, two 16-bit words or four bytes
// that are neighbours along the summed axis, so all three types have one layout and one loop.
// Each sum is added up in the same order whatever the tile's size, so no result depends on its
// batch or on the number of threads.
#pragma once

#include "../kernels.h"

enum { TILE_COLUMNS = TILE_VECTORS * LANES, CELL_BYTES = 4 };

typedef enum { FLOATS, WORDS, BYTES } CellType;

// Strides count cells.
typedef struct {
    int rows;
    int vectors;
    int depth;
    const void *left; // This is [rows][depth].
    size_t left_stride;
    const void *right; // This is [strips][depth][STRIP].
    size_t strip_stride;
    void *sums; // These are floats for FLOATS, and otherwise 32-bit integers.
    size_t sums_stride;
    // While it runs, the tile fetches `depth` addresses into the cache, this many bytes apart.
    const char *prefetch;
    size_t prefetch_step;
} Tile;

INLINE int max_tile_rows(CellType type) {
    return type == FLOATS ? (int)TILE_ROWS : (int)INTEGER_TILE_ROWS;
}

INLINE const char *cell_at(const void *cells, size_t index) {
    return (const char *)cells + index * CELL_BYTES;
}

INLINE Floats accumulate(CellType type, Floats sums, Floats left, Floats right) {
    switch (type) {
    case BYTES:
        return (Floats)dot_bytes((Integers)sums, (Integers)left, (Integers)right);
    case WORDS:
        return (Floats)dot_words((Integers)sums, (Integers)left, (Integers)right);
    case FLOATS:
        break;
    }
    return multiply_add(left, right, sums);
}

// The first three arguments are constants wherever this is inlined. Its inner loops are therefore
// unrolled, and its arrays become registers.
INLINE void multiply_fixed_tile(CellType type, int rows, int vectors, const Tile *tile) {
    Floats sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t step = 0; step < (size_t)tile->depth; step++) {
        __builtin_prefetch(tile->prefetch + step * tile->prefetch_step, 0, 2);
        Floats right[TILE_VECTORS];
#pragma GCC unroll 8
        for (int vector = 0; vector < vectors; vector++) {
            int column = vector * LANES;
            size_t strip_start = column / STRIP * tile->strip_stride;
            right[vector] = load(cell_at(tile->right, strip_start + step * STRIP + column % STRIP));
        }
#pragma GCC unroll 8
        for (int row = 0; row < rows; row++) {
            int32_t cell;
            memcpy(&cell, cell_at(tile->left, row * tile->left_stride + step), sizeof cell);
            Floats left = (Floats)(cell + (Integers){0});
#pragma GCC unroll 8
            for (int vector = 0; vector < vectors; vector++) {
                sums[row][vector] = accumulate(type, sums[row][vector], left, right[vector]);
            }
        }
    }
    float *output = tile->sums;
    size_t stride = tile->sums_stride;
#pragma GCC unroll 8
    for (int row = 0; row < rows; row++) {
#pragma GCC unroll 8
        for (int vector = 0; vector < vectors; vector++) {
            store(output + row * stride + vector * LANES, sums[row][vector]);
        }
    }
}

INLINE void multiply_fixed_width(CellType type, int vectors, const Tile *tile) {
#pragma GCC unroll 8
    for (int rows = 1; rows <= max_tile_rows(type); rows++) {
        if (tile->rows == rows) {
            multiply_fixed_tile(type, rows, vectors, tile);
        }
    }
}

INLINE void multiply_fixed_type(CellType type, const Tile *tile) {
#pragma GCC unroll 8
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (tile->vectors == vectors) {
            multiply_fixed_width(type, vectors, tile);
        }
    }
}

// Choose the version of the loop that was compiled for this type and size.
static __attribute__((noinline)) void multiply_tile(CellType type, const Tile *tile) {
    if (type == BYTES) {
        multiply_fixed_type(BYTES, tile);
    } else if (type == WORDS) {
        multiply_fixed_type(WORDS, tile);
    } else {
        multiply_fixed_type(FLOATS, tile);
    }
}
