// Whole passes through random models: against the plain kernels, and alone against in a batch.
#include "pass.h"
#include "support.h"

enum { WORDS = 20, MAX_LENGTH = 110 };

static Table random_table(int rows, int width) {
    float *values = allocate((size_t)rows * width, sizeof(float));
    for (int index = 0; index < rows * width; index++) {
        values[index] = random_float();
    }
    return (Table){rows, values};
}

static Norm norm_or_none(int width) {
    return random_below(2) ? random_norm(width) : (Norm){0};
}

static const Linear *random_position_vectors(const Model *model) {
    Linear *linears = allocate(model->attention_heads, sizeof(Linear));
    for (int head = 0; head < model->attention_heads; head++) {
        linears[head] = random_linear(model->head_width, model->bucket_count, 0);
    }
    return linears;
}

// The buckets fall by one at each distance, over some stretch of the distances.
static void add_random_buckets(Model *model) {
    model->bucket_count = awkward_size(150);
    int start = MAX_LENGTH + random_below(model->bucket_count);
    int32_t *buckets = allocate(2 * MAX_LENGTH + 1, sizeof(int32_t));
    for (int index = 0; index <= 2 * MAX_LENGTH; index++) {
        buckets[index] = larger(0, smaller(start - index, model->bucket_count - 1));
    }
    model->position_buckets = buckets;
}

static Layer random_layer(const Model *model, int bits) {
    int width = model->width;
    int wide = awkward_size(100);
    Layer layer = {.window = random_below(2) ? MAX_LENGTH : awkward_size(20)};
    layer.attention_norm = random_norm(width);
    layer.qkv = random_linear(width, query_width(model) + 2 * key_width(model), bits);
    layer.query_norm = norm_or_none(model->head_width);
    layer.key_norm = norm_or_none(model->head_width);
    layer.attention_output = random_linear(query_width(model), width, bits);
    layer.attention_output_norm = norm_or_none(width);
    layer.feed_forward_norm = random_norm(width);
    layer.up = random_linear(width, wide, bits);
    layer.gate = random_below(2) ? random_linear(width, wide, bits) : (Linear){0};
    layer.down = random_linear(wide, width, bits);
    layer.feed_forward_output_norm = norm_or_none(width);
    if (random_below(2)) {
        layer.rope_cos = random_table(MAX_LENGTH, model->head_width / 2).values;
        layer.rope_sin = random_table(MAX_LENGTH, model->head_width / 2).values;
    }
    if (model->position_buckets) {
        layer.position_keys = random_position_vectors(model);
        layer.position_queries = random_position_vectors(model);
    }
    return layer;
}

static void add_random_head(Model *model) {
    model->pooling_count = random_below(3);
    PoolingMode *modes = allocate(model->pooling_count, sizeof(PoolingMode));
    for (int index = 0; index < model->pooling_count; index++) {
        modes[index] = random_below(2) ? CLS : random_below(LASTTOKEN + 1);
    }
    int width = model->width * larger(1, model->pooling_count);
    model->head_count = random_below(3);
    HeadStep *steps = allocate(model->head_count, sizeof(HeadStep));
    for (int index = 0; index < model->head_count; index++) {
        HeadStep step = {.nonlinearity = random_below(SIGMOID + 1)};
        if (random_below(4)) {
            int outputs = random_below(2) ? width : 3 + awkward_size(200);
            step.linear = random_linear(width, outputs, 0);
            step.norm = norm_or_none(outputs);
            step.residual = random_below(2);
            step.residual_projection =
                outputs == width ? (Linear){0} : random_linear(width, outputs, 0);
            width = outputs;
        }
        steps[index] = step;
    }
    model->pooling = modes;
    model->trailing_padding = random_below(3) - 1;
    model->head = steps;
    model->output_width = awkward_size(width);
}

