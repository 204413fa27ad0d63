/* The scratch memory of one running job. A kernel keeps its workspaces between calls. */
#pragma once
#include <stdlib.h>
#include <string.h>

#include "axis.h"
#include "job.h"

#define prefetch(address) __builtin_prefetch(address, 0, 2)      /* into the second-level cache */
#define SPECIALIZED static inline __attribute__((always_inline)) /* for each constant argument */
#define UNUSED __attribute__((unused))

/* Each buffer is followed by this many unused bytes, so that a vector may run past its end. */
enum { SLACK = 64 };
enum { SPAN = 1024 }; /* The pixels that are converted at a time: a whole CIFAR image. */
/* A resize transposes STRIP lines at a time, in squares of side TILE. */
enum { TILE = 16, STRIP = 96 };
enum { BORDER = 2 }; /* How far outside the image a bicubic warp reads. */
enum { CACHED_TAPS = 256 };
enum { MAX_LANES = 64 }; /* A power of two, so a sample and its partner are drawn together. */

/* A resize's filter along one axis, from `before` pixels to `after`. Each output pixel is a
 * weighted sum of `count` source pixels, its taps. */
typedef struct {
    int before, after, filter, hflips; /* the key in the cache */
    int count, stride;                 /* `stride` is `after`, rounded up to whole vectors */
    int is_compact;           /* whether the taps of every 8 pixels lie within 16 source pixels */
    int32_t *first, *weights; /* [stride] and [count][stride] */
    int32_t *window;          /* the lowest tap of every 8 pixels */
    int32_t *offsets;         /* each pixel's first tap, counted from its window */
    /* Whether there are two taps whose weights are multiples of 1/64, as in a bilinear enlargement
     * to 32. Then 16-bit arithmetic is exact. */
    int is_coarse;
    u8 *sixty_fourths, *pairs; /* [stride][2] each: those weights, and both taps' offsets */
} Taps;

/* An unused argument of CROP_PAD and RESIZE, which is set to 1 to flip the result too. */
enum { WITH_HFLIP = WIDTH - 2 };

/* One image's instructions, without any SKIP. */
typedef struct {
    int64_t index;
    int height, width; /* the largest size that the image passes through */
    int count, uint8_count;
    int mix; /* the index of MIXUP or CUTMIX, or else `count` */
    Instruction list[MAX_INSTRUCTIONS];
} ImageProgram;

/* An image's floats before MIXUP or CUTMIX, and the program that made them. */
typedef struct {
    float *values;
    ImageProgram program;
} UnmixedImage;

struct CpuWorkspace {
    CpuWorkspace *next_idle;
    void *memory;
    int height, width; /* of the largest image that fits */
    u8 *images[2];     /* An operation reads one of these, or the source, and writes the other. */
    u8 *saved, *temp;  /* the image that SUM_START saves, and any operation's temporary */
    float *sum, *mixed;
    u32 *words; /* three for each pixel of the image with its BORDER */
    Taps taps[CACHED_TAPS];
    int has_instructions; /* whether the latest image had instructions */
    int failed;           /* whether memory has run out */
    const u8 *next;       /* the next source image, or NULL */
    int lanes;            /* how many samples are drawn at once */
    Register *registers;  /* [register_count][lanes] */
    Instruction *drawn;   /* [lanes][max_instructions] */
    u32 rng_words[MT19937_WORDS];
    /* On a single rank, an image's mixing partner is the previous image. `unmixed[previous]` keeps
     * that one, so it need not be rendered twice. */
    int previous;
    UnmixedImage unmixed[2];
    ImageProgram partner;
    u8 transposed[2][MAX_SIDE * STRIP]; /* a transposed strip, before and after resizing */
};

/* These two return whether there was enough memory. */
int set_lanes(CpuWorkspace *w, const Program *program, int lanes);
int grow(CpuWorkspace *w, int height, int width);

/* Makes room for images of this size, and returns whether it could. */
static inline int reserve(CpuWorkspace *w, int height, int width) {
    return (height <= w->height && width <= w->width) || grow(w, height, width);
}

SPECIALIZED void copy_in_pieces(char *to, const char *from, size_t length, size_t piece) {
    for (size_t i = 0; i + piece < length; i += piece) memcpy(to + i, from + i, piece);
    memcpy(to + length - piece, from + length - piece, piece); /* It may overlap. */
}

/* Like memcpy, but faster for the short lines of a box. */
static inline void copy_line(void *to, const void *from, size_t length) {
    if (length >= 16)
        copy_in_pieces(to, from, length, 16);
    else if (length >= 4)
        copy_in_pieces(to, from, length, 4);
    else
        memcpy(to, from, length);
}
