/* AVX2 loops for ../floats.h. */
#pragma once
#include "vectors.h"

SPECIALIZED __m128i as_halves(__m256 values, Dtype type) {
    if (type == F16) return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
    const Vector odd = _mm256_srli_epi32((Vector)values, 16) & _mm256_set1_epi32(1);
    Vector x = _mm256_add_epi32((Vector)values, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
    x = _mm256_srli_epi32(x, 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
}

/* Stores 8 values. With `stream` it uses non-temporal stores, which bypass the cache. A few float32
 * batches would overflow it anyway, and this saves reading the memory before writing it. */
SPECIALIZED void put_values(char *out, int i, __m256 values, Dtype type, int stream) {
    if (type == F32 && stream)
        _mm256_stream_ps((float *)out + i, values);
    else if (type == F32)
        _mm256_storeu_ps((float *)out + i, values);
    else if (stream)
        _mm_stream_si128((__m128i *)(out + 2 * i), as_halves(values, type));
    else
        _mm_storeu_si128((__m128i *)(out + 2 * i), as_halves(values, type));
}

/* Prefetches the memory that later stores go to. It is called once for every 32 values. */
SPECIALIZED void prefetch_output(char *out, int i, Dtype type, int stream) {
    const int size = type == F32 ? 4 : type == U8 ? 1 : 2;
    for (int k = 0; k < 32 * size && !stream; k += 64)
        __builtin_prefetch(out + i * size + 2048 + k, 1);
}

/* A Formula, broadcast to the eight floats of a vector. */
typedef struct {
    __m256 scale[2], mean, inverse, inverse_rest;
} FormulaVectors;

static inline __m256 normalize_8(Vector x, const FormulaVectors *f) {
    const __m256 centred = _mm256_cvtepi32_ps(x) * f->scale[0] * f->scale[1] - f->mean;
    return _mm256_fmadd_ps(centred, f->inverse, centred * f->inverse_rest);
}

static inline __m256 values_of(const u8 *bytes, const FormulaVectors *f) {
    return normalize_8(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)), f);
}

static inline int can_stream(const Destination *to) {
    return to->streams && (uintptr_t)to->out % 32 == 0;
}

static void interleave(u8 *restrict out, const u8 *restrict in, int n, int count) {
    for (int i = 0; i < count; i++)
        out[3 * i] = in[i], out[3 * i + 1] = in[n + i], out[3 * i + 2] = in[2 * n + i];
}

/* Broadcasts three per-channel numbers. For CHW (`step` 1), all lanes get that of channel c. For
 * HWC (`step` 3), the channels repeat after three vectors, and this returns vector c of those. */
SPECIALIZED __m256 broadcast_rgb(const float *numbers, int c, int step) {
    if (step == 1) return _mm256_set1_ps(numbers[c]);
    const float x = numbers[2 * c % 3], y = numbers[(2 * c + 1) % 3], z = numbers[(2 * c + 2) % 3];
    return (__m256){x, y, z, x, y, z, x, y};
}

SPECIALIZED void broadcast_formula(FormulaVectors *registers, const Formula *f, int c, int step) {
    for (int k = 0; k < step; k++)
        registers[k] = (FormulaVectors){{_mm256_set1_ps(f->scale[0]), _mm256_set1_ps(f->scale[1])},
                                        broadcast_rgb(f->mean, c + k, step),
                                        broadcast_rgb(f->inverse, c + k, step),
                                        broadcast_rgb(f->inverse_rest, c + k, step)};
}

/* Converts 32 pixels: one channel of CHW if `step` is 1, and HWC if it is 3. */
SPECIALIZED void convert_pixels(char *out, int i, const u8 *bytes, const FormulaVectors *f,
                                int step, Dtype type, int stream) {
    for (int k = 0; k < step; k++) prefetch_output(out, i + 32 * k, type, stream);
    for (int k = 0; k < 4 * step; k++)
        put_values(out, i + 8 * k, values_of(bytes + 8 * k, &f[k % step]), type, stream);
}

SPECIALIZED void convert_to(char *out, const u8 *chw, int first, int count, const OutputFormat *s,
                            const u8 *ahead, Dtype type, int stream) {
    const int n = s->height * s->width;
    FormulaVectors f[3];
    if (!s->channels_last) {
        for (int c = 0; c < 3; c++, ahead += count) {
            broadcast_formula(f, &s->formula, c, 1);
            for (int i = 0, at = c * n + first; i < count; i += 32, at += 32) {
                if (i % 64 == 0) prefetch(ahead + i);
                convert_pixels(out, at, chw + at, f, 1, type, stream);
            }
        }
        return;
    }
    u8 hwc[3 * SPAN];
    interleave(hwc, chw + first, n, count);
    broadcast_formula(f, &s->formula, 0, 3);
    for (int i = 0; i < 3 * count; i += 96) {
        prefetch(ahead + i), prefetch(ahead + i + 48);
        convert_pixels(out, 3 * first + i, hwc + i, f, 3, type, stream);
    }
}

