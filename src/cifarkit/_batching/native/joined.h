/* A last crop or enlargement, joined in one loop with the conversion. It is for AVX2 alone.
 *
 * Writing floats to memory takes as long as computing them, and one loop lets the two overlap.
 */
#pragma once
#include "resize.h"

#ifdef WITH_AVX2
/* ---- A crop of a 32-pixel source, which with a flip is the commonest pipeline of all ---- */

SPECIALIZED void crop_as(char *out, Image in, const double *a, int mirror, const Style *s,
                         const u8 *ahead, Type type) {
    const int height = s->height;
    int lines[MAX_SIDE], columns[32];
    list_padded(lines, height, (int)a[2], in.height, (int)a[4], 0);
    list_padded(columns, 32, (int)a[3], 32, (int)a[4], mirror);
    const Picker picker =
        picker_of(type == U8 ? in_order(column_bytes(columns)) : column_bytes(columns));
    for (int c = 0, i = 0; c < 3; c++) {
        const __m256 mean = _mm256_set1_ps(s->mean[c]), std = _mm256_set1_ps(s->std[c]);
        const Vector fill = all_bytes(channel_of(a[5], c));
        const u8 *plane = in.bytes + c * pixels_of(in);
        u8 blank[32];
        put(blank, fill);
        for (int y = 0; y < height; y++, i += 32) {
            if (y % 2 == 0) prefetch(ahead + i);
            const Vector line = picked(lines[y] < 0 ? blank : plane + lines[y] * 32, picker, fill);
            if (type == U8) put(out + i, line);
            for (int q = 0; type != U8 && q < 4; q++)
                put_values(out, i + 8 * q, normalized(quarter(line, q), mean, std), type,
                           type == F32);
        }
    }
}

/* Does what `place` and then a final `convert` do, and returns whether it could. */
static int crop(char *out, Image in, const double *a, int mirror, const Style *s, const u8 *next) {
    if (in.width != 32 || s->width != 32 || s->channels_last || (uintptr_t)out % 32) return 0;
    const u8 *ahead = next ? next : in.bytes;
    switch (s->type) {
    case F32: crop_as(out, in, a, mirror, s, ahead, F32); return 1;
    case F16: crop_as(out, in, a, mirror, s, ahead, F16); return 1;
    case BF16: crop_as(out, in, a, mirror, s, ahead, BF16); return 1;
    case U8: crop_as(out, in, a, mirror, s, ahead, U8); return 1;
    default: return 0;
    }
}

/* ---- An enlargement. The pass down treats all columns alike, so it suits either layout. ---- */

/* From a box of at least four lines, an enlargement has exactly two taps, or four. */
static int can_enlarge(const double *a, const Style *s) {
    const Box box = box_at(a + 2);
    const int is_float = s->type == F32 || s->type == F16 || s->type == BF16,
              high = box.bottom - box.top;
    return is_float && (int)a[6] != NEAREST && s->width % 8 == 0 && 4 <= high && high <= s->height;
}

/* Makes the plane of channel c if `step` is 1, or all of the triples if it is 3. */
SPECIALIZED void enlarge_down(char *out, const int32_t *wide, Taps t, const Style *s, int c,
                              int stream, Type type, int count, int step) {
    const Vector zero = _mm256_setzero_si256(), top = _mm256_set1_epi32(255);
    const int length = step * s->width;
    __m256 mean[3], std[3];
    lay_out(mean, s->mean, s, c), lay_out(std, s->std, s, c);
    for (int y = 0, i = 0; y < t.after; y++) {
        const int32_t *line = wide + t.first[y] * length, *end = line + length;
        Vector weights[4];
        for (int k = 0; k < count; k++) weights[k] = _mm256_set1_epi32(t.weights[k * t.stride + y]);
        while (line < end)
            for (int turn = 0; turn < step; turn++, line += 8, i += 8) {
                Vector sum = _mm256_set1_epi32(HALF_WEIGHT);
                for (int k = 0; k < count; k++)
                    sum = _mm256_add_epi32(sum,
                                           _mm256_mullo_epi32(load(line + k * length), weights[k]));
                sum = _mm256_min_epi32(_mm256_max_epi32(_mm256_srai_epi32(sum, WEIGHT_BITS), zero),
                                       top);
                put_values(out, i, normalized(sum, mean[turn], std[turn]), type, stream);
            }
    }
}

SPECIALIZED void enlarge_down_as(char *out, const int32_t *wide, const Taps *t, const Style *s,
                                 int c, int stream, Type type) {
    if (t->count == 2 && s->channels_last)
        enlarge_down(out, wide, *t, s, c, stream, type, 2, 3);
    else if (t->count == 2)
        enlarge_down(out, wide, *t, s, c, stream, type, 2, 1);
    else if (s->channels_last)
        enlarge_down(out, wide, *t, s, c, stream, type, 4, 3);
    else
        enlarge_down(out, wide, *t, s, c, stream, type, 4, 1);
}

/* Does what `resize` and then `convert` do. `in` has to be one of the workspace's two images. */
static void enlarge(char *out, Image in, const double *a, int mirror, const Style *s, int is_final,
                    Workspace *w) {
    const Box box = box_at(a + 2);
    const int filter = (int)a[6], high = box.bottom - box.top, n = high * s->width;
    const Taps *t = taps_for(w, box.right - box.left, s->width, filter, mirror);
    for (int c = 0; t && c < 3; c++) {
        const u8 *corner = in.bytes + c * pixels_of(in) + box.top * in.width + box.left;
        resize_across(w->spare + c * n, corner, in.width, high, t);
    }
    if (!t || !(t = taps_for(w, high, s->height, filter, 0))) return;
    const u8 *restrict bytes = s->channels_last ? w->images[0] : w->spare;
    if (s->channels_last) interleave(w->images[0], w->spare, n, n);
    int32_t *restrict wide = (int32_t *)w->words;
    for (int i = 0; i < 3 * n; i++) wide[i] = bytes[i];

    const int stream = is_final && (uintptr_t)out % 32 == 0;
    for (int c = 0; c < (s->channels_last ? 1 : 3); c++) {
        char *plane = out + c * s->height * s->width * s->size;
        if (s->type == F16)
            enlarge_down_as(plane, wide + c * n, t, s, c, stream, F16);
        else if (s->type == BF16)
            enlarge_down_as(plane, wide + c * n, t, s, c, stream, BF16);
        else
            enlarge_down_as(plane, wide + c * n, t, s, c, stream, F32);
    }
}
#endif
