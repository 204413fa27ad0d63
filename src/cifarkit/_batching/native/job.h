/* What module.c hands to a kernel. It has checked the buffers; the kernel checks their numbers. */
#pragma once
#include <float.h>
#include <stddef.h>
#include <stdint.h>

#include "instructions.h"

#if FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16
#error "This processor keeps extra digits, so the NumPy kernel has to make the batches."
#endif

#if defined(__x86_64__) && defined(__GNUC__)
#define CAN_BUILD_AVX2
#endif

/* The letters of the buffer protocol. bfloat16 has none, and travels as uint16. */
typedef enum { U8 = 'B', BF16 = 'H', F16 = 'e', F32 = 'f', F64 = 'd' } Type;

typedef struct {
    const char *table;     /* [3][256]: each byte's value in each channel, in the output's type */
    float mean[3], std[3]; /* the numbers that the table was made from */
    Type type;
    int size; /* of one value */
    int height, width, channels_last;
} Style;

typedef struct {
    const double *lines;
    ptrdiff_t width, line_step, column_step; /* The steps count numbers, and not bytes. */
} Slot;

typedef struct {
    char *start;
    ptrdiff_t count; /* of images */
} Output;

typedef struct {
    const unsigned char *images; /* [image_count][3][height][width] */
    ptrdiff_t image_count;
    int height, width;
    const int64_t *rows; /* the source image of each line */
    ptrdiff_t line_count;
    int paired; /* whether an output has two lines: its partner's, then its own */
    Slot slots[MAX_SLOTS];
    int slot_count;
    const float *quantiles; /* [QUANTILES], or NULL */
    const Output *outputs;
    ptrdiff_t output_count;
    Style style;
} Job;

typedef enum { DONE, OUT_OF_RANGE, OUT_OF_MEMORY } Status;

Status run_portable(const Job *job);
Status run_avx2(const Job *job);
