// Runs attention for every head of every input in a batch.
#include <string.h>

#include "pass.h"

typedef struct {
    const Pass *pass;
    const Layer *layer;
    bool first_only;
} AttentionStep;

// Apply RoPE: each channel of the first half turns with its partner in the second.
static void rotate(const Layer *layer, float *rows, size_t stride, int length, int width) {
    int half = width / 2;
    for (int position = 0; position < length; position++) {
        const float *cos = layer->rope_cos + (size_t)position * half;
        const float *sin = layer->rope_sin + (size_t)position * half;
        float *restrict first = rows + position * stride;
        float *restrict second = first + half;
        for (int channel = 0; channel < half; channel++) {
            float x = first[channel];
            float y = second[channel];
            first[channel] = x * cos[channel] - y * sin[channel];
            second[channel] = y * cos[channel] + x * sin[channel];
        }
    }
}

static void attend_one_head(const void *context, int index, int thread) {
    const AttentionStep *step = context;
    const Pass *pass = step->pass;
    const Model *model = pass->model;
    int input = index / model->attention_heads;
    int head = index % model->attention_heads;
    int width = model->width / model->attention_heads;
    int length = pass->batch.inputs[input].length;
    size_t stride = padded(pass->qkv.columns);
    float *queries = row_of(pass->qkv, pass->starts[input]) + head * width;
    float *keys = queries + model->width;
    if (step->layer->rope_cos) {
        rotate(step->layer, queries, stride, length, width);
        rotate(step->layer, keys, stride, length, width);
    }

    int output_row = step->first_only ? input : pass->starts[input];
    AttentionHead attention = {
        .width = width,
        .length = length - pass->batch.inputs[input].unattended_suffix,
        .query_count = step->first_only ? 1 : length,
        .window = step->layer->window,
        .may_quantize = step->layer->attention_output.input_gains != NULL,
        .queries = queries,
        .keys = keys,
        .values = keys + model->width,
        .stride = stride,
        .output = row_of(pass->attended, output_row) + head * width,
        .output_stride = padded(model->width),
    };
    if (model->relative_bias) {
        size_t distances = 2 * (size_t)model->max_length + 1;
        attention.bias = model->relative_bias + head * distances + model->max_length;
    }
    pass->kernels->attend(&attention, pass->scratch[thread].attention);
}

void apply_attention(const Pass *pass, const Layer *layer, bool first_only) {
    // No head writes the rows' padding, which must be finite.
    int width = pass->attended.columns;
    size_t padding_bytes = (padded(width) - width) * sizeof(float);
    for (int row = 0; padding_bytes && row < pass->attended.rows; row++) {
        memset(row_of(pass->attended, row) + width, 0, padding_bytes);
    }
    AttentionStep step = {pass, layer, first_only};
    int head_count = pass->batch.count * pass->model->attention_heads;
    team_for_each(pass->team, head_count, attend_one_head, &step);
}
