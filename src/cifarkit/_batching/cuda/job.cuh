/* What a launch is given. job.py fills it in, and has the same fields in the same order. */
#pragma once
#include "pixel.h"

enum { SIDE = 32 }; /* of a source image */
enum Type { UINT8, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };

/* Where each part of a block's workspace starts, in bytes. A part that is not needed is empty. */
struct Layout {
    int lines;         /* the image's instructions, after its partner's if it has one */
    int numbers;       /* an operation's own weights, tallies or lists */
    int first, second; /* the two images, which take turns as an operation's result */
    int spare;         /* what lies between the two passes of a resize or a blur */
    int aside, sum;    /* SUM_START's image, and the weighted sum */
    int partner;       /* the partner's finished bytes */
    int size;
};

struct Job {
    /* These are the same for a run of batches. */
    const u8 *images;       /* [any][3][SIDE][SIDE] */
    const long long *rows;  /* the source image of each line */
    const double *columns;  /* [line_width][line_count]: the columns of one slot after another */
    const int *slot_starts; /* each slot's first column */
    const void *table;      /* [3][256]: each byte's value, as float, or as double for FLOAT64 */
    const float *quantiles; /* [QUANTILES], if an instruction is NOISE */
    const u32 *labels;      /* `label_words` for each image */
    const long long *ids;
    double padding[3]; /* the values of the images that have no line */
    int line_count, line_width, byte_slots, slots;
    int paired; /* whether an image has two lines: its partner's, then its own */
    int label_words;
    int type, height, width, channels_last;
    Layout layout;

    /* These belong to one batch. */
    int start, count; /* its images among those of the run */
    void *out_images;
    u32 *out_labels;
    long long *out_ids;
    u8 *scratch; /* a workspace for each block, or null to work in shared memory */
};
