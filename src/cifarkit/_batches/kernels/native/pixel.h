/* The arithmetic for one pixel, shared by the C and CUDA kernels. It matches Pillow exactly.
 *
 * Every rounding matters, so the compiler must not fuse a multiplication with an addition. setup.py
 * passes -ffp-contract=off, and NVRTC gets --fmad=false. */
#pragma once

#if defined(__CUDACC__)
#define PIXEL __device__ static inline
#else
#define PIXEL static inline
#endif
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#endif

#include "tables.h"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

enum { QUANTILES = 65536 };

typedef struct {
    double op, a[WIDTH - 1];
} Instruction;

typedef struct {
    int top, left, bottom, right;
} Box;

/* A contiguous uint8 image in CHW layout. */
typedef struct {
    const u8 *data;
    int height, width;
} ChwImage;

PIXEL int pixel_count(ChwImage image) { return image.height * image.width; }
PIXEL int imin(int a, int b) { return a < b ? a : b; }
PIXEL int imax(int a, int b) { return a > b ? a : b; }
PIXEL u8 clamp_u8(int x) { return (u8)imin(imax(x, 0), 255); }
PIXEL long long floor_int(double x) { return (long long)x - (x < (double)(long long)x); }
PIXEL u8 channel_of(double colour, int c) { return (u8)((int)colour >> (16 - 8 * c)); }
PIXEL Box box_at(const double *a) {
    const Box box = {(int)a[0], (int)a[1], (int)a[2], (int)a[3]};
    return box;
}

/* ---- Geometry ---- */

/* Returns the source index for position i of a padded axis, or -1 for the fill colour. */
PIXEL int pad_index(int i, int length, int mode) {
    if (0 <= i && i < length) return i;
    if (mode == CONSTANT) return -1;
    if (mode == EDGE || length == 1) return i < 0 ? 0 : length - 1;
    const int repeats_edge = mode == SYMMETRIC;
    while (i < 0 || i >= length) i = i < 0 ? -i - repeats_edge : 2 * length - 2 - i + repeats_edge;
    return i;
}

/* Converts to 16.16 fixed point. Sums of the results may wrap around. */
PIXEL u32 fixed(double x) { return (u32)floor_int(x * 65536 + 0.5); }

/* These two take one row of a warp's matrix, and so tell where a pixel comes from along one axis.
 * For the nearest filter, each column adds fixed(m[0]) to the start, and each line fixed(m[1]). */
PIXEL u32 fixed_start(const double *m) { return fixed(m[2] + m[0] * 0.5 + m[1] * 0.5); }
PIXEL double position(const double *m, int line, int column) {
    return m[0] * (column + 0.5) + m[1] * (line + 0.5) + m[2];
}

/* These two interpolate for a warp, between q and r. Differences of integers are exact. */
#define LINEAR(q, r, t) ((q) + ((r) - (q)) * (t))
#define CUBIC(p, q, r, s, t)                                                                       \
    ((q) + (t) * ((r) - (p) + (t) * (2 * ((p) - (q)) + (r) - (s) + (t) * ((q) - (p) - (r) + (s)))))

/* ---- Colour ---- */

enum { RED_WEIGHT = 19595, GREEN_WEIGHT = 38470, BLUE_WEIGHT = 7471 };

PIXEL u8 grey(int r, int g, int b) {
    return (u8)((RED_WEIGHT * r + GREEN_WEIGHT * g + BLUE_WEIGHT * b + 32768) >> 16);
}

PIXEL u8 blend_u8(int base, int x, float factor) {
    return clamp_u8((int)((float)base + factor * (float)(x - base)));
}

/* Returns the grey that contrast blends with, given the sum of n grey pixels. */
PIXEL u8 mean_grey(int sum, int n) { return (u8)((2 * sum + n) / (2 * n)); }

/* Returns the base that sharpness blends with, given the sum of the 3 x 3 pixels around x. */
PIXEL u8 smooth_u8(u16 sum, u8 x) { return (u8)((u16)(sum + 4 * x + 6) / 13); }

typedef struct {
    short add, below, threshold;
    u8 mask;
} ToneParams;

PIXEL ToneParams tone_at(const double *a) {
    const ToneParams tone = {(short)floor_int(a[0]), (short)a[1], (short)-floor_int(-a[3]),
                             (u8)(0xFF00 >> (int)a[2])};
    return tone;
}

PIXEL u8 tone_u8(u8 x, ToneParams tone) {
    short y = (short)(x < tone.below ? x + tone.add : x);
    y = (short)((y < 0 ? 0 : y > 255 ? 255 : y) & tone.mask);
    return (u8)(y >= tone.threshold ? 255 - y : y);
}

