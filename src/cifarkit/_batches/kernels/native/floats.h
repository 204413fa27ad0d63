/* Converts uint8 to the output's dtype, and has the float operations, such as erasing and
 * mixing. */
#pragma once
#include "loops.h"

/* Works for any dtype, and is exact, since NumPy computed the table. */
SPECIALIZED void convert_by_table(char *out, size_t step, const u8 *in, int count,
                                  const char *table, const u8 *ahead, size_t size) {
    int i = 0;
    for (; i + 16 <= count; i += 16) {
        prefetch(ahead + i);
        for (int k = i; k < i + 16; k++) memcpy(out + k * step, table + in[k] * size, size);
    }
    for (; i < count; i++) memcpy(out + i * step, table + in[i] * size, size);
}

/* Gives the same results as the table, in a loop that compilers vectorise with SSE2 or NEON. */
static void convert_by_formula(float *restrict out, const u8 *restrict in, int count, int c,
                               Formula f, const u8 *ahead) {
    const float mean = f.mean[c], std = f.std[c];
    int i = 0;
    for (; i + 64 <= count; i += 64) {
        prefetch(ahead + i);
        for (int k = 0; k < 64; k++)
            out[i + k] = (in[i + k] * f.scale[0] * f.scale[1] - mean) / std;
    }
    for (; i < count; i++) out[i] = (in[i] * f.scale[0] * f.scale[1] - mean) / std;
}

static void copy_bytes(char *out, const u8 *in, int count, const u8 *ahead) {
    int i = 0;
    for (; i + 64 <= count; i += 64) {
        prefetch(ahead + i);
        memcpy(out + i, in + i, 64);
    }
    memcpy(out + i, in + i, (size_t)(count - i));
}

static void convert_channel(char *out, const u8 *in, int count, int c, const OutputFormat *s,
                            const u8 *ahead) {
    const size_t step = (size_t)s->size * (s->channels_last ? 3 : 1);
    const char *table = s->table + c * 256 * s->size;
    if (!s->channels_last && s->type == U8)
        copy_bytes(out, in, count, ahead);
    else if (!s->channels_last && s->type == F32 && s->has_formula)
        convert_by_formula((float *)out, in, count, c, s->formula, ahead);
    else
        switch (s->size) { /* A constant size makes each memcpy one move. */
        case 1: convert_by_table(out, step, in, count, table, ahead, 1); break;
        case 2: convert_by_table(out, step, in, count, table, ahead, 2); break;
        case 4: convert_by_table(out, step, in, count, table, ahead, 4); break;
        default: convert_by_table(out, step, in, count, table, ahead, 8);
        }
}

static void convert(const Destination *to, const u8 *chw) {
    const OutputFormat *s = to->format;
    const int n = s->height * s->width;
    for (int first = 0; first < n; first += SPAN) {
        const int count = imin(SPAN, n - first);
        const u8 *in = chw + first, *ahead = first || !to->next ? chw : to->next;
        const int done = FAST(convert, to, chw, first, count, ahead);
        for (int c = 0; c < 3 && done < count; c++) {
            const size_t at =
                s->channels_last ? 3 * (size_t)(first + done) + c : (size_t)c * n + first + done;
            convert_channel(to->out + at * s->size, in + c * n + done, count - done, c, s,
                            ahead + c * count);
        }
    }
}

/* Rounds float32 values to the output's type. */
static void store(const Destination *to, const float *restrict values) {
    const OutputFormat *s = to->format;
    char *out = to->out;
    const int count = 3 * s->height * s->width, done = FAST(store, to, values, count);
    u16 *restrict halves = (u16 *)out;
    if (s->type == F32)
        memcpy((float *)out + done, values + done, (size_t)(count - done) * sizeof *values);
    else if (s->type == F16)
        for (int i = done; i < count; i++) halves[i] = as_float16(values[i]);
    else
        for (int i = done; i < count; i++) halves[i] = as_bfloat16(values[i]);
}

