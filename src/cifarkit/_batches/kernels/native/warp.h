/* The affine warp, which does rotations, shears and shifts. It works on pixels packed in words. */
#pragma once
#include "geometry.h"

/* The fill colour is the word after the image. */
static void warp_nearest(u32 *restrict out, const u32 *restrict words, ChwImage in,
                         const double *m) {
    const u32 height = (u32)in.height, width = (u32)in.width;
    const u32 x_step = fixed(m[0]), x_line = fixed(m[1]), y_step = fixed(m[3]),
              y_line = fixed(m[4]);
    u32 x_start = fixed_start(m), y_start = fixed_start(m + 3);
    for (u32 *at = out; at < out + height * width;
         at += width, x_start += x_line, y_start += y_line)
        for (u32 i = 0, x = x_start, y = y_start; i < width; i++, x += x_step, y += y_step) {
            const int column = (int)(x >> 16), line = (int)(y >> 16);
            const int is_in = (column < in.width) & (line < in.height);
            at[i] = (u32)(is_in ? line * in.width + column : in.height * in.width);
        }
    for (u32 i = 0; i < height * width; i++) out[i] = words[out[i]];
}

/* ---- Bilinear and bicubic warps ----
 * They go through an output line in several simple loops, which compilers vectorise. */

enum { RUN = 64 }; /* The pixels that go through those loops at a time. */

/* Copies an image, and repeats its edges around it. So no tap of a filter needs a bounds check. */
static void add_border(u32 *restrict out, const u32 *restrict words, int height, int width) {
    for (int y = -BORDER; y < height + BORDER; y++, out += width + 2 * BORDER) {
        const u32 *line = words + imin(imax(y, 0), height - 1) * width;
        memcpy(out + BORDER, line, (size_t)width * sizeof *line);
        for (int k = 0; k < BORDER; k++)
            out[k] = line[0], out[BORDER + width + k] = line[width - 1];
    }
}

static inline int has_source(ChwImage in, const double *m, int line, int column) {
    const double x = position(m, line, column), y = position(m + 3, line, column);
    return x >= 0 && x < in.width && y >= 0 && y < in.height;
}

/* Where consecutive pixels of an output line come from. */
typedef struct {
    int count;               /* of pixels, rounded up to a whole vector */
    int stride;              /* the width of the source, with its border */
    int index[RUN];          /* in that source, of the pixel at or before each position */
    double dx[RUN], dy[RUN]; /* how far each position is past that pixel's centre */
} Positions;

static void find_positions(Positions *restrict p, const double *restrict m, int line, int start,
                           int end) {
    const int count = p->count = (end - start + 7) & ~7, stride = p->stride;
    for (int i = 0; i < count; i++) {
        const int column = imin(start + i, end - 1);
        const double x = position(m, line, column) - 0.5, y = position(m + 3, line, column) - 0.5;
        const double left = (int)x - (x < 0 ? 1.0 : 0), top = (int)y - (y < 0 ? 1.0 : 0);
        p->index[i] = (int)((top + BORDER) * stride + left + BORDER);
        p->dx[i] = x - left, p->dy[i] = y - top;
    }
}

/* Interpolates each channel along one axis, on which neighbours are `step` words apart. */
SPECIALIZED void along_axis(double out[restrict 3][RUN], const u32 *words, int step,
                            const Positions *p, const double *t, int filter) {
    u32 taps[RUN][4];
    for (int i = 0; i < p->count; i++)
        if (step == 1)
            memcpy(taps[i], words + p->index[i] - 1, sizeof taps[i]);
        else
            for (int k = 0; k < 4; k++) taps[i][k] = words[p->index[i] + (k - 1) * step];
    for (int i = 0; i < p->count; i++)
        for (int c = 0; c < 3; c++) {
            int v[4];
            for (int k = 0; k < 4; k++) v[k] = taps[i][k] >> 8 * c & 255;
            out[c][i] =
                filter == BILINEAR ? LINEAR(v[1], v[2], t[i]) : CUBIC(v[0], v[1], v[2], v[3], t[i]);
        }
}

/* It writes up to 7 words too many. Shears and shifts move along one axis, which is quicker. */
SPECIALIZED void interpolate(u32 *restrict out, const u32 *words, const Positions *p,
                             const double *m, int filter) {
    double values[3][RUN], lines[4][3][RUN];
    if (m[3] == 0 && m[4] == 1 && m[5] == (int)m[5]) {
        along_axis(values, words, 1, p, p->dx, filter);
    } else if (m[0] == 1 && m[1] == 0 && m[2] == (int)m[2]) {
        along_axis(values, words, p->stride, p, p->dy, filter);
    } else {
        for (int k = filter == BILINEAR; k < (filter == BILINEAR ? 3 : 4); k++)
            along_axis(lines[k], words + (k - 1) * p->stride, 1, p, p->dx, filter);
        for (int c = 0; c < 3; c++)
            for (int i = 0; i < p->count; i++)
                values[c][i] = filter == BILINEAR ? LINEAR(lines[1][c][i], lines[2][c][i], p->dy[i])
                                                  : CUBIC(lines[0][c][i], lines[1][c][i],
                                                          lines[2][c][i], lines[3][c][i], p->dy[i]);
    }
    for (int i = 0; i < p->count; i++) {
        u32 word = 0;
        for (int c = 0; c < 3; c++) word |= (u32)imin(imax((int)values[c][i], 0), 255) << 8 * c;
        out[i] = word;
    }
}

/* A position moves in one direction along a line, so those inside the image are consecutive. */
SPECIALIZED void warp_smoothly(u32 *out, const u32 *bordered, ChwImage in, const double *m,
                               u32 fill, int filter) {
    Positions positions = {.stride = in.width + 2 * BORDER};
    for (int line = 0; line < in.height; line++, out += in.width) {
        int start = 0, end = in.width;
        while (start < end && !has_source(in, m, line, start)) out[start++] = fill;
        while (start < end && !has_source(in, m, line, end - 1)) end--;
        for (; start < end; start += RUN) {
            find_positions(&positions, m, line, start, imin(start + RUN, end));
            interpolate(out + start, bordered, &positions, m, filter);
        }
        for (; end < in.width; end++) out[end] = fill;
    }
}

INSTRUCTION(warp) {
    const int filter = (int)a[0], n = pixel_count(in);
    const double *m = a + 2;
    const int is_shift = m[0] == 1 && m[4] == 1 && m[2] == (int)m[2] && m[5] == (int)m[5];
    if (m[1] == 0 && m[3] == 0 && (filter == NEAREST || is_shift)) {
        int lines[MAX_SIDE], columns[MAX_SIDE];
        list_scaled(lines, in.height, m[5], m[4], in.height);
        list_scaled(columns, in.width, m[2], m[0], in.width);
        pick(out, in.height, in.width, in, lines, columns, a[1]);
        return;
    }
    if (filter == NEAREST && FAST(shear, out, in, m, a[1])) return;
    const u32 fill = channel_of(a[1], 0) | channel_of(a[1], 1) << 8 | channel_of(a[1], 2) << 16;
    u32 *warped = w->words, *source = warped + n + 8;
    if (filter == NEAREST) {
        to_words(source, in.data, n), source[n] = fill;
        warp_nearest(warped, source, in, m);
    } else {
        to_words(warped, in.data, n);
        add_border(source, warped, in.height, in.width);
        if (filter == BILINEAR)
            warp_smoothly(warped, source, in, m, fill, BILINEAR);
        else
            warp_smoothly(warped, source, in, m, fill, BICUBIC);
    }
    to_chw(out, warped, n);
}
