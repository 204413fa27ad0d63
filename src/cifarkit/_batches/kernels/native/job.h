/* What module.c hands to a target. It has checked the buffers; a target checks their numbers. */
#pragma once
#include <float.h>
#include <stddef.h>
#include <stdint.h>

#include "pixel.h"

#if FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16
#error "This processor keeps extra digits, so the NumPy kernel has to make the batches."
#endif

#if defined(__x86_64__) && defined(__GNUC__)
#define CAN_BUILD_AVX2
#endif

/* ---- A draw program, as _batches/transforms/program.py describes it ---- */

typedef struct {
    int32_t verb, to, a, b, c;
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
    int start, statement_count, register_count, longest;
    ptrdiff_t table_length;
} Program;

enum { TWISTER_WORDS = 624 };

/* torch's MT19937, as it lies inside a generator. _speedup/torch_generator.py finds it. */
typedef struct {
    u32 seed[2];
    int32_t left;
    u8 is_seeded;
    u32 next, words[TWISTER_WORDS];
} Engine;

/* What a program needs to follow torchvision. It reads ahead in the generator, and moves nothing.
 */
typedef struct {
    const u32 *words;
    u32 next;
    long used;                                               /* how many words it has taken */
    double (*apply)(void *functions, ptrdiff_t k, double x); /* It returns NaN if it fails. */
    void *functions;
} Twister;

/* ---- Pixels ---- */

/* The letters of the buffer protocol. bfloat16 has none, and travels as uint16. */
typedef enum { U8 = 'B', BF16 = 'H', F16 = 'e', F32 = 'f', F64 = 'd' } Type;

/* A byte x has the value (x * scale[0] * scale[1] - mean) / std, in float32. A division is slow, so
 * a target that can fuse multiplies by the two parts of its inverse instead. */
typedef struct {
    float scale[2], mean[3], std[3], inverse[3], inverse_rest[3];
} Formula;

typedef struct {
    const char *table; /* [3][256]: each byte's value in each channel, in the output's type */
    int has_formula;   /* whether both of its forms, rounded to that type, give the table */
    Formula formula;
    Type type;
    int size; /* of one value */
    int height, width, channels_last;
} OutputFormat;

/* What stays the same for as long as a kernel lasts. */
typedef struct {
    Program program;
    OutputFormat format, floats; /* The second is the first as float32. */
    const float *quantiles;      /* [QUANTILES], or NULL */
} Recipe;

typedef struct {
    const u8 *start;
    ptrdiff_t count;
    int height, width;
    ptrdiff_t image_step, channel_step, line_step, pixel_step;
} Sources;

typedef struct {
    char *start;
    ptrdiff_t count; /* of images */
} Output;

/* A line is one image's share of the work. Its instructions are given, or else it draws them. */
typedef struct {
    const Recipe *recipe;
    ptrdiff_t line_count;
    Instruction *instructions; /* [line_count][longest], or NULL */
    ptrdiff_t longest;
    u64 seed, epoch;
    const u64 *inputs; /* [line_count][input_count], from IN_PLACE on */
    ptrdiff_t input_count;
    Twister *twister; /* or NULL */

    Sources sources;
    const int64_t *rows; /* the source image of each line */
    int paired;          /* whether an output has two lines: its partner's, then its own */
    int streams;         /* whether the outputs are too many to be worth keeping in the cache */
    const Output *outputs;
    ptrdiff_t output_count;
} Job;

typedef enum { DONE, FELL_BACK, OUT_OF_RANGE, OUT_OF_MEMORY } Status;

typedef struct Workspace Workspace;

/* The executors, compiled for one kind of processor. */
typedef struct {
    const char *name;
    Status (*draw)(const Job *, Workspace *);   /* fills the job's instructions */
    Status (*render)(const Job *, Workspace *); /* fills its outputs */
} Target;

extern const Target portable_target, avx2_target;

Workspace *new_workspace(void);
void free_workspace(Workspace *w);
