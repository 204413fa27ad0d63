/* AVX2 loops for ../geometry.h, ../warp.h and ../resize.h. A line of 32 pixels is one register. */
#pragma once
#include "vectors.h"

/* The shuffle masks that rearrange a line of 32 pixels. */
typedef struct {
    Vector from_left, from_right, outside;
} Picker;

/* A shuffle picks from 16 bytes, and gives 0 where the index has its top bit set. Adding 0x70 with
 * saturation sets that bit for all but 0 to 15, so each half of the line supplies its own columns.
 */
static inline Picker picker_of(Vector columns) {
    const Vector bias = _mm256_set1_epi8(0x70),
                 right = _mm256_sub_epi8(columns, _mm256_set1_epi8(16));
    const Vector past_31 = _mm256_adds_epu8(columns, _mm256_set1_epi8(0x60));
    return (Picker){_mm256_adds_epu8(columns, bias), _mm256_adds_epu8(right, bias),
                    _mm256_cmpgt_epi8(_mm256_setzero_si256(), past_31)};
}

/* Returns 32 columns as bytes, in the order that makes each `quarter` eight neighbours. */
static inline Vector column_bytes(const int *columns) {
    const Vector first = _mm256_packs_epi32(load(columns), load(columns + 8));
    const Vector second = _mm256_packs_epi32(load(columns + 16), load(columns + 24));
    return _mm256_packs_epi16(first, second);
}

/* Returns line[columns[x]] for each x, or `fill` where the column is outside 0 to 31. */
static inline Vector pick_line(const u8 *line, Picker p, Vector fill) {
    return _mm256_shuffle_epi8(both_halves(line), p.from_left) |
           _mm256_shuffle_epi8(both_halves(line + 16), p.from_right) | (p.outside & fill);
}

/* Does 32 columns of `pick`, for a result of that width. */
SPECIALIZED void pick_columns(u8 *out, int height, int width, ChwImage in, const int *lines,
                              const int *columns, double colour) {
    const Picker picker = picker_of(in_order(column_bytes(columns)));
    const size_t after = (size_t)height * width, before = (size_t)pixel_count(in);
    Vector fills[3];
    for (int c = 0; c < 3; c++) fills[c] = all_bytes(channel_of(colour, c));
    for (int y = 0; y < height; y++, out += width) {
        const int line = lines[y];
        if (line < 0)
            for (size_t c = 0; c < 3; c++) put(out + c * after, fills[c]);
        else
            for (size_t c = 0; c < 3; c++)
                put(out + c * after, pick_line(in.data + c * before + line * 32, picker, fills[c]));
    }
}

static int pick_32(u8 *out, int height, int width, ChwImage in, const int *lines,
                   const int *columns, double colour) {
    if (width < 32 || in.width != 32) return 0;
    for (int x = 0; x < width; x += 32) {
        const int start = imin(x, width - 32); /* The last columns may overlap those before. */
        pick_columns(out + start, height, width, in, lines, columns + start, colour);
    }
    return 1;
}

/* A nearest shear along x shifts each line by a whole number of pixels. */
static int shear_32(u8 *out, ChwImage in, const double *m, double colour) {
    if (in.width != 32 || m[0] != 1 || m[3] != 0 || m[4] != 1 || m[5] != 0) return 0;
    const Vector columns = _mm256_setr_epi64x(0x0706050403020100, 0x0F0E0D0C0B0A0908,
                                              0x1716151413121110, 0x1F1E1D1C1B1A1918);
    const u32 step = fixed(m[1]);
    u32 start = fixed_start(m);
    for (int y = 0; y < in.height; y++, start += step) {
        const int shift = imin(imax((int16_t)(start >> 16), -32), 32);
        const Picker picker = picker_of(_mm256_add_epi8(columns, all_bytes(shift)));
        for (int c = 0, at = y * 32; c < 3; c++, at += in.height * 32)
            put(out + at, pick_line(in.data + at, picker, all_bytes(channel_of(colour, c))));
    }
    return 1;
}

