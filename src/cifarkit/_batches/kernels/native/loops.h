/* What the plain C operations and their AVX2 versions share. */
#pragma once
#include "workspace.h"

/* Defines what a uint8 instruction does with its arguments `a`. Not all need `a` or `w`. */
#define INSTRUCTION(name)                                                                          \
    static void name(u8 *restrict out, ChwImage in, const double *a UNUSED, CpuWorkspace *w UNUSED)

/* Where one output image is written. */
typedef struct {
    char *out;
    const OutputFormat *format;
    const u8 *next; /* the next source image, to prefetch, or NULL */
    int streams;    /* whether to write with non-temporal stores */
} Destination;

/* Calls the AVX2 version of a loop, which is in avx2/ and has the suffix _32. It gives exactly the
 * results of the plain loop. It returns either how many elements it has done, and the plain loop
 * does the rest, or whether it has done the work at all. Without AVX2, this is 0. */
#if USES_AVX2
#define FAST(name, ...) name##_32(__VA_ARGS__)
#else
#define FAST(name, ...) 0
#endif
