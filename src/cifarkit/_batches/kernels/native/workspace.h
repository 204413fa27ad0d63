/* The memory that one thread works in. It lasts as long as its kernel. */
#pragma once
#include <stdlib.h>
#include <string.h>

#include "axis.h"
#include "job.h"

#ifdef __GNUC__
#define prefetch(address) __builtin_prefetch(address, 0, 2)      /* into the second-level cache */
#define SPECIALIZED static inline __attribute__((always_inline)) /* for its constant arguments */
#define UNUSED __attribute__((unused))
#else
#define UNUSED
#define prefetch(address) (void)(address)
#define SPECIALIZED static __forceinline
#define restrict __restrict
#endif

/* Each buffer here has this many spare bytes after it, so that a vector may run past its end. */
enum { SLACK = 64 };
enum { SPAN = 1024 }; /* The pixels that are converted at a time: a whole CIFAR image. */
enum {
    TILE = 16,
    STRIP = 96
}; /* A resize turns squares of this side, and so many lines at once. */
enum { CACHED_TAPS = 256 };
enum { MOST_LANES = 64 }; /* A power of two, so a line and its partner are drawn together. */

/* How a resize makes each pixel along one axis from `count` neighbours. */
typedef struct {
    int before, after, filter, mirrors; /* the key in the cache */
    int count, stride;                  /* `stride` is `after`, rounded up to whole vectors */
    int is_compact;                     /* whether each 8 pixels come from within 16 */
    int32_t *first, *weights;           /* [stride] and [count][stride] */
    int32_t *window, *offsets; /* for each 8 pixels their first tap, and each one's from it */
    /* A bilinear enlargement to 32 has two taps that are whole 64ths, and so needs only 16 bits. */
    int is_coarse;
    u8 *sixty_fourths, *pairs; /* [stride][2] each: those weights, and both taps' offsets */
} Taps;

/* This argument of a CROP_PAD or a RESIZE is spare, and tells whether it mirrors too. */
enum { MIRRORS = WIDTH - 2 };

/* One image's instructions, without any SKIP. */
typedef struct {
    int64_t row;
    int height, width; /* the largest along the way */
    int count, byte_count;
    int mix; /* the place of MIXUP or CUTMIX, or else `count` */
    Instruction list[MAX_INSTRUCTIONS];
} ImageProgram;

/* An image's values before any mixing, and what made them. */
typedef struct {
    float *values;
    ImageProgram program;
} Unmixed;

struct Workspace {
    Workspace *next_idle;
    void *memory;
    int height, width; /* of the largest image that fits */
    u8 *images[2];     /* An operation reads one of these, or the source, and writes the other. */
    u8 *aside, *spare; /* SUM_START's image, and an operation's own */
    float *sum, *mixed;
    u32 *words; /* three for each pixel */
    Taps taps[CACHED_TAPS];
    int has_instructions; /* whether the latest image had any */
    int failed;           /* whether memory has run out */
    const u8 *next;       /* the next source image, or NULL */
    int lanes;            /* how many lines are drawn at once */
    Register *registers;  /* [register_count][lanes] */
    Instruction *drawn;   /* [lanes][max_instructions] */
    u32 rng_words[MT19937_WORDS];
    /* On one rank, an image's partner is the previous one. So that is kept, and these take turns.
     */
    int previous;
    Unmixed unmixed[2];
    ImageProgram partner;
    u8 turned[2][MAX_SIDE * STRIP]; /* a strip on its side, before a resize and after it */
};

/* These two return whether there was enough memory. */
int set_lanes(Workspace *w, const Program *program, int lanes);
int grow(Workspace *w, int height, int width);

/* Makes room for images of this size, and returns whether it could. */
static inline int reserve(Workspace *w, int height, int width) {
    return (height <= w->height && width <= w->width) || grow(w, height, width);
}

SPECIALIZED void copy_in_pieces(char *to, const char *from, size_t length, size_t piece) {
    for (size_t i = 0; i + piece < length; i += piece) memcpy(to + i, from + i, piece);
    memcpy(to + length - piece, from + length - piece,
           piece); /* This may overlap the one before. */
}

/* A line of a box is often too short to be worth a call of memcpy. */
static inline void copy_line(void *to, const void *from, size_t length) {
    if (length >= 16)
        copy_in_pieces(to, from, length, 16);
    else if (length >= 4)
        copy_in_pieces(to, from, length, 4);
    else
        memcpy(to, from, length);
}
