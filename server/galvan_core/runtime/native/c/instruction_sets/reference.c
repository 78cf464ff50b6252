// The kernels as plain loops. They are slow, and are what the vector kernels are tested against.
#include <math.h>

#include "../kernels.h"

static void normalize(const Norm *norm, Matrix input, Matrix output) {
    int width = input.columns;
    for (int row = 0; row < input.rows; row++) {
        const float *values = row_of(input, row);
        double mean = 0;
        for (int column = 0; column < width && !norm->is_rms; column++) {
            mean += (double)values[column] / width;
        }
        double variance = 0;
        for (int column = 0; column < width; column++) {
            variance += (values[column] - mean) * (values[column] - mean) / width;
        }
        for (size_t column = 0; column < padded(width); column++) {
            double standard = (values[column] - mean) / sqrt(variance + norm->epsilon);
            row_of(output, row)[column] = standard * norm->weight[column] + norm->bias[column];
        }
    }
}

static void quantize(const float *gains, Matrix input, QuantizedRows output) {
    size_t end = padded(input.columns);
    for (int row = 0; row < input.rows; row++) {
        const float *values = row_of(input, row);
        float low = 0;
        float high = 0;
        for (size_t column = 0; column < end; column++) {
            low = fminf(low, values[column] * gains[column]);
            high = fmaxf(high, values[column] * gains[column]);
        }
        float scale = (high - low + 1e-20f) / INPUT_STEPS;
        float zero_point = rintf(-low / scale + 0.5f);
        for (size_t column = 0; column < end; column++) {
            float step = rintf(values[column] * gains[column] / scale) + zero_point;
            output.values[row * end + column] = (uint8_t)fmaxf(step, 0);
        }
        output.scales[row] = scale;
        output.offsets[row] = -zero_point * scale;
    }
}

static double activate(double x, Nonlinearity nonlinearity) {
    switch (nonlinearity) {
    case GELU:
        return x * (1 + erf(x / sqrt(2))) / 2;
    case GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case RELU:
        return x < 0 ? 0 : x;
    case SILU:
        return x / (1 + exp(-x));
    case TANH:
        return tanh(x);
    case SIGMOID:
        return 1 / (1 + exp(-x));
    case IDENTITY:
        break;
    }
    return x;
}

static double float32_dot(const Product *product, int row, size_t column) {
    size_t inputs = product->linear->inputs;
    const float *strip = (const float *)product->linear->weights + column / STRIP * STRIP * inputs;
    double sum = 0;
    for (size_t input = 0; input < inputs; input++) {
        sum += (double)row_of(product->input, row)[input] * strip[input * STRIP + column % STRIP];
    }
    return sum;
}

static double int8_dot(const Product *product, int row, size_t column) {
    const Linear *linear = product->linear;
    size_t cells = divide_up(linear->inputs, 4);
    const int8_t *strip = (const int8_t *)linear->weights + column / STRIP * STRIP * cells * 4;
    const uint8_t *values = product->quantized.values + row * padded(linear->inputs);
    double sum = 0;
    for (int input = 0; input < linear->inputs; input++) {
        sum += values[input] * strip[(input / 4 * STRIP + column % STRIP) * 4 + input % 4];
    }
    double scaled = sum * product->quantized.scales[row] * linear->weight_scales[column];
    return scaled + (double)product->quantized.offsets[row] * linear->weight_sums[column];
}

static void multiply(const Product *product, int begin, int end) {
    const Linear *linear = product->linear;
    for (int row = 0; row < product->input.rows; row++) {
        float *output = row_of(product->output, row);
        for (int column = begin; column < end; column++) {
            double dot = linear->input_gains ? int8_dot(product, row, column)
                                             : float32_dot(product, row, column);
            double result = activate(dot + linear->bias[column], product->nonlinearity);
            output[column] = product->accumulate ? output[column] + result : result;
        }
    }
}

static float score(const AttentionHead *head, int query, int key) {
    const float *query_row = head->queries + query * head->stride;
    const float *key_row = head->keys + key * head->stride;
    double dot = 0;
    for (int channel = 0; channel < head->width; channel++) {
        dot += (double)query_row[channel] * key_row[channel];
    }
    if (head->positions.buckets) {
        dot += position_score(&head->positions, query, key);
    }
    return dot * head->scale + (head->bias ? head->bias[key - query] : 0);
}

static void attend(const AttentionHead *head, float *scores) {
    for (int row = 0; row < head->query_count; row++) {
        int query = head->first_query + row;
        int begin = first_key(head, query);
        int end = end_of_keys(head, query);
        float highest = -INFINITY;
        for (int key = begin; key < end; key++) {
            scores[key] = score(head, query, key);
            highest = fmaxf(highest, scores[key]);
        }
        double denominator = 0;
        for (int key = begin; key < end; key++) {
            scores[key] = expf(scores[key] - highest);
            denominator += scores[key];
        }
        for (int channel = 0; channel < head->width; channel++) {
            double sum = 0;
            for (int key = begin; key < end; key++) {
                sum += (double)scores[key] * head->values[key * head->stride + channel];
            }
            head->output[row * head->output_stride + channel] = sum / denominator;
        }
    }
}

const Kernels reference_kernels = {
    .name = "reference",
    .weight_bits = 8,
    .normalize = normalize,
    .quantize = quantize,
    .multiply = multiply,
    .attend = attend,
};
