/* The memory that one call of a kernel works in. */
#pragma once
#include <stdlib.h>
#include <string.h>

#include "axis.h"
#include "job.h"

#ifdef __GNUC__
#define prefetch(address) __builtin_prefetch(address, 0, 2)      /* into the second-level cache */
#define SPECIALIZED static inline __attribute__((always_inline)) /* for its constant arguments */
#else
#define prefetch(address) (void)(address)
#define SPECIALIZED static __forceinline
#define restrict __restrict
#endif

/* A loop starts at VECTORS(f(...)). With AVX2, f has done the part before that. */
#ifdef WITH_AVX2
#define VECTORS(call) (call)
#else
#define VECTORS(call) 0
#endif

/* Each buffer here has this many spare bytes after it, so that a vector may run past its end. */
enum { SLACK = 64 };
enum { SPAN = 1024 }; /* The pixels that are converted at a time: a whole CIFAR image. */
enum { CACHED_TAPS = 256 };

/* How a resize makes each pixel along one axis from `count` neighbours. */
typedef struct {
    int before, after, filter, mirror; /* the key in the cache */
    int count, stride;                 /* `stride` is `after`, rounded up to whole vectors */
    int is_compact;                    /* whether each 8 pixels come from within 16 */
    int32_t *first, *weights;          /* [stride] and [count][stride] */
    int32_t *window, *offsets; /* for each 8 pixels their first tap, and each one's from it */
} Taps;

typedef struct {
    void *memory;
    int height, width; /* of the largest image that fits */
    u8 *images[2];     /* An operation reads one of these, or the source, and writes the other. */
    u8 *aside, *spare; /* SUM_START's image, and an operation's own */
    float *sum, *own, *partner, *mixed;
    u32 *words; /* three for each pixel */
    Taps taps[CACHED_TAPS];
    int failed; /* whether memory has run out */
} Workspace;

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

static void *take(char **next, size_t size) {
    char *start = *next;
    *next += (size + 2 * SLACK - 1) / SLACK * SLACK;
    return start;
}

/* Makes room for images of this size. Returns whether the buffers have moved. */
static int reserve(Workspace *w, int height, int width) {
    if (height <= w->height && width <= w->width) return 0;
    w->height = most(w->height, height), w->width = most(w->width, width);
    const size_t bytes = 3 * (size_t)w->height * w->width, floats = bytes * sizeof(float);
    free(w->memory);
    w->failed |= !(w->memory = malloc(4 * bytes + 5 * floats + 20 * SLACK));
    if (w->failed) return 1;
    char *next = (char *)w->memory + -(uintptr_t)w->memory % SLACK;
    u8 **images[] = {&w->images[0], &w->images[1], &w->spare, &w->aside};
    float **values[] = {&w->own, &w->partner, &w->mixed, &w->sum};
    for (int k = 0; k < 4; k++) *images[k] = take(&next, bytes);
    w->words = take(&next, floats);
    for (int k = 0; k < 4; k++) *values[k] = take(&next, floats);
    return 1;
}

static void release(Workspace *w) {
    for (int k = 0; k < CACHED_TAPS; k++) free(w->taps[k].first);
    free(w->memory);
}
