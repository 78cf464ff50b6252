// Packs a head's queries, keys and values for the tile product, as floats or as 16-bit words.
//
// Words come in groups of PAIR_GROUP numbers: number i of a group shares its cell with number
// i + STRIP. Two vectors thus become one with no shuffling.
#pragma once

#include "tile.h"

// Write STRIP cells, from two runs of floats that are multiplied by `scale` and rounded.
INLINE void pair_up(const float *low, const float *high, float scale, float *cells) {
    for (int lane = 0; lane < STRIP; lane += LANES) {
        Bits low_words = (Bits)multiply_add(load(low + lane), splat(scale), splat(ROUNDER));
        Bits high_words = (Bits)multiply_add(load(high + lane), splat(scale), splat(ROUNDER));
        store(cells + lane, (Floats)((low_words & 0xffff) | high_words << 16));
    }
}

// `count` is a whole number of groups. The cells may overwrite the floats.
INLINE void to_words(const float *floats, int count, float scale, float *cells) {
    for (int index = 0; index < count; index += PAIR_GROUP) {
        pair_up(floats + index, floats + index + STRIP, scale, cells + index / 2);
    }
}

// Return the scale that takes the largest of these rows' values to `limit`.
static float scale_for(const AttentionHead *head, const float *rows, int count, float limit) {
    Floats largest = splat(1e-20f);
    for (int token = 0; token < count; token++) {
        const float *row = rows + token * head->stride;
        for (int channel = 0; channel < head->width; channel += 2 * LANES) {
            Floats pair =
                maximum(absolute(load(row + channel)), absolute(load(row + channel + LANES)));
            largest = maximum(largest, pair);
        }
    }
    return limit / maximum_of_lanes(largest);
}

// Keys become [strips of tokens][depth][STRIP]. `row` has room for one key.
INLINE void pack_keys(const AttentionHead *head, CellType type, float scale, float *row,
                      float *packed) {
    size_t depth = type == WORDS ? head->width / 2 : head->width;
    size_t last_strip = padded(head->length) - STRIP;
    memset(packed + last_strip * depth, 0, depth * STRIP * CELL_BYTES);
    for (int token = 0; token < head->length; token++) {
        const float *key = head->keys + token * head->stride;
        if (type == WORDS) {
            to_words(key, head->width, scale, row);
            key = row;
        }
        float *cells = packed + token / STRIP * depth * STRIP + token % STRIP;
#pragma GCC unroll 8
        for (size_t step = 0; step < depth; step++) {
            memcpy(cells + step * STRIP, key + step, CELL_BYTES);
        }
    }
}

// Values become [strips of channels][padded_to_pairs(length)][STRIP].
static void pack_float_values(const AttentionHead *head, float *packed) {
    for (int channel = 0; channel < head->width; channel += STRIP) {
        float *strip = packed + channel * padded_to_pairs(head->length);
        int count = smaller(STRIP, head->width - channel);
        for (int token = 0; token < head->length; token++) {
            const float *value = head->values + token * head->stride + channel;
            if (count == STRIP) {
                memcpy(strip + token * STRIP, value, STRIP * sizeof(float));
            } else {
                memset(strip + token * STRIP, 0, STRIP * sizeof(float));
                memcpy(strip + token * STRIP, value, count * sizeof(float));
            }
        }
    }
}

// The strips start where those of floats do, and are half as deep.
static void pack_word_values(const AttentionHead *head, float scale, float *packed) {
    static const float zeros[STRIP];
    int token_count = (int)padded_to_pairs(head->length);
    for (int channel = 0; channel < head->width; channel += STRIP) {
        const float *values = head->values + channel;
        float *strip = packed + (size_t)channel * token_count;
        for (int step = 0; step < token_count / 2; step++) {
            int low = step / STRIP * PAIR_GROUP + step % STRIP;
            int high = low + STRIP;
            pair_up(low < head->length ? values + low * head->stride : zeros,
                    high < head->length ? values + high * head->stride : zeros, scale,
                    strip + step * STRIP);
        }
    }
}
