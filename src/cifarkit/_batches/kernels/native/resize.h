/* Resizes as Pillow does: along one axis, with rounding to uint8, and then along the other. */
#pragma once
#include "geometry.h"

static void compute_taps(Taps *t) {
    for (int x = 0; x < t->after; x++) {
        int weights[MAX_SIDE], first;
        const int pixel = t->hflips ? t->after - 1 - x : x;
        const int used = compute_weights(weights, &first, pixel, t->before, t->after, t->filter);
        t->first[x] = imin(first, t->before - t->count); /* So all taps lie inside the source. */
        for (int k = 0; k < used; k++)
            t->weights[(first - t->first[x] + k) * t->stride + x] = weights[k];
    }
    t->is_compact = 1, t->is_coarse = t->count == 2 && t->after == t->stride;
    for (int x = 0; x < t->after; x++) {
        int window = t->before;
        for (int i = x - x % 8; i < imin(x - x % 8 + 8, t->after); i++)
            window = imin(window, t->first[i]);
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

/* Returns one axis's taps, or NULL if memory runs out. They are cached, since crop sizes repeat. */
static const Taps *taps_for(CpuWorkspace *w, int before, int after, int filter, int hflips) {
    Taps *t = &w->taps[(2 * before + hflips + 37 * after + 128 * filter) % CACHED_TAPS];
    if (t->before == before && t->after == after && t->filter == filter && t->hflips == hflips)
        return t;
    free(t->first);
    const int stride = (after + 31) / 32 * 32, count = max_taps(before, after, filter);
    *t = (Taps){.first = calloc((size_t)(4 + count) * stride, sizeof *t->first)};
    if (!t->first) return w->failed = 1, NULL;
    t->before = before, t->after = after, t->filter = filter, t->hflips = hflips;
    t->count = count, t->stride = stride;
    t->window = t->first + stride, t->offsets = t->window + stride,
    t->weights = t->offsets + stride;
    t->sixty_fourths = (u8 *)(t->weights + count * stride),
    t->pairs = t->sixty_fourths + 2 * stride;
    compute_taps(t);
    return t;
}

/* Computes a weighted sum of up to four lines in 16 bits, which every processor multiplies quickly.
 * It splits the weights into base-64 digits, since four products of a digit and a uint8 still fit.
 * Digits below `lowest` are known to be zero. */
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
            for (int x = 0; x < width; x++) out[x] = clamp_u8(sums[x] >> WEIGHT_BITS);
        }
    }
}

/* A view of a box in a CHW image. */
typedef struct {
    const u8 *corner;
    int height, width, stride, plane;
} ImageView;

static ImageView view_of_box(ChwImage in, Box box) {
    return (ImageView){in.data + box.top * in.width + box.left, box.bottom - box.top,
                       box.right - box.left, in.width, pixel_count(in)};
}

static ImageView view_of_all(const u8 *bytes, int height, int width) {
    return (ImageView){bytes, height, width, width, height * width};
}

static void resize_down(u8 *restrict out, ImageView in, const Taps *t) {
    for (int c = 0; c < 3; c++, out += t->after * in.width, in.corner += in.plane)
        if (!FAST(resize_down, out, in.corner, in.stride, in.width, t))
            weigh_lines(out, in.corner, in.stride, in.width, *t);
}

static inline void shuffle_tile(u8 *restrict out, const u8 *restrict in) {
    for (int i = 0; i < TILE * TILE / 2; i++)
        out[2 * i] = in[i], out[2 * i + 1] = in[TILE * TILE / 2 + i];
}

/* Transposes a tile by four perfect shuffles, and writes `count` lines of the result. */
static inline void transpose_tile(u8 *out, int stride, const u8 *const *lines, int x, int count) {
    u8 tile[TILE * TILE], other[TILE * TILE];
    for (int k = 0; k < TILE; k++) memcpy(tile + k * TILE, lines[k] + x, TILE);
    shuffle_tile(other, tile), shuffle_tile(tile, other), shuffle_tile(other, tile),
        shuffle_tile(tile, other);
    for (int k = 0; k < count; k++) memcpy(out + k * stride, tile + k * TILE, TILE);
}

