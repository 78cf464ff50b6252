// The operations that take the time. Each instruction set has its own table of them.
#pragma once

#include "galvan.h"

// Threads share a linear layer's outputs in whole panels of this many.
enum { PANEL = 4 * STRIP };

// Attention holds the scores of this many queries at a time.
enum { QUERY_BLOCK = 12 };

// Attention packs 16-bit numbers in groups of this many.
enum { PAIR_GROUP = 2 * STRIP };

// A quantised row's range takes this many steps. The 255th is left for moving zero onto a step.
enum { INPUT_STEPS = 254 };

// Each row is padded to a whole number of strips, and the padding is finite.
typedef struct {
    float *values;
    int rows;
    int columns;
} Matrix;

// Row r stands for `scales[r] * values + offsets[r]`. It is padded like a matrix's.
typedef struct {
    uint8_t *values;
    float *scales;
    float *offsets;
} QuantizedRows;

// output = nonlinearity(input * weights + bias), plus the earlier output if `accumulate` is set.
typedef struct {
    const Linear *linear;
    Matrix input;
    QuantizedRows quantized; // An int8 layer reads this in place of the input's values.
    Matrix output;
    Nonlinearity nonlinearity;
    bool accumulate;
} Product;

// In disentangled attention, a score also has the query's and the key's scores for their bucket.
typedef struct {
    const int32_t *buckets; // `buckets[key - query]` is a column of the two matrices.
    Matrix of_queries;
    Matrix of_keys;
} PositionScores;

// One attention head of one input.
typedef struct {
    int width;
    int length;      // Only this many of the first tokens are keys.
    int first_query; // Only `query_count` tokens from this one on get an output.
    int query_count;
    int window;
    bool causal;
    float scale;
    bool may_quantize;
    const float *queries;
    const float *keys;
    const float *values;
    size_t stride;
    // Unless this is NULL, `bias[key - query]` is added to each score. It can be read for
    // PAIR_GROUP keys past the last.
    const float *bias;
    PositionScores positions; // Its buckets are NULL unless the attention is disentangled.
    float *output;            // This is the first query's.
    size_t output_stride;
} AttentionHead;

struct Kernels {
    const char *name;
    int weight_bits;
    // The input and the output may be the same matrix.
    void (*normalize)(const Norm *norm, Matrix input, Matrix output);
    void (*quantize)(const float *gains, Matrix input, QuantizedRows output);
    // Compute the outputs from `begin` up to `end`, which are multiples of STRIP.
    void (*multiply)(const Product *product, int begin, int end);
    // `scratch` holds `attention_scratch_floats`.
    void (*attend)(const AttentionHead *head, float *scratch);
};

static inline int smaller(int first, int second) {
    return first < second ? first : second;
}

static inline int larger(int first, int second) {
    return first > second ? first : second;
}

static inline int divide_up(int count, int size) {
    return (count + size - 1) / size;
}

static inline size_t padded(int count) {
    return (size_t)divide_up(count, STRIP) * STRIP;
}

static inline size_t padded_to_pairs(int count) {
    return (size_t)divide_up(count, PAIR_GROUP) * PAIR_GROUP;
}

static inline float *row_of(Matrix matrix, int row) {
    return matrix.values + row * padded(matrix.columns);
}

static inline Matrix rows_of(Matrix matrix, int first, int count) {
    return (Matrix){row_of(matrix, first), smaller(count, matrix.rows - first), matrix.columns};
}

static inline int first_key(const AttentionHead *head, int query) {
    return larger(0, query - head->window);
}

static inline int end_of_keys(const AttentionHead *head, int query) {
    return smaller(head->length, query + 1 + (head->causal ? 0 : head->window));
}

static inline float position_score(const PositionScores *scores, int query, int key) {
    int bucket = scores->buckets[key - query];
    return row_of(scores->of_queries, query)[bucket] + row_of(scores->of_keys, key)[bucket];
}

// The scratch holds a head's packed keys and values, one block's queries, scores and outputs, and
// one query's biases.
static inline size_t attention_scratch_floats(int length, int width) {
    size_t tokens = padded_to_pairs(length);
    return 2 * tokens * padded(width) + QUERY_BLOCK * (tokens + 2 * padded(width)) + tokens;
}
