/* The arithmetic of one pixel, which compiles as C and as CUDA. It gives Pillow's bytes.
 *
 * Every rounding here matters, so no multiplication may be fused with an addition. GCC is told so
 * by setup.py, and NVRTC needs --fmad=false.
 */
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

/* Three colour planes, one after another. */
typedef struct {
    const u8 *data;
    int height, width;
} ChwImage;

PIXEL int pixels_of(ChwImage image) { return image.height * image.width; }
PIXEL int least(int a, int b) { return a < b ? a : b; }
PIXEL int most(int a, int b) { return a > b ? a : b; }
PIXEL u8 clamped(int x) { return (u8)least(most(x, 0), 255); }
PIXEL long long floored(double x) { return (long long)x - (x < (double)(long long)x); }
PIXEL u8 channel_of(double colour, int c) { return (u8)((int)colour >> (16 - 8 * c)); }
PIXEL Box box_at(const double *a) {
    const Box box = {(int)a[0], (int)a[1], (int)a[2], (int)a[3]};
    return box;
}

/* ---- Geometry ---- */

/* Returns the line or column that shows at position i of a padded axis, or -1 for the fill. */
PIXEL int padded(int i, int length, int mode) {
    if (0 <= i && i < length) return i;
    if (mode == CONSTANT) return -1;
    if (mode == EDGE || length == 1) return i < 0 ? 0 : length - 1;
    const int repeats_edge = mode == SYMMETRIC;
    while (i < 0 || i >= length) i = i < 0 ? -i - repeats_edge : 2 * length - 2 - i + repeats_edge;
    return i;
}

/* Returns a warp's number in 16.16 fixed point. Sums of these may wrap around. */
PIXEL u32 fixed(double x) { return (u32)floored(x * 65536 + 0.5); }

/* These two take one row of a warp's matrix, and so tell where a pixel comes from along one axis.
 * For the nearest filter, each column adds fixed(m[0]) to the start, and each line fixed(m[1]). */
PIXEL u32 fixed_start(const double *m) { return fixed(m[2] + m[0] * 0.5 + m[1] * 0.5); }
PIXEL double position(const double *m, int line, int column) {
    return m[0] * (column + 0.5) + m[1] * (line + 0.5) + m[2];
}

/* These two interpolate for a warp, between q and r. They take doubles, or vectors of doubles. */
#define LINEAR(q, r, t) ((q) + ((r) - (q)) * (t))
#define CUBIC(p, q, r, s, t)                                                                       \
    ((q) + (t) * ((r) - (p) + (t) * (2 * ((p) - (q)) + (r) - (s) + (t) * ((q) - (p) - (r) + (s)))))

/* ---- Colour ---- */

enum { RED_WEIGHT = 19595, GREEN_WEIGHT = 38470, BLUE_WEIGHT = 7471 };

PIXEL u8 grey(int r, int g, int b) {
    return (u8)((RED_WEIGHT * r + GREEN_WEIGHT * g + BLUE_WEIGHT * b + 32768) >> 16);
}

PIXEL u8 blended(int base, int x, float factor) {
    return clamped((int)((float)base + factor * (float)(x - base)));
}

/* Returns the base that contrast blends with, given the sum of n greys. */
PIXEL u8 mean_grey(int sum, int n) { return (u8)((2 * sum + n) / (2 * n)); }

/* Returns the base that sharpness blends with, given the sum of the 3 x 3 pixels around x. */
PIXEL u8 smoothed(u16 sum, u8 x) { return (u8)((u16)(sum + 4 * x + 6) / 13); }

typedef struct {
    short add, below, threshold;
    u8 mask;
} Tone;

PIXEL Tone tone_at(const double *a) {
    const Tone tone = {(short)floored(a[0]), (short)a[1], (short)-floored(-a[3]),
                       (u8)(0xFF00 >> (int)a[2])};
    return tone;
}

PIXEL u8 toned(u8 x, Tone tone) {
    short y = (short)(x < tone.below ? x + tone.add : x);
    y = (short)((y < 0 ? 0 : y > 255 ? 255 : y) & tone.mask);
    return (u8)(y >= tone.threshold ? 255 - y : y);
}

/* Returns x after autocontrast, where `scale` is 255.0 / (highest - lowest). */
PIXEL u8 stretched(int x, int lowest, double scale) {
    return clamped((int)(x * scale + -lowest * scale));
}

