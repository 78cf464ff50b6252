// The kernels that work on each token's row by itself.
//
// Each step goes through a few rows before the next begins. A row's steps would wait for each
// other, but those of different rows overlap.
#pragma once

#include <math.h>

#include "../kernels.h"

enum { ROW_GROUP = 4 };

// Return the sum of a row's differences from `center`, or of their squares.
INLINE float sum_around(const float *values, int width, float center, bool squared) {
    Floats sums = {0};
    for (int column = 0; column < width; column += LANES) {
        Floats differences = load(values + column) - center;
        if (column + LANES > width) {
            differences = keep_lanes(differences, 0, width - column, 0);
        }
        sums += squared ? differences * differences : differences;
    }
    return sum_of_lanes(sums);
}

INLINE void normalize_group(const Norm *norm, Matrix input, Matrix output) {
    int width = input.columns;
    float means[ROW_GROUP];
    float scales[ROW_GROUP];
    for (int row = 0; row < input.rows; row++) {
        means[row] = norm->is_rms ? 0 : sum_around(row_of(input, row), width, 0, false) / width;
    }
    for (int row = 0; row < input.rows; row++) {
        float variance = sum_around(row_of(input, row), width, means[row], true) / width;
        scales[row] = 1 / sqrtf(variance + norm->epsilon);
    }
    const float *weight = norm->weight;
    const float *bias = norm->bias;
    for (int row = 0; row < input.rows; row++) {
        const float *values = row_of(input, row);
        float *results = row_of(output, row);
        for (size_t column = 0; column < padded(width); column += LANES) {
            Floats standard = (load(values + column) - means[row]) * scales[row];
            store(results + column,
                  multiply_add(standard, load(weight + column), load(bias + column)));
        }
    }
}

static void normalize(const Norm *norm, Matrix input, Matrix output) {
    for (int row = 0; row < input.rows; row += ROW_GROUP) {
        normalize_group(norm, rows_of(input, row, ROW_GROUP), rows_of(output, row, ROW_GROUP));
    }
}

// Each row's own range is spread over the 8 bits. GELU's outputs are nearly all positive, so this
// gives them twice the resolution that a range around zero would.
INLINE void quantize_group(const float *gains, Matrix input, int first_row, QuantizedRows output) {
    size_t end = padded(input.columns);
    float steps_per_unit[ROW_GROUP];
    float zero_points[ROW_GROUP];
    for (int row = 0; row < input.rows; row++) {
        const float *values = row_of(input, row);
        Floats lowest = {0};
        Floats highest = {0};
        for (size_t column = 0; column < end; column += LANES) {
            Floats smoothed = load(values + column) * load(gains + column);
            lowest = minimum(lowest, smoothed);
            highest = maximum(highest, smoothed);
        }
        float below_zero = maximum_of_lanes(-lowest);
        float range = maximum_of_lanes(highest) + below_zero + 1e-20f;
        steps_per_unit[row] = INPUT_STEPS / range;
        // Zero falls on a whole step, so that the many values near it are not all rounded one way.
        // Its step is rounded up, which keeps the lowest value at or above step 0.
        zero_points[row] = (below_zero * steps_per_unit[row] + 0.5f + ROUNDER) - ROUNDER;
        float scale = range * (1.0f / INPUT_STEPS);
        output.scales[first_row + row] = scale;
        output.offsets[first_row + row] = (INPUT_SHIFT - zero_points[row]) * scale;
    }
    for (int row = 0; row < input.rows; row++) {
        const float *values = row_of(input, row);
        uint8_t *bytes = output.values + (first_row + row) * end;
        Floats steps = splat(steps_per_unit[row]);
        Floats rounder = splat(ROUNDER + zero_points[row] - INPUT_SHIFT);
        for (size_t column = 0; column < end; column += LANES) {
            Floats smoothed = load(values + column) * load(gains + column);
            store_low_bytes(bytes + column, (Integers)multiply_add(smoothed, steps, rounder));
        }
    }
}

static void quantize(const float *gains, Matrix input, QuantizedRows output) {
    for (int row = 0; row < input.rows; row += ROW_GROUP) {
        quantize_group(gains, rows_of(input, row, ROW_GROUP), row, output);
    }
}
