/* Helpers that all of the AVX2 loops use. */
#pragma once
#include "../loops.h"

typedef __m256i Vector;

static inline Vector load(const void *from) { return _mm256_loadu_si256((const Vector *)from); }
static inline void put(void *to, Vector x) { _mm256_storeu_si256((Vector *)to, x); }
static inline Vector all_bytes(int x) { return _mm256_set1_epi8((char)x); }

static inline Vector both_halves(const void *from) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)from));
}

/* Interleaves the low or the high bytes of a and b. Packing both results restores the order. */
SPECIALIZED Vector unpack_bytes(Vector a, Vector b, int half) {
    return half ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
}

/* Returns signed 16-bit numbers shifted to the right, and rounded. */
static inline Vector shift_round(Vector x, int bits) {
    return _mm256_mulhrs_epi16(x, _mm256_set1_epi16((short)(1 << (15 - bits))));
}

/* Widens a quarter of 32 bytes to int32, in the order that `pack_u8` undoes. */
SPECIALIZED Vector quarter(Vector bytes, int k) {
    const Vector first = _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3);
    return _mm256_shuffle_epi8(bytes, _mm256_add_epi32(first, _mm256_set1_epi32(4 * k - 256)));
}

/* Packs four quarters into 32 bytes, with saturation. */
static inline Vector pack_u8(const Vector *q) {
    return _mm256_packus_epi16(_mm256_packs_epi32(q[0], q[1]), _mm256_packs_epi32(q[2], q[3]));
}

/* Fixes the order after packing four vectors that each held eight consecutive numbers. */
static inline Vector in_order(Vector bytes) {
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
