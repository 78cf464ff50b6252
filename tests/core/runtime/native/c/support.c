#include "support.h"

enum { MAX_BUFFERS = 1000 };

static void *buffers[MAX_BUFFERS];
static int buffer_count;
static uint64_t random_state;
static char case_name[100];

void begin_case(const Kernels *kernels, const char *test, unsigned seed) {
    while (buffer_count > 0) {
        free(buffers[--buffer_count]);
    }
    random_state = seed;
    snprintf(case_name, sizeof case_name, "%s, %s, seed %u", kernels->name, test, seed);
}

void expect(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "%s: expected %s\n", case_name, what);
        exit(1);
    }
}

void expect_close(float actual, float expected, float tolerance) {
    if (!(fabsf(actual - expected) <= tolerance)) {
        fprintf(stderr, "%s: %.9g is not within %g of %.9g\n", case_name, actual, tolerance,
                expected);
        exit(1);
    }
}

// The tolerance is relative for values above 1. Padding need only be finite.
void expect_matrices_close(Matrix actual, Matrix expected, float tolerance) {
    for (int row = 0; row < actual.rows; row++) {
        for (int column = 0; column < (int)padded(actual.columns); column++) {
            float value = row_of(actual, row)[column];
            float wanted = column < actual.columns ? row_of(expected, row)[column] : value;
            expect_close(value, wanted, tolerance * fmaxf(1, fabsf(wanted)));
        }
    }
}

// The buffer is filled with bytes that are not a number as floats, to show up any that is read
// before it is written.
void *allocate(size_t count, size_t size) {
    void *buffer = NULL;
    expect(buffer_count < MAX_BUFFERS && !posix_memalign(&buffer, 64, count * size), "memory");
    buffers[buffer_count++] = buffer;
    return memset(buffer, 0xff, count * size);
}

int random_below(int limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    uint32_t mixed = (uint32_t)(random_state >> 32) ^ (uint32_t)(random_state >> 48);
    return (int)(mixed % (uint32_t)limit);
}

float random_float(void) {
    return random_below(20001) / 10000.0f - 1;
}

int awkward_size(int limit) {
    static const int edges[] = {1, 4, 6, 12, 16, 32, 48, 64, 96, 128};
    switch (random_below(4)) {
    case 0:
        return 1 + random_below(limit);
    case 1:
        return random_below(2) ? 1 : limit;
    default: {
        int edge = edges[random_below(10)];
        return smaller(limit, larger(1, edge + random_below(3) - 1));
    }
    }
}

float *random_vector(int count, float size) {
    float *vector = allocate(padded(count), sizeof(float));
    for (int index = 0; index < (int)padded(count); index++) {
        vector[index] = index < count ? random_float() * size : 0;
    }
    return vector;
}

// The padding is random too, since kernels may not rely on its value.
Matrix random_matrix(int rows, int columns, float size) {
    return (Matrix){random_vector(rows * (int)padded(columns), size), rows, columns};
}

Matrix copy_of(Matrix matrix) {
    size_t count = matrix.rows * padded(matrix.columns);
    float *values = memcpy(allocate(count, sizeof(float)), matrix.values, count * sizeof(float));
    return (Matrix){values, matrix.rows, matrix.columns};
}

Norm random_norm(int width) {
    float *weight = random_vector(width, 0.3f);
    for (int index = 0; index < width; index++) {
        weight[index] += 1;
    }
    return (Norm){weight, random_vector(width, 0.3f), 1e-3f, .is_rms = random_below(2)};
}

static void fill_float32(Linear *linear) {
    int inputs = linear->inputs;
    float *weights = allocate(padded(linear->outputs) * inputs, sizeof(float));
    for (int output = 0; output < (int)padded(linear->outputs); output++) {
        for (int input = 0; input < inputs; input++) {
            float weight = output < linear->outputs ? 2 * random_float() / sqrtf(inputs) : 0;
            weights[(output / STRIP * inputs + input) * STRIP + output % STRIP] = weight;
        }
    }
    linear->weights = weights;
}

static void fill_int8(Linear *linear, int weight_bits) {
    int cells = divide_up(linear->inputs, 4);
    int limit = (1 << (weight_bits - 1)) - 1;
    int8_t *weights = allocate(padded(linear->outputs) * cells, 4);
    float *scales = random_vector(linear->outputs, 2.0f / limit / sqrtf(linear->inputs));
    float *sums = random_vector(linear->outputs, 0);
    for (int output = 0; output < (int)padded(linear->outputs); output++) {
        int sum = 0;
        for (int input = 0; input < 4 * cells; input++) {
            bool is_real = output < linear->outputs && input < linear->inputs;
            int weight = is_real ? random_below(2 * limit + 1) - limit : 0;
            int cell = (output / STRIP * cells + input / 4) * STRIP + output % STRIP;
            weights[4 * cell + input % 4] = (int8_t)weight;
            sum += weight;
        }
        sums[output] = sum * scales[output];
    }
    float *gains = random_vector(linear->inputs, 0);
    for (int input = 0; input < linear->inputs; input++) {
        gains[input] = 1;
    }
    linear->weights = weights;
    linear->input_gains = gains;
    linear->weight_scales = scales;
    linear->weight_sums = sums;
}

Linear random_linear(int inputs, int outputs, int weight_bits) {
    Linear linear = {inputs, outputs, .bias = random_vector(outputs, 0.3f)};
    if (weight_bits) {
        fill_int8(&linear, weight_bits);
    } else {
        fill_float32(&linear);
    }
    return linear;
}
