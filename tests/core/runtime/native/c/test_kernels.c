// Each vector kernel against the plain one.
#include "support.h"

static QuantizedRows quantized_rows(Matrix matrix) {
    return (QuantizedRows){
        allocate(matrix.rows, padded(matrix.columns)),
        allocate(matrix.rows, sizeof(float)),
        allocate(matrix.rows, sizeof(float)),
    };
}

void test_normalize(const Kernels *kernels) {
    int rows = awkward_size(13);
    int width = awkward_size(1030);
    Matrix actual = random_matrix(rows, width, 5);
    Matrix expected = copy_of(actual);
    Norm norm = random_norm(width);
    kernels->normalize(&norm, actual, actual);
    reference_kernels.normalize(&norm, expected, expected);
    expect_matrices_close(actual, expected, 1e-5f);
}

// Each value comes back to within half a step, and the steps are the plain kernel's.
void test_quantize(const Kernels *kernels) {
    int rows = awkward_size(13);
    int width = awkward_size(1030);
    Matrix input = random_matrix(rows, width, random_below(5) ? 10 : 0);
    float shift = 10 * (random_below(3) - 1); // The values may all have one sign.
    for (size_t index = 0; index < rows * padded(width); index++) {
        input.values[index] += shift;
    }
    const float *gains = random_norm(width).weight;
    QuantizedRows actual = quantized_rows(input);
    QuantizedRows expected = quantized_rows(input);
    kernels->quantize(gains, input, actual);
    reference_kernels.quantize(gains, input, expected);

    bool is_signed = strcmp(kernels->name, "neon-dot") == 0;
    for (int row = 0; row < rows; row++) {
        float scale = actual.scales[row];
        expect_close(scale, expected.scales[row], 1e-6f * scale);
        for (int column = 0; column < width; column++) {
            uint8_t byte = actual.values[row * padded(width) + column];
            float value = (is_signed ? (int8_t)byte : byte) * scale + actual.offsets[row];
            expect_close(value, row_of(input, row)[column] * gains[column], 0.501f * scale);
        }
    }
}

// These rows span exactly INPUT_STEPS steps of 1/64, so any correct kernel quantises them exactly.
static void put_on_steps(Matrix matrix) {
    for (int row = 0; row < matrix.rows; row++) {
        int lowest = -random_below(INPUT_STEPS + 1);
        bool is_extreme = random_below(4) == 0; // Then sums come as near to overflow as they can.
        float *values = row_of(matrix, row);
        for (int column = 0; column < matrix.columns; column++) {
            int step = is_extreme ? INPUT_STEPS : random_below(INPUT_STEPS + 1);
            values[column] = (lowest + step) / 64.0f;
        }
        values[0] = lowest / 64.0f;
        values[matrix.columns - 1] = (lowest + INPUT_STEPS) / 64.0f;
    }
}

static Matrix multiply(const Kernels *kernels, Product product) {
    product.output = copy_of(product.output);
    if (product.linear->input_gains) {
        product.quantized = quantized_rows(product.input);
        kernels->quantize(product.linear->input_gains, product.input, product.quantized);
    }
    int end = (int)padded(product.linear->outputs);
    int middle = random_below(end / STRIP + 1) * STRIP;
    kernels->multiply(&product, 0, middle);
    kernels->multiply(&product, middle, end);
    return product.output;
}

void test_linear(const Kernels *kernels) {
    bool is_int8 = random_below(2);
    int rows = awkward_size(26);
    int inputs = awkward_size(400);
    int outputs = awkward_size(150);
    Linear linear = random_linear(inputs, outputs, is_int8 ? kernels->weight_bits : 0);
    Product product = {.linear = &linear};
    product.input = random_matrix(rows, inputs, random_below(4) ? 2 : 100);
    product.output = random_matrix(rows, outputs, 1);
    product.nonlinearity = random_below(SIGMOID + 1);
    product.accumulate = random_below(2);
    float size = 1;
    if (is_int8) {
        put_on_steps(product.input);
    } else {
        for (int column = 0; column < inputs; column++) {
            size = fmaxf(size, fabsf(product.input.values[column]));
        }
    }
    bool is_rough = is_int8 && product.nonlinearity != IDENTITY;
    float tolerance = is_rough ? 3e-4f : is_int8 ? 2e-5f : 5e-6f * size;
    expect_matrices_close(multiply(kernels, product), multiply(&reference_kernels, product),
                          tolerance);
}

