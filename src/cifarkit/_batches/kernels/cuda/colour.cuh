/* The uint8 operations that change colours. `n` is the number of pixels in a channel. */
#pragma once
#include "axis.h"
#include "block.cuh"

PIXEL u8 grey_at(const u8 *in, int n, int i) { return grey(in[i], in[n + i], in[2 * n + i]); }

PIXEL bool is_in_box(Box box, int y, int x) {
    return box.top <= y && y < box.bottom && box.left <= x && x < box.right;
}

INSTRUCTION(tone) {
    const ToneParams t = tone_at(a);
    EACH(i, 3 * pixel_count(in)) out[i] = tone_u8(in.data[i], t);
}

BLOCK_WIDE void blend_with_level(u8 *out, int level, const u8 *in, int n, float factor) {
    EACH(i, 3 * n) out[i] = blend_u8(level, in[i], factor);
}

INSTRUCTION(brightness) { blend_with_level(out, 0, in.data, pixel_count(in), (float)a[0]); }

INSTRUCTION(saturation) {
    const int n = pixel_count(in);
    EACH(i, n) {
        const u8 base = grey_at(in.data, n, i);
        for (int c = 0; c < 3; c++)
            out[c * n + i] = blend_u8(base, in.data[c * n + i], (float)a[0]);
    }
}

INSTRUCTION(contrast) {
    const int n = pixel_count(in);
    int *total = w.tables, sum = 0;
    if (threadIdx.x == 0) *total = 0;
    __syncthreads();
    EACH(i, n) sum += grey_at(in.data, n, i);
    atomicAdd(total, sum);
    __syncthreads();
    blend_with_level(out, mean_grey(*total, n), in.data, n, (float)a[0]);
}

INSTRUCTION(sharpness) {
    const int n = pixel_count(in), width = in.width;
    const float factor = (float)a[0];
    const Box inner = {1, 1, in.height - 1, width - 1};
    EACH(i, 3 * n) {
        const u8 *at = in.data + i;
        u8 base = *at;
        if (is_in_box(inner, i % n / width, i % width)) {
            int sum = 0;
            for (int k = -1; k <= 1; k++) sum += at[k - width] + at[k] + at[k + width];
            base = smooth_u8((u16)sum, *at);
        }
        out[i] = blend_u8(base, *at, factor);
    }
}

INSTRUCTION(hue) {
    const int n = pixel_count(in), shift = (int)a[0];
    EACH(i, n) {
        const HueParts found = hue_of(in.data[i], in.data[n + i], in.data[2 * n + i]);
        const u8 new_hue = (u8)(hue_byte(found.whole, found.gap, found.spread) + shift);
        const Rgb colour =
            colour_of(new_hue, (u8)saturation_byte(found.high, found.spread), found.high);
        out[i] = colour.red, out[n + i] = colour.green, out[2 * n + i] = colour.blue;
    }
}

/* One channel's histogram, for AUTOCONTRAST and EQUALIZE. */
struct Histogram {
    int counts[256], lowest, highest;
    u8 table[256]; /* the lookup table that is computed from it */
};

PIXEL u8 stretch_entry(const Histogram &h, int x) {
    return h.lowest == h.highest ? x : stretch_u8(x, h.lowest, 255.0 / (h.highest - h.lowest));
}

PIXEL u8 equalize_entry(const Histogram &h, int x, int n) {
    const int step = (n - h.counts[h.highest]) / 255;
    int below = 0;
    for (int k = h.lowest; k < x; k++) below += h.counts[k];
    return step ? equalize_u8(below, step) : x;
}

/* Executes AUTOCONTRAST or EQUALIZE. */
BLOCK_WIDE void remap_by_histogram(u8 *out, const u8 *in, int n, int op, Histogram *channels) {
    EACH(i, 3 * 256) channels[i / 256].counts[i % 256] = 0;
    EACH(c, 3) channels[c].lowest = 255, channels[c].highest = 0;
    __syncthreads();
    EACH(i, n) {
        for (int c = 0; c < 3; c++) atomicAdd(&channels[c].counts[in[c * n + i]], 1);
    }
    __syncthreads();
    EACH(i, 3 * 256) {
        Histogram &h = channels[i / 256];
        if (h.counts[i % 256]) atomicMin(&h.lowest, i % 256), atomicMax(&h.highest, i % 256);
    }
    __syncthreads();
    EACH(i, 3 * 256) {
        Histogram &h = channels[i / 256];
        h.table[i % 256] =
            op == EQUALIZE ? equalize_entry(h, i % 256, n) : stretch_entry(h, i % 256);
    }
    __syncthreads();
    EACH(i, n) {
        for (int c = 0; c < 3; c++) out[c * n + i] = channels[c].table[in[c * n + i]];
    }
}

INSTRUCTION(autocontrast) {
    remap_by_histogram(out, in.data, pixel_count(in), AUTOCONTRAST, (Histogram *)w.tables);
}

INSTRUCTION(equalize) {
    remap_by_histogram(out, in.data, pixel_count(in), EQUALIZE, (Histogram *)w.tables);
}

/* Returns the weighted sum around `centre`, which has index `at` on an axis that is reflected. */
template <typename Value>
PIXEL float blur_at(const Value *centre, int step, int at, int length, const float *weights,
                    int radius) {
    float sum = weights[0] * (float)*centre;
    for (int k = 1; k <= radius; k++) {
        const int back = pad_index(at - k, length, REFLECT),
                  on = pad_index(at + k, length, REFLECT);
        sum += weights[k] * (float)(centre[(back - at) * step] + centre[(on - at) * step]);
    }
    return sum;
}

INSTRUCTION(blur) {
    const int n = pixel_count(in), width = in.width, down = (int)a[0], across = (int)a[1];
    float *temp = (float *)w.temp, *vertical = (float *)w.tables, *horizontal = vertical + down + 1;
    if (threadIdx.x == 0) gaussian(vertical, down, a[2]), gaussian(horizontal, across, a[2]);
    __syncthreads();
    EACH(i, 3 * n) temp[i] = blur_at(in.data + i, width, i % n / width, in.height, vertical, down);
    __syncthreads();
    EACH(i, 3 * n) {
        out[i] = clamp_u8((int)(blur_at(temp + i, 1, i % width, width, horizontal, across) + 0.5f));
    }
}

INSTRUCTION(paint) {
    const Box box = box_at(a);
    const int n = pixel_count(in);
    EACH(i, n) {
        const bool is_in = is_in_box(box, i / in.width, i % in.width);
        for (int c = 0; c < 3; c++)
            out[c * n + i] = is_in ? channel_of(a[4], c) : in.data[c * n + i];
    }
}

/* A thread handles the same pixels in these three, so they need no barrier between them. */
INSTRUCTION(sum_add) {
    EACH(i, 3 * pixel_count(in)) w.sum[i] += (float)a[0] * in.data[i], out[i] = w.saved[i];
}

INSTRUCTION(sum_start) {
    EACH(i, 3 * pixel_count(in)) w.saved[i] = in.data[i], w.sum[i] = 0;
    sum_add(out, in, a, w);
}

INSTRUCTION(sum_end) {
    EACH(i, 3 * pixel_count(in)) out[i] = clamp_u8((int)w.sum[i]);
}
