/* How the threads of one block share the work on one image.
 *
 * Every thread of the block calls each operation with the same arguments, so a barrier may stand
 * in any branch that depends only on those. An operation needs no barrier after its last writes,
 * because its caller has one.
 */
#pragma once

#define TOGETHER __device__ __forceinline__ static

/* Shares the numbers below `count` among the threads. Each gets too few to be worth unrolling. */
#define EACH(i, count) _Pragma("unroll 1") for (int i = threadIdx.x; i < (count); i += blockDim.x)
