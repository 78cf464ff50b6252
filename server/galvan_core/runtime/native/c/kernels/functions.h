// The exponential and the nonlinearities. Their polynomials are minimax fits.
//
// Each has a rough form, for results that are about to be quantised.
#pragma once

#include "../kernels.h"

static const float LOG2_E = 1.44269504f;

INLINE Floats polynomial(Floats x, const float *coefficients, int count) {
    Floats result = splat(coefficients[0]);
    for (int index = 1; index < count; index++) {
        result = multiply_add(result, x, splat(coefficients[index]));
    }
    return result;
}

// Return 2 to the power x, for x up to 100. The relative error is 2e-7, or 1e-4 if it is rough.
INLINE Floats power_of_two(Floats x, bool rough) {
    static const float fine_fit[] = {0.00132647387f, 0.00967151667f, 0.0555073375f,
                                     0.24022242f,    0.693146978f,   1};
    static const float rough_fit[] = {0.0550090215f, 0.242211312f, 0.693282956f, 1};
    // Smaller results would soon become subnormal, which some CPUs are very slow at.
    x = maximum(splat(-80), x);
    Floats rounded = x + ROUNDER;
    Floats fraction = x - (rounded - ROUNDER);
    Floats result = rough ? polynomial(fraction, rough_fit, 4) : polynomial(fraction, fine_fit, 6);
    // The integer part is added to the result's exponent.
    return (Floats)((Bits)result + ((Bits)rounded << 23));
}

INLINE Floats sigmoid(Floats x, bool rough) {
    return 1 / (1 + power_of_two(minimum(splat(80), x * -LOG2_E), rough));
}

// GELU is max(x, 0) - |x| * tail(|x|), where the tail is that of the normal distribution. The
// polynomial gives the tail's logarithm, and falls without end. The error is 6e-7, or 1e-4.
INLINE Floats gelu(Floats x, bool rough) {
    static const float fine_fit[] = {-0.000491614917f, 0.00722390489f, -0.0522095015f,
                                     -0.459531756f,    -1.15102275f,   -1};
    static const float rough_fit[] = {-0.0277937565f, -0.487738622f, -1.1412916f, -1};
    Floats size = absolute(x);
    Floats log_tail = rough ? polynomial(size, rough_fit, 4) : polynomial(size, fine_fit, 6);
    return multiply_add(-size, power_of_two(log_tail, rough), maximum(splat(0), x));
}

INLINE Floats activate(Floats x, Nonlinearity nonlinearity, bool rough) {
    switch (nonlinearity) {
    case GELU:
        return gelu(x, rough);
    case GELU_TANH:
        // (1 + tanh(y)) / 2 is sigmoid(2 * y).
        return x *
               sigmoid(x * multiply_add(x * x, splat(0.0713548163f), splat(1.59576912f)), rough);
    case RELU:
        return maximum(splat(0), x);
    case SILU:
        return x * sigmoid(x, rough);
    case TANH:
        return 2 * sigmoid(2 * x, rough) - 1;
    case SIGMOID:
        return sigmoid(x, rough);
    case IDENTITY:
        break;
    }
    return x;
}
