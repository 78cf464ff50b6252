// The vector kernels. An instruction set's file includes this after it has defined:
//
//   LANES                    the floats in a vector
//   TILE_ROWS, TILE_VECTORS  the size of the block of sums that fits in its registers
//   INTEGER_TILE_ROWS        the rows that fit when the sums are of words or bytes
//   INPUT_SHIFT              what is subtracted from a quantised input, which is 0 to 255
//   multiply_add, maximum, minimum, sum_of_lanes, maximum_of_lanes, store_low_bytes
//   dot_bytes, dot_words     add the products of each lane's four bytes, or two words, to its sum
#pragma once

#include "attention.h"
#include "linear.h"
#include "rows.h"

#define VECTOR_KERNELS                                                                             \
    .normalize = normalize, .quantize = quantize, .multiply = multiply, .attend = attend
