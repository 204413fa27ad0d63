/* The uint8 operations that change colours. `n` is the number of pixels in a channel. */
#pragma once
#include "blend.h"

static void tone_chw(u8 *restrict out, const u8 *restrict in, int n, ToneParams t) {
    /* Posterising or solarising alone needs only 8-bit arithmetic, which is twice as fast. */
    if (t.add == 0 && t.threshold == 256)
        for (int i = 0; i < 3 * n; i++) out[i] = in[i] & t.mask;
    else if (t.add == 0 && t.mask == 255)
        for (int i = 0; i < 3 * n; i++) out[i] = in[i] >= (u8)t.threshold ? (u8)~in[i] : in[i];
    else
        for (int i = 0; i < 3 * n; i++) out[i] = tone_u8(in[i], t);
}

INSTRUCTION(tone) { tone_chw(out, in.data, pixel_count(in), tone_at(a)); }

static void to_grey(u8 *restrict out, const u8 *restrict in, int n) {
    for (int i = FAST(to_grey, out, in, n); i < n; i++)
        out[i] = grey(in[i], in[n + i], in[2 * n + i]);
}

INSTRUCTION(brightness) {
    blend(out, memset(w->temp, 0, (size_t)pixel_count(in)), 0, in, (float)a[0]);
}

INSTRUCTION(saturation) {
    const int n = pixel_count(in);
    to_grey(w->temp, in.data, n);
    if ((float)a[0] != 0)
        blend(out, w->temp, 0, in, (float)a[0]);
    else
        for (int c = 0; c < 3; c++) memcpy(out + c * n, w->temp, (size_t)n);
}

INSTRUCTION(contrast) {
    const int n = pixel_count(in);
    const u8 *greys = w->temp;
    to_grey(w->temp, in.data, n);
    int sum = 0;
    for (int i = FAST(sum_u8, &sum, greys, n); i < n; i++) sum += greys[i];
    blend(out, memset(w->temp, mean_grey(sum, n), (size_t)n), 0, in, (float)a[0]);
}

/* Smooths the three channels as one tall image, and then restores the border of each. */
static void smooth_chw(u8 *restrict smooth, const u8 *restrict in, int n, int width,
                       u16 *restrict columns) {
    for (int i = width; i < 3 * n - width; i++)
        columns[i] = (u16)(in[i - width] + in[i] + in[i + width]);
    for (int i = width + 1; i < 3 * n - width - 1; i++)
        smooth[i] = smooth_u8((u16)(columns[i - 1] + columns[i] + columns[i + 1]), in[i]);
    for (int i = 0; i < 3 * n; i += width)
        smooth[i] = in[i], smooth[i + width - 1] = in[i + width - 1];
    for (int i = 0; i < 3 * n; i += n) {
        memcpy(smooth + i, in + i, (size_t)width);
        memcpy(smooth + i + n - width, in + i + n - width, (size_t)width);
    }
}

INSTRUCTION(sharpness) {
    smooth_chw(w->temp, in.data, pixel_count(in), in.width, (u16 *)w->words);
    blend(out, w->temp, pixel_count(in), in, (float)a[0]);
}

/* Each stage has its own loop, so that it is vectorised with the narrowest type that it needs. */
static void shift_hue(u8 *restrict red, u8 *restrict green, u8 *restrict blue,
                      const u8 *restrict in, int n, int shift) {
    u8 high[SPAN], spread[SPAN], hue[SPAN], saturation[SPAN];
    short whole[SPAN], gap[SPAN];
    for (int first = FAST(shift_hue, red, in, n, shift); first < n; first += SPAN) {
        const int count = imin(SPAN, n - first);
        for (int i = 0, at = first; i < count; i++, at++) {
            const HueParts found = hue_of(in[at], in[n + at], in[2 * n + at]);
            high[i] = found.high, spread[i] = found.spread;
            whole[i] = found.whole, gap[i] = found.gap;
        }
        for (int i = 0; i < count; i++) {
            hue[i] = (u8)((u8)hue_byte(whole[i], gap[i], spread[i]) + shift);
            saturation[i] = (u8)saturation_byte(high[i], spread[i]);
        }
        for (int i = 0, at = first; i < count; i++, at++) {
            const Rgb colour = colour_of(hue[i], saturation[i], high[i]);
            red[at] = colour.red, green[at] = colour.green, blue[at] = colour.blue;
        }
    }
}

INSTRUCTION(hue) {
    const int n = pixel_count(in);
    shift_hue(out, out + n, out + 2 * n, in.data, n, (int)a[0]);
}

static void look_up(u8 *restrict out, const u8 *restrict in, int n, const u8 *restrict table) {
    for (int i = FAST(look_up, out, in, n, table); i < n; i++) out[i] = table[in[i]];
}

