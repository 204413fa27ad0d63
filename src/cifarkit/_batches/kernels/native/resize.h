/* Resizing, as Pillow does it: along one axis, to bytes, and then along the other. */
#pragma once
#include "geometry.h"

static void fill_in(Taps *t) {
    for (int x = 0; x < t->after; x++) {
        int weights[MAX_SIDE], first;
        const int pixel = t->mirrors ? t->after - 1 - x : x;
        const int used = weigh(weights, &first, pixel, t->before, t->after, t->filter);
        t->first[x] = least(first, t->before - t->count); /* So all taps lie inside the source. */
        for (int k = 0; k < used; k++)
            t->weights[(first - t->first[x] + k) * t->stride + x] = weights[k];
    }
    t->is_compact = 1, t->is_coarse = t->count == 2 && t->after == t->stride;
    for (int x = 0; x < t->after; x++) {
        int window = t->before;
        for (int i = x - x % 8; i < least(x - x % 8 + 8, t->after); i++)
            window = least(window, t->first[i]);
        t->window[x / 8] = window, t->offsets[x] = t->first[x] - window;
        t->is_compact &= t->offsets[x] + t->count <= 16;
        for (int k = 0; k < 2 && t->is_coarse; k++) {
            const int32_t weight = t->weights[k * t->stride + x];
            t->is_coarse = weight % (1 << (WEIGHT_BITS - 6)) == 0;
            t->sixty_fourths[2 * x + k] = (u8)(weight >> (WEIGHT_BITS - 6));
            t->pairs[2 * x + k] = (u8)(t->offsets[x] + k);
        }
    }
}

/* Returns one axis's taps, or NULL if memory has run out. Crops repeat sizes, so it keeps them. */
static const Taps *taps_for(Workspace *w, int before, int after, int filter, int mirrors) {
    Taps *t = &w->taps[(2 * before + mirrors + 37 * after + 128 * filter) % CACHED_TAPS];
    if (t->before == before && t->after == after && t->filter == filter && t->mirrors == mirrors)
        return t;
    free(t->first);
    const int stride = (after + 31) / 32 * 32, count = most_taps(before, after, filter);
    *t = (Taps){.first = calloc((size_t)(4 + count) * stride, sizeof *t->first)};
    if (!t->first) return w->failed = 1, NULL;
    t->before = before, t->after = after, t->filter = filter, t->mirrors = mirrors;
    t->count = count, t->stride = stride;
    t->window = t->first + stride, t->offsets = t->window + stride,
    t->weights = t->offsets + stride;
    t->sixty_fourths = (u8 *)(t->weights + count * stride),
    t->pairs = t->sixty_fourths + 2 * stride;
    fill_in(t);
    return t;
}

/* Makes a line from up to four, in 16 bits, which every processor multiplies quickly. It takes the
 * weights in base 64, from digit `lowest` up, since four digits times four bytes still fit. */
SPECIALIZED void weigh_by_digits(u8 *restrict out, const u8 *restrict in, int stride, int width,
                                 const int32_t *weights, int step, int count, int lowest) {
    u16 digits[4][4];
    for (int k = 0; k < count; k++, weights += step)
        for (int d = lowest; d < 4; d++)
            digits[d][k] = (u16)(d == 3 ? *weights >> 16 : *weights * 4 >> 6 * d & 63);
    for (int x = 0; x < width; x++) {
        u16 sum = 0;
        for (int d = lowest; d < 4; d++) {
            sum >>= 6;
            for (int k = 0; k < count; k++) sum += (u16)(digits[d][k] * in[k * stride + x]);
        }
        short whole = (short)(sum + 32) >> 6;
        whole = whole < 0 ? 0 : whole;
        out[x] = (u8)(whole > 255 ? 255 : whole);
    }
}

static void weigh_lines(u8 *restrict out, const u8 *in, int stride, int width, Taps t) {
    for (int y = 0; y < t.after; y++, out += width) {
        const u8 *line = in + t.first[y] * stride;
        if (t.is_coarse)
            weigh_by_digits(out, line, stride, width, t.weights + y, t.stride, 2, 3);
        else if (t.count == 2)
            weigh_by_digits(out, line, stride, width, t.weights + y, t.stride, 2, 0);
        else if (t.count == 4)
            weigh_by_digits(out, line, stride, width, t.weights + y, t.stride, 4, 0);
        else {
            int32_t sums[MAX_SIDE];
            for (int x = 0; x < width; x++) sums[x] = HALF_WEIGHT;
            for (int k = 0; k < t.count; k++, line += stride)
                for (int x = 0; x < width; x++) sums[x] += t.weights[k * t.stride + y] * line[x];
            for (int x = 0; x < width; x++) out[x] = clamped(sums[x] >> WEIGHT_BITS);
        }
    }
}

/* The same box in each of three planes. */
typedef struct {
    const u8 *corner;
    int height, width, stride, plane;
} Window;

