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

void apply_norm(const Pass *pass, const Norm *norm, Matrix rows) {
    if (norm->weight) {
        pass->kernels->normalize(norm, rows, rows);
    }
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

// Add a half's last projection to `hidden`, through its output norm if it has one.
static void add_projection(const Pass *pass, const Linear *linear, const Norm *output_norm,
                           Matrix input, Matrix hidden) {
    if (!output_norm->weight) {
        apply_linear(pass, (Product){linear, input, .output = hidden, .accumulate = true});
        return;
    }
    Matrix update = block_matrix(pass, 0, hidden.rows, hidden.columns);
    apply_linear(pass, (Product){linear, input, .output = update});
    apply_norm(pass, output_norm, update);
    add_matrix(update, hidden);
}

// End one half of the layer. A post-norm model normalises the residual sum.
static void norm_after(const Pass *pass, const Norm *norm, Matrix hidden) {
    if (!pass->model->pre_norm) {
        apply_norm(pass, norm, hidden);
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
    add_projection(pass, &layer->down, &layer->feed_forward_output_norm, wide, hidden);
    norm_after(pass, &layer->feed_forward_norm, hidden);
}

static void keep_pooled_tokens(Pass *pass) {
    size_t row_bytes = padded(pass->hidden.columns) * sizeof(float);
    for (int input = 0; input < pass->batch.count; input++) {
        int row = pass->starts[input] + pooled_token(pass, input, pass->model->pooling[0]);
        memmove(row_of(pass->hidden, input), row_of(pass->hidden, row), row_bytes);
    }
    pass->hidden.rows = pass->batch.count;
}

static void before_attention(const Pass *pass, const Layer *layer, int first, int count) {
    Matrix input = norm_before(pass, &layer->attention_norm, rows_of(pass->hidden, first, count));
    apply_linear(pass, (Product){&layer->qkv, input, .output = rows_of(pass->qkv, first, count)});
    prepare_queries_and_keys(pass, layer, first, count);
}

static void after_attention(const Pass *pass, const Layer *layer, int first, int count) {
    Matrix hidden = rows_of(pass->hidden, first, count);
    Matrix attended = rows_of(pass->attended, first, count);
    add_projection(pass, &layer->attention_output, &layer->attention_output_norm, attended, hidden);
    norm_after(pass, &layer->attention_norm, hidden);
    feed_forward(pass, layer, hidden);
}

static void run_block_alone(const void *context, int block, int thread) {
    const BlockStep *step = context;
    Pass alone = working_alone(step->pass, thread);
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

void apply_layer(Pass *pass, const Layer *layer, bool pooled_only) {
    for_each_block(pass, layer, before_attention);
    apply_attention(pass, layer, pooled_only);
    if (pooled_only) {
        keep_pooled_tokens(pass);
    }
    for_each_block(pass, layer, after_attention);
}
