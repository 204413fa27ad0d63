/* The operations that change colours. `n` is the number of pixels in a plane. */
#pragma once
#include "axis.h"
#include "block.cuh"

PIXEL u8 grey_at(const u8 *in, int n, int i) { return grey(in[i], in[n + i], in[2 * n + i]); }

PIXEL bool is_in_box(Box box, int y, int x) {
    return box.top <= y && y < box.bottom && box.left <= x && x < box.right;
}

TOGETHER void tone(u8 *out, const u8 *in, int n, const double *a) {
    const Tone t = tone_at(a);
    EACH(i, 3 * n) out[i] = toned(in[i], t);
}

TOGETHER void blend_with_level(u8 *out, int level, const u8 *in, int n, float factor) {
    EACH(i, 3 * n) out[i] = blended(level, in[i], factor);
}

TOGETHER void saturate(u8 *out, const u8 *in, int n, float factor) {
    EACH(i, n) {
        const u8 base = grey_at(in, n, i);
        for (int c = 0; c < 3; c++) out[c * n + i] = blended(base, in[c * n + i], factor);
    }
}

TOGETHER void contrast(u8 *out, const u8 *in, int n, float factor, int *total) {
    if (threadIdx.x == 0) *total = 0;
    __syncthreads();
    int sum = 0;
    EACH(i, n) sum += grey_at(in, n, i);
    atomicAdd(total, sum);
    __syncthreads();
    blend_with_level(out, mean_grey(*total, n), in, n, factor);
}

TOGETHER void sharpen(u8 *out, Image in, float factor) {
    const int n = pixels_of(in), width = in.width;
    const Box inner = {1, 1, in.height - 1, width - 1};
    EACH(i, 3 * n) {
        const u8 *at = in.bytes + i;
        u8 base = *at;
        if (is_in_box(inner, i % n / width, i % width)) {
            int sum = 0;
            for (int k = -1; k <= 1; k++) sum += at[k - width] + at[k] + at[k + width];
            base = smoothed((u16)sum, *at);
        }
        out[i] = blended(base, *at, factor);
    }
}

TOGETHER void turn_hue(u8 *out, const u8 *in, int n, int shift) {
    EACH(i, n) {
        const u32 word = hue_shifted(in[i], in[n + i], in[2 * n + i], shift);
        for (int c = 0; c < 3; c++) out[c * n + i] = (u8)(word >> 8 * c);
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
TOGETHER void spread(u8 *out, const u8 *in, int n, int op, Histogram *channels) {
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

TOGETHER void blur(u8 *out, Image in, const double *a, float *spare, float *weights) {
    const int n = pixels_of(in), width = in.width, down = (int)a[0], across = (int)a[1];
    float *vertical = weights, *horizontal = weights + down + 1;
    if (threadIdx.x == 0) gaussian(vertical, down, a[2]), gaussian(horizontal, across, a[2]);
    __syncthreads();
    EACH(i, 3 * n)
        spare[i] = blurred(in.bytes + i, width, i % n / width, in.height, vertical, down);
    __syncthreads();
    EACH(i, 3 * n) {
        out[i] = clamped((int)(blurred(spare + i, 1, i % width, width, horizontal, across) + 0.5f));
    }
}

TOGETHER void paint(u8 *out, Image in, const double *a) {
    const Box box = box_at(a);
    const int n = pixels_of(in);
    EACH(i, n) {
        const bool is_in = is_in_box(box, i / in.width, i % in.width);
        for (int c = 0; c < 3; c++)
            out[c * n + i] = is_in ? channel_of(a[4], c) : in.bytes[c * n + i];
    }
}
