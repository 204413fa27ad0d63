/* Fetches and validates one image's instructions, so that the operations need no checks. */
#pragma once
#include "workspace.h"

static const struct {
    int box;
    double low[WIDTH - 1], high[WIDTH - 1];
} SIGNATURE_OF[OPS] = {SIGNATURES};

/* Returns whether the box lies in the image, and has at least `min_side` pixels each way. */
static int is_inside(Box box, int min_side, int height, int width) {
    return box.top + min_side <= box.bottom && box.bottom <= height &&
           box.left + min_side <= box.right && box.right <= width;
}

static inline int is_in_range(const Instruction *it) {
    if (!(it->op >= 1 && it->op < OPS)) return 0;
    const double *low = SIGNATURE_OF[(int)it->op].low, *high = SIGNATURE_OF[(int)it->op].high;
    int64_t is_in = 1;
    for (int k = 0; k < WIDTH - 1; k++) is_in &= (low[k] <= it->a[k]) & (it->a[k] <= high[k]);
    return (int)is_in;
}

/* Returns whether the instructions are valid together, and fills in the rest of `p`. An HFLIP right
 * after a crop or a resize is fused into it, since those can flip at no cost. */
static int validate(ImageProgram *p, const Job *job) {
    const OutputFormat *format = &job->config->format;
    int height = p->height = job->sources.height, width = p->width = job->sources.width;
    int sum_height = 0, sum_width = 0, kept = 0;
    p->uint8_count = 0, p->mix = -1;
    for (const Instruction *it = p->list; it < p->list + p->count; it++) {
        if (!is_in_range(it)) return 0;
        const int op = (int)it->op, box = SIGNATURE_OF[op].box;
        const double *a = it->a;
        if (op == HFLIP && kept) {
            Instruction *before = &p->list[kept - 1];
            if (before->op == CROP_PAD || before->op == RESIZE) {
                before->a[WITH_HFLIP] = 1 - before->a[WITH_HFLIP];
                continue;
            }
        }
        int fits = box < 0 || is_inside(box_at(a + box), op == RESIZE, height, width);
        switch (OPERAND_OF(op)) {
        case ON_UINT8: fits &= p->uint8_count++ == kept; break;
        case ON_PAIR: fits &= job->paired && p->mix < 0, p->mix = kept; /* fall through */
        case ON_FLOATS: fits &= format->type != U8 && (format->type != F64 || op == ERASE); break;
        default: fits = 0;
        }
        switch (op) {
        case BLUR: fits &= a[0] < height && a[1] < width; break;
        case BOX_BLUR: /* It adds margins of less than sigma + 1. */
            p->height = imax(p->height, height + 2 * ((int)a[0] + 1));
            p->width = imax(p->width, width + 2 * ((int)a[0] + 1));
            break;
        case SUM_START: sum_height = height, sum_width = width; break;
        case SUM_ADD:
        case SUM_END: fits &= sum_height == height && sum_width == width; break;
        case NOISE: fits &= job->config->quantiles != NULL;
        }
        if (!fits) return 0;
        if (HAS_SIZE(op)) height = (int)a[0], width = (int)a[1];
        p->height = imax(p->height, height), p->width = imax(p->width, width);
        if (it != p->list + kept) p->list[kept] = *it;
        kept++;
    }
    p->count = kept, p->mix = p->mix < 0 ? kept : p->mix;
    return 0 <= p->index && p->index < job->sources.count && height == format->height &&
           width == format->width;
}

/* The instructions are copied, so that no other thread can change them after the check. */
static int get_program(ImageProgram *p, const Job *job, ptrdiff_t sample, const CpuWorkspace *w) {
    const ptrdiff_t max_instructions =
        job->instructions ? job->max_instructions : job->config->program.max_instructions;
    const Instruction *given = job->instructions
                                   ? job->instructions + sample * max_instructions
                                   : w->drawn + (sample & (w->lanes - 1)) * max_instructions;
    p->index = job->indices[sample], p->count = 0;
    for (int k = 0; k < max_instructions; k++) {
        p->list[p->count] = given[k];
        p->count += p->list[p->count].op != SKIP;
    }
    return validate(p, job);
}

/* Returns whether two programs make the same image up to where they are mixed. */
static int same_before_mixing(const ImageProgram *a, const ImageProgram *b) {
    return a->index == b->index && a->mix == b->mix &&
           !memcmp(a->list, b->list, (size_t)a->mix * sizeof *a->list);
}
