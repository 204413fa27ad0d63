/* Fuses a final enlarging RESIZE with the conversion to floats.
 *
 * Writing floats to memory takes as long as computing them, and in one loop the two overlap. The
 * vertical pass treats all columns alike, so it works for both CHW and HWC. */
#pragma once
#include "resize.h"
#include "sources.h"

static int can_enlarge(const Instruction *last, const OutputFormat *s) {
#if defined(__SSE2__) && !defined(__SSE4_1__)
    if (!USES_AVX2) return 0; /* SSE2 cannot multiply 32-bit numbers. */
#endif
    if (last->op != RESIZE || last->a[6] == NEAREST || !s->has_formula) return 0;
    if (s->type != F32 && !(USES_AVX2 && (s->type == F16 || s->type == BF16))) return 0;
    if (s->height <= 32 || s->width % 8) return 0; /* `resize` is quicker at 32, in 16 bits. */
    /* From a box of at least four lines, an enlargement has exactly two taps, or four. */
    const Box box = box_at(last->a + 2);
    return 4 <= box.bottom - box.top && box.bottom - box.top <= s->height;
}

/* The vertical pass. It writes channel c of a CHW image, or all of an HWC image. */
SPECIALIZED void enlarge_down(float *restrict out, const int32_t *restrict wide, Taps t,
                              const OutputFormat *s, int c, int count) {
    const int length = (s->channels_last ? 3 : 1) * s->width;
    const Formula f = s->formula;
    float mean[3 * MAX_SIDE], std[3 * MAX_SIDE];
    for (int x = 0; x < length; x++)
        mean[x] = f.mean[s->channels_last ? x % 3 : c],
        std[x] = f.std[s->channels_last ? x % 3 : c];
    for (int y = 0; y < t.after; y++, out += length) {
        const int32_t *line = wide + t.first[y] * length;
        int32_t weights[4];
        for (int k = 0; k < count; k++) weights[k] = t.weights[k * t.stride + y];
        for (int x = 0; x < length; x++) {
            int32_t sum = HALF_WEIGHT;
            for (int k = 0; k < count; k++) sum += weights[k] * line[k * length + x];
            const float byte = (float)imin(imax(sum >> WEIGHT_BITS, 0), 255);
            out[x] = (byte * f.scale[0] * f.scale[1] - mean[x]) / std[x];
        }
    }
}

static void enlarge(const Destination *to, ChwImage in, const double *a, CpuWorkspace *w) {
    const OutputFormat *s = to->format;
    const ImageView from = view_of_box(in_workspace(in, w), box_at(a + 2));
    for (int i = 0; to->next && i < 3 * SPAN; i += 64) prefetch(to->next + i);
    const int filter = (int)a[6], n = from.height * s->width;
    const Taps *t = taps_for(w, from.width, s->width, filter, (int)a[WITH_HFLIP]);
    if (t) resize_across(w->temp, from, t, w);
    if (!t || !(t = taps_for(w, from.height, s->height, filter, 0))) return;
    if (FAST(enlarge_down, to, w->temp, from.height, t, w)) return;

    const u8 *restrict bytes = w->temp;
    int32_t *restrict wide = (int32_t *)w->words;
    if (s->channels_last)
        for (int i = 0; i < n; i++)
            for (int c = 0; c < 3; c++) wide[3 * i + c] = bytes[c * n + i];
    else
        for (int i = 0; i < 3 * n; i++) wide[i] = bytes[i];

    for (int c = 0; c < (s->channels_last ? 1 : 3); c++, wide += n) {
        char *plane = to->out + c * s->height * s->width * s->size;
        if (t->count == 2)
            enlarge_down((float *)plane, wide, *t, s, c, 2);
        else
            enlarge_down((float *)plane, wide, *t, s, c, 4);
    }
}
