/* Executes a job's instructions, one image after another. reference/ defines the result.
 *
 * A CIFAR image stays in the first-level cache from its source to its output. There are no threads
 * and no state here. portable.c and avx2.c each include this once, and name it by defining RUN.
 */
#include "colour.h"
#include "joined.h"
#include "lines.h"
#include "resize.h"
#include "values.h"

typedef struct {
    const Job *job;
    Workspace w;
    Style floats; /* the output's style, as float32 */
    float table[3][256];
    const u8 *next; /* the next source image, to fetch from memory meanwhile, or NULL */
    Line lines[3];
    Line *own, *partner,
        *kept; /* `kept` is the line whose values are in w.partner, or has row -1 */
} Machine;

static const u8 *source(const Job *job, int64_t row) {
    return job->images + (size_t)row * 3 * job->height * job->width;
}

/* Returns the image, copied to the workspace if it is the source: vectors may read past its end. */
static Image in_workspace(Image image, Machine *m, const Line *line) {
    if (image.bytes == source(m->job, line->row))
        image.bytes = memcpy(m->w.images[0], image.bytes, 3 * (size_t)pixels_of(image));
    return image;
}

/* Returns the image after the line's first `count` instructions. */
static Image make_bytes(Machine *m, const Line *line, int count) {
    Workspace *w = &m->w;
    Image in = {source(m->job, line->row), m->job->height, m->job->width};
    for (const Instruction *it = line->list, *end = it + count; it < end; it++) {
        const int op = (int)it->op, n = pixels_of(in);
        const double *a = it->a;
        const float factor = op >= BRIGHTNESS ? (float)a[0] : 0;
        const double unmoved[] = {in.height, in.width, 0, 0, CONSTANT, 0};
        if (op == RESIZE) in = in_workspace(in, m, line);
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
        case HUE: turn_hue(out, out + n, out + 2 * n, in.bytes, n, (int)a[0]); break;
        case AUTOCONTRAST: autocontrast(out, in.bytes, n); break;
        case EQUALIZE: equalize(out, in.bytes, n); break;
        case BLUR: blur(out, in, a); break;
        case PAINT: /* This works in place, but not on the source, nor on what is set aside. */
            out = in.bytes == w->images[0] ? w->images[0] : w->images[1];
            if (out != in.bytes) memcpy(out, in.bytes, 3 * (size_t)n);
            paint(out, in.height, in.width, a);
            break;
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
    return in;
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

#ifdef WITH_AVX2
/* Converts in one loop with the last byte instructions, if joined.h has one for them. */
static int make_joined(char *out, Machine *m, const Line *line, const Style *style, int is_final) {
    const int mirror = line->byte_count > 1 && line->list[line->byte_count - 1].op == MIRROR;
    const int last = line->byte_count - 1 - mirror;
    if (last == 0 && line->list[0].op == PLACE && is_final)
        return crop(out, make_bytes(m, line, 0), line->list[0].a, mirror, style, m->next);
    if (last < 0 || line->list[last].op != RESIZE || !can_enlarge(line->list[last].a, style))
        return 0;
    const Image in = in_workspace(make_bytes(m, line, last), m, line);
    for (int i = 0; m->next && i < 3 * SPAN; i += 64) prefetch(m->next + i);
    enlarge(out, in, line->list[last].a, mirror, style, is_final, &m->w);
    return 1;
}
#endif

/* Writes the line's values as they are before any mixing. `is_output` tells whether that is all. */
static void make_values(char *out, Machine *m, const Line *line, int is_output) {
    const Style *style = is_output ? &m->job->style : &m->floats;
    const int first = line->byte_count, is_final = is_output && first == line->count;
    if (!VECTORS(make_joined(out, m, line, style, is_final))) {
        const u8 *bytes = make_bytes(m, line, first).bytes;
        if (is_output && first + 1 == line->count &&
            VECTORS(convert_and_erase(out, bytes, line->list[first].a, style, m->next, m->w.spare)))
            return;
        convert(out, bytes, style, m->next, is_final);
    }
    change_values(out, line, first, line->mix, style, m->job);
}

/* Tells whether the values are made in the workspace as float32, and not straight in the output. */
static int goes_through_floats(const Line *line) {
    for (int k = line->byte_count; k < line->count; k++)
        if (line->list[k].op != ERASE) return 1;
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
    m->next = 0 <= row && row < job->image_count ? source(job, row) : NULL;

    if (!goes_through_floats(own)) {
        make_values(out, m, own, 1);
        return DONE;
    }
    float *values = w->own;
    make_values((char *)values, m, own, 0);
    if (mixes) {
        /* On one rank, the partner is the image before this one, which is still there. */
        if (!same_before_mixing(partner, m->kept)) make_values((char *)w->partner, m, partner, 0);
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
