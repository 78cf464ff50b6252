// One forward pass: its memory, and the stages that make it up.
#pragma once

#include "kernels.h"
#include "team.h"

// Between attention and the next attention, tokens go through in blocks of up to this many, so
// that the feed-forward network's wide activations stay in cache.
enum { ROW_BLOCK = 96 };

typedef struct {
    float *attention;
    float *position_scores; // These are one head's two matrices, in disentangled attention.
    // Each of these holds one block of rows, of any width that the model has.
    float *blocks[3];
    QuantizedRows quantized;
} Scratch;

typedef struct {
    const Kernels *kernels;
    const Model *model;
    Batch batch;
    Team *team;

    int *starts;    // These are each input's first row, and then the number of rows.
    int *positions; // These are each row's place in its input.
    Matrix hidden;
    Matrix qkv;
    Matrix attended;
    Matrix convolved;
    Scratch *scratch; // Each thread of the team has one, and the first is the calling thread's.
} Pass;

static inline int query_width(const Model *model) {
    return model->attention_heads * model->head_width;
}

static inline int key_width(const Model *model) {
    return model->key_value_heads * model->head_width;
}

// Position scores are also read down their columns. With rows of a power of two, those reads would
// all compete for a few sets of the cache.
static inline int bucket_columns(const Model *model) {
    return model->position_buckets ? model->bucket_count + STRIP : 0;
}

// Return the pass as one of its team's threads sees it, with that thread's scratch and no team.
static inline Pass working_alone(const Pass *pass, int thread) {
    Pass alone = *pass;
    alone.team = NULL;
    alone.scratch += thread;
    return alone;
}

// Set the pass's pointers to parts of `workspace`, and return how many bytes they take. With a
// NULL workspace, only the number of bytes means anything.
size_t lay_out_workspace(Pass *pass, void *workspace);

// Return scratch matrix number `index`.
Matrix block_matrix(const Pass *pass, int index, int rows, int columns);

// Compute a linear layer, after quantising its input if it is int8.
void apply_linear(const Pass *pass, Product product);

// Normalise the rows in place, if the model has this norm.
void apply_norm(const Pass *pass, const Norm *norm, Matrix rows);

// Fill `hidden` with the embeddings.
void embed(const Pass *pass);

// Fill `convolved` from the embeddings in `hidden`, and later add it to the first layer's output.
void convolve(const Pass *pass);
void add_convolution(const Pass *pass);

// Normalise and rotate the heads in `count` rows of `qkv`.
void prepare_queries_and_keys(const Pass *pass, const Layer *layer, int first, int count);

// Fill `attended` from `qkv`. With `pooled_only`, it gets one row for each input's pooled token.
void apply_attention(const Pass *pass, const Layer *layer, bool pooled_only);

// Update `hidden`. With `pooled_only`, it is left with one row for each input's pooled token.
void apply_layer(Pass *pass, const Layer *layer, bool pooled_only);

// Return the one token of an input that CLS or LASTTOKEN reads.
int pooled_token(const Pass *pass, int input, PoolingMode mode);

// Pool `hidden`, unless `is_pooled` says that it has been, and write the head's outputs.
void apply_head(const Pass *pass, bool is_pooled, float *output);

// Write the first `columns` of each row, with no padding between rows.
void copy_out(Matrix matrix, int columns, float *output);

// Fill a matrix from rows that begin `stride` floats apart.
void copy_in(const float *rows, size_t stride, Matrix matrix);

void add_matrix(Matrix addend, Matrix sum);