static void autocontrast_chw(u8 *out, const u8 *in, int n) {
    for (int c = 0; c < 3; c++, in += n, out += n) {
        u8 low = 255, high = 0, table[256];
        for (int i = 0; i < n; i++)
            low = in[i] < low ? in[i] : low, high = in[i] > high ? in[i] : high;
        if (low == high || high - low == 255) {
            memcpy(out, in, (size_t)n);
            continue;
        }
        const double scale = 255.0 / (high - low);
        for (int x = 0; x < 256; x++) table[x] = stretch_u8(x, low, scale);
        look_up(out, in, n, table);
    }
}

INSTRUCTION(autocontrast) { autocontrast_chw(out, in.data, pixel_count(in)); }

static void equalize_chw(u8 *out, const u8 *in, int n) {
    /* Neighbours are often equal. With two histograms for each channel, an increment need not wait
     * for the previous one. */
    int histograms[3][2][256 + 8] = {{{0}}};
    for (int i = 0; i + 1 < n; i += 2)
        for (int c = 0; c < 3; c++)
            histograms[c][0][in[c * n + i]]++, histograms[c][1][in[c * n + i + 1]]++;
    for (int c = 0; c < 3; c++, in += n, out += n) {
        int *counts = histograms[c][0], below[256], highest = 255;
        counts[in[n - 1]] += n % 2;
        for (int x = 0; x < 256; x++) counts[x] += histograms[c][1][x];
        for (int x = 0, sum = 0; x < 256; sum += counts[x++]) below[x] = sum;
        while (!counts[highest]) highest--;
        const int step = below[highest] / 255;
        u8 table[256];
        for (int x = 0; x < 256; x++) table[x] = step ? equalize_u8(below[x], step) : (u8)x;
        look_up(out, in, n, table);
    }
}

INSTRUCTION(equalize) { equalize_chw(out, in.data, pixel_count(in)); }

/* Blurs each line vertically and then horizontally, with the edges reflected. */
INSTRUCTION(blur) {
    const int down = (int)a[0], across = (int)a[1], width = in.width;
    float vertical[MAX_SIDE], horizontal[MAX_SIDE], wide[3 * MAX_SIDE], sums[MAX_SIDE];
    float *line = wide + across;
    gaussian(vertical, down, a[2]), gaussian(horizontal, across, a[2]);
    for (const u8 *plane = in.data; plane < in.data + 3 * pixel_count(in); plane += pixel_count(in))
        for (int y = 0; y < in.height; y++, out += width) {
            for (int x = 0; x < width; x++) line[x] = vertical[0] * plane[y * width + x];
            for (int k = 1; k <= down && vertical[k] > 0; k++) {
                const u8 *above = plane + abs(y - k) * width;
                const u8 *below = plane + imin(y + k, 2 * (in.height - 1) - y - k) * width;
                for (int x = 0; x < width; x++)
                    line[x] += vertical[k] * (float)(above[x] + below[x]);
            }
            for (int k = 1; k <= across; k++)
                line[-k] = line[k], line[width - 1 + k] = line[width - 1 - k];
            for (int x = 0; x < width; x++) sums[x] = horizontal[0] * line[x];
            for (int k = 1; k <= across && horizontal[k] > 0; k++)
                for (int x = 0; x < width; x++)
                    sums[x] += horizontal[k] * (line[x - k] + line[x + k]);
            for (int x = 0; x < width; x++) out[x] = clamp_u8((int)(sums[x] + 0.5f));
        }
}

static void add_weighted(float *restrict sum, const u8 *restrict in, int count, float weight) {
    for (int i = 0; i < count; i++) sum[i] += weight * in[i];
}

INSTRUCTION(sum_add) {
    add_weighted(w->sum, in.data, 3 * pixel_count(in), (float)a[0]);
    memcpy(out, w->saved, 3 * (size_t)pixel_count(in));
}

INSTRUCTION(sum_start) {
    memcpy(w->saved, in.data, 3 * (size_t)pixel_count(in));
    memset(w->sum, 0, 3 * (size_t)pixel_count(in) * sizeof *w->sum);
    sum_add(out, in, a, w);
}

INSTRUCTION(sum_end) {
    const float *sum = w->sum;
    for (int i = 0; i < 3 * pixel_count(in); i++) out[i] = clamp_u8((int)sum[i]);
}

INSTRUCTION(paint) {
    const int height = in.height, width = in.width;
    memcpy(out, in.data, 3 * (size_t)pixel_count(in));
    const Box box = box_at(a);
    const size_t length = (size_t)(box.right - box.left);
    for (int c = 0; c < 3; c++) {
        u8 *line = out + (c * height + box.top) * width + box.left, colour[MAX_SIDE];
        memset(colour, channel_of(a[4], c), length);
        for (int y = box.top; y < box.bottom; y++, line += width) copy_line(line, colour, length);
    }
}
