/* Pillow's GaussianBlur: three box blurs along x and then three along y, each rounded to uint8. */
#pragma once
#include <math.h>

#include "loops.h"

/* A box of a fractional radius. Its weights are out of 2^24. */
typedef struct {
    int radius;       /* rounded down */
    u32 inner, outer; /* the weight of each pixel within the radius, and of the two just beyond */
} BoxWeights;

/* Returns the box whose three passes have the variance sigma^2. Each rounding is Pillow's. */
static BoxWeights box_weights(float sigma) {
    const float variance = sigma * sigma / 3;
    const float n = (float)floor(((float)sqrt(12.0 * variance + 1) - 1.0) / 2);
    const float radius =
        n + (2 * n + 1) * (n * (n + 1) - 3 * variance) / (6 * (variance - (n + 1) * (n + 1)));
    const u32 inner = (u32)(0x1p24f / (2 * radius + 1));
    return (BoxWeights){(int)radius, inner, ((1 << 24) - (2 * (u32)radius + 1) * inner) / 2};
}

/* Blurs `count` consecutive values. A value's neighbours are `step` apart. */
static void box_pass(u8 *restrict out, const u8 *restrict in, int count, int step, BoxWeights box) {
    const int beyond = (box.radius + 1) * step;
    u16 sums[SPAN];
    for (; count > 0; count -= SPAN, in += SPAN, out += SPAN) {
        const int length = imin(count, SPAN);
        for (int i = 0; i < length; i++) sums[i] = in[i];
        for (int k = step; k < beyond; k += step)
            for (int i = 0; i < length; i++) sums[i] += (u16)(in[i - k] + in[i + k]);
        for (int i = 0; i < length; i++) {
            const u16 ends = (u16)(in[i - beyond] + in[i + beyond]);
            out[i] = (u8)((sums[i] * box.inner + ends * box.outer + (1 << 23)) >> 24);
        }
    }
}

/* Each channel gets a margin that repeats its edges. A pass is then one loop over all its lines. */
INSTRUCTION(box_blur) {
    const BoxWeights box = box_weights((float)a[0]);
    const int margin = box.radius + 1, height = in.height, width = in.width;
    const int stride = width + 2 * margin, count = (height - 1) * stride + width;
    /* These point to the first pixel. `validate` has made room for the margins. */
    u8 *from = (u8 *)w->words + margin * stride + margin;
    u8 *to = from + (height + 2 * margin) * stride;
    for (int c = 0; c < 3; c++, in.data += height * width, out += height * width) {
        for (int y = 0; y < height; y++)
            copy_line(from + y * stride, in.data + y * width, (size_t)width);
        for (int pass = 0; pass < 6; pass++) {
            const int is_along_x = pass < 3;
            u8 *last_line = from + (height - 1) * stride;
            for (int k = 1; k <= margin; k++)
                if (is_along_x)
                    for (u8 *line = from; line <= last_line; line += stride)
                        line[-k] = line[0], line[width - 1 + k] = line[width - 1];
                else {
                    memcpy(from - k * stride, from, (size_t)width);
                    memcpy(last_line + k * stride, last_line, (size_t)width);
                }
            box_pass(to, from, count, is_along_x ? 1 : stride, box);
            u8 *const blurred = to;
            to = from, from = blurred;
        }
        for (int y = 0; y < height; y++)
            copy_line(out + y * width, from + y * stride, (size_t)width);
    }
}
