// A linear layer, with its scales, bias, nonlinearity and residual applied while a tile is in
// cache.
#pragma once

#include "functions.h"
#include "tile.h"

// Turn a tile's sums into outputs. The last two arguments are constants wherever this is inlined.
INLINE void finish_fixed(const Product *product, const Tile *tile, int first_row, int first_column,
                         bool is_int8, Nonlinearity nonlinearity) {
    const Linear *linear = product->linear;
    const float *bias = linear->bias + first_column;
    int columns = tile->vectors * LANES;
    bool accumulate = product->accumulate;
    for (int row = 0; row < tile->rows; row++) {
        const float *sums = (const float *)tile->sums + row * TILE_COLUMNS;
        float *output = row_of(product->output, first_row + row) + first_column;
        Floats scale = splat(is_int8 ? product->quantized.scales[first_row + row] : 1);
        Floats offset = splat(is_int8 ? product->quantized.offsets[first_row + row] : 0);
        for (int column = 0; column < columns; column += LANES) {
            Floats result = load(sums + column);
            if (is_int8) {
                Floats weight_scales = load(linear->weight_scales + first_column + column);
                Floats weight_sums = load(linear->weight_sums + first_column + column);
                Floats constant = multiply_add(offset, weight_sums, load(bias + column));
                result = multiply_add(to_floats((Integers)result) * scale, weight_scales, constant);
            } else {
                result += load(bias + column);
            }
            result = activate(result, nonlinearity, is_int8);
            store(output + column, accumulate ? result + load(output + column) : result);
        }
    }
}

// The two commonest nonlinearities get loops of their own.
INLINE void finish(const Product *product, const Tile *tile, int row, int column, bool is_int8) {
    if (product->nonlinearity == IDENTITY) {
        finish_fixed(product, tile, row, column, is_int8, IDENTITY);
    } else if (product->nonlinearity == GELU) {
        finish_fixed(product, tile, row, column, is_int8, GELU);
    } else {
        finish_fixed(product, tile, row, column, is_int8, product->nonlinearity);
    }
}

// Compute one tile's width of outputs for every row, so that those weights are read only once.
static void multiply_columns(const Product *product, int first_column, int end) {
    const Linear *linear = product->linear;
    bool is_int8 = linear->input_gains != NULL;
    CellType type = is_int8 ? BYTES : FLOATS;
    int rows = product->input.rows;
    int columns_left = end - first_column;
    int columns = smaller(TILE_COLUMNS, columns_left);
    int depth = is_int8 ? divide_up(linear->inputs, 4) : linear->inputs;
    const void *input = is_int8 ? (void *)product->quantized.values : (void *)product->input.values;

    Floats sums[TILE_ROWS][TILE_VECTORS];
    Tile tile = {
        .vectors = columns / LANES,
        .depth = depth,
        .left_stride = padded(linear->inputs) / (is_int8 ? 4 : 1),
        .right = cell_at(linear->weights, (size_t)first_column * depth),
        .strip_stride = (size_t)depth * STRIP,
        .sums = sums,
        .sums_stride = TILE_COLUMNS,
    };
    // Between them, the tiles fetch the next columns' weights, which may be as far as main memory.
    int tile_count = divide_up(rows, max_tile_rows(type));
    int next_columns = smaller(TILE_COLUMNS, columns_left - columns);
    tile.prefetch = cell_at(tile.right, (size_t)columns * depth);
    int next_bytes_per_step = next_columns * CELL_BYTES;
    tile.prefetch_step = next_bytes_per_step / tile_count;

    for (int index = 0, row = 0; index < tile_count; index++, row += tile.rows) {
        // The rows are shared evenly, because a tile of one or two rows leaves the CPU half idle.
        tile.rows = divide_up(rows - row, tile_count - index);
        tile.left = cell_at(input, row * tile.left_stride);
        multiply_tile(type, &tile);
        if (is_int8) {
            finish(product, &tile, row, first_column, true);
        } else {
            finish(product, &tile, row, first_column, false);
        }
        tile.prefetch += depth * tile.prefetch_step;
    }
}

static void multiply(const Product *product, int begin, int end) {
    for (int column = begin; column < end; column += TILE_COLUMNS) {
        multiply_columns(product, column, end);
    }
}
