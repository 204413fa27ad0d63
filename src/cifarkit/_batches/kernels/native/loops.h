/* The loops that a target may supply, because compilers vectorise them badly or not at all.
 *
 * Each gives the bits of the plain loop that calls it. It returns how much it has done, which is
 * often all but a short remainder, or else whether it has done the work at all.
 */
#pragma once
#include "workspace.h"

/* Defines what an instruction on bytes does, given its arguments `a`. Not all need `a` or `w`. */
#define INSTRUCTION(name)                                                                          \
    static void name(u8 *restrict out, ChwImage in, const double *a UNUSED, Workspace *w UNUSED)

/* Where one image's values go. */
typedef struct {
    char *out;
    const OutputFormat *format;
    const u8 *next; /* the next source image, to fetch from memory meanwhile, or NULL */
    int streams;    /* whether nothing will read the values soon */
} Writing;

typedef struct {
    int (*to_grey)(u8 *out, const u8 *in, int n);
    int (*add_up)(int *sum, const u8 *in, int n);
    int (*blend_in_floats)(u8 *out, const u8 *base, const u8 *in, int n, float factor);
    int (*blend_in_16_bits)(u8 *out, const u8 *base, const u8 *in, int n, short whole, short part);
    int (*look_up)(u8 *out, const u8 *in, int n, const u8 *table);
    int (*turn_hue)(u8 *out, const u8 *in, int n, int shift);
    int (*pick)(u8 *out, int height, int width, ChwImage in, const int *lines, const int *columns,
                double colour);
    int (*shear)(u8 *out, ChwImage in, const double *m, double colour);
    int (*to_words)(u32 *words, const u8 *chw, int n);
    int (*to_planes)(u8 *chw, const u32 *words, int n);
    int (*resize_across)(u8 *out, const u8 *in, int stride, int height, const Taps *t);
    int (*resize_down)(u8 *out, const u8 *in, int stride, int width, const Taps *t);
    int (*convert)(const Writing *to, const u8 *chw, int first, int count, const u8 *ahead);
    int (*convert_and_erase)(const Writing *to, const u8 *chw, const double *a, Workspace *w);
    int (*crop)(const Writing *to, ChwImage in, const double *a);
    int (*enlarge_down)(const Writing *to, const u8 *chw, int height, const Taps *t, Workspace *w);
    int (*store)(const Writing *to, const float *values, int count);
    int (*finish_streaming)(void);
} Loops;

/* The target defines this last. It is constant, so a compiler calls its loops directly. */
static const Loops LOOPS;

/* Calls the target's loop of that name. Without one, nothing is done. */
#define FAST(name, ...) (LOOPS.name ? LOOPS.name(__VA_ARGS__) : 0)