/* Resizes horizontally. Compilers vectorise only the vertical pass well, so this transposes a strip
 * of lines, resizes that vertically, and transposes it back. */
static void resize_transposed(u8 *out, ImageView in, const Taps *t, CpuWorkspace *w) {
    const u8 *lines[3 * MAX_SIDE + TILE];
    int count = 0;
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < in.height; y++)
            lines[count++] = in.corner + c * in.plane + y * in.stride;
    for (int k = 0; k < TILE; k++) lines[count + k] = in.corner;

    u8 *before = w->transposed[0], *after = w->transposed[1];
    for (int top = 0; top < count; top += STRIP) {
        const int high = imin(STRIP, count - top), stride = (high + TILE - 1) / TILE * TILE;
        for (int x = 0; x < in.width; x += TILE)
            for (int y = 0; y < high; y += TILE)
                transpose_tile(before + x * stride + y, stride, lines + top + y, x, TILE);
        weigh_lines(after, before, stride, stride, *t);
        /* A line's last tile may run over into the next line, so it is written first. */
        for (int x = (t->after - 1) / TILE * TILE; x >= 0; x -= TILE) {
            const u8 *columns[TILE];
            for (int k = 0; k < TILE; k++) columns[k] = after + (x + k) * stride;
            for (int y = 0; y < high; y += TILE)
                transpose_tile(out + (top + y) * t->after + x, t->after, columns, y,
                               imin(TILE, high - y));
        }
    }
}

static void resize_across(u8 *restrict out, ImageView in, const Taps *t, CpuWorkspace *w) {
    if (!USES_AVX2 || !t->is_compact)
        resize_transposed(out, in, t, w);
    else
        for (int c = 0; c < 3; c++, out += in.height * t->after, in.corner += in.plane)
            (void)FAST(resize_across, out, in.corner, in.stride, in.height, t);
}

static void resize_nearest(u8 *out, int height, int width, ChwImage in, Box box, int hflips) {
    int lines[MAX_SIDE], columns[MAX_SIDE], unflipped[MAX_SIDE];
    const int high = box.bottom - box.top, wide = box.right - box.left;
    list_scaled(lines, height, 0, (double)high / height, high);
    list_scaled(unflipped, width, 0, (double)wide / width, wide);
    for (int y = 0; y < height; y++) lines[y] += box.top;
    for (int x = 0; x < width; x++) columns[x] = box.left + unflipped[hflips ? width - 1 - x : x];
    pick(out, height, width, in, lines, columns, 0);
}

/* `in` has to be in the workspace, since vectors read past its end. */
INSTRUCTION(resize) {
    const int height = (int)a[0], width = (int)a[1], filter = (int)a[6],
              hflips = (int)a[WITH_HFLIP];
    const Box box = box_at(a + 2);
    if (filter == NEAREST) {
        resize_nearest(out, height, width, in, box, hflips);
        return;
    }
    const ImageView from = view_of_box(in, box);
    /* The axes may share a slot in the cache, so each one's taps are fetched just before use. */
    const Taps *t;
    if (goes_down_first(from.height, from.width, height, width)) {
        if ((t = taps_for(w, from.height, height, filter, 0))) resize_down(w->temp, from, t);
        if ((t = taps_for(w, from.width, width, filter, hflips)))
            resize_across(out, view_of_all(w->temp, height, from.width), t, w);
    } else {
        if ((t = taps_for(w, from.width, width, filter, hflips)))
            resize_across(w->temp, from, t, w);
        if ((t = taps_for(w, from.height, height, filter, 0)))
            resize_down(out, view_of_all(w->temp, from.height, width), t);
    }
}
