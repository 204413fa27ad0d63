/* The uint8 operations that move pixels: crops and flips. */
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
        if (y && lines[y] == lines[y - 1]) { /* An enlargement repeats most of its lines. */
            for (size_t c = 0; c < 3; c++)
                memcpy(out + c * after, out + c * after - width, (size_t)width);
            continue;
        }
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

/* ---- Warps and Pillow keep each pixel in a word, 0xFFBBGGRR, which one load fetches. ---- */

static void to_words(u32 *restrict words, const u8 *restrict chw, int n) {
    for (int i = FAST(to_words, words, chw, n); i < n; i++)
        words[i] = chw[i] | (u32)chw[n + i] << 8 | (u32)chw[2 * n + i] << 16 | 0xFF000000;
}

static void to_chw(u8 *restrict chw, const u32 *restrict words, int n) {
    for (int i = FAST(to_chw, chw, words, n); i < n; i++)
        for (int c = 0; c < 3; c++) chw[c * n + i] = (u8)(words[i] >> 8 * c);
}