/* Returns x after equalising, given how many bytes are below x. Under 2^24, floats divide exactly
 * enough, and unlike integers they do it many at a time. */
PIXEL u8 equalized(int below, int step) {
    return (u8)least((int)((float)(below + step / 2) / (float)step), 255);
}

/* A hue is turned in 8-bit HSV, in three stages that work in bytes, in floats and in 16 bits. */

/* The hue, in sixths of the circle, is whole + gap / spread. */
typedef struct {
    u8 high, spread;
    short whole, gap;
} Hue;

PIXEL u8 lesser(u8 a, u8 b) { return a < b ? a : b; }
PIXEL u8 chosen(int is_so, u8 yes, u8 no) { return (u8)(no ^ ((yes ^ no) & -is_so)); }
PIXEL u8 greater(u8 a, u8 b) { return a > b ? a : b; }

PIXEL Hue hue_of(u8 r, u8 g, u8 b) {
    const u8 high = greater(r, greater(g, b)), low = lesser(r, lesser(g, b));
    const u8 gap = (u8)(high - (r ^ g ^ b ^ high ^ low));
    const u8 first = r == high ? 0 : g == high ? 2 : 4, behind = r == high ? b : g == high ? r : g;
    const short falls = behind == low ? 0 : -1;
    const Hue hue = {high, (u8)(high - low), (short)(first + (falls | 1)),
                     (short)((gap ^ ~falls) - ~falls)};
    return hue;
}

/* Pillow works this out partly in doubles. These floats agree with it for every colour. */
PIXEL int hue_byte(int whole, int gap, u8 spread) {
    const float sixths = (float)whole + (float)gap / (float)greater(spread, 1);
    return (int)((sixths / 6 + (sixths < 0 ? 1.0f : 0.0f)) * 255);
}

PIXEL int saturation_byte(u8 high, u8 spread) {
    return (int)((float)spread * 255 / (float)greater(high, 1));
}

typedef struct {
    u8 red, green, blue;
} Colour;

PIXEL u16 over_255(int x) { return (u16)x / 255; }

PIXEL Colour colour_of(u8 hue, u8 saturation, u8 high) {
    const u16 six = (u16)(6 * hue), sector = over_255(six); /* Sector 6 is sector 0. */
    const u16 fall = (u8)((six + sector) ^ ((sector & 1) - 1));
    /* The middle channel loses high * saturation * fall / 255^2, rounded, here in two digits. */
    const u16 faded = (u16)(high * saturation), upper = over_255(faded);
    const u16 lower = (u16)(faded - 255 * upper);
    const u8 middle = (u8)(high - over_255(upper * fall + 127 + over_255(lower * fall + 127)));
    const u8 bottom = (u8)(high - upper - (lower >> 7));
    const u8 place = (u8)sector;
    const u8 red = chosen((u8)(place - 1) < 4, chosen((u8)(place - 2) < 2, bottom, middle), high);
    const u8 blue = chosen((u8)(place - 2) < 4, chosen((u8)(place - 3) < 2, high, middle), bottom);
    const Colour colour = {red, (u8)(high ^ middle ^ bottom ^ red ^ blue), blue};
    return colour;
}

/* ---- Values ---- */

/* Returns which of the normal quantiles the noise has at value i, by SplitMix64. */
PIXEL int noise_rank(u64 seed, int i) {
    u64 x = seed + (u64)i * 0x9E3779B97F4A7C15ull;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull;
    return (int)((x ^ x >> 27) * 0x94D049BB133111EBull >> 48);
}

typedef union {
    float value;
    u32 bits;
} Float;

/* These two round to the nearest 16-bit number, and ties to even. */
PIXEL u16 as_bfloat16(float x) {
    const Float f = {x};
    return (u16)((f.bits + 0x7FFF + (f.bits >> 16 & 1)) >> 16);
}

PIXEL u16 as_float16(float x) {
    Float f = {x};
    const u32 sign = f.bits >> 16 & 0x8000, size = f.bits &= 0x7FFFFFFF;
    f.value += 0.5f; /* For a subnormal result, this addition does the rounding. */
    const u32 normal = (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
    return (u16)(sign | (size >= 0x47800000  ? 0x7C00
                         : size < 0x38800000 ? f.bits & 0x7FF
                                             : normal));
}