/* Returns x after autocontrast, where `scale` is 255.0 / (highest - lowest). */
PIXEL u8 stretch_u8(int x, int lowest, double scale) {
    return clamp_u8((int)(x * scale + -lowest * scale));
}

/* Returns x after equalising, given how many pixels are darker than x. It divides in float32, which
 * is exact enough below 2^24 and, unlike integer division, can be vectorised. */
PIXEL u8 equalize_u8(int below, int step) {
    return (u8)imin((int)((float)(below + step / 2) / (float)step), 255);
}

/* The hue is shifted in 8-bit HSV, in three stages that compute in uint8, float and 16 bits. */

/* The hue, in sixths of the circle, is whole + gap / spread. */
typedef struct {
    u8 high, spread;
    short whole, gap;
} HueParts;

PIXEL u8 min_u8(u8 a, u8 b) { return a < b ? a : b; }
PIXEL u8 select_u8(int is_so, u8 yes, u8 no) { return (u8)(no ^ ((yes ^ no) & -is_so)); }
PIXEL u8 max_u8(u8 a, u8 b) { return a > b ? a : b; }

PIXEL HueParts hue_of(u8 r, u8 g, u8 b) {
    const u8 high = max_u8(r, max_u8(g, b)), low = min_u8(r, min_u8(g, b));
    const u8 gap = (u8)(high - (r ^ g ^ b ^ high ^ low));
    const u8 first = r == high ? 0 : g == high ? 2 : 4, behind = r == high ? b : g == high ? r : g;
    const short falls = behind == low ? 0 : -1;
    const HueParts hue = {high, (u8)(high - low), (short)(first + (falls | 1)),
                          (short)((gap ^ ~falls) - ~falls)};
    return hue;
}

/* Pillow works this out partly in doubles. These floats agree with it for every colour. */
PIXEL int hue_byte(int whole, int gap, u8 spread) {
    const float sixths = (float)whole + (float)gap / (float)max_u8(spread, 1);
    return (int)((sixths / 6 + (sixths < 0 ? 1.0f : 0.0f)) * 255);
}

PIXEL int saturation_byte(u8 high, u8 spread) {
    return (int)((float)spread * 255 / (float)max_u8(high, 1));
}

typedef struct {
    u8 red, green, blue;
} Rgb;

PIXEL u16 div_255(int x) { return (u16)x / 255; }

PIXEL Rgb colour_of(u8 hue, u8 saturation, u8 high) {
    const u16 six = (u16)(6 * hue), sector = div_255(six); /* Sector 6 is sector 0. */
    const u16 fall = (u8)((six + sector) ^ ((sector & 1) - 1));
    /* Subtracts high * saturation * fall / 255^2, rounded, in two base-255 digits to fit 16
     * bits. */
    const u16 faded = (u16)(high * saturation), upper = div_255(faded);
    const u16 lower = (u16)(faded - 255 * upper);
    const u8 middle = (u8)(high - div_255(upper * fall + 127 + div_255(lower * fall + 127)));
    const u8 bottom = (u8)(high - upper - (lower >> 7));
    const u8 sixth = (u8)sector;
    const u8 red =
        select_u8((u8)(sixth - 1) < 4, select_u8((u8)(sixth - 2) < 2, bottom, middle), high);
    const u8 blue =
        select_u8((u8)(sixth - 2) < 4, select_u8((u8)(sixth - 3) < 2, high, middle), bottom);
    const Rgb colour = {red, (u8)(high ^ middle ^ bottom ^ red ^ blue), blue};
    return colour;
}

/* ---- Floats ---- */

/* Returns the index of the normal quantile for element i of the noise: SplitMix64's top 16 bits. */
PIXEL int noise_index(u64 seed, int i) {
    u64 x = seed + (u64)i * 0x9E3779B97F4A7C15ull;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull;
    return (int)((x ^ x >> 27) * 0x94D049BB133111EBull >> 48);
}

typedef union {
    float value;
    u32 bits;
} FloatBits;

/* These two round to the nearest 16-bit float, with ties to even. */
PIXEL u16 as_bfloat16(float x) {
    const FloatBits f = {x};
    return (u16)((f.bits + 0x7FFF + (f.bits >> 16 & 1)) >> 16);
}

PIXEL u16 as_float16(float x) {
    FloatBits f = {x};
    const u32 sign = f.bits >> 16 & 0x8000, size = f.bits &= 0x7FFFFFFF;
    f.value += 0.5f; /* For a subnormal result, this addition does the rounding. */
    const u32 normal = (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
    return (u16)(sign | (size >= 0x47800000  ? 0x7C00
                         : size < 0x38800000 ? f.bits & 0x7FF
                                             : normal));
}
