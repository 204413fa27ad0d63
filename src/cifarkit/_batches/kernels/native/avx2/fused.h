/* Fuses a final crop or enlargement with the conversion, so that computing and writing overlap. */
#pragma once
#include "../geometry.h"
#include "geometry.h"
#include "floats.h"

/* ---- A crop of a 32-pixel source with an optional flip, the most common pipeline ---- */

SPECIALIZED void crop_as(const Destination *to, ChwImage in, const double *a, Dtype type,
                         int stream) {
    const u8 *ahead = to->next ? to->next : in.data;
    const int height = to->format->height;
    char *out = to->out;
    int lines[MAX_SIDE], columns[32];
    list_padded(lines, height, (int)a[2], in.height, (int)a[4], 0);
    list_padded(columns, 32, (int)a[3], 32, (int)a[4], (int)a[WITH_HFLIP]);
    const Picker picker =
        picker_of(type == U8 ? in_order(column_bytes(columns)) : column_bytes(columns));
    for (int c = 0, i = 0; c < 3; c++) {
        FormulaVectors f;
        broadcast_formula(&f, &to->format->formula, c, 1);
        const Vector fill = all_bytes(channel_of(a[5], c));
        const u8 *plane = in.data + c * pixel_count(in);
        u8 blank[32];
        put(blank, fill);
        for (int y = 0; y < height; y++, i += 32) {
            if (y % 2 == 0) prefetch(ahead + i);
            const Vector line =
                pick_line(lines[y] < 0 ? blank : plane + lines[y] * 32, picker, fill);
            prefetch_output(out, i, type, stream);
            if (type == U8) put(out + i, line);
            for (int q = 0; type != U8 && q < 4; q++)
                put_values(out, i + 8 * q, normalize_8(quarter(line, q), &f), type, stream);
        }
    }
}

static int crop_32(const Destination *to, ChwImage in, const double *a) {
    const OutputFormat *s = to->format;
    if (in.width != 32 || s->width != 32 || s->channels_last) return 0;
    if (s->type == F64 || (s->type != U8 && !s->has_formula)) return 0;
    switch (s->type) {
    case F16: crop_as(to, in, a, F16, 0); break;
    case BF16: crop_as(to, in, a, BF16, 0); break;
    case U8: crop_as(to, in, a, U8, 0); break;
    default: can_stream(to) ? crop_as(to, in, a, F32, 1) : crop_as(to, in, a, F32, 0);
    }
    return 1;
}

/* ---- The vertical pass of ../enlarge.h ---- */

/* `step` is 1 for CHW, and 3 for HWC. */
SPECIALIZED void enlarge_down_with(const Destination *to, const u8 *in, int height, Taps t,
                                   Dtype type, int stream, int step) {
    const int length = step * to->format->width;
    char *out = to->out;
    u8 line[3 * MAX_SIDE];
    for (int c = 0, i = 0; c < 3 / step; c++, in += height * length) {
        FormulaVectors f[3];
        broadcast_formula(f, &to->format->formula, c, step);
        for (int y = 0; y < t.after; y++) {
            if (t.count == 2)
                line_with(line, in, length, length, t, y, 2);
            else
                line_with(line, in, length, length, t, y, 4);
            int x = 0;
            for (; x + 32 * step <= length; x += 32 * step, i += 32 * step)
                convert_pixels(out, i, line + x, f, step, type, stream);
            while (x < length)
                for (int k = 0; k < step; k++, x += 8, i += 8)
                    put_values(out, i, values_of(line + x, &f[k]), type, stream);
        }
    }
}

SPECIALIZED void enlarge_down_as(const Destination *to, const u8 *in, int height, Taps t,
                                 int step) {
    switch (to->format->type) {
    case F16: enlarge_down_with(to, in, height, t, F16, can_stream(to), step); break;
    case BF16: enlarge_down_with(to, in, height, t, BF16, can_stream(to), step); break;
    default:
        can_stream(to) ? enlarge_down_with(to, in, height, t, F32, 1, step)
                       : enlarge_down_with(to, in, height, t, F32, 0, step);
    }
}

static int enlarge_down_32(const Destination *to, const u8 *chw, int height, const Taps *t,
                           CpuWorkspace *w) {
    const int n = height * to->format->width;
    if (!to->format->channels_last) return enlarge_down_as(to, chw, height, *t, 1), 1;
    interleave((u8 *)w->words, chw, n, n);
    return enlarge_down_as(to, (u8 *)w->words, height, *t, 3), 1;
}
