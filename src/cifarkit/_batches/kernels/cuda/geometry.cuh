/* The uint8 operations that move pixels: crops, flips, warps and resizes. */
#pragma once
#include "axis.h"
#include "block.cuh"

struct Point {
    int line, column;
};

/* Gives each pixel the colour of the point `source(y, x)`, or `colour` if that is outside. */
template <typename Source>
BLOCK_WIDE void pick(u8 *out, int height, int width, ChwImage in, double colour, Source source) {
    const u8 fill[] = {channel_of(colour, 0), channel_of(colour, 1), channel_of(colour, 2)};
    EACH(i, height * width) {
        const Point from = source(i / width, i % width);
        const bool is_in = (u32)from.line < (u32)in.height && (u32)from.column < (u32)in.width;
        for (int c = 0; c < 3; c++)
            out[c * height * width + i] =
                is_in ? in.data[(c * in.height + from.line) * in.width + from.column] : fill[c];
    }
}

INSTRUCTION(crop_pad) {
    const int top = (int)a[2], left = (int)a[3], mode = (int)a[4];
    pick(out, (int)a[0], (int)a[1], in, a[5], [=](int y, int x) {
        return Point{pad_index(top + y, in.height, mode), pad_index(left + x, in.width, mode)};
    });
}

BLOCK_WIDE void flip(u8 *out, ChwImage in, bool across) {
    pick(out, in.height, in.width, in, 0, [=](int y, int x) {
        return across ? Point{y, in.width - 1 - x} : Point{in.height - 1 - y, x};
    });
}

INSTRUCTION(hflip) { flip(out, in, true); }
INSTRUCTION(vflip) { flip(out, in, false); }

/* ---- Warps ---- */

BLOCK_WIDE void warp_scale(u8 *out, ChwImage in, const double *m, double colour, int *tables) {
    int *lines = tables, *columns = tables + in.height;
    if (threadIdx.x == 0) {
        list_scaled(lines, in.height, m[5], m[4], in.height);
        list_scaled(columns, in.width, m[2], m[0], in.width);
    }
    __syncthreads();
    pick(out, in.height, in.width, in, colour,
         [=](int y, int x) { return Point{lines[y], columns[x]}; });
}

BLOCK_WIDE void warp_nearest(u8 *out, ChwImage in, const double *m, double colour) {
    const u32 x_start = fixed_start(m), x_step = fixed(m[0]), x_line = fixed(m[1]);
    const u32 y_start = fixed_start(m + 3), y_step = fixed(m[3]), y_line = fixed(m[4]);
    pick(out, in.height, in.width, in, colour, [=](u32 y, u32 x) {
        return Point{(int)((y_start + y * y_line + x * y_step) >> 16),
                     (int)((x_start + y * x_line + x * x_step) >> 16)};
    });
}

/* Interpolates `get` at `at`, on an axis whose end pixels are repeated. */
template <typename Getter>
PIXEL double interpolate_axis(double at, int length, int filter, Getter get) {
    const int whole = (int)floor_int(at);
    const double t = at - whole, q = get(pad_index(whole, length, EDGE));
    const double r = get(pad_index(whole + 1, length, EDGE));
    if (filter == BILINEAR) return LINEAR(q, r, t);
    const double p = get(pad_index(whole - 1, length, EDGE));
    const double s = get(pad_index(whole + 2, length, EDGE));
    return CUBIC(p, q, r, s, t);
}

PIXEL u8 interpolate(const u8 *plane, ChwImage in, double y, double x, int filter) {
    return clamp_u8((int)interpolate_axis(y, in.height, filter, [=](int line) {
        return interpolate_axis(x, in.width, filter,
                                [=](int at) { return plane[line * in.width + at]; });
    }));
}

BLOCK_WIDE void warp_smoothly(u8 *out, ChwImage in, const double *m, double colour, int filter) {
    const int n = pixel_count(in);
    EACH(i, n) {
        const int line = i / in.width, column = i % in.width;
        const double x = position(m, line, column), y = position(m + 3, line, column);
        const bool is_in = x >= 0 && x < in.width && y >= 0 && y < in.height;
        for (int c = 0; c < 3; c++)
            out[c * n + i] = is_in ? interpolate(in.data + c * n, in, y - 0.5, x - 0.5, filter)
                                   : channel_of(colour, c);
    }
}

INSTRUCTION(warp) {
    const int filter = (int)a[0];
    const double *m = a + 2;
    if (filter != NEAREST)
        warp_smoothly(out, in, m, a[1], filter);
    else if (m[1] == 0 && m[3] == 0)
        warp_scale(out, in, m, a[1], w.tables);
    else
        warp_nearest(out, in, m, a[1]);
}

/* ---- Resizing as Pillow does: along one axis, rounded to uint8, and then along the other ---- */

BLOCK_WIDE void resize_nearest(u8 *out, int height, int width, ChwImage in, Box box, int *tables) {
    const int high = box.bottom - box.top, wide = box.right - box.left;
    int *lines = tables, *columns = tables + height;
    if (threadIdx.x == 0) {
        list_scaled(lines, height, 0, (double)high / height, high);
        list_scaled(columns, width, 0, (double)wide / width, wide);
    }
    __syncthreads();
    pick(out, height, width, in, 0,
         [=](int y, int x) { return Point{box.top + lines[y], box.left + columns[x]}; });
}

/* Resizes the box along one axis to `after` pixels, and returns the result. */
BLOCK_WIDE ChwImage resize_along(u8 *out, ChwImage in, Box box, bool down, int after, int filter,
                                 int *tables) {
    const int high = box.bottom - box.top, wide = box.right - box.left, before = down ? high : wide;
    /* Each new line or column gets its first tap, its number of taps, and their weights. */
    const int stride = 2 + max_taps(before, after, filter);
    EACH(k, after) {
        int *taps = tables + k * stride;
        taps[1] = compute_weights(taps + 2, taps, k, before, after, filter);
    }
    __syncthreads();
    const ChwImage result = {out, down ? after : high, down ? wide : after};
    EACH(i, pixel_count(result)) {
        const int y = i / result.width, x = i % result.width;
        const int *taps = tables + (down ? y : x) * stride;
        const int line = box.top + (down ? taps[0] : y), column = box.left + (down ? x : taps[0]);
        const u8 *tap = in.data + line * in.width + column;
        int sums[] = {HALF_WEIGHT, HALF_WEIGHT, HALF_WEIGHT};
        for (int k = 0; k < taps[1]; k++)
            for (int c = 0; c < 3; c++)
                sums[c] += taps[2 + k] * tap[c * pixel_count(in) + k * (down ? in.width : 1)];
        for (int c = 0; c < 3; c++)
            out[c * pixel_count(result) + i] = clamp_u8(sums[c] >> WEIGHT_BITS);
    }
    return result;
}

INSTRUCTION(resize) {
    const int height = (int)a[0], width = (int)a[1], filter = (int)a[6];
    const Box box = box_at(a + 2);
    if (filter == NEAREST) return resize_nearest(out, height, width, in, box, w.tables);
    const bool down = goes_down_first(box.bottom - box.top, box.right - box.left, height, width);
    const ChwImage half =
        resize_along(w.temp, in, box, down, down ? height : width, filter, w.tables);
    __syncthreads();
    const Box whole = {0, 0, half.height, half.width};
    resize_along(out, half, whole, !down, down ? width : height, filter, w.tables);
}
