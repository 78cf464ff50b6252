// Averages the rows of a static model's table.
#include <math.h>
#include <string.h>

#include "kernels.h"
#include "team.h"

enum { INPUTS_PER_TASK = 16, TOKENS_PER_STEP = 4 };

// Reading several rows at once hides the wait for memory, which is most of the time taken.
#define DEFINE_ADD_ROWS(name, type)                                                                \
    static void name(const StaticTable *table, const int32_t *ids, int count,                      \
                     float *restrict sum) {                                                        \
        const type *rows[TOKENS_PER_STEP];                                                         \
        float weights[TOKENS_PER_STEP];                                                            \
        for (int index = 0; index < TOKENS_PER_STEP; index++) {                                    \
            int32_t id = ids[smaller(index, count - 1)];                                           \
            rows[index] = (const type *)table->values + (size_t)table->rows[id] * table->width;    \
            weights[index] = index < count ? table->weights[id] : 0;                               \
        }                                                                                          \
        for (int column = 0; column < table->width; column++) {                                    \
            sum[column] += (weights[0] * rows[0][column] + weights[1] * rows[1][column]) +         \
                           (weights[2] * rows[2][column] + weights[3] * rows[3][column]);          \
        }                                                                                          \
    }

DEFINE_ADD_ROWS(add_float_rows, float)
DEFINE_ADD_ROWS(add_int8_rows, int8_t)

static float length_of(const float *vector, int width) {
    // Separate sums let the compiler use vector instructions.
    float squares[STRIP] = {0};
    int column = 0;
    for (; column + STRIP <= width; column += STRIP) {
        for (int lane = 0; lane < STRIP; lane++) {
            squares[lane] += vector[column + lane] * vector[column + lane];
        }
    }
    float total = 0;
    for (; column < width; column++) {
        total += vector[column] * vector[column];
    }
    for (int lane = 0; lane < STRIP; lane++) {
        total += squares[lane];
    }
    return sqrtf(total);
}

static void average(const Lookup *lookup, int input) {
    const StaticTable *table = lookup->table;
    const int32_t *ids = lookup->ids + lookup->starts[input];
    int count = lookup->ends[input] - lookup->starts[input];
    float *vector = lookup->output + (size_t)input * table->width;
    memset(vector, 0, table->width * sizeof(float));
    for (int token = 0; token < count; token += TOKENS_PER_STEP) {
        if (table->is_int8) {
            add_int8_rows(table, ids + token, count - token, vector);
        } else {
            add_float_rows(table, ids + token, count - token, vector);
        }
    }
    float divisor = lookup->normalize ? length_of(vector, table->width) : count;
    float scale = 1 / fmaxf(divisor, 1e-12f);
    for (int column = 0; column < table->width; column++) {
        vector[column] *= scale;
    }
}

static void average_some(const void *context, int task, int thread) {
    (void)thread;
    const Lookup *lookup = context;
    int end = smaller(lookup->count, (task + 1) * INPUTS_PER_TASK);
    for (int input = task * INPUTS_PER_TASK; input < end; input++) {
        average(lookup, input);
    }
}

void galvan_look_up(const Lookup *lookup, Team *team) {
    team = team_acquire(team);
    team_for_each(team, divide_up(lookup->count, INPUTS_PER_TASK), average_some, lookup);
    team_release(team);
}