static Window window_on(ChwImage in, Box box) {
    return (Window){in.data + box.top * in.width + box.left, box.bottom - box.top,
                    box.right - box.left, in.width, pixels_of(in)};
}

static Window all_of(const u8 *bytes, int height, int width) {
    return (Window){bytes, height, width, width, height * width};
}

static void resize_down(u8 *restrict out, Window in, const Taps *t) {
    for (int c = 0; c < 3; c++, out += t->after * in.width, in.corner += in.plane)
        if (!FAST(resize_down, out, in.corner, in.stride, in.width, t))
            weigh_lines(out, in.corner, in.stride, in.width, *t);
}

static inline void riffle(u8 *restrict out, const u8 *restrict in) {
    for (int i = 0; i < TILE * TILE / 2; i++)
        out[2 * i] = in[i], out[2 * i + 1] = in[TILE * TILE / 2 + i];
}

/* Writes a column from each of `count` lines. Four perfect shuffles turn a tile on its side. */
static inline void turn_tile(u8 *out, int stride, const u8 *const *lines, int x, int count) {
    u8 tile[TILE * TILE], other[TILE * TILE];
    for (int k = 0; k < TILE; k++) memcpy(tile + k * TILE, lines[k] + x, TILE);
    riffle(other, tile), riffle(tile, other), riffle(other, tile), riffle(tile, other);
    for (int k = 0; k < count; k++) memcpy(out + k * stride, tile + k * TILE, TILE);
}

/* Only the way down suits plain vectors, so this turns strips of lines on their side and back. */
static void resize_sideways(u8 *out, Window in, const Taps *t, Workspace *w) {
    const u8 *lines[3 * MAX_SIDE + TILE];
    int count = 0;
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < in.height; y++)
            lines[count++] = in.corner + c * in.plane + y * in.stride;
    for (int k = 0; k < TILE; k++) lines[count + k] = in.corner;

    u8 *before = w->turned[0], *after = w->turned[1];
    for (int top = 0; top < count; top += STRIP) {
        const int high = least(STRIP, count - top), stride = (high + TILE - 1) / TILE * TILE;
        for (int x = 0; x < in.width; x += TILE)
            for (int y = 0; y < high; y += TILE)
                turn_tile(before + x * stride + y, stride, lines + top + y, x, TILE);
        weigh_lines(after, before, stride, stride, *t);
        /* A line's last tile may run over into the next line, so it is written first. */
        for (int x = (t->after - 1) / TILE * TILE; x >= 0; x -= TILE) {
            const u8 *columns[TILE];
            for (int k = 0; k < TILE; k++) columns[k] = after + (x + k) * stride;
            for (int y = 0; y < high; y += TILE)
                turn_tile(out + (top + y) * t->after + x, t->after, columns, y,
                          least(TILE, high - y));
        }
    }
}

static void resize_across(u8 *restrict out, Window in, const Taps *t, Workspace *w) {
    if (!LOOPS.resize_across || !t->is_compact)
        resize_sideways(out, in, t, w);
    else
        for (int c = 0; c < 3; c++, out += in.height * t->after, in.corner += in.plane)
            LOOPS.resize_across(out, in.corner, in.stride, in.height, t);
}

static void resize_nearest(u8 *out, int height, int width, ChwImage in, Box box, int mirrors) {
    int lines[MAX_SIDE], columns[MAX_SIDE], unmirrored[MAX_SIDE];
    const int high = box.bottom - box.top, wide = box.right - box.left;
    list_scaled(lines, height, 0, (double)high / height, high);
    list_scaled(unmirrored, width, 0, (double)wide / width, wide);
    for (int y = 0; y < height; y++) lines[y] += box.top;
    for (int x = 0; x < width; x++) columns[x] = box.left + unmirrored[mirrors ? width - 1 - x : x];
    pick(out, height, width, in, lines, columns, 0);
}

/* `in` has to be in the workspace, since vectors read past its end. */
INSTRUCTION(resize) {
    const int height = (int)a[0], width = (int)a[1], filter = (int)a[6], mirrors = (int)a[MIRRORS];
    const Box box = box_at(a + 2);
    if (filter == NEAREST) {
        resize_nearest(out, height, width, in, box, mirrors);
        return;
    }
    const Window from = window_on(in, box);
    /* The two axes may share a place in the cache, so each one's taps are fetched for its turn. */
    const Taps *t;
    if (goes_down_first(from.height, from.width, height, width)) {
        if ((t = taps_for(w, from.height, height, filter, 0))) resize_down(w->spare, from, t);
        if ((t = taps_for(w, from.width, width, filter, mirrors)))
            resize_across(out, all_of(w->spare, height, from.width), t, w);
    } else {
        if ((t = taps_for(w, from.width, width, filter, mirrors)))
            resize_across(w->spare, from, t, w);
        if ((t = taps_for(w, from.height, height, filter, 0)))
            resize_down(out, all_of(w->spare, from.height, width), t);
    }
}