static Model random_model(int bits) {
    Model model = {.max_length = MAX_LENGTH, .key_value_heads = 1 + random_below(2)};
    model.attention_heads = model.key_value_heads * (1 + random_below(2));
    model.head_width = random_below(2) ? PAIR_GROUP : 7 + awkward_size(20);
    model.width = random_below(2) ? key_width(&model) : 7 + awkward_size(60);
    model.attention_scale = 1 / sqrtf(model.head_width);
    model.causal = random_below(2);
    model.pre_norm = random_below(2);
    model.nonlinearity = random_below(SIGMOID + 1);
    model.embedding_width = random_below(2) ? model.width : 7 + awkward_size(40);
    model.positions_after = random_below(3) - 1;
    model.words = random_table(WORDS, model.embedding_width);
    model.token_types = random_table(2, model.embedding_width);
    model.positions = random_table(model.positions_after + 1 + MAX_LENGTH, model.embedding_width);
    model.embedding_norm = norm_or_none(model.embedding_width);
    if (model.embedding_width != model.width) {
        model.embedding_projection = random_linear(model.embedding_width, model.width, 0);
    }
    if (random_below(2)) {
        int size = model.attention_heads * (2 * MAX_LENGTH + 1) + 2 * STRIP;
        model.relative_bias = random_table(1, size).values;
    } else if (random_below(2)) {
        add_random_buckets(&model);
    }
    if (random_below(4) == 0) {
        int tokens = 1 + 2 * random_below(3);
        Linear linear = random_linear(tokens * model.width, model.width, 0);
        model.convolution = (HeadStep){linear, TANH, random_norm(model.width)};
    }
    model.layer_count = 2;
    Layer *layers = allocate(2, sizeof(Layer));
    layers[0] = random_layer(&model, bits);
    layers[1] = random_layer(&model, bits);
    model.layers = layers;
    model.final_norm = model.pre_norm ? random_norm(model.width) : (Norm){0};
    add_random_head(&model);
    return model;
}

static Batch random_batch(void) {
    bool has_many = random_below(8) == 0; // The head then needs more than one block.
    int count = has_many ? 100 : 1 + random_below(3);
    Input *inputs = allocate(count, sizeof(Input));
    int tokens = 0;
    for (int index = 0; index < count; index++) {
        int length = awkward_size(has_many ? 2 : MAX_LENGTH);
        inputs[index] = (Input){length, random_below(length), 0, random_below(2) * (length > 1)};
        tokens += length;
    }
    if (random_below(4) == 0) {
        for (int index = 0; index < count; index++) {
            inputs[index].unpooled_prefix = 1;
        }
    }
    int32_t *ids = allocate(tokens, sizeof(int32_t));
    for (int index = 0; index < tokens; index++) {
        ids[index] = random_below(WORDS);
    }
    return (Batch){count, inputs, ids};
}

static int output_size(const Run *run) {
    int tokens = 0;
    for (int index = 0; index < run->batch.count; index++) {
        tokens += run->batch.inputs[index].length;
    }
    if (run->layer != TASK_OUTPUT) {
        return tokens * run->model->width;
    }
    return (run->model->pooling_count ? run->batch.count : tokens) * run->model->output_width;
}

static const float *compute(Run run) {
    run.output = allocate(output_size(&run), sizeof(float));
    expect(galvan_run(&run) == NEEDS_WORKSPACE, "a request for a workspace");
    run.workspace = allocate(run.workspace_bytes, 1);
    expect(galvan_run(&run) == DONE, "a finished run");
    return run.output;
}

void test_model(const Kernels *kernels) {
    bool is_int8 = random_below(2);
    Model model = random_model(is_int8 ? kernels->weight_bits : 0);
    Run run = {kernels, &model, random_batch(), .layer = TASK_OUTPUT};
    run.layer = random_below(3) ? TASK_OUTPUT : random_below(model.layer_count + 1);
    int size = output_size(&run);
    const float *actual = compute(run);

    Run plain = run;
    plain.kernels = &reference_kernels;
    const float *expected = compute(plain);
    double error = 0;
    double length = 0;
    for (int index = 0; index < size; index++) {
        error += pow(actual[index] - expected[index], 2);
        length += pow(expected[index], 2) + 1;
    }
    // In int8, the least difference can round a value the other way.
    expect_close(sqrt(error / length), 0, is_int8 ? 0.03f : 2e-5f);

    Run threaded = run;
    threaded.team = galvan_team_start(2 + random_below(3));
    expect(!memcmp(compute(threaded), actual, size * sizeof(float)), "the same bits from a team");

    Run alone = threaded;
    alone.batch.count = 1;
    size_t first_bytes = output_size(&alone) * sizeof(float);
    expect(!memcmp(compute(alone), actual, first_bytes), "the same bits for an input alone");
    galvan_team_stop(threaded.team);
}
