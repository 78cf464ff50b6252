// The softmax of a block of queries' scores.
//
// Each step goes through every row before the next begins. A row's steps would wait for each
// other, but those of different rows overlap.
#pragma once

#include <math.h>

#include "functions.h"
#include "tile.h"

// Some queries of one head, with their scores for the keys that they can reach.
typedef struct {
    int first_query;
    int query_count;
    int first_key;
    int key_count;
    float *scores; // These start as the tile's sums, and each step of the softmax overwrites them.
    size_t stride;
    float *biases; // This has room for one row.
    float denominators[QUERY_BLOCK];
} ScoreBlock;

// Return what is added to a query's scores, from the block's first key on, or NULL for nothing.
INLINE const float *biases_of(const AttentionHead *head, const ScoreBlock *block, int query) {
    if (!head->positions.buckets) {
        return head->bias ? head->bias + block->first_key - query : NULL;
    }
    PositionScores scores = head->positions;
    float scale = head->scale;
    for (int key = 0; key < block->key_count; key++) {
        block->biases[key] = scale * position_score(&scores, query, block->first_key + key);
    }
    return block->biases;
}

// Turn a row's sums into base-2 logits, mask the keys out of its reach, and return the largest.
INLINE float to_logits(const AttentionHead *head, const ScoreBlock *block, int row, int count,
                       CellType type, float scale) {
    float *scores = block->scores + row * block->stride;
    int query = block->first_query + row;
    int begin = first_key(head, query) - block->first_key;
    int end = end_of_keys(head, query) - block->first_key;
    const float *bias = biases_of(head, block, query);
    Floats highest = splat(-INFINITY);
    for (int key = 0; key < count; key += LANES) {
        Floats sums = load(scores + key);
        Floats logits = (type == WORDS ? to_floats((Integers)sums) : sums) * (scale * LOG2_E);
        if (bias) {
            logits = multiply_add(load(bias + key), splat(LOG2_E), logits);
        }
        if (key < begin || key + LANES > end) {
            logits = keep_lanes(logits, begin - key, end - key, -INFINITY);
        }
        store(scores + key, logits);
        highest = maximum(highest, logits);
    }
    return maximum_of_lanes(highest);
}

// Replace the sums, which `scale` makes scores, by the numerators of their softmax.
INLINE void softmax(const AttentionHead *head, ScoreBlock *block, CellType type, float scale) {
    int count = type == WORDS ? (int)padded_to_pairs(block->key_count) : block->key_count;
    float highest[QUERY_BLOCK];
    for (int row = 0; row < block->query_count; row++) {
        highest[row] = to_logits(head, block, row, count, type, scale);
    }
    for (int row = 0; row < block->query_count; row++) {
        float *logits = block->scores + row * block->stride;
        Floats sums = {0};
        for (int key = 0; key < count; key += LANES) {
            Floats numerators = power_of_two(load(logits + key) - highest[row], type == WORDS);
            store(logits + key, numerators);
            sums += numerators;
        }
        block->denominators[row] = sum_of_lanes(sums);
    }
}
