/* The uint8 operations that move pixels: crops, flips and warps. */
#pragma once
#include "loops.h"

static inline u64 swap_bytes(u64 x) { /* Compilers make this one instruction. */
    x = (x & 0x00FF00FF00FF00FF) << 8 | (x >> 8 & 0x00FF00FF00FF00FF);
    x = (x & 0x0000FFFF0000FFFF) << 16 | (x >> 16 & 0x0000FFFF0000FFFF);
    return x << 32 | x >> 32;
}

/* A range of output columns that are consecutive in the source: forwards (+1) or flipped (-1). */
typedef struct {
    int start, end, step;
} ColumnRun;

/* Returns the run that includes the middle column, or an empty one if it is under 8 long. */
static ColumnRun middle_run(const int *columns, int width) {
    ColumnRun run = {width / 2, width / 2 + 1,
                     width < 8 ? 0 : columns[width / 2] - columns[width / 2 - 1]};
    if (abs(run.step) != 1 || columns[run.start] < 0) return (ColumnRun){0, 0, 0};
    for (; run.start && columns[run.start - 1] >= 0; run.start--)
        if (columns[run.start] - columns[run.start - 1] != run.step) break;
    for (; run.end < width && columns[run.end] >= 0; run.end++)
        if (columns[run.end] - columns[run.end - 1] != run.step) break;
    return run.end - run.start < 8 ? (ColumnRun){0, 0, 0} : run;
}

/* Copies a run in all three channels, which are `to_plane` and `from_plane` bytes apart. */
SPECIALIZED void copy_run(u8 *to, size_t to_plane, const u8 *from, size_t from_plane, int count,
                          int step) {
    for (int x = 0; x < count; x += 8) {
        const int at = imin(x, count - 8); /* The last word may overlap the one before. */
        for (size_t c = 0; c < 3; c++) {
            u64 word;
            memcpy(&word, from + c * from_plane + (step > 0 ? at : -at - 7), 8);
            word = step > 0 ? word : swap_bytes(word);
            memcpy(to + c * to_plane + at, &word, 8);
        }
    }
}

/* Makes out[y][x] = in[lines[y]][columns[x]], or the colour where either is -1. */
static void pick(u8 *restrict out, int height, int width, ChwImage in, const int *lines,
                 const int *columns, double colour) {
    if (FAST(pick, out, height, width, in, lines, columns, colour)) return;
    const size_t after = (size_t)height * width, before = (size_t)pixel_count(in);
    const ColumnRun run = middle_run(columns, width);
    int others[MAX_SIDE], count = 0; /* the columns that are neither in the run nor filled */
    for (int x = 0; x < width; x++)
        if (columns[x] >= 0 && (x < run.start || x >= run.end)) others[count++] = x;
    for (int c = 0; c < 3; c++) memset(out + c * after, channel_of(colour, c), after);
    for (int y = 0; y < height; y++, out += width) {
        if (lines[y] < 0) continue;
        const u8 *line = in.data + lines[y] * in.width;
        if (run.step > 0)
            copy_run(out + run.start, after, line + columns[run.start], before, run.end - run.start,
                     1);
        else if (run.step < 0)
            copy_run(out + run.start, after, line + columns[run.start], before, run.end - run.start,
                     -1);
        for (int k = 0; k < count; k++)
            for (size_t c = 0; c < 3; c++)
                out[c * after + others[k]] = line[c * before + columns[others[k]]];
    }
}

/* Lists the source index for each position from `first` on. `backwards` reverses the list. */
static void list_padded(int *list, int count, int first, int length, int mode, int backwards) {
    const int start = backwards ? first + count - 1 : first, step = backwards ? -1 : 1;
    for (int i = 0; i < count; i++) {
        const int at = start + i * step;
        list[i] = (unsigned)at < (unsigned)length ? at : -1;
    }
    if (mode == CONSTANT) return;
    int i = 0; /* Only the two ends can be outside. */
    for (; i < count && list[i] < 0; i++) list[i] = pad_index(start + i * step, length, mode);
    for (int k = count - 1; k > i && list[k] < 0; k--)
        list[k] = pad_index(start + k * step, length, mode);
}

static void crop_and_flip(u8 *out, ChwImage in, const double *a, int hflips, int with_vflip) {
    int lines[MAX_SIDE], columns[MAX_SIDE];
    const int height = (int)a[0], width = (int)a[1], mode = (int)a[4];
    list_padded(lines, height, (int)a[2], in.height, mode, with_vflip);
    list_padded(columns, width, (int)a[3], in.width, mode, hflips);
    pick(out, height, width, in, lines, columns, a[5]);
}

