/* The operations that change colours. `n` is the number of pixels in a plane. */
#pragma once
#include "axis.h"
#include "block.cuh"

PIXEL u8 grey_at(const u8 *in, int n, int i) { return grey(in[i], in[n + i], in[2 * n + i]); }

PIXEL bool is_in_box(Box box, int y, int x) {
    return box.top <= y && y < box.bottom && box.left <= x && x < box.right;
}

INSTRUCTION(tone) {
    const Tone t = tone_at(a);
    EACH(i, 3 * pixels_of(in)) out[i] = toned(in.data[i], t);
}

BLOCK_WIDE void blend_with_level(u8 *out, int level, const u8 *in, int n, float factor) {
    EACH(i, 3 * n) out[i] = blended(level, in[i], factor);
}

INSTRUCTION(brightness) { blend_with_level(out, 0, in.data, pixels_of(in), (float)a[0]); }

INSTRUCTION(saturation) {
    const int n = pixels_of(in);
    EACH(i, n) {
        const u8 base = grey_at(in.data, n, i);
        for (int c = 0; c < 3; c++) out[c * n + i] = blended(base, in.data[c * n + i], (float)a[0]);
    }
}

INSTRUCTION(contrast) {
    const int n = pixels_of(in);
    int *total = w.numbers, sum = 0;
    if (threadIdx.x == 0) *total = 0;
    __syncthreads();
    EACH(i, n) sum += grey_at(in.data, n, i);
    atomicAdd(total, sum);
    __syncthreads();
    blend_with_level(out, mean_grey(*total, n), in.data, n, (float)a[0]);
}

INSTRUCTION(sharpness) {
    const int n = pixels_of(in), width = in.width;
    const float factor = (float)a[0];
    const Box inner = {1, 1, in.height - 1, width - 1};
    EACH(i, 3 * n) {
        const u8 *at = in.data + i;
        u8 base = *at;
        if (is_in_box(inner, i % n / width, i % width)) {
            int sum = 0;
            for (int k = -1; k <= 1; k++) sum += at[k - width] + at[k] + at[k + width];
            base = smoothed((u16)sum, *at);
        }
        out[i] = blended(base, *at, factor);
    }
}

INSTRUCTION(hue) {
    const int n = pixels_of(in), shift = (int)a[0];
    EACH(i, n) {
        const Hue found = hue_of(in.data[i], in.data[n + i], in.data[2 * n + i]);
        const u8 turned = (u8)(hue_byte(found.whole, found.gap, found.spread) + shift);
        const Colour colour =
            colour_of(turned, (u8)saturation_byte(found.high, found.spread), found.high);
        out[i] = colour.red, out[n + i] = colour.green, out[2 * n + i] = colour.blue;
    }
}

/* What autocontrast and equalising know of one channel. */
struct Histogram {
    int counts[256], lowest, highest;
    u8 table[256]; /* what each byte becomes */
};

PIXEL u8 stretched_by(const Histogram &h, int x) {
    return h.lowest == h.highest ? x : stretched(x, h.lowest, 255.0 / (h.highest - h.lowest));
}

PIXEL u8 equalized_by(const Histogram &h, int x, int n) {
    const int step = (n - h.counts[h.highest]) / 255;
    int below = 0;
    for (int k = h.lowest; k < x; k++) below += h.counts[k];
    return step ? equalized(below, step) : x;
}

/* Does AUTOCONTRAST or EQUALIZE. */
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
        h.table[i % 256] = op == EQUALIZE ? equalized_by(h, i % 256, n) : stretched_by(h, i % 256);
    }
    __syncthreads();
    EACH(i, n) {
        for (int c = 0; c < 3; c++) out[c * n + i] = channels[c].table[in[c * n + i]];
    }
}

INSTRUCTION(autocontrast) {
    remap_by_histogram(out, in.data, pixels_of(in), AUTOCONTRAST, (Histogram *)w.numbers);
}

INSTRUCTION(equalize) {
    remap_by_histogram(out, in.data, pixels_of(in), EQUALIZE, (Histogram *)w.numbers);
}

/* Returns the weighted sum around `centre`, which is at place `at` on an axis that is reflected. */
template <typename Value>
PIXEL float blurred(const Value *centre, int step, int at, int length, const float *weights,
                    int radius) {
    float sum = weights[0] * (float)*centre;
    for (int k = 1; k <= radius; k++) {
        const int back = padded(at - k, length, REFLECT), on = padded(at + k, length, REFLECT);
        sum += weights[k] * (float)(centre[(back - at) * step] + centre[(on - at) * step]);
    }
    return sum;
}

INSTRUCTION(blur) {
    const int n = pixels_of(in), width = in.width, down = (int)a[0], across = (int)a[1];
    float *spare = (float *)w.spare, *vertical = (float *)w.numbers,
          *horizontal = vertical + down + 1;
    if (threadIdx.x == 0) gaussian(vertical, down, a[2]), gaussian(horizontal, across, a[2]);
    __syncthreads();
    EACH(i, 3 * n) spare[i] = blurred(in.data + i, width, i % n / width, in.height, vertical, down);
    __syncthreads();
    EACH(i, 3 * n) {
        out[i] = clamped((int)(blurred(spare + i, 1, i % width, width, horizontal, across) + 0.5f));
    }
}

INSTRUCTION(paint) {
    const Box box = box_at(a);
    const int n = pixels_of(in);
    EACH(i, n) {
        const bool is_in = is_in_box(box, i / in.width, i % in.width);
        for (int c = 0; c < 3; c++)
            out[c * n + i] = is_in ? channel_of(a[4], c) : in.data[c * n + i];
    }
}

/* A thread has the same bytes in each of these three, so they need no barrier between them. */
INSTRUCTION(sum_add) {
    EACH(i, 3 * pixels_of(in)) w.sum[i] += (float)a[0] * in.data[i], out[i] = w.aside[i];
}

INSTRUCTION(sum_start) {
    EACH(i, 3 * pixels_of(in)) w.aside[i] = in.data[i], w.sum[i] = 0;
    sum_add(out, in, a, w);
}

INSTRUCTION(sum_end) {
    EACH(i, 3 * pixels_of(in)) out[i] = clamped((int)w.sum[i]);
}
