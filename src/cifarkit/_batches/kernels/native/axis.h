/* The arithmetic along one axis of a scaling, a resize or a blur. It compiles as C and as CUDA. */
#pragma once
#include "pixel.h"

/* Lists the nearest source index along a scaled axis. Like Pillow, it accumulates the position. */
PIXEL void list_scaled(int *list, int count, double start, double step, int length) {
    double at = start + step * 0.5;
    for (int i = 0; i < count; i++, at += step) list[i] = at >= 0 && at < length ? (int)at : -1;
}

enum { WEIGHT_BITS = 22, HALF_WEIGHT = 1 << (WEIGHT_BITS - 1) }; /* A resize works in integers. */

/* Returns whether a resize does its vertical pass first, by Pillow 13's rule. Older ones never do.
 */
PIXEL int goes_down_first(int high, int wide, int height, int width) {
    return high > height && high - height > 2 * (wide - width);
}

/* Returns the most taps (source pixels) that a resize combines into one output pixel. */
PIXEL int max_taps(int before, int after, int filter) {
    return imin(before, before <= after ? 2 * filter : 2 * filter * before / after + 2);
}

/* Returns a resize's weight for a tap at distance x: a triangle, or Keys's cubic. */
PIXEL double tap_weight(double x, int filter) {
    x = x < 0 ? -x : x;
    if (filter == BILINEAR) return x < 1 ? 1 - x : 0;
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

/* Computes an output pixel's weights, without zeros at the ends, and returns how many there are.
 * `*first` gets the index of the first tap. Each weight is computed twice, because a GPU thread has
 * no room for an array of them. */
PIXEL int compute_weights(int *weights, int *first, int pixel, int before, int after, int filter) {
    const double scale = (double)before / after, width = scale < 1 ? 1 : scale;
    const double centre = (pixel + 0.5) * scale, reach = filter * width, narrowing = 1 / width;
    const int limit = imin((int)(centre + reach + 0.5), before);
    int start = limit, end = limit;
    double total = 0;
    for (int i = imax((int)(centre - reach + 0.5), 0); i < limit; i++) {
        const double exact = tap_weight((i - centre + 0.5) * narrowing, filter);
        if (exact != 0) total += exact, start = imin(start, i), end = i + 1;
    }
    for (int i = start; i < end; i++) {
        const double exact = tap_weight((i - centre + 0.5) * narrowing, filter);
        const double weight = exact / total * (1 << WEIGHT_BITS);
        weights[i - start] = (int)(weight < 0 ? weight - 0.5 : weight + 0.5);
    }
    *first = start;
    return end - start;
}

/* Fills in q ** (k * k) for each distance k, scaled so that both sides together add up to 1. */
PIXEL void gaussian(float *weights, int radius, double q) {
    double exact = 1, ratio = q, total = 1;
    for (int k = 1; k <= radius; k++, ratio *= q * q) total += 2 * (exact *= ratio);
    exact = 1, ratio = q;
    /* Tiny weights become 0, because subnormal floats are slow and some processes flush them. */
    for (int k = 0; k <= radius; k++, exact *= ratio, ratio *= q * q)
        weights[k] = exact < 1e-12 ? 0 : (float)(exact / total);
}