INSTRUCTION(crop_pad) { crop_and_flip(out, in, a, (int)a[WITH_HFLIP], 0); }
INSTRUCTION(hflip) { crop_and_flip(out, in, (const double[WIDTH]){in.height, in.width}, 1, 0); }
INSTRUCTION(vflip) { crop_and_flip(out, in, (const double[WIDTH]){in.height, in.width}, 0, 1); }

/* ---- Warps pack each pixel into a word, 0xFFBBGGRR, so that one load fetches it. ---- */

static void to_words(u32 *restrict words, const u8 *restrict chw, int n) {
    for (int i = FAST(to_words, words, chw, n); i < n; i++)
        words[i] = chw[i] | (u32)chw[n + i] << 8 | (u32)chw[2 * n + i] << 16 | 0xFF000000;
}

static void to_chw(u8 *restrict chw, const u32 *restrict words, int n) {
    for (int i = FAST(to_chw, chw, words, n); i < n; i++)
        for (int c = 0; c < 3; c++) chw[c * n + i] = (u8)(words[i] >> 8 * c);
}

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

/* What a warp interpolates. A SIMD target defines it as a vector of all three channels. Here it is
 * one channel, so each pixel takes three passes. */
#ifndef HAS_WARP_VALUE
typedef double WarpValue;
enum { PASSES = 3 };
static inline WarpValue unpack_word(u32 word, int pass) { return word >> 8 * pass & 255; }
static inline u32 pack_word(WarpValue x, int pass) { return (u32)clamp_u8((int)x) << 8 * pass; }
#endif

/* Interpolates horizontally. Shears and shifts often land exactly on a pixel, which is quicker. */
SPECIALIZED WarpValue along_line(const u32 *line, const int *x, double t, int pass, int filter) {
    const WarpValue q = unpack_word(line[x[1]], pass);
    if (t == 0) return q;
    const WarpValue r = unpack_word(line[x[2]], pass);
    if (filter == BILINEAR) return LINEAR(q, r, t);
    const WarpValue p = unpack_word(line[x[0]], pass), s = unpack_word(line[x[3]], pass);
    return CUBIC(p, q, r, s, t);
}

SPECIALIZED u32 interpolate(const u32 *words, ChwImage in, double x, double y, int filter) {
    const int left = (int)x - (x < 0), top = (int)y - (y < 0); /* Neither is below -0.5. */
    const double dx = x - left, dy = y - top;
    int columns[4];
    const u32 *lines[4];
    for (int k = 0; k < 4; k++) {
        columns[k] = imin(imax(left - 1 + k, 0), in.width - 1);
        lines[k] = words + imin(imax(top - 1 + k, 0), in.height - 1) * in.width;
    }
    u32 word = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        WarpValue q = along_line(lines[1], columns, dx, pass, filter);
        if (dy != 0) {
            const WarpValue r = along_line(lines[2], columns, dx, pass, filter);
            if (filter == BILINEAR)
                q = LINEAR(q, r, dy);
            else {
                const WarpValue p = along_line(lines[0], columns, dx, pass, filter);
                const WarpValue s = along_line(lines[3], columns, dx, pass, filter);
                q = CUBIC(p, q, r, s, dy);
            }
        }
        word |= pack_word(q, pass);
    }
    return word;
}

SPECIALIZED void warp_smoothly(u32 *out, const u32 *words, ChwImage in, const double *m,
                               int filter) {
    for (int line = 0; line < in.height; line++)
        for (int column = 0; column < in.width; column++) {
            const double x = position(m, line, column), y = position(m + 3, line, column);
            const int is_in = x >= 0 && x < in.width && y >= 0 && y < in.height;
            *out++ =
                is_in ? interpolate(words, in, x - 0.5, y - 0.5, filter) : words[pixel_count(in)];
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
    u32 *words = w->words, *warped = words + n + 1;
    to_words(words, in.data, n);
    words[n] = channel_of(a[1], 0) | (u32)channel_of(a[1], 1) << 8 | (u32)channel_of(a[1], 2) << 16;
    if (filter == NEAREST)
        warp_nearest(warped, words, in, m);
    else if (filter == BILINEAR)
        warp_smoothly(warped, words, in, m, BILINEAR);
    else
        warp_smoothly(warped, words, in, m, BICUBIC);
    to_chw(out, warped, n);
}
