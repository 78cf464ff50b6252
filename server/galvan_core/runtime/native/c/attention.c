// Runs attention for every head of every input in a batch.
#include <string.h>

#include "pass.h"

// Tokens are scored against their distances' buckets in groups of this many.
enum { POSITION_ROWS = 24 };

typedef struct {
    const Pass *pass;
    const Layer *layer;
    bool pooled_only;
} AttentionStep;

// Normalise each of the heads that lie end to end.
static void normalize_heads(const Pass *pass, const Norm *norm, float *heads, int count) {
    int width = pass->model->head_width;
    Matrix matrix = block_matrix(pass, 1, count, width);
    copy_in(heads, width, matrix);
    pass->kernels->normalize(norm, matrix, matrix);
    copy_out(matrix, width, heads);
}

// Apply RoPE: each channel of a head's first half turns with its partner in the second.
static void rotate_heads(const Layer *layer, int position, float *heads, int count, int width) {
    int half = width / 2;
    const float *cos = layer->rope_cos + (size_t)position * half;
    const float *sin = layer->rope_sin + (size_t)position * half;
    for (int head = 0; head < count; head++) {
        float *restrict first = heads + head * width;
        float *restrict second = first + half;
        for (int channel = 0; channel < half; channel++) {
            float x = first[channel];
            float y = second[channel];
            first[channel] = x * cos[channel] - y * sin[channel];
            second[channel] = y * cos[channel] + x * sin[channel];
        }
    }
}

void prepare_queries_and_keys(const Pass *pass, const Layer *layer, int first, int count) {
    const Model *model = pass->model;
    for (int row = first; row < first + count; row++) {
        float *queries = row_of(pass->qkv, row);
        if (layer->query_norm.weight) {
            normalize_heads(pass, &layer->query_norm, queries, model->attention_heads);
        }
        if (layer->key_norm.weight) {
            float *keys = queries + query_width(model);
            normalize_heads(pass, &layer->key_norm, keys, model->key_value_heads);
        }
        if (layer->rope_cos) {
            int heads = model->attention_heads + model->key_value_heads;
            rotate_heads(layer, pass->positions[row], queries, heads, model->head_width);
        }
    }
}

// Score a head's queries or keys against the buckets that they can meet in this input. The distance
// of a key from a query grows with the key's position, so `direction` is 1 for keys and -1 for
// queries.
static void score_positions(const Pass *pass, const Linear *vectors, const float *tokens,
                            int direction, Matrix scores) {
    const int32_t *buckets = pass->model->position_buckets + pass->model->max_length;
    size_t stride = padded(pass->qkv.columns);
    for (int first = 0; first < scores.rows; first += POSITION_ROWS) {
        Matrix output = rows_of(scores, first, POSITION_ROWS);
        Matrix input = block_matrix(pass, 0, output.rows, vectors->inputs);
        copy_in(tokens + first * stride, stride, input);
        int one_end = buckets[direction * (first + output.rows - 1)];
        int other_end = buckets[direction * (first - scores.rows + 1)];
        int begin = smaller(one_end, other_end) / STRIP * STRIP;
        int end = (int)padded(larger(one_end, other_end) + 1);
        pass->kernels->multiply(&(Product){vectors, input, .output = output}, begin, end);
    }
}

static PositionScores disentangle(const Pass *pass, const Layer *layer, int head,
                                  const AttentionHead *attention, int length) {
    const Model *model = pass->model;
    PositionScores scores = {model->position_buckets + model->max_length};
    scores.of_queries = (Matrix){pass->scratch->position_scores, length, bucket_columns(model)};
    scores.of_keys = (Matrix){row_of(scores.of_queries, length), length, bucket_columns(model)};
    score_positions(pass, &layer->position_keys[head], attention->queries, -1, scores.of_queries);
    score_positions(pass, &layer->position_queries[head], attention->keys, 1, scores.of_keys);
    return scores;
}

static void attend_one_head(const void *context, int index, int thread) {
    const AttentionStep *step = context;
    Pass pass = working_alone(step->pass, thread);
    const Model *model = pass.model;
    int input = index / model->attention_heads;
    int head = index % model->attention_heads;
    int key_value_head = head / (model->attention_heads / model->key_value_heads);
    int width = model->head_width;
    int length = pass.batch.inputs[input].length;
    const float *first_row = row_of(pass.qkv, pass.starts[input]);
    const float *keys = first_row + query_width(model) + key_value_head * width;

    int output_row = step->pooled_only ? input : pass.starts[input];
    AttentionHead attention = {
        .width = width,
        .length = length - pass.batch.inputs[input].unattended_suffix,
        .first_query = step->pooled_only ? pooled_token(&pass, input, model->pooling[0]) : 0,
        .query_count = step->pooled_only ? 1 : length,
        .window = step->layer->window,
        .causal = model->causal,
        .scale = model->attention_scale,
        .may_quantize = step->layer->attention_output.input_gains != NULL,
        .queries = first_row + head * width,
        .keys = keys,
        .values = keys + key_width(model),
        .stride = padded(pass.qkv.columns),
        .output = row_of(pass.attended, output_row) + head * width,
        .output_stride = padded(pass.attended.columns),
    };
    if (model->relative_bias) {
        size_t distances = 2 * (size_t)model->max_length + 1;
        attention.bias = model->relative_bias + head * distances + model->max_length;
    }
    if (model->position_buckets) {
        attention.positions = disentangle(&pass, step->layer, head, &attention, length);
    }
    pass.kernels->attend(&attention, pass.scratch->attention);
}

void apply_attention(const Pass *pass, const Layer *layer, bool pooled_only) {
    // No head writes the rows' padding, which must be finite.
    int width = pass->attended.columns;
    size_t padding_bytes = (padded(width) - width) * sizeof(float);
    for (int row = 0; padding_bytes && row < pass->attended.rows; row++) {
        memset(row_of(pass->attended, row) + width, 0, padding_bytes);
    }
    AttentionStep step = {pass, layer, pooled_only};
    int head_count = pass->batch.count * pass->model->attention_heads;
    team_for_each(pass->team, head_count, attend_one_head, &step);
}
