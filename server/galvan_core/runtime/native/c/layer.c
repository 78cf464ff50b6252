// One transformer layer.
#include <string.h>

#include "pass.h"

// With fewer rows than this for each thread, reading the weights takes longer than using them.
enum { MIN_ROWS_A_THREAD = 16 };

// Does part of a layer for the rows from `first`.
typedef void (*BlockFunction)(const Pass *pass, const Layer *layer, int first, int count);

typedef struct {
    const Pass *pass;
    const Layer *layer;
    BlockFunction function;
    int block_rows;
} BlockStep;

typedef struct {
    const Kernels *kernels;
    Product product;
    int share_columns;
} LinearStep;

static void multiply_share(const void *context, int share, int thread) {
    (void)thread;
    const LinearStep *step = context;
    int begin = share * step->share_columns;
    int end = smaller(begin + step->share_columns, (int)padded(step->product.linear->outputs));
    step->kernels->multiply(&step->product, begin, end);
}

void apply_linear(const Pass *pass, Product product) {
    if (product.linear->input_gains) {
        product.quantized = pass->scratch->quantized;
        pass->kernels->quantize(product.linear->input_gains, product.input, product.quantized);
    }
    // Each thread's share is one run of outputs, so that it can fetch its own weights ahead.
    int outputs = product.linear->outputs;
    int share_columns = divide_up(outputs, PANEL * team_size(pass->team)) * PANEL;
    LinearStep step = {pass->kernels, product, share_columns};
    team_for_each(pass->team, divide_up(outputs, share_columns), multiply_share, &step);
}

// Return the input of one half of the layer. A pre-norm model leaves `hidden` as the residual.
static Matrix norm_before(const Pass *pass, const Norm *norm, Matrix hidden) {
    if (!pass->model->pre_norm || !norm->weight) {
        return hidden;
    }
    Matrix normed = block_matrix(pass, 0, hidden.rows, hidden.columns);
    pass->kernels->normalize(norm, hidden, normed);
    return normed;
}

// End one half of the layer, by adding its last projection to `hidden`.
static void add_and_norm(const Pass *pass, const Linear *linear, const Norm *norm, Matrix input,
                         Matrix hidden) {
    apply_linear(pass, (Product){linear, input, .output = hidden, .accumulate = true});
    if (!pass->model->pre_norm && norm->weight) {
        pass->kernels->normalize(norm, hidden, hidden);
    }
}

static void feed_forward(const Pass *pass, const Layer *layer, Matrix hidden) {
    Matrix input = norm_before(pass, &layer->feed_forward_norm, hidden);
    Matrix wide = block_matrix(pass, 1, hidden.rows, layer->up.outputs);
    Nonlinearity nonlinearity = pass->model->nonlinearity;
    apply_linear(pass, (Product){&layer->up, input, .output = wide, .nonlinearity = nonlinearity});
    if (layer->gate.outputs) {
        Matrix gate = block_matrix(pass, 2, hidden.rows, layer->gate.outputs);
        apply_linear(pass, (Product){&layer->gate, input, .output = gate});
        size_t size = wide.rows * padded(wide.columns);
        for (size_t index = 0; index < size; index++) {
            wide.values[index] *= gate.values[index];
        }
    }
    add_and_norm(pass, &layer->down, &layer->feed_forward_norm, wide, hidden);
}

static void keep_first_tokens(Pass *pass) {
    size_t row_bytes = padded(pass->hidden.columns) * sizeof(float);
    for (int input = 0; input < pass->batch.count; input++) {
        memmove(row_of(pass->hidden, input), row_of(pass->hidden, pass->starts[input]), row_bytes);
    }
    pass->hidden.rows = pass->batch.count;
}

static void before_attention(const Pass *pass, const Layer *layer, int first, int count) {
    Matrix input = norm_before(pass, &layer->attention_norm, rows_of(pass->hidden, first, count));
    apply_linear(pass, (Product){&layer->qkv, input, .output = rows_of(pass->qkv, first, count)});
}

static void after_attention(const Pass *pass, const Layer *layer, int first, int count) {
    Matrix hidden = rows_of(pass->hidden, first, count);
    Matrix attended = rows_of(pass->attended, first, count);
    add_and_norm(pass, &layer->attention_output, &layer->attention_norm, attended, hidden);
    feed_forward(pass, layer, hidden);
}

static void run_block_alone(const void *context, int block, int thread) {
    const BlockStep *step = context;
    Pass alone = *step->pass;
    alone.team = NULL;
    alone.scratch += thread;
    int first = block * step->block_rows;
    step->function(&alone, step->layer, first,
                   smaller(step->block_rows, alone.hidden.rows - first));
}

// Threads share out the blocks if there are enough rows, and otherwise each layer's outputs.
static void for_each_block(const Pass *pass, const Layer *layer, BlockFunction function) {
    int rows = pass->hidden.rows;
    int threads = team_size(pass->team);
    if (rows < MIN_ROWS_A_THREAD * threads && rows <= ROW_BLOCK) {
        function(pass, layer, 0, rows);
        return;
    }
    // The blocks are of equal size, because each reads all the weights, however few its rows.
    int blocks_per_thread = divide_up(rows, ROW_BLOCK * threads);
    int block_rows = divide_up(rows, blocks_per_thread * threads);
    BlockStep step = {pass, layer, function, block_rows};
    team_for_each(pass->team, divide_up(rows, block_rows), run_block_alone, &step);
}

void apply_layer(Pass *pass, const Layer *layer, bool first_only) {
    for_each_block(pass, layer, before_attention);
    apply_attention(pass, layer, first_only);
    if (first_only) {
        keep_first_tokens(pass);
    }
    for_each_block(pass, layer, after_attention);
}
