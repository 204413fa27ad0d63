/* Reads one image's instructions, and checks them. Nothing after this has to check anything. */
#pragma once
#include "workspace.h"

/* A copy without the SKIPs, so that no other thread can change it between the check and the use. */
typedef struct {
    int64_t row;
    int height, width; /* the largest along the way */
    int count, byte_count;
    int mix; /* the place of MIXUP or CUTMIX, or else `count` */
    Instruction list[MAX_SLOTS];
} Line;

/* A letter for the kind of each argument. `BOUNDS` gives their bounds. */
static const char *const ARGUMENTS[OPS] = {
    [SKIP] = "",          [PLACE] = "ssoomc",     [MIRROR] = "",     [FLIP] = "",
    [RESIZE] = "ssppppf", [WARP] = "fcwwwwww",    [TONE] = "otbt",   [BRIGHTNESS] = "x",
    [SATURATION] = "x",   [CONTRAST] = "x",       [SHARPNESS] = "x", [HUE] = "t",
    [AUTOCONTRAST] = "",  [EQUALIZE] = "",        [BLUR] = "ppu",    [PAINT] = "ppppc",
    [SUM_START] = "u",    [SUM_ADD] = "u",        [SUM_END] = "",    [ERASE] = "pppprrr",
    [NOISE] = "ppppn",    [NORMALIZE] = "rrrrrr", [MIXUP] = "u",     [CUTMIX] = "upppp",
};

static const struct {
    double low, high;
} BOUNDS[128] = {
    ['s'] = {1, MAX_SIDE},                 /* side */
    ['o'] = {-4 * MAX_SIDE, 4 * MAX_SIDE}, /* offset */
    ['m'] = {CONSTANT, SYMMETRIC},         /* padding mode */
    ['f'] = {NEAREST, BICUBIC},            /* filter */
    ['c'] = {0, 0xFFFFFF},                 /* colour */
    ['w'] = {-0x100000, 0x100000},         /* a warp's number */
    ['t'] = {0, 256},                      /* threshold */
    ['b'] = {0, 8},                        /* bits */
    ['x'] = {0, 1000},                     /* factor */
    ['u'] = {0, 1},                        /* share */
    ['r'] = {-FLT_MAX, FLT_MAX},           /* any real number */
    ['n'] = {0, 0x1p53},                   /* seed */
    ['p'] = {0, MAX_SIDE},                 /* position, which is also held to the image's size */
};

/* Tells whether the box lies in the image, and has at least `least_side` pixels each way. */
static int is_inside(Box box, int least_side, int height, int width) {
    return box.top + least_side <= box.bottom && box.bottom <= height &&
           box.left + least_side <= box.right && box.right <= width;
}

/* Returns whether every number of line `number` is in range, and the result has the right size. */
static int read_line(Line *line, const Job *job, ptrdiff_t number) {
    int height = line->height = job->height, width = line->width = job->width;
    int sum_height = 0, sum_width = 0;
    line->row = job->rows[number];
    line->count = line->byte_count = 0;
    line->mix = -1;
    for (const Slot *slot = job->slots; slot < job->slots + job->slot_count; slot++) {
        const double *given = slot->lines + number * slot->line_step, code = given[0];
        /* The images push the instructions out of the cache, so later ones are fetched ahead. */
        if (number % 8 == 0 && number + 16 < job->line_count)
            for (int k = 0; k < slot->width && k <= MAX_ARGUMENTS; k++)
                prefetch(given + 16 * slot->line_step + k * slot->column_step);
        if (code == SKIP) continue;
        if (!(code >= 1 && code < OPS)) return 0;
        const int op = (int)code;
        Instruction *copy = &line->list[line->count++];
        *copy = (Instruction){op, {0}};
        double *a = copy->a;
        for (int k = 0, kind; (kind = ARGUMENTS[op][k]); k++) {
            if (1 + k >= slot->width) return 0;
            a[k] = given[(1 + k) * slot->column_step];
            if (!(BOUNDS[kind].low <= a[k] && a[k] <= BOUNDS[kind].high)) return 0;
        }

        /* Bytes come first. The rest need floats, and only erasing is done in float64. */
        const Type type = job->style.type;
        if (op < ERASE && ++line->byte_count != line->count) return 0;
        if (op >= ERASE && (type == U8 || (type == F64 && op != ERASE))) return 0;
        int fits = 1;
        switch (op) {
        case RESIZE: fits = is_inside(box_at(a + 2), 1, height, width); /* fall through */
        case PLACE: height = (int)a[0], width = (int)a[1]; break;
        case BLUR: fits = a[0] < height && a[1] < width; break;
        case SUM_START: sum_height = height, sum_width = width; break;
        case SUM_ADD:
        case SUM_END: fits = sum_height == height && sum_width == width; break;
        case NOISE: fits = job->quantiles != NULL; /* fall through */
        case PAINT:
        case ERASE: fits &= is_inside(box_at(a), 0, height, width); break;
        case CUTMIX: fits = is_inside(box_at(a + 1), 0, height, width); /* fall through */
        case MIXUP: fits &= job->paired && line->mix < 0, line->mix = line->count - 1;
        }
        if (!fits) return 0;
        line->height = most(line->height, height), line->width = most(line->width, width);
    }
    if (line->mix < 0) line->mix = line->count;
    return 0 <= line->row && line->row < job->image_count && height == job->style.height &&
           width == job->style.width;
}

/* Tells whether two lines make the same image up to where they are mixed. */
static int same_before_mixing(const Line *a, const Line *b) {
    return a->row == b->row && a->mix == b->mix &&
           !memcmp(a->list, b->list, (size_t)a->mix * sizeof *a->list);
}
