// Pools the last layer's token vectors, and applies the model's head.
#include <math.h>
#include <string.h>

#include "pass.h"

int pooled_token(const Pass *pass, int input, PoolingMode mode) {
    if (mode == CLS) {
        return pass->batch.inputs[input].unpooled_prefix;
    }
    const int32_t *ids = pass->batch.ids + pass->starts[input];
    int token = pass->batch.inputs[input].length - 1;
    while (token > 0 && ids[token] == pass->model->trailing_padding) {
        token--;
    }
    return token;
}

// Return a token's share of the pooled vector, before the shares are normalised.
static float token_weight(PoolingMode mode, int token) {
    return mode == WEIGHTEDMEAN ? token + 1 : 1;
}

static void pool_maximum(Matrix tokens, Input input, float *restrict pooled) {
    for (int column = 0; column < tokens.columns; column++) {
        pooled[column] = -3e38f;
    }
    for (int token = input.unpooled_prefix; token < input.length; token++) {
        const float *values = row_of(tokens, token);
        for (int column = 0; column < tokens.columns; column++) {
            // A value that is not a number is kept, so that the caller notices it.
            if (values[column] > pooled[column] || isnan(values[column])) {
                pooled[column] = values[column];
            }
        }
    }
}

// `pooled` starts as zeros.
static void pool_weighted(Matrix tokens, Input input, PoolingMode mode, float *restrict pooled) {
    float total = 0;
    for (int token = input.unpooled_prefix; token < input.length; token++) {
        total += token_weight(mode, token);
    }
    float divisor = mode == MEAN_SQRT_LEN_TOKENS ? sqrtf(total) : total;
    for (int token = input.unpooled_prefix; token < input.length; token++) {
        float share = token_weight(mode, token) / divisor;
        const float *values = row_of(tokens, token);
        for (int column = 0; column < tokens.columns; column++) {
            pooled[column] += share * values[column];
        }
    }
}

// Give each input from `first` on one row, in which the modes' vectors lie end to end.
static Matrix pool(const Pass *pass, int first, int count) {
    const Model *model = pass->model;
    Matrix pooled = block_matrix(pass, 0, count, model->pooling_count * model->width);
    memset(pooled.values, 0, count * padded(pooled.columns) * sizeof(float));
    for (int row = 0; row < count; row++) {
        Input input = pass->batch.inputs[first + row];
        Matrix tokens = rows_of(pass->hidden, pass->starts[first + row], input.length);
        for (int index = 0; index < model->pooling_count; index++) {
            float *vector = row_of(pooled, row) + index * model->width;
            PoolingMode mode = model->pooling[index];
            if (mode == MAX) {
                pool_maximum(tokens, input, vector);
            } else if (mode != CLS && mode != LASTTOKEN) {
                pool_weighted(tokens, input, mode, vector);
            } else if (input.unpooled_prefix < input.length) {
                const float *token = row_of(tokens, pooled_token(pass, first + row, mode));
                memcpy(vector, token, model->width * sizeof(float));
            }
        }
    }
    return pooled;
}

static void scale_to_unit_length(Matrix matrix) {
    for (int row = 0; row < matrix.rows; row++) {
        float *values = row_of(matrix, row);
        double squares = 0;
        for (int column = 0; column < matrix.columns; column++) {
            squares += (double)values[column] * values[column];
        }
        double length = fmax(sqrt(squares), 1e-12);
        for (int column = 0; column < matrix.columns; column++) {
            values[column] /= length;
        }
    }
}

static Matrix apply_step(const Pass *pass, const HeadStep *step, Matrix input) {
    if (!step->linear.outputs) {
        scale_to_unit_length(input);
        return input;
    }
    int unused_block = input.values == pass->scratch->blocks[0] ? 1 : 0;
    Matrix output = block_matrix(pass, unused_block, input.rows, step->linear.outputs);
    Product product = {&step->linear, input, .output = output, .nonlinearity = step->nonlinearity};
    apply_linear(pass, product);
    apply_norm(pass, &step->norm, output);
    if (step->residual && step->residual_projection.outputs) {
        const Linear *projection = &step->residual_projection;
        apply_linear(pass, (Product){projection, input, .output = output, .accumulate = true});
    } else if (step->residual) {
        add_matrix(input, output);
    }
    return output;
}

// Fold a block of tokens' outputs, from row `first` on, into their inputs' maxima.
static void keep_maxima(const Pass *pass, Matrix rows, int first, float *output) {
    int width = pass->model->output_width;
    int input = 0;
    for (int row = 0; row < rows.rows; row++) {
        while (first + row >= pass->starts[input + 1]) {
            input++;
        }
        const float *restrict values = row_of(rows, row);
        float *restrict maxima = output + (size_t)input * width;
        if (first + row == pass->starts[input]) {
            memcpy(maxima, values, width * sizeof(float));
        }
        for (int column = 0; column < width; column++) {
            bool is_kept = values[column] > maxima[column] || isnan(values[column]);
            maxima[column] = is_kept ? values[column] : maxima[column];
        }
    }
}

void apply_head(const Pass *pass, bool is_pooled, float *output) {
    const Model *model = pass->model;
    bool needs_pooling = model->pooling_count > 0 && !is_pooled;
    int row_count = needs_pooling ? pass->batch.count : pass->hidden.rows;
    for (int first = 0; first < row_count; first += ROW_BLOCK) {
        int count = smaller(ROW_BLOCK, row_count - first);
        Matrix rows =
            needs_pooling ? pool(pass, first, count) : rows_of(pass->hidden, first, count);
        for (int index = 0; index < model->head_count; index++) {
            rows = apply_step(pass, &model->head[index], rows);
        }
        if (model->max_over_tokens) {
            keep_maxima(pass, rows, first, output);
        } else {
            copy_out(rows, model->output_width, output + (size_t)first * model->output_width);
        }
    }
}
