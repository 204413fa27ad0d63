/* Defines a job: the work of one call from Python. module.c checks the buffers and builds the job.
 * A CPU target (portable.c or avx2.c) checks the numbers in them, and does the work. */
#pragma once
#include <float.h>
#include <stddef.h>
#include <stdint.h>

#include "pixel.h"

#if FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16
#error "This processor keeps extra digits, so the NumPy kernel has to make the batches."
#endif

#ifdef __x86_64__
#define CAN_BUILD_AVX2
#endif

/* ---- A draw program, as _batches/transforms/program.py describes it ---- */

typedef struct {
    int32_t op, to, a, b, c;
} Statement;

typedef union {
    double number;
    u64 word;
} Register;

typedef struct {
    const Statement *statements;
    const Register *registers;
    const int32_t *emissions; /* WIDTH registers for each */
    const double *table;
    int start, statement_count, register_count, max_instructions;
    ptrdiff_t table_length;
} Program;

enum { MT19937_WORDS = 624 };

/* The memory layout of the MT19937 engine in a torch generator. */
typedef struct {
    u32 seed[2];
    int32_t left;
    u8 is_seeded;
    u32 next, words[MT19937_WORDS];
} TorchEngine;

/* Reads the numbers that torch's RNG would give next, without advancing torch's own state. */
typedef struct {
    const u32 *words;
    u32 next;
    long used; /* how many 32-bit words have been read */
    double (*apply)(void *functions, ptrdiff_t k, double x); /* It returns NaN if it fails. */
    void *functions;
    long drawn_samples, used_by_samples; /* the samples that `draw` has finished, and their words */
} Mt19937;

/* ---- Pixels ---- */

/* The format letters of the buffer protocol. bfloat16 has none, and is passed as uint16. */
typedef enum { U8 = 'B', BF16 = 'H', F16 = 'e', F32 = 'f', F64 = 'd' } Dtype;

/* Converts a uint8 x to the float32 (x * scale[0] * scale[1] - mean) / std. Division is slow, so a
 * target with FMA multiplies by 1 / std instead, which is `inverse` + `inverse_rest`. */
typedef struct {
    float scale[2], mean[3], std[3], inverse[3], inverse_rest[3];
} Formula;

typedef struct {
    const char *table; /* [3][256]: the output for each channel and each uint8 */
    int has_formula;   /* whether the formula gives exactly the table, with and without FMA */
    Formula formula;
    Dtype type;
    int size; /* bytes for each value */
    int height, width, channels_last;
} OutputFormat;

/* The settings that a kernel is created with. */
typedef struct {
    Program program;
    OutputFormat format, floats; /* `floats` is `format` with the dtype float32. */
    const float *quantiles;      /* [QUANTILES], or NULL */
} KernelConfig;

typedef struct {
    const u8 *start;
    ptrdiff_t count;
    int height, width;
    ptrdiff_t image_stride, channel_step, line_stride, pixel_step; /* in bytes */
} SourceImages;

typedef struct {
    char *start;
    ptrdiff_t count; /* number of images */
} OutputArray;

/* The memory of a PIL image with three bands. Each row has four bytes for each pixel. */
typedef struct {
    u8 *const *rows; /* or NULL, if there is no such image */
    int height, width;
} PillowImage;

/* A sample is one source image with its instructions. Those are either given, or drawn by running
 * the program on the sample's inputs. */
typedef struct {
    const KernelConfig *config;
    ptrdiff_t sample_count;
    Instruction *instructions; /* [sample_count][max_instructions], or NULL */
    ptrdiff_t max_instructions;
    u64 seed, epoch;
    const u64 *inputs; /* [sample_count][input_count], from INPUT_PLACE on */
    ptrdiff_t input_count;
    Mt19937 *rng; /* or NULL */

    SourceImages sources;
    const int64_t *indices; /* of each sample's source image */
    int paired;             /* whether an output mixes two samples: a partner, then its own */
    int streams;            /* whether to write the outputs with non-temporal stores */
    const OutputArray *outputs;
    ptrdiff_t output_count;
    PillowImage pillow_source, pillow_output; /* if the source or output is a PIL image */
    PillowImage blend_base;
    float blend_factor;
    int has_float_source; /* whether the one source image is float32 */
    int keeps_floats;     /* whether that is copied to the output, or else converted to uint8 */
} Job;

typedef enum { DONE, FELL_BACK, OUT_OF_RANGE, OUT_OF_MEMORY } JobStatus;

typedef struct CpuWorkspace CpuWorkspace;

/* The kernel's entry points, compiled for one instruction set. */
typedef struct {
    const char *name;
    JobStatus (*draw)(const Job *, CpuWorkspace *);   /* fills the job's instructions */
    JobStatus (*render)(const Job *, CpuWorkspace *); /* fills its outputs */
    JobStatus (*blend)(const Job *, CpuWorkspace *);  /* blends PIL images of one size */
} CpuTarget;

extern const CpuTarget portable_target, avx2_target;

CpuWorkspace *new_workspace(void);
void free_workspace(CpuWorkspace *w);
