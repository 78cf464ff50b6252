// One attention head of one input, with no padding tokens. Memory is linear in the length.
//
// In an int8 model, a long input's two products are computed in 16-bit words. They are twice as
// fast as floats, and the output is about to be rounded to 8 bits anyway.
#pragma once

#include <math.h>

#include "attention_operands.h"
#include "softmax.h"

enum {
    // For a shorter input, making the words costs more than they save.
    MIN_LENGTH_FOR_WORDS = 48,
    // A weight below half a step is lost. With this many keys, under 1% of the total can be.
    MAX_KEYS_FOR_WORDS = 512,
    // A query's weights add up to about MAX_WEIGHT_SUM at most, so no sum can pass 31 bits.
    MAX_VALUE = 2047,
    MAX_WEIGHT = 32000,
    MAX_WEIGHT_SUM = 1 << 19,
};

// A head's operands. With words, each stands for its number divided by the scale.
typedef struct {
    float *keys;
    float *values;
    float *queries;
    float *mixed;
    float query_scale;
    float key_scale;
    float value_scale;
} Operands;

// Multiply matrices of any size. `whole` describes them, but for its number of columns.
static void multiply_tiles(CellType type, Tile whole, int columns) {
    Tile tile = whole;
    tile.prefetch = whole.left;
    for (int column = 0; column < columns; column += TILE_COLUMNS) {
        tile.vectors = smaller(TILE_VECTORS, divide_up(columns - column, LANES));
        tile.right = cell_at(whole.right, column / STRIP * whole.strip_stride);
        for (int row = 0; row < whole.rows; row += max_tile_rows(type)) {
            tile.rows = smaller(max_tile_rows(type), whole.rows - row);
            tile.left = cell_at(whole.left, row * whole.left_stride);
            tile.sums = (float *)whole.sums + row * whole.sums_stride + column;
            multiply_tile(type, &tile);
        }
    }
}

INLINE void compute_scores(const AttentionHead *head, const Operands *operands, ScoreBlock *block,
                           CellType type) {
    int depth = type == WORDS ? head->width / 2 : head->width;
    const float *queries = head->queries + block->first_query * head->stride;
    size_t query_stride = head->stride;
    if (type == WORDS) {
        for (int row = 0; row < block->query_count; row++) {
            float *cells = operands->queries + row * depth;
            to_words(queries + row * head->stride, head->width, operands->query_scale, cells);
        }
        queries = operands->queries;
        query_stride = depth;
    }
    Tile product = {
        .rows = block->query_count,
        .depth = depth,
        .left = queries,
        .left_stride = query_stride,
        .right = operands->keys + (size_t)block->first_key * depth,
        .strip_stride = (size_t)depth * STRIP,
        .sums = block->scores,
        .sums_stride = block->stride,
    };
    multiply_tiles(type, product, block->key_count);
}

// Turn the softmax's numerators into words, as large as their sum allows.
INLINE void quantize_weights(ScoreBlock *block, float value_scale) {
    for (int row = 0; row < block->query_count; row++) {
        float *weights = block->scores + row * block->stride;
        float scale = MAX_WEIGHT_SUM / block->denominators[row];
        scale = scale < MAX_WEIGHT ? scale : MAX_WEIGHT;
        to_words(weights, (int)padded_to_pairs(block->key_count), scale, weights);
        block->denominators[row] *= scale * value_scale;
    }
}

// Write each query's mean of the values, weighted by its softmax.
INLINE void mix_values(const AttentionHead *head, const Operands *operands, ScoreBlock *block,
                       CellType type) {
    size_t first_step = block->first_key;
    int depth = block->key_count;
    if (type == WORDS) {
        quantize_weights(block, operands->value_scale);
        first_step /= 2;
        depth = (int)padded_to_pairs(depth) / 2;
    }
    Tile product = {
        .rows = block->query_count,
        .depth = depth,
        .left = block->scores,
        .left_stride = block->stride,
        .right = operands->values + first_step * STRIP,
        .strip_stride = padded_to_pairs(head->length) * STRIP,
        .sums = operands->mixed,
        .sums_stride = padded(head->width),
    };
    multiply_tiles(type, product, head->width);

    for (int row = 0; row < block->query_count; row++) {
        int output_row = block->first_query - head->first_query + row;
        float *output = head->output + output_row * head->output_stride;
        float share = 1 / block->denominators[row];
        for (int channel = 0; channel < head->width; channel += LANES) {
            Floats sums = load(operands->mixed + row * product.sums_stride + channel);
            Floats means = (type == WORDS ? to_floats((Integers)sums) : sums) * share;
            if (channel + LANES <= head->width) {
                store(output + channel, means);
            } else { // The next head's output begins here.
                memcpy(output + channel, &means, (head->width - channel) * sizeof(float));
            }
        }
    }
}

// `type` is a constant wherever this is inlined.
INLINE void attend_in(const AttentionHead *head, float *scratch, CellType type) {
    size_t length = padded_to_pairs(head->length);
    size_t width = padded(head->width);
    Operands operands = {.keys = scratch, .query_scale = 1, .key_scale = 1, .value_scale = 1};
    operands.values = operands.keys + length * width;
    operands.queries = operands.values + length * width;
    operands.mixed = operands.queries + QUERY_BLOCK * width;
    ScoreBlock block = {.scores = operands.mixed + QUERY_BLOCK * width, .stride = length};
    block.biases = block.scores + QUERY_BLOCK * length;

    if (type == WORDS) {
        float limit = floorf(46340 / sqrtf(head->width)) - 1; // 46340 is the root of 2^31.
        const float *queries = head->queries + head->first_query * head->stride;
        operands.query_scale = scale_for(head, queries, head->query_count, limit);
        operands.key_scale = scale_for(head, head->keys, head->length, limit);
        operands.value_scale = scale_for(head, head->values, head->length, MAX_VALUE);
        pack_word_values(head, operands.value_scale, operands.values);
    } else {
        pack_float_values(head, operands.values);
    }
    pack_keys(head, type, operands.key_scale, operands.queries, operands.keys);
    float score_scale = head->scale / operands.query_scale / operands.key_scale;

    int query_end = head->first_query + head->query_count;
    for (int first = head->first_query; first < query_end; first += QUERY_BLOCK) {
        block.first_query = first;
        block.query_count = smaller(QUERY_BLOCK, query_end - first);
        // Only the groups of keys that some query of this block can reach are computed.
        block.first_key = first_key(head, first) / PAIR_GROUP * PAIR_GROUP;
        block.key_count = end_of_keys(head, first + block.query_count - 1) - block.first_key;
        compute_scores(head, &operands, &block, type);
        softmax(head, &block, type, score_scale);
        mix_values(head, &operands, &block, type);
    }
}

static void attend(const AttentionHead *head, float *scratch) {
    int keys_in_reach = smaller(head->length, (head->causal ? 1 : 2) * head->window + 1);
    bool suits_words = head->length >= MIN_LENGTH_FOR_WORDS &&
                       keys_in_reach <= MAX_KEYS_FOR_WORDS && head->query_count > 1 &&
                       head->width % PAIR_GROUP == 0;
    if (head->may_quantize && suits_words) {
        attend_in(head, scratch, WORDS);
    } else {
        attend_in(head, scratch, FLOATS);
    }
}
