/* AVX2 loops for values.h. */

/* A few float32 batches overflow the cache, so `stream` sends them around it. That spares reading
 * each line of memory before it is written. */
SPECIALIZED void put_values(char *out, int i, __m256 values, Type type, int stream) {
    if (type == F32 && stream)
        _mm256_stream_ps((float *)out + i, values);
    else if (type == F32)
        _mm256_storeu_ps((float *)out + i, values);
    else if (type == F16)
        _mm_storeu_si128((__m128i *)(out + 2 * i), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    else {
        const Vector odd = _mm256_srli_epi32((Vector)values, 16) & _mm256_set1_epi32(1);
        Vector x = _mm256_add_epi32((Vector)values, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
        x = _mm256_srli_epi32(x, 16);
        _mm_storeu_si128((__m128i *)(out + 2 * i),
                         _mm_packus_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1)));
    }
}

/* Returns (x / 255 - mean) / std for eight bytes, with NumPy's roundings. */
static inline __m256 values_of(const u8 *bytes, __m256 mean, __m256 std) {
    const __m256 x = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)));
    return (OVER_255(x) - mean) / std;
}

static void interleave(u8 *restrict out, const u8 *restrict in, int n, int count) {
    for (int i = 0; i < count; i++)
        out[3 * i] = in[i], out[3 * i + 1] = in[n + i], out[3 * i + 2] = in[2 * n + i];
}

SPECIALIZED void convert_to(char *out, const u8 *planes, int first, int count, const Style *s,
                            const u8 *ahead, Type type, int stream) {
    const int n = s->height * s->width;
    if (!s->channels_last) {
        for (int c = 0; c < 3; c++, ahead += count) {
            const __m256 mean = _mm256_set1_ps(s->mean[c]), std = _mm256_set1_ps(s->std[c]);
            for (int i = 0, at = c * n + first; i < count; i += 32) {
                prefetch(ahead + i);
                for (int k = 0; k < 4; k++, at += 8) put_values(out, at, values_of(planes + at, mean, std), type, stream);
            }
        }
        return;
    }
    u8 triples[3 * SPAN];
    interleave(triples, planes + first, n, count);
    __m256 mean[3], std[3]; /* The channels under eight lanes repeat after three registers. */
    for (int k = 0; k < 3; k++)
        for (int lane = 0; lane < 8; lane++)
            mean[k][lane] = s->mean[(8 * k + lane) % 3], std[k][lane] = s->std[(8 * k + lane) % 3];
    for (int i = 0; i < 3 * count;) {
        prefetch(ahead + i);
        for (int k = 0; k < 6; k++, i += 8)
            put_values(out, 3 * first + i, values_of(triples + i, mean[k % 3], std[k % 3]), type, stream);
    }
}

static int convert_32(char *out, const u8 *planes, int first, int count, const Style *s,
                      const u8 *ahead, int is_final) {
    const int n = s->height * s->width;
    count -= count % 32;
    switch (s->type) {
    case F32:
        if (is_final && (uintptr_t)out % 32 == 0 && n % 8 == 0)
            convert_to(out, planes, first, count, s, ahead, F32, 1);
        else
            convert_to(out, planes, first, count, s, ahead, F32, 0);
        return count;
    case F16: convert_to(out, planes, first, count, s, ahead, F16, 0); return count;
    case BF16: convert_to(out, planes, first, count, s, ahead, BF16, 0); return count;
    case U8:
        if (!s->channels_last) return 0;
        for (int i = 0; i < 3 * count; i += 64) prefetch(ahead + i);
        interleave((u8 *)out + 3 * first, planes + first, n, count);
        return count;
    default: return 0;
    }
}

SPECIALIZED void store_as(char *out, const float *values, int count, Type type, int stream) {
    for (int i = 0; i + 8 <= count; i += 8) put_values(out, i, _mm256_loadu_ps(values + i), type, stream);
}

/* Streamed values cannot be erased afterwards, so an erased float32 image comes through here. */
static int store_32(char *out, const float *values, int count, Type type) {
    if (type == F16)
        store_as(out, values, count, F16, 0);
    else if (type == BF16)
        store_as(out, values, count, BF16, 0);
    else if ((uintptr_t)out % 32 == 0)
        store_as(out, values, count, F32, 1);
    else
        return 0;
    return count - count % 8;
}

/* A line of a box is too short to be worth a call of memcpy. The last vector may overlap. */
static inline int copy_few(char *out, const char *from, size_t length) {
    if (length < 16 || length > 512) return 0;
    for (size_t i = 0; i < length; i += 16) {
        const size_t at = i + 16 <= length ? i : length - 16;
        _mm_storeu_si128((__m128i *)(out + at), _mm_loadu_si128((const __m128i *)(from + at)));
    }
    return 1;
}