static int to_words_32(u32 *words, const u8 *chw, int n) {
    const Vector order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7), full = all_bytes(255);
    for (int i = 0; i + 32 <= n; i += 32) {
        Vector c[3];
        for (int k = 0; k < 3; k++)
            c[k] = _mm256_permutevar8x32_epi32(load(chw + k * n + i), order);
        const Vector red_green[] = {_mm256_unpacklo_epi8(c[0], c[1]),
                                    _mm256_unpackhi_epi8(c[0], c[1])};
        const Vector blue[] = {_mm256_unpacklo_epi8(c[2], full), _mm256_unpackhi_epi8(c[2], full)};
        for (int k = 0; k < 2; k++) {
            put(words + i + 16 * k, _mm256_unpacklo_epi16(red_green[k], blue[k]));
            put(words + i + 16 * k + 8, _mm256_unpackhi_epi16(red_green[k], blue[k]));
        }
    }
    return n - n % 32;
}

static int to_chw_32(u8 *chw, const u32 *words, int n) {
    for (int i = 0; i + 32 <= n; i += 32)
        for (int c = 0; c < 3; c++) {
            Vector runs[4];
            for (int k = 0; k < 4; k++)
                runs[k] =
                    _mm256_srli_epi32(load(words + i + 8 * k), 8 * c) & _mm256_set1_epi32(255);
            put(chw + c * n + i, in_order(pack_u8(runs)));
        }
    return n - n % 32;
}

/* Returns 32 bytes, each from a pair of bytes and a pair of weights that are 64ths. */
static inline Vector weigh_coarsely(const Vector *pairs, const Vector *weights) {
    Vector halves[2];
    for (int k = 0; k < 2; k++)
        halves[k] = shift_round(_mm256_maddubs_epi16(pairs[k], weights[k]), 6);
    return _mm256_packus_epi16(halves[0], halves[1]);
}

static inline Vector two_halves(const u8 *low, const u8 *high) {
    return _mm256_loadu2_m128i((const __m128i *)high, (const __m128i *)low);
}

static void across_coarsely(u8 *out, const u8 *in, int stride, int height, Taps t) {
    for (int x = 0; x < t.after; x += 32) {
        Vector picks[2], weights[2], pairs[2];
        int32_t window[4];
        memcpy(window, t.window + x / 8, sizeof window);
        for (int k = 0, at = 2 * x; k < 2; k++, at += 16) {
            picks[k] = two_halves(t.pairs + at, t.pairs + at + 32);
            weights[k] = two_halves(t.sixty_fourths + at, t.sixty_fourths + at + 32);
        }
        for (int y = 0; y < height; y++) {
            const u8 *line = in + y * stride;
            for (int k = 0; k < 2; k++)
                pairs[k] = _mm256_shuffle_epi8(two_halves(line + window[k], line + window[k + 2]),
                                               picks[k]);
            put(out + y * t.after + x, weigh_coarsely(pairs, weights));
        }
    }
}

/* The other resizes write up to 31 bytes past the end of a line. The next line overwrites them. */

SPECIALIZED void across_with(u8 *out, const u8 *in, int stride, int height, Taps t, int count) {
    for (int y = 0; y < height; y++, in += stride, out += t.after)
        for (int x = 0; x < t.after; x += 32) {
            Vector sums[4];
            for (int run = 0, at = x; run < 4; run++, at += 8) {
                const Vector window = both_halves(in + t.window[at / 8]),
                             offsets = load(t.offsets + at);
                Vector sum = _mm256_set1_epi32(HALF_WEIGHT);
                for (int k = 0; k < count; k++) {
                    const Vector from = _mm256_add_epi32(offsets, _mm256_set1_epi32(k - 256));
                    const Vector taps = _mm256_shuffle_epi8(window, from);
                    sum = _mm256_add_epi32(
                        sum, _mm256_mullo_epi32(taps, load(t.weights + k * t.stride + at)));
                }
                sums[run] = _mm256_srai_epi32(sum, WEIGHT_BITS);
            }
            put(out + x, in_order(pack_u8(sums)));
        }
}

