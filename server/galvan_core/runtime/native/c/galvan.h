// The library's whole interface. Python reads this file as it is, without its # lines.
//
// The caller owns all memory, and has checked that the sizes in a model agree with each other.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Weights are packed in strips of this many outputs, and rows of activations are padded to it.
enum { STRIP = 16 };

typedef enum { IDENTITY, GELU, GELU_TANH, RELU, SILU, TANH, SIGMOID } Nonlinearity;

typedef enum { CLS, MAX, MEAN, MEAN_SQRT_LEN_TOKENS, WEIGHTEDMEAN, LASTTOKEN } PoolingMode;

// Every array of a linear layer or a norm is padded with zeros to a whole number of strips.
typedef struct {
    int inputs;
    int outputs; // This is 0 for a layer that the model does not have.
    // In float32 this is [strips][inputs][STRIP]. In int8 it is [strips][inputs / 4][STRIP][4].
    const void *weights;
    const float *bias;
    // These three are NULL in float32.
    const float *input_gains;   // Each input is multiplied by its gain before it is quantised.
    const float *weight_scales; // An output's real weights are its int8 weights times its scale.
    const float *weight_sums;   // This is the sum of an output's real weights.
} Linear;

typedef struct {
    const float *weight; // This is NULL for a norm that the model does not have.
    const float *bias;
    float epsilon;
    bool is_rms; // An RMS norm does not subtract the mean.
} Norm;

typedef struct {
    int rows;
    const float *values; // This is [rows][embedding_width], or NULL.
} Table;

typedef struct {
    Norm attention_norm;
    Linear qkv;      // This gives a token's queries, keys and values, end to end.
    Norm query_norm; // These two are applied to each head.
    Norm key_norm;
    Linear attention_output;
    Norm attention_output_norm; // An output norm is applied before the residual is added.
    Norm feed_forward_norm;
    Linear up;
    Linear gate;
    Linear down;
    Norm feed_forward_output_norm;
    const float *rope_cos; // These are [max_length][head_width / 2], or NULL.
    const float *rope_sin;
    int window; // A query attends to the keys within this distance.
    // In disentangled attention, each head has one of each. They are float32, with an output for
    // each bucket.
    const Linear *position_keys;
    const Linear *position_queries;
} Layer;

// A step with no linear layer scales its input to unit length.
typedef struct {
    Linear linear;
    Nonlinearity nonlinearity;
    Norm norm;
    bool residual;
    Linear residual_projection;
} HeadStep;

typedef struct {
    int width;
    int attention_heads;
    int key_value_heads; // Neighbouring attention heads share each of these.
    int head_width;
    float attention_scale;
    bool causal;
    int max_length;
    bool pre_norm;
    Nonlinearity nonlinearity;

    int embedding_width;
    Table words;
    Table token_types;
    Table positions;
    int positions_after; // This is RoBERTa's padding id, or -1.
    Norm embedding_norm;
    Linear embedding_projection;

    // This is NULL, or [attention_heads][2 * max_length + 1] and then two strips of padding.
    const float *relative_bias;
    // This is NULL, or disentangled attention's bucket for each of those distances, in falling
    // order.
    const int32_t *position_buckets;
    int bucket_count;
    int layer_count;
    const Layer *layers;
    HeadStep convolution; // Its inputs are the embeddings of a token and its neighbours.
    Norm final_norm;

    int pooling_count; // With no pooling, the head is applied to every token.
    const PoolingMode *pooling;
    int trailing_padding; // LASTTOKEN passes over tokens with this id, which may be -1.
    bool max_over_tokens; // An input's output is the maximum of its tokens' outputs.
    int head_count;
    const HeadStep *head;
    int output_width;
} Model;

typedef struct {
    int32_t length;
    int32_t second_segment;    // This many of the last tokens have token type 1.
    int32_t unpooled_prefix;   // Pooling leaves out this many of the first tokens.
    int32_t unattended_suffix; // This many of the last tokens are queries, but not keys.
} Input;

typedef struct {
    int count;
    const Input *inputs;
    const int32_t *ids; // The inputs' tokens lie end to end.
} Batch;

typedef struct Kernels Kernels;
typedef struct Team Team;

// Return the kernels that this CPU can run, fastest first, and then NULL.
const Kernels *galvan_kernels(int index);
const char *galvan_kernels_name(const Kernels *kernels);
// Return how many bits an int8 weight may use without overflowing these kernels' sums.
int galvan_kernels_weight_bits(const Kernels *kernels);

// A team is a calling thread and `threads - 1` helpers, which sleep between runs.
Team *galvan_team_start(int threads);
void galvan_team_stop(Team *team);

enum { TASK_OUTPUT = -1 };

typedef struct {
    const Kernels *kernels;
    const Model *model;
    Batch batch;
    int layer;  // This is the number of layers to run, or TASK_OUTPUT for all and then the head.
    Team *team; // With NULL, or a team that is busy, the calling thread works alone.
    float *output;
    void *workspace; // This is aligned to 64 bytes.
    size_t workspace_bytes;
} Run;

typedef enum { DONE, NEEDS_WORKSPACE, BAD_LENGTH, BAD_TOKEN_ID, BAD_TOKEN_TYPE } Status;

// Compute a batch. With NEEDS_WORKSPACE, `workspace_bytes` has been set to what it needs.
Status galvan_run(Run *run);

// A static model. Token `id` has the vector `weights[id] * values[rows[id]]`.
typedef struct {
    int width;
    bool is_int8; // Otherwise the values are floats.
    const void *values;
    const int32_t *rows;
    const float *weights;
} StaticTable;

typedef struct {
    const StaticTable *table;
    const int32_t *ids; // The caller has checked that the table has all of these.
    int count;
    const int64_t *starts; // Input `n` has the ids from `starts[n]` up to `ends[n]`.
    const int64_t *ends;
    bool normalize;
    float *output; // This is [count][width].
} Lookup;

// Write the mean of each input's token vectors. An input with no tokens gets zeros.
void galvan_look_up(const Lookup *lookup, Team *team);