static Matrix attend(const Kernels *kernels, AttentionHead head, Matrix untouched) {
    Matrix output = copy_of(untouched);
    head.output = output.values;
    head.output_stride = padded(output.columns);
    size_t scratch_floats = attention_scratch_floats(head.length, head.width);
    kernels->attend(&head, allocate(scratch_floats, sizeof(float)));
    return output;
}

// Return `length` rows with no padding, so that reading past a head's width is caught.
static float *dense_rows(int length, int width, float size, bool are_all_equal) {
    float *rows = allocate((size_t)length * width, sizeof(float));
    for (int index = 0; index < length * width; index++) {
        rows[index] = are_all_equal ? size : random_float() * size;
    }
    return rows;
}

static PositionScores random_position_scores(int length) {
    int count = awkward_size(40);
    int32_t *buckets = allocate(2 * length - 1, sizeof(int32_t));
    for (int index = 0; index < 2 * length - 1; index++) {
        buckets[index] = random_below(count);
    }
    return (PositionScores){buckets + length - 1, random_matrix(length, count, 9),
                            random_matrix(length, count, 9)};
}

void test_attention(const Kernels *kernels) {
    AttentionHead head = {.may_quantize = random_below(2)};
    head.length = awkward_size(random_below(20) ? 130 : 520);
    head.width = random_below(2) ? PAIR_GROUP * (1 + random_below(3)) : awkward_size(70);
    head.stride = head.width;
    head.query_count = random_below(4) ? head.length : 1;
    head.first_query = random_below(head.length - head.query_count + 1);
    head.causal = random_below(2);
    head.scale = 1 / sqrtf(head.width * (1 + random_below(3)));
    head.window = random_below(2) ? head.length : awkward_size(70) - 1;
    bool is_extreme = random_below(8) == 0; // Equal values give the largest sums of words.
    head.queries = dense_rows(head.length, head.width, 3, is_extreme);
    head.keys = dense_rows(head.length, head.width, 3, is_extreme);
    head.values = dense_rows(head.length, head.width, 1, is_extreme);
    if (is_extreme && random_below(2)) {
        // If the larger scores overflowed, smaller keys would get the most weight.
        float *keys = (float *)head.keys;
        for (int index = 0; index < head.length * head.width; index++) {
            keys[index] *= (index / head.width + 1.0f) / head.length;
        }
        head.values = dense_rows(head.length, head.width, 1, false);
    }
    if (random_below(2)) {
        head.bias = dense_rows(1, 2 * head.length + 1 + PAIR_GROUP, 3, false) + head.length;
    } else if (random_below(2)) {
        head.positions = random_position_scores(head.length);
    }
    // The output is wider than the head, whose neighbour's columns must not be touched.
    Matrix untouched = random_matrix(head.length, head.width + STRIP, 1);
    Matrix expected = attend(&reference_kernels, head, untouched);
    expect_matrices_close(attend(kernels, head, untouched), expected,
                          head.may_quantize ? 2e-3f : 2e-5f);
}

// The first key takes nearly all the weight and has no value, so the output comes from many tiny
// weights. Rounding them must lose under 1% of the total, however long the input.
void test_attention_sink(const Kernels *kernels) {
    AttentionHead head = {.width = PAIR_GROUP, .stride = PAIR_GROUP, .may_quantize = true};
    head.length = random_below(2) ? 512 : 4096;
    head.window = head.length;
    head.query_count = 2;
    head.scale = 1 / sqrtf(head.width);
    float lead = 11.5f + random_float();
    float *keys = dense_rows(head.length, head.width, 0, true);
    float *values = dense_rows(head.length, head.width, 1, true);
    keys[0] = lead * sqrtf(head.width);
    memset(values, 0, head.width * sizeof(float));
    head.queries = dense_rows(head.length, head.width, 1, true);
    head.keys = keys;
    head.values = values;
    Matrix untouched = random_matrix(2, head.width, 1);
    Matrix expected = attend(&reference_kernels, head, untouched);
    expect_matrices_close(attend(kernels, head, untouched), expected, 0.01f);
}
