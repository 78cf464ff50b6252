// Looks up each token's word, type and position, and normalises their sum.
#include <string.h>

#include "pass.h"

static void add_row(float *restrict sum, const Table *table, int row, int width) {
    if (table->values) {
        const float *values = table->values + (size_t)row * width;
        for (int column = 0; column < width; column++) {
            sum[column] += values[column];
        }
    }
}

// Normalise the sums, and project them if they are narrower than the layers.
static void finish_block(const Pass *pass, Matrix sums, int first_row) {
    const Model *model = pass->model;
    Matrix hidden = rows_of(pass->hidden, first_row, sums.rows);
    if (model->embedding_projection.outputs) {
        apply_norm(pass, &model->embedding_norm, sums);
        apply_linear(pass, (Product){&model->embedding_projection, sums, .output = hidden});
    } else if (model->embedding_norm.weight) {
        pass->kernels->normalize(&model->embedding_norm, sums, hidden);
    } else {
        copy_in(sums.values, padded(sums.columns), hidden);
    }
}

void embed(const Pass *pass) {
    const Model *model = pass->model;
    int width = model->embedding_width;
    Matrix sums = block_matrix(pass, 0, 0, width);
    for (int index = 0; index < pass->batch.count; index++) {
        Input input = pass->batch.inputs[index];
        int next_position = model->positions_after + 1;
        for (int token = 0; token < input.length; token++) {
            int row = pass->starts[index] + token;
            int id = pass->batch.ids[row];
            // In RoBERTa, a padding token that is written in the text takes no position.
            int position = id == model->positions_after ? id : next_position++;
            int token_type = token >= input.length - input.second_segment;

            float *sum = row_of(sums, sums.rows++);
            memset(sum, 0, padded(width) * sizeof(float));
            add_row(sum, &model->words, id, width);
            add_row(sum, &model->token_types, token_type, width);
            add_row(sum, &model->positions, position, width);
            if (sums.rows == ROW_BLOCK || row + 1 == pass->hidden.rows) {
                finish_block(pass, sums, row + 1 - sums.rows);
                sums.rows = 0;
            }
        }
    }
}
