// Checks a batch, and runs it through a model.
#include "pass.h"

// This keeps every row number, times any small factor, within an int.
enum { MAX_BATCH_TOKENS = 1 << 22 };

static bool every_query_has_a_key(const Model *model, Input input) {
    for (int index = 0; index < model->layer_count; index++) {
        if (input.unattended_suffix > model->layers[index].window) {
            return false;
        }
    }
    return input.unattended_suffix >= 0 && input.unattended_suffix < input.length;
}

static Status check_batch(const Model *model, Batch batch) {
    int tokens = 0;
    for (int index = 0; index < batch.count; index++) {
        Input input = batch.inputs[index];
        bool fits = input.length <= model->max_length && input.length <= MAX_BATCH_TOKENS - tokens;
        if (input.length < 1 || !fits || input.unpooled_prefix < 0) {
            return BAD_LENGTH;
        }
        if (!every_query_has_a_key(model, input)) {
            return BAD_LENGTH;
        }
        bool lacks_type_1 = model->token_types.values && model->token_types.rows < 2;
        if (input.second_segment < 0 || (input.second_segment > 0 && lacks_type_1)) {
            return BAD_TOKEN_TYPE;
        }
        tokens += input.length;
    }
    for (int row = 0; row < tokens; row++) {
        if (batch.ids[row] < 0 || batch.ids[row] >= model->words.rows) {
            return BAD_TOKEN_ID;
        }
    }
    return tokens > 0 ? DONE : BAD_LENGTH;
}

// If only one token of each input is pooled, the last layer needs the others only as keys and
// values.
static bool pools_one_token(const Model *model, Batch batch) {
    for (int index = 0; index < batch.count; index++) {
        if (batch.inputs[index].unpooled_prefix >= batch.inputs[index].length) {
            return false;
        }
    }
    if (model->pooling_count != 1 || model->layer_count == 0 || model->convolution.linear.outputs) {
        return false;
    }
    return model->pooling[0] == CLS || model->pooling[0] == LASTTOKEN;
}

static void number_rows(Pass *pass) {
    int row = 0;
    for (int index = 0; index < pass->batch.count; index++) {
        pass->starts[index] = row;
        for (int token = 0; token < pass->batch.inputs[index].length; token++) {
            pass->positions[row++] = token;
        }
    }
    pass->starts[pass->batch.count] = row;
}

static void forward(Pass *pass, int layer, float *output) {
    const Model *model = pass->model;
    bool is_task = layer == TASK_OUTPUT;
    int layer_count = is_task ? model->layer_count : smaller(layer, model->layer_count);
    bool pooled_only = is_task && pools_one_token(model, pass->batch);

    number_rows(pass);
    embed(pass);
    for (int index = 0; index < layer_count; index++) {
        bool has_convolution = index == 0 && model->convolution.linear.outputs;
        if (has_convolution) {
            convolve(pass);
        }
        apply_layer(pass, &model->layers[index], pooled_only && index == layer_count - 1);
        if (has_convolution) {
            add_convolution(pass);
        }
    }
    if (layer_count == model->layer_count) {
        apply_norm(pass, &model->final_norm, pass->hidden);
    }
    if (is_task) {
        apply_head(pass, pooled_only, output);
    } else {
        copy_out(pass->hidden, model->width, output);
    }
}

Status galvan_run(Run *run) {
    Status status = check_batch(run->model, run->batch);
    if (status != DONE) {
        return status;
    }
    Pass pass = {run->kernels, run->model, run->batch, .team = run->team};
    size_t bytes = lay_out_workspace(&pass, NULL);
    if (bytes > run->workspace_bytes) {
        run->workspace_bytes = bytes;
        return NEEDS_WORKSPACE;
    }
    lay_out_workspace(&pass, run->workspace);
    pass.team = team_acquire(run->team);
    forward(&pass, run->layer, run->output);
    team_release(pass.team);
    return DONE;
}
