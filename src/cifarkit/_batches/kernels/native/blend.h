/* Blends an image with a base, which is most of brightness, contrast, saturation and sharpness. */
#pragma once
#include "loops.h"

/* Returns a 16.16 fixed-point factor that blends exactly as the float does, or 0 if there is none.
 *
 * A blend adds factor * d to the base and rounds down, where d is from -255 to 255. So two factors
 * agree unless a fraction with such a denominator lies between them. Those fractions are more than
 * 1/65536 apart, so one of the factor's two fixed-point neighbours agrees with it. The exception is
 * a product that is nearly an integer, where the float's own rounding decides. */
static int to_fixed_point(float factor) {
    if (!(0 < factor && factor < 64)) return 0;
    const u64 exact = (u64)(int64_t)(factor * 0x1p32f);
    const u16 neighbour = (u16)(exact >> 16), rest = (u16)exact;
    u16 is_nearly_whole = 0, is_too_low = 0;
    for (u16 d = 1; d < 256; d++) {
        const u16 coarse = (u16)(neighbour * d), fine = (u16)(coarse + (u16)(rest * d >> 16));
        is_nearly_whole |= (u16)(fine + 2) < 4;
        is_too_low |= (u16)(coarse - 1) >= fine;
    }
    return is_nearly_whole ? 0 : (int)(exact >> 16) + is_too_low;
}

static void blend_in_floats(u8 *restrict out, const u8 *base, const u8 *in, int n, float factor) {
    for (int i = FAST(blend_in_floats, out, base, in, n, factor); i < n; i++)
        out[i] = blend_u8(base[i], in[i], factor);
}

/* Clang keeps this in 16 bits only while it is a function of its own. */
static inline short times_plus(short a, short b, short c) { return (short)(a * b + c); }

/* The factor is whole + part / 65536. `part` is split into bytes, so each product fits 16 bits. */
static void blend_in_16_bits(u8 *restrict out, const u8 *base, const u8 *in, int n, short whole,
                             short part) {
    const short high = (short)((part + 128) >> 8), low = (short)(part - 256 * high);
    for (int i = FAST(blend_in_16_bits, out, base, in, n, whole, part); i < n; i++) {
        const short d = (short)(in[i] - base[i]);
        short sum = times_plus(low, d, 0);
        sum = times_plus(high, d, sum >> 8);
        sum = times_plus(whole, d, (sum >> 8) + base[i]);
        sum = sum < 0 ? 0 : sum;
        out[i] = (u8)(sum > 255 ? 255 : sum);
    }
}

/* If `base_step` is 0, all three channels have the same base. */
static void blend(u8 *out, const u8 *base, int base_step, ChwImage in, float factor) {
    const int n = pixel_count(in), fixed_factor = to_fixed_point(factor);
    const short whole = (short)((fixed_factor + 32768) >> 16), part = (short)fixed_factor;
    for (int c = 0; c < 3; c++, out += n, base += base_step, in.data += n)
        if (fixed_factor)
            blend_in_16_bits(out, base, in.data, n, whole, part);
        else
            blend_in_floats(out, base, in.data, n, factor);
}
