/* Executes a job's instructions, one image after another. reference/ defines the result.
 *
 * A CIFAR image stays in the first-level cache from its source to its output. There are no threads
 * and no state here. portable.c and avx2.c each include this once, and name it by defining RUN.
 */
#include "colour.h"
#include "resize.h"
#include "values.h"

typedef struct {
    const Job *job;
    Workspace w;
    Style floats; /* the output's style, as float32 */
    float table[3][256];
    Line lines[3];
    Line *own, *partner, *kept; /* `kept` is the line whose values are in w.partner, or has row -1 */
} Machine;

static const u8 *source(const Job *job, int64_t row) {
    return job->images + (size_t)row * 3 * job->height * job->width;
}

static const u8 *make_bytes(Machine *m, const Line *line) {
    Workspace *w = &m->w;
    Image in = {source(m->job, line->row), m->job->height, m->job->width};
    for (const Instruction *it = line->list, *end = it + line->byte_count; it < end; it++) {
        const int op = (int)it->op, n = pixels_of(in);
        const double *a = it->a;
        const float factor = op >= BRIGHTNESS ? (float)a[0] : 0;
        const double unmoved[] = {in.height, in.width, 0, 0, CONSTANT, 0};
        if (op == RESIZE && in.bytes == source(m->job, line->row))
            in.bytes = memcpy(w->images[0], in.bytes, 3 * (size_t)n);
        u8 *out = w->images[in.bytes == w->images[0]];
        /* A crop or a resize can mirror at no cost. */
        const int mirror = (op == PLACE || op == RESIZE) && it + 1 < end && it[1].op == MIRROR;
        it += mirror;

        switch (op) {
        case PLACE: place(out, in, a, mirror, 0); break;
        case MIRROR: place(out, in, unmoved, 1, 0); break;
        case FLIP: place(out, in, unmoved, 0, 1); break;
        case RESIZE: resize(out, in, a, mirror, w); break;
        case WARP: warp(out, in, a, w); break;
        case TONE: tone(out, in.bytes, n, a); break;
        case BRIGHTNESS: blend_with_level(out, 0, in.bytes, 3 * n, factor); break;
        case SATURATION: saturate(out, in.bytes, n, factor, w->spare); break;
        case CONTRAST: contrast(out, in.bytes, n, factor, w->spare); break;
        case SHARPNESS: sharpen(out, in, factor, w); break;
        case HUE: turn_hue(out, in.bytes, n, (int)a[0]); break;
        case AUTOCONTRAST: autocontrast(out, in.bytes, n); break;
        case EQUALIZE: equalize(out, in.bytes, n); break;
        case BLUR: blur(out, in, a); break;
        case PAINT: paint(out, in, a); break;
        case SUM_START:
            memmove(w->aside, in.bytes, 3 * (size_t)n);
            memset(w->sum, 0, 3 * (size_t)n * sizeof *w->sum); /* fall through */
        case SUM_ADD:
            add_weighted(w->sum, in.bytes, 3 * n, factor);
            out = w->aside;
            break;
        case SUM_END: truncate_sum(out, w->sum, 3 * n);
        }
        in.bytes = out;
        if (op == PLACE || op == RESIZE) in.height = (int)a[0], in.width = (int)a[1];
    }
    return in.bytes;
}

/* Applies the instructions from `first` up to `end` to values of this style. */
static void change_values(char *values, const Line *line, int first, int end, const Style *style,
                          const Job *job) {
    for (const Instruction *it = line->list + first; it < line->list + end; it++)
        if (it->op == ERASE)
            erase(values, it->a, style);
        else if (it->op == NOISE)
            erase_with_noise((float *)values, it->a, style, job->quantiles);
        else
            normalize((float *)values, it->a, style);
}

static void make_floats_to_mix(float *values, Machine *m, const Line *line, const u8 *next) {
    convert((char *)values, make_bytes(m, line), &m->floats, next, 0);
    change_values((char *)values, line, line->byte_count, line->mix, &m->floats, m->job);
}

/* Tells whether the values are made in the workspace as float32, and not straight in the output. */
static int goes_through_floats(const Line *line, const Style *style) {
    const int is_streamed = style->type == F32 && VECTORS(1); /* See store_32. */
    for (int k = line->byte_count; k < line->count; k++)
        if (line->list[k].op != ERASE || is_streamed) return 1;
    return 0;
}

static Status make_image(char *out, Machine *m, ptrdiff_t number) {
    const Job *job = m->job;
    Workspace *w = &m->w;
    Line *own = m->own, *partner = m->partner;
    if (!read_line(own, job, number)) return OUT_OF_RANGE;
    const int mixes = own->mix < own->count;
    if (mixes && !read_line(partner, job, number - 1)) return OUT_OF_RANGE;
    const Line *other = mixes ? partner : own;
    if (reserve(w, most(own->height, other->height), most(own->width, other->width)))
        m->kept->row = -1;
    if (w->failed) return OUT_OF_MEMORY;

    const ptrdiff_t after = number + 1 + job->paired;
    const int64_t row = after < job->line_count ? job->rows[after] : -1;
    const u8 *next = 0 <= row && row < job->image_count ? source(job, row) : NULL;

    if (!goes_through_floats(own, &job->style)) {
        convert(out, make_bytes(m, own), &job->style, next, own->count == own->byte_count);
        change_values(out, own, own->byte_count, own->count, &job->style, job);
        return DONE;
    }
    float *values = w->own;
    make_floats_to_mix(values, m, own, next);
    if (mixes) {
        /* On one rank, the partner is the image before this one, which is still there. */
        if (!same_before_mixing(partner, m->kept)) make_floats_to_mix(w->partner, m, partner, NULL);
        mix(w->mixed, values, w->partner, &own->list[own->mix], &m->floats);
        w->own = w->partner, w->partner = values, values = w->mixed;
        m->own = m->kept, m->kept = own;
        change_values((char *)values, own, own->mix + 1, own->count, &m->floats, job);
    }
    store(out, values, &job->style);
    return DONE;
}

Status RUN(const Job *job) {
    Machine *m = malloc(sizeof *m);
    if (!m) return OUT_OF_MEMORY;
    m->job = job, m->w = (Workspace){0}, m->floats = job->style;
    m->own = &m->lines[0], m->partner = &m->lines[1], m->kept = &m->lines[2], m->kept->row = -1;
    m->floats.type = F32, m->floats.size = sizeof(float), m->floats.table = (char *)m->table;
    for (int c = 0; c < 3; c++)
        for (int x = 0; x < 256; x++)
            m->table[c][x] = (OVER_255((float)x) - job->style.mean[c]) / job->style.std[c];

    const size_t size = 3 * (size_t)job->style.height * job->style.width * job->style.size;
    ptrdiff_t number = job->paired;
    Status status = DONE;
    for (const Output *out = job->outputs; out < job->outputs + job->output_count; out++)
        for (ptrdiff_t k = 0; k < out->count && status == DONE; k++, number += 1 + job->paired)
            status = make_image(out->start + k * size, m, number);
    (void)VECTORS((_mm_sfence(), 0)); /* Streamed stores must be visible to the caller's thread. */
    if (m->w.failed) status = OUT_OF_MEMORY;
    release(&m->w);
    free(m);
    return status;
}
