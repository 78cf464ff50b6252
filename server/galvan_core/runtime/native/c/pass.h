// One forward pass: its memory, and the stages that make it up.
#pragma once

#include "kernels.h"
#include "team.h"

// Between attention and the next attention, tokens go through in blocks of up to this many, so
// that the feed-forward network's wide activations stay in cache.
enum { ROW_BLOCK = 96 };

typedef struct {
    float *attention;
    // Each of these holds one block of rows, of any width that the model has.
    float *blocks[3];
    QuantizedRows quantized;
} Scratch;

typedef struct {
    const Kernels *kernels;
    const Model *model;
    Batch batch;
    Team *team;

    int *starts; // These are each input's first row, and then the number of rows.
    Matrix hidden;
    Matrix qkv;
    Matrix attended;
    Scratch *scratch; // Each thread of the team has one, and the first is the calling thread's.
} Pass;

// Set the pass's pointers to parts of `workspace`, and return how many bytes they take. With a
// NULL workspace, only the number of bytes means anything.
size_t lay_out_workspace(Pass *pass, void *workspace);

// Return scratch matrix number `index`.
Matrix block_matrix(const Pass *pass, int index, int rows, int columns);

// Compute a linear layer, after quantising its input if it is int8.
void apply_linear(const Pass *pass, Product product);

// Fill `hidden` with the embeddings.
void embed(const Pass *pass);

// Fill `attended` from `qkv`. With `first_only`, it gets one row for each input's first token.
void apply_attention(const Pass *pass, const Layer *layer, bool first_only);

// Update `hidden`. With `first_only`, it is left with one row for each input's first token.
void apply_layer(Pass *pass, const Layer *layer, bool first_only);

// Pool `hidden`, unless `is_pooled` says that it has been, and write the head's outputs.
void apply_head(const Pass *pass, bool is_pooled, float *output);

// Write the first `columns` of each row, with no padding between rows.
void copy_out(Matrix matrix, int columns, float *output);
