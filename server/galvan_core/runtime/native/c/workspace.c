// Divides the caller's workspace between a pass's buffers, so that a pass allocates nothing.
#include <string.h>

#include "pass.h"

enum { ALIGNMENT = 64 };

typedef struct {
    char *start;
    size_t used;
} Arena;

static void *take(Arena *arena, size_t count, size_t size) {
    void *address = arena->start ? arena->start + arena->used : NULL;
    arena->used += (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return address;
}

static Matrix take_matrix(Arena *arena, int rows, int columns) {
    return (Matrix){take(arena, rows * padded(columns), sizeof(float)), rows, columns};
}

static int widest_row(const Model *model) {
    int widest = larger(model->embedding_width, model->width * larger(model->pooling_count, 1));
    widest = larger(widest, model->convolution.linear.inputs);
    widest = larger(widest, model->attention_heads * (int)padded(model->head_width));
    for (int index = 0; index < model->layer_count; index++) {
        widest = larger(widest, model->layers[index].up.outputs);
    }
    for (int index = 0; index < model->head_count; index++) {
        widest = larger(widest, model->head[index].linear.outputs);
    }
    return widest;
}

static Scratch take_scratch(Arena *arena, const Model *model, int tokens, int longest) {
    int block_rows = smaller(ROW_BLOCK, tokens);
    size_t block_size = block_rows * padded(widest_row(model));
    Scratch scratch;
    size_t attention_floats = attention_scratch_floats(longest, model->head_width);
    scratch.attention = take(arena, attention_floats, sizeof(float));
    scratch.position_scores = take_matrix(arena, 2 * longest, bucket_columns(model)).values;
    for (size_t index = 0; index < sizeof scratch.blocks / sizeof scratch.blocks[0]; index++) {
        scratch.blocks[index] = take(arena, block_size, sizeof(float));
    }
    scratch.quantized.values = take(arena, block_size, sizeof(uint8_t));
    scratch.quantized.scales = take(arena, block_rows, sizeof(float));
    scratch.quantized.offsets = take(arena, block_rows, sizeof(float));
    return scratch;
}

size_t lay_out_workspace(Pass *pass, void *workspace) {
    const Model *model = pass->model;
    int tokens = 0;
    int longest = 0;
    for (int index = 0; index < pass->batch.count; index++) {
        tokens += pass->batch.inputs[index].length;
        longest = larger(longest, pass->batch.inputs[index].length);
    }
    Arena arena = {workspace, 0};
    pass->starts = take(&arena, pass->batch.count + 1, sizeof(int));
    pass->positions = take(&arena, tokens, sizeof(int));
    pass->hidden = take_matrix(&arena, tokens, model->width);
    pass->qkv = take_matrix(&arena, tokens, query_width(model) + 2 * key_width(model));
    pass->attended = take_matrix(&arena, tokens, query_width(model));
    pass->convolved = take_matrix(&arena, tokens, model->convolution.linear.outputs);
    pass->scratch = take(&arena, team_size(pass->team), sizeof(Scratch));
    for (int thread = 0; thread < team_size(pass->team); thread++) {
        Scratch scratch = take_scratch(&arena, model, tokens, longest);
        if (workspace) {
            pass->scratch[thread] = scratch;
        }
    }
    return arena.used;
}

Matrix block_matrix(const Pass *pass, int index, int rows, int columns) {
    return (Matrix){pass->scratch->blocks[index], rows, columns};
}

void copy_out(Matrix matrix, int columns, float *output) {
    for (int row = 0; row < matrix.rows; row++) {
        memcpy(output + (size_t)row * columns, row_of(matrix, row), columns * sizeof(float));
    }
}

void copy_in(const float *rows, size_t stride, Matrix matrix) {
    size_t padding = padded(matrix.columns) - matrix.columns;
    for (int row = 0; row < matrix.rows; row++) {
        memcpy(row_of(matrix, row), rows + row * stride, matrix.columns * sizeof(float));
        memset(row_of(matrix, row) + matrix.columns, 0, padding * sizeof(float));
    }
}

void add_matrix(Matrix addend, Matrix sum) {
    size_t size = sum.rows * padded(sum.columns);
    for (size_t index = 0; index < size; index++) {
        sum.values[index] += addend.values[index];
    }
}
