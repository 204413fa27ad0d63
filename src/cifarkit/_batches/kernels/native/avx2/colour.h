/* AVX2 loops for ../colour.h. */
#pragma once
#include "vectors.h"

SPECIALIZED __m256 float_quarter(Vector bytes, int k) {
    return _mm256_cvtepi32_ps(quarter(bytes, k));
}

/* Returns r, g and b (each minus 128) of 16 pixels, weighted by one byte of their grey weights. */
static inline Vector weigh_rgb(Vector red_green, Vector blue, int shift) {
    const int r = RED_WEIGHT >> shift & 255, g = GREEN_WEIGHT >> shift & 255;
    return _mm256_add_epi16(
        _mm256_maddubs_epi16(_mm256_set1_epi16((short)(g << 8 | r)), red_green),
        _mm256_maddubs_epi16(_mm256_set1_epi16(BLUE_WEIGHT >> shift & 255), blue));
}

static int to_grey_32(u8 *out, const u8 *in, int n) {
    const Vector middle = all_bytes(128);
    for (int i = 0; i + 32 <= n; i += 32) {
        const Vector r = load(in + i) ^ middle, g = load(in + n + i) ^ middle;
        const Vector b = load(in + 2 * n + i) ^ middle;
        Vector greys[2];
        for (int h = 0; h < 2; h++) {
            const Vector red_green = unpack_bytes(r, g, h), blue = unpack_bytes(b, b, h);
            const Vector carry = _mm256_srai_epi16(weigh_rgb(red_green, blue, 0), 8);
            greys[h] = shift_round(_mm256_add_epi16(weigh_rgb(red_green, blue, 8), carry), 8);
        }
        put(out + i, _mm256_packs_epi16(greys[0], greys[1]) ^ middle);
    }
    return n - n % 32;
}

static int sum_u8_32(int *sum, const u8 *in, int n) {
    Vector sums = _mm256_setzero_si256();
    for (int i = 0; i + 32 <= n; i += 32)
        sums += _mm256_sad_epu8(load(in + i), _mm256_setzero_si256());
    *sum += (int)(sums[0] + sums[1] + sums[2] + sums[3]);
    return n - n % 32;
}

static int blend_in_floats_32(u8 *out, const u8 *base, const u8 *in, int n, float factor) {
    for (int i = 0; i + 32 <= n; i += 32) {
        Vector sums[4];
        for (int q = 0; q < 4; q++) {
            const __m256 from = float_quarter(load(base + i), q);
            sums[q] = _mm256_cvttps_epi32(from + factor * (float_quarter(load(in + i), q) - from));
        }
        put(out + i, pack_u8(sums));
    }
    return n - n % 32;
}

/* Each pixel is interleaved with its base, so that one maddubs gives a weighted sum of the two. */
static int blend_in_16_bits_32(u8 *out, const u8 *base, const u8 *in, int n, short whole,
                               short part) {
    const Vector wholes = _mm256_set1_epi16((short)(whole << 8 | (u8)(1 - whole)));
    const Vector difference = _mm256_set1_epi16(1 << 8 | (u8)-1), parts = _mm256_set1_epi16(part);
    for (int i = 0; i + 32 <= n; i += 32) {
        Vector sums[2];
        for (int h = 0; h < 2; h++) {
            const Vector pairs = unpack_bytes(load(base + i), load(in + i), h);
            const Vector d = _mm256_maddubs_epi16(pairs, difference);
            sums[h] =
                _mm256_add_epi16(_mm256_maddubs_epi16(pairs, wholes), _mm256_mulhi_epi16(d, parts));
        }
        put(out + i, _mm256_packus_epi16(sums[0], sums[1]));
    }
    return n - n % 32;
}

/* Looks up a 256-entry table with 16-entry shuffles, which give 0 for a negative index. Each round
 * subtracts 16 from the index, so only the blocks up to a pixel's own contribute. Each block is
 * stored XORed with the previous one, so together they give the pixel's entry. Each half of the
 * table takes eight rounds. */
static int look_up_32(u8 *out, const u8 *in, int n, const u8 *table) {
    Vector steps[16];
    for (int k = 0; k < 16; k++)
        steps[k] = both_halves(table + 16 * k) ^
                   (k % 8 ? both_halves(table + 16 * k - 16) : _mm256_setzero_si256());
    for (int i = 0; i + 32 <= n; i += 32) {
        const Vector bytes = load(in + i);
        Vector index = bytes & _mm256_set1_epi8(127), low = _mm256_setzero_si256(), high = low;
        for (int k = 0; k < 8; k++, index = _mm256_sub_epi8(index, _mm256_set1_epi8(16))) {
            low ^= _mm256_shuffle_epi8(steps[k], index);
            high ^= _mm256_shuffle_epi8(steps[8 + k], index);
        }
        put(out + i, _mm256_blendv_epi8(low, high, bytes));
    }
    return n - n % 32;
}