static int resize_across_32(u8 *out, const u8 *in, int stride, int height, const Taps *t) {
    if (t->is_coarse) return across_coarsely(out, in, stride, height, *t), 1;
    switch (t->count) {
    case 2: across_with(out, in, stride, height, *t, 2); break;
    case 4: across_with(out, in, stride, height, *t, 4); break;
    default: across_with(out, in, stride, height, *t, t->count);
    }
    return 1;
}

/* Computes output line y, two source lines at a time. Multiplying 32-bit numbers is slow, so each
 * weight is split into a signed byte that counts 65536s, and the signed 16 bits that remain. */
SPECIALIZED void line_with(u8 *out, const u8 *in, int stride, int width, Taps t, int y, int count) {
    const Vector zero = _mm256_setzero_si256();
    Vector high[MAX_SIDE / 2], low[MAX_SIDE / 2];
    for (int k = 0; k < count; k += 2) {
        const u32 one = (u32)t.weights[k * t.stride + y];
        const u32 two = k + 1 < count ? (u32)t.weights[(k + 1) * t.stride + y] : 0;
        high[k / 2] =
            _mm256_set1_epi16((short)((two + 32768) >> 16 << 8 | (u8)((one + 32768) >> 16)));
        low[k / 2] = _mm256_set1_epi32((int)(two << 16 | (u16)one));
    }
    in += t.first[y] * stride;
    for (int x = 0; x < width; x += 32) {
        Vector wholes[] = {zero, zero}, parts[] = {zero, zero, zero, zero};
        for (int k = 0; k < count; k += 2) {
            const Vector upper = load(in + k * stride + x);
            const Vector lower = load(in + imin(k + 1, count - 1) * stride + x);
            for (int h = 0; h < 2; h++) {
                const Vector pairs = unpack_bytes(upper, lower, h);
                wholes[h] = _mm256_add_epi16(wholes[h], _mm256_maddubs_epi16(pairs, high[k / 2]));
                for (int q = 2 * h; q < 2 * h + 2; q++)
                    parts[q] = _mm256_add_epi32(
                        parts[q], _mm256_madd_epi16(unpack_bytes(pairs, zero, q % 2), low[k / 2]));
            }
        }
        for (int h = 0; h < 2; h++) {
            const Vector carry = _mm256_packs_epi32(_mm256_srai_epi32(parts[2 * h], 16),
                                                    _mm256_srai_epi32(parts[2 * h + 1], 16));
            wholes[h] = shift_round(_mm256_add_epi16(wholes[h], carry), WEIGHT_BITS - 16);
        }
        put(out + x, _mm256_packus_epi16(wholes[0], wholes[1]));
    }
}

SPECIALIZED void down_with(u8 *out, const u8 *in, int stride, int width, Taps t, int count) {
    for (int y = 0; y < t.after; y++) line_with(out + y * width, in, stride, width, t, y, count);
}

SPECIALIZED void down_coarsely(u8 *out, const u8 *in, int stride, int width, Taps t) {
    for (int y = 0; y < t.after; y++, out += width) {
        const u8 *line = in + t.first[y] * stride;
        short both;
        memcpy(&both, t.sixty_fourths + 2 * y, 2);
        const Vector weights[] = {_mm256_set1_epi16(both), _mm256_set1_epi16(both)};
        for (int x = 0; x < width; x += 32) {
            const Vector upper = load(line + x), lower = load(line + stride + x);
            const Vector pairs[] = {unpack_bytes(upper, lower, 0), unpack_bytes(upper, lower, 1)};
            put(out + x, weigh_coarsely(pairs, weights));
        }
    }
}

static int resize_down_32(u8 *out, const u8 *in, int stride, int width, const Taps *t) {
    if (t->is_coarse && stride == 32 && width == 32) return down_coarsely(out, in, 32, 32, *t), 1;
    if (t->is_coarse) return down_coarsely(out, in, stride, width, *t), 1;
    switch (t->count) {
    case 2: down_with(out, in, stride, width, *t, 2); break;
    case 4: down_with(out, in, stride, width, *t, 4); break;
    default: down_with(out, in, stride, width, *t, t->count);
    }
    return 1;
}
