/* How the threads of one block share the work on one image.
 *
 * Every thread of the block calls each operation with the same arguments, so a barrier may stand
 * in any branch that depends only on those. An operation needs no barrier after its last writes,
 * because its caller has one.
 */
#pragma once
#include "pixel.h"

#define BLOCK_WIDE __device__ __forceinline__ static

/* A loop to `count` that the block's threads share. Each runs too few iterations to unroll. */
#define EACH(i, count) _Pragma("unroll 1") for (int i = threadIdx.x; i < (count); i += blockDim.x)

/* The parts of a block's memory that the operations may use. job.py describes them. */
struct BlockWorkspace {
    u8 *temp, *saved;
    int *tables;
    float *sum;
};

/* Defines the function that executes a uint8 instruction with the arguments `a`. */
#define INSTRUCTION(name)                                                                          \
    BLOCK_WIDE void name(u8 *out, ChwImage in, const double *a, BlockWorkspace w)
