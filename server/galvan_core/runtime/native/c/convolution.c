// DeBERTa v2's convolution over the embeddings, which runs beside the first layer.
#include <string.h>

#include "pass.h"

// Write the rows of a token's neighbours and its own, in order. Past an input's end they are zero.
static void gather_neighbourhood(const Pass *pass, int row, int radius, float *output) {
    int width = pass->hidden.columns;
    for (int offset = -radius; offset <= radius; offset++) {
        int neighbour = row + offset;
        bool is_in_batch = neighbour >= 0 && neighbour < pass->hidden.rows;
        if (is_in_batch && pass->positions[neighbour] == pass->positions[row] + offset) {
            float *part = output + (offset + radius) * width;
            memcpy(part, row_of(pass->hidden, neighbour), width * sizeof(float));
        }
    }
}

void convolve(const Pass *pass) {
    const HeadStep *convolution = &pass->model->convolution;
    int inputs = convolution->linear.inputs;
    int radius = inputs / pass->hidden.columns / 2;
    for (int first = 0; first < pass->hidden.rows; first += ROW_BLOCK) {
        Matrix output = rows_of(pass->convolved, first, ROW_BLOCK);
        Matrix input = block_matrix(pass, 0, output.rows, inputs);
        memset(input.values, 0, input.rows * padded(inputs) * sizeof(float));
        for (int row = 0; row < input.rows; row++) {
            gather_neighbourhood(pass, first + row, radius, row_of(input, row));
        }
        Product product = {&convolution->linear, input, .output = output};
        product.nonlinearity = convolution->nonlinearity;
        apply_linear(pass, product);
    }
}

void add_convolution(const Pass *pass) {
    add_matrix(pass->convolved, pass->hidden);
    apply_norm(pass, &pass->model->convolution.norm, pass->hidden);
}