/* The strides of the output's channels and pixels, in elements. */
static int channel_step(const OutputFormat *s) {
    return s->channels_last ? 1 : s->height * s->width;
}
static int pixel_step(const OutputFormat *s) { return s->channels_last ? 3 : 1; }

/* Copies a box from one image to another. If `from_step` is 0, it repeats one line. */
static void copy_box(char *out, const char *from, size_t from_step, Box box, int c,
                     const OutputFormat *s) {
    const size_t pixel = (size_t)pixel_step(s) * s->size, length = (box.right - box.left) * pixel;
    out += (size_t)c * channel_step(s) * s->size + (box.top * s->width + box.left) * pixel;
    for (int y = box.top; y < box.bottom; y++, out += s->width * pixel, from += from_step)
        copy_line(out, from, length);
}

static void erase(char *out, const double *a, const OutputFormat *s) {
    static const double zeros[3 * MAX_SIDE];
    union {
        double f64[3 * MAX_SIDE];
        float f32[3 * MAX_SIDE];
        u16 f16[3 * MAX_SIDE];
    } line;
    const Box box = box_at(a);
    const int is_zero = !memcmp(a + 4, zeros, 3 * sizeof *a);
    for (int plane = 0; plane < 3 / pixel_step(s); plane++) {
        for (int i = 0; !is_zero && i < (box.right - box.left) * pixel_step(s); i++) {
            const double value = a[4 + (s->channels_last ? i % 3 : plane)];
            if (s->type == F64)
                line.f64[i] = value;
            else if (s->type == F32)
                line.f32[i] = (float)value;
            else
                line.f16[i] = s->type == F16 ? as_float16((float)value) : as_bfloat16((float)value);
        }
        copy_box(out, is_zero ? (const char *)zeros : (const char *)&line, 0, box, plane, s);
    }
}

static void noise(float *values, const double *a, const OutputFormat *s, const float *quantiles) {
    const Box box = box_at(a);
    const u64 seed = (u64)a[4];
    for (int c = 0; c < 3; c++)
        for (int y = box.top; y < box.bottom; y++)
            for (int i = y * s->width + box.left; i < y * s->width + box.right; i++)
                values[c * channel_step(s) + i * pixel_step(s)] =
                    quantiles[noise_index(seed, c * s->height * s->width + i)];
}

static void normalize(float *values, const double *a, const OutputFormat *s) {
    const int n = s->height * s->width;
    const float mean[] = {(float)a[0], (float)a[1], (float)a[2]};
    const float std[] = {(float)a[3], (float)a[4], (float)a[5]};
    if (s->channels_last)
        for (int i = 0; i < 3 * n; i += 3)
            for (int c = 0; c < 3; c++) values[i + c] = (values[i + c] - mean[c]) / std[c];
    else
        for (int c = 0; c < 3; c++)
            for (int i = c * n; i < (c + 1) * n; i++) values[i] = (values[i] - mean[c]) / std[c];
}

static void mix(float *restrict out, const float *restrict own, const float *restrict partner,
                const Instruction *how, const OutputFormat *s) {
    const int count = 3 * s->height * s->width;
    if (how->op == MIXUP) {
        const float share = (float)how->a[0], rest = (float)(1 - how->a[0]);
        for (int i = 0; i < count; i++) out[i] = partner[i] * rest + own[i] * share;
        return;
    }
    const Box box = box_at(how->a + 1);
    const size_t line = (size_t)s->width * pixel_step(s);
    memcpy(out, own, (size_t)count * sizeof *out);
    for (int plane = 0; plane < 3 / pixel_step(s); plane++) {
        const float *corner =
            partner + plane * channel_step(s) + box.top * line + box.left * pixel_step(s);
        copy_box((char *)out, (const char *)corner, line * sizeof *out, box, plane, s);
    }
}