static int convert_32(const Destination *to, const u8 *chw, int first, int count, const u8 *ahead) {
    const OutputFormat *s = to->format;
    const int n = s->height * s->width;
    char *out = to->out;
    count -= count % 32;
    if (s->type != U8 && !s->has_formula) return 0;
    switch (s->type) {
    case F32:
        if (can_stream(to) && n % 8 == 0)
            convert_to(out, chw, first, count, s, ahead, F32, 1);
        else
            convert_to(out, chw, first, count, s, ahead, F32, 0);
        return count;
    case F16: convert_to(out, chw, first, count, s, ahead, F16, 0); return count;
    case BF16: convert_to(out, chw, first, count, s, ahead, BF16, 0); return count;
    case U8:
        if (!s->channels_last) return 0;
        for (int i = 0; i < 3 * count; i += 64) prefetch(ahead + i);
        interleave((u8 *)out + 3 * first, chw + first, n, count);
        return count;
    default: return 0;
    }
}

/* `step` is 1 for channel c of CHW, and 3 for HWC. */
SPECIALIZED void stream_with_erase(float *out, const u8 *bytes, const double *a,
                                   const OutputFormat *s, int c, int step, const u8 *ahead) {
    const int length = step * s->width, height = s->height;
    const Box box = box_at(a);
    const float given[] = {(float)a[4], (float)a[5], (float)a[6]};
    FormulaVectors f[3];
    __m256 value[3];
    broadcast_formula(f, &s->formula, c, step);
    for (int k = 0; k < step; k++) value[k] = broadcast_rgb(given, c + k, step);
    Vector is_erased[2][3 * MAX_SIDE / 8]; /* for the lines outside the box, and for those inside */
    for (int x = 0; x < length; x += 8) {
        const Vector at =
            _mm256_add_epi32(_mm256_set1_epi32(x), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        is_erased[0][x / 8] = _mm256_setzero_si256();
        is_erased[1][x / 8] =
            _mm256_andnot_si256(_mm256_cmpgt_epi32(_mm256_set1_epi32(step * box.left), at),
                                _mm256_cmpgt_epi32(_mm256_set1_epi32(step * box.right), at));
    }
    for (int y = 0, i = 0; y < height; y++) {
        const Vector *mask = is_erased[(box.top <= y) & (y < box.bottom)];
        for (int x = 0; x < length; x += 32 * step) {
            for (int k = i % 64; k < 32 * step; k += 64) prefetch(ahead + (i + k) % (step * SPAN));
            for (int k = 0; k < 4 * step; k++, i += 8) {
                const __m256 values = values_of(bytes + i, &f[k % step]);
                _mm256_stream_ps(out + i,
                                 _mm256_blendv_ps(values, value[k % step], (__m256)*mask++));
            }
        }
    }
}

/* Converts to float32 and erases a box in one pass, since streamed output is slow to revisit. */
static int convert_and_erase_32(const Destination *to, const u8 *chw, const double *a,
                                CpuWorkspace *w) {
    const OutputFormat *s = to->format;
    char *out = to->out;
    if (s->type != F32 || !s->has_formula || (uintptr_t)out % 32 || s->width % 32) return 0;
    const int n = s->height * s->width;
    const u8 *ahead = to->next ? to->next : chw;
    if (s->channels_last) {
        interleave(w->temp, chw, n, n);
        stream_with_erase((float *)out, w->temp, a, s, 0, 3, ahead);
    }
    for (int c = 0; c < 3 && !s->channels_last; c++)
        stream_with_erase((float *)out + c * n, chw + c * n, a, s, c, 1, ahead + c * SPAN);
    return 1;
}

SPECIALIZED void store_as(char *out, const float *values, int count, Dtype type, int stream) {
    for (int i = 0; i + 8 <= count; i += 8) {
        if (i % 32 == 0) prefetch_output(out, i, type, stream);
        put_values(out, i, _mm256_loadu_ps(values + i), type, stream);
    }
}

static int store_32(const Destination *to, const float *values, int count) {
    const Dtype type = to->format->type;
    char *out = to->out;
    if (type == F16)
        store_as(out, values, count, F16, 0);
    else if (type == BF16)
        store_as(out, values, count, BF16, 0);
    else if (can_stream(to))
        store_as(out, values, count, F32, 1);
    else
        store_as(out, values, count, F32, 0);
    return count - count % 8;
}

/* Streamed stores must be visible to the caller's thread. */
static int finish_streaming_32(void) { return _mm_sfence(), 1; }