static inline Vector select_32(Vector mask, Vector yes, Vector no) {
    return _mm256_blendv_epi8(no, yes, mask);
}
static inline Vector equal(Vector a, Vector b) { return _mm256_cmpeq_epi8(a, b); }

/* Returns x / 255 for 16-bit numbers, rounded down. */
static inline Vector div_255_32(Vector x) {
    return _mm256_srli_epi16(_mm256_mulhi_epu16(x, _mm256_set1_epi16((short)0x8081)), 7);
}

/* These give the same results as the three stages of the hue shift in pixel.h. */

static inline Vector hue_of_32(Vector r, Vector g, Vector b, Vector high, Vector low) {
    const Vector is_r = equal(r, high), is_g = equal(g, high);
    const Vector rises = equal(select_32(is_r, b, select_32(is_g, r, g)), low),
                 sign = rises & all_bytes(128);
    const Vector first = _mm256_andnot_si256(is_r, select_32(is_g, all_bytes(2), all_bytes(4)));
    /* The whole sixths of the hue, plus 1. The fraction is added to or taken from them. */
    const Vector whole = _mm256_add_epi8(first, rises & all_bytes(2));
    const Vector gap = _mm256_sub_epi8(high, r ^ g ^ b ^ high ^ low);
    const Vector spread = _mm256_max_epu8(_mm256_sub_epi8(high, low), all_bytes(1));
    Vector hues[4];
    for (int q = 0; q < 4; q++) {
        const __m256 share = float_quarter(gap, q) / float_quarter(spread, q);
        const __m256 way = (__m256)((Vector)share ^ _mm256_slli_epi32(quarter(sign, q), 24));
        const __m256 sixths = (float_quarter(whole, q) - 1) + way;
        const __m256 turn = sixths / 6 + (__m256)((Vector)(sixths < 0) & (Vector)_mm256_set1_ps(1));
        hues[q] = _mm256_cvttps_epi32(turn * 255);
    }
    return pack_u8(hues);
}

/* Returns each hue's sixth of the circle, and how far the middle channel falls there. */
static inline Vector sector_of(Vector hue, Vector *fall) {
    const Vector zero = _mm256_setzero_si256();
    const Vector halves[] = {_mm256_unpacklo_epi8(hue, zero), _mm256_unpackhi_epi8(hue, zero)};
    Vector sectors[2], parts[2];
    for (int k = 0; k < 2; k++) {
        const Vector six = _mm256_mullo_epi16(halves[k], _mm256_set1_epi16(6));
        sectors[k] = div_255_32(six);
        parts[k] = _mm256_add_epi16(six, sectors[k]) & _mm256_set1_epi16(255);
    }
    const Vector sector = _mm256_packus_epi16(sectors[0], sectors[1]);
    *fall = _mm256_packus_epi16(parts[0], parts[1]) ^ equal(sector & all_bytes(1), zero);
    return sector;
}

static inline void put_channels(u8 *out, int n, Vector high, Vector low, Vector sector,
                                Vector fall) {
    Vector to_middle[4], to_bottom[4];
    for (int q = 0; q < 4; q++) {
        const __m256 top = float_quarter(_mm256_max_epu8(high, all_bytes(1)), q);
        const __m256 spread = float_quarter(_mm256_sub_epi8(high, low), q);
        const __m256 faded = top * _mm256_floor_ps(spread * 255 / top);
        to_middle[q] = _mm256_cvtps_epi32(faded * float_quarter(fall, q) * (1.0f / 65025));
        to_bottom[q] = _mm256_cvtps_epi32(faded * (1.0f / 255));
    }
    const Vector middle = _mm256_sub_epi8(high, pack_u8(to_middle));
    const Vector bottom = _mm256_sub_epi8(high, pack_u8(to_bottom));
    /* In each sector, and at hue 255, a channel is the highest (-1), middle (1) or lowest (0). */
    static const signed char ROLES[3][16] = {
        {-1, 1, 0, 0, 1, -1, -1}, {1, -1, -1, 1, 0, 0, 1}, {0, 0, 1, -1, -1, 1, 0}};
    for (int c = 0; c < 3; c++) {
        const Vector role = _mm256_shuffle_epi8(both_halves(ROLES[c]), sector);
        put(out + c * n,
            select_32(role, high, select_32(equal(role, all_bytes(0)), bottom, middle)));
    }
}

static int shift_hue_32(u8 *out, const u8 *in, int n, int shift) {
    for (int i = 0; i + 32 <= n; i += 32) {
        const Vector r = load(in + i), g = load(in + n + i), b = load(in + 2 * n + i);
        const Vector high = _mm256_max_epu8(r, _mm256_max_epu8(g, b));
        const Vector low = _mm256_min_epu8(r, _mm256_min_epu8(g, b));
        Vector fall, new_hue = _mm256_add_epi8(hue_of_32(r, g, b, high, low), all_bytes(shift));
        const Vector sector = sector_of(new_hue, &fall);
        put_channels(out + i, n, high, low, sector, fall);
    }
    return n - n % 32;
}
