/* AVX2 loops for values.h. */

SPECIALIZED __m128i as_halves(__m256 values, Type type) {
    if (type == F16) return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
    const Vector odd = _mm256_srli_epi32((Vector)values, 16) & _mm256_set1_epi32(1);
    Vector x = _mm256_add_epi32((Vector)values, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
    x = _mm256_srli_epi32(x, 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
}

/* A few float32 batches overflow the cache, so `stream` sends them around it. That spares reading
 * each line of memory before it is written. */
SPECIALIZED void put_values(char *out, int i, __m256 values, Type type, int stream) {
    if (type == F32 && stream)
        _mm256_stream_ps((float *)out + i, values);
    else if (type == F32)
        _mm256_storeu_ps((float *)out + i, values);
    else if (stream)
        _mm_stream_si128((__m128i *)(out + 2 * i), as_halves(values, type));
    else
        _mm_storeu_si128((__m128i *)(out + 2 * i), as_halves(values, type));
}

/* Keeps a constant in a register. A loop that loads one between streamed stores can take half as
 * long again, depending on where the linker has put it. */
static inline __m256 held(float number) {
    __m256 all = _mm256_set1_ps(number);
    __asm__("" : "+x"(all));
    return all;
}

/* Returns (x / 255 - mean) / std for eight numbers, with NumPy's roundings, as OVER_255 does. */
static inline __m256 normalized(Vector x, __m256 mean, __m256 std) {
    return (_mm256_cvtepi32_ps(x) * held(3.0f) * held(1.0f / 765.0f) - mean) / std;
}

static inline __m256 values_of(const u8 *bytes, __m256 mean, __m256 std) {
    return normalized(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)), mean, std);
}

static void interleave(u8 *restrict out, const u8 *restrict in, int n, int count) {
    for (int i = 0; i < count; i++)
        out[3 * i] = in[i], out[3 * i + 1] = in[n + i], out[3 * i + 2] = in[2 * n + i];
}

/* Spreads the channels' numbers over three registers in a row: for planes, channel c's in every
 * lane. */
static inline void lay_out(__m256 *registers, const float *numbers, const Style *s, int c) {
    const float r = numbers[0], g = numbers[1], b = numbers[2];
    const __m256 triples[] = {
        {r, g, b, r, g, b, r, g}, {b, r, g, b, r, g, b, r}, {g, b, r, g, b, r, g, b}};
    for (int k = 0; k < 3; k++)
        registers[k] = s->channels_last ? triples[k] : _mm256_set1_ps(numbers[c]);
}

SPECIALIZED void convert_to(char *out, const u8 *planes, int first, int count, const Style *s,
                            const u8 *ahead, Type type, int stream) {
    const int n = s->height * s->width;
    if (!s->channels_last) {
        for (int c = 0; c < 3; c++, ahead += count) {
            const __m256 mean = _mm256_set1_ps(s->mean[c]), std = _mm256_set1_ps(s->std[c]);
            for (int i = 0, at = c * n + first; i < count; i += 32) {
                if (i % 64 == 0) prefetch(ahead + i);
                for (int k = 0; k < 4; k++, at += 8)
                    put_values(out, at, values_of(planes + at, mean, std), type, stream);
            }
        }
        return;
    }
    u8 triples[3 * SPAN];
    interleave(triples, planes + first, n, count);
    __m256 mean[3], std[3];
    lay_out(mean, s->mean, s, 0), lay_out(std, s->std, s, 0);
    for (int i = 0; i < 3 * count;) {
        prefetch(ahead + i);
        for (int k = 0; k < 6; k++, i += 8)
            put_values(out, 3 * first + i, values_of(triples + i, mean[k % 3], std[k % 3]), type,
                       stream);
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

/* `step` is 1 for the plane of channel c, and 3 for triples. */
SPECIALIZED void erase_in_passing(float *out, const u8 *bytes, const double *a, const Style *s,
                                  int c, int step, const u8 *ahead) {
    const int length = step * s->width, height = s->height;
    const Box box = box_at(a);
    const float given[] = {(float)a[4], (float)a[5], (float)a[6]};
    __m256 mean[3], std[3], value[3];
    lay_out(mean, s->mean, s, c), lay_out(std, s->std, s, c), lay_out(value, given, s, c);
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
                const __m256 values = values_of(bytes + i, mean[k % step], std[k % step]);
                _mm256_stream_ps(out + i,
                                 _mm256_blendv_ps(values, value[k % step], (__m256)*mask++));
            }
        }
    }
}

/* Converts to float32 and erases a box in one go, since streamed values cannot be erased
 * afterwards. */
static int convert_and_erase(char *out, const u8 *planes, const double *a, const Style *s,
                             const u8 *next, u8 *spare) {
    if (s->type != F32 || (uintptr_t)out % 32 || s->width % 32) return 0;
    const int n = s->height * s->width;
    const u8 *ahead = next ? next : planes;
    if (s->channels_last) {
        interleave(spare, planes, n, n);
        erase_in_passing((float *)out, spare, a, s, 0, 3, ahead);
    }
    for (int c = 0; c < 3 && !s->channels_last; c++)
        erase_in_passing((float *)out + c * n, planes + c * n, a, s, c, 1, ahead + c * SPAN);
    return 1;
}

SPECIALIZED void store_as(char *out, const float *values, int count, Type type, int stream) {
    for (int i = 0; i + 8 <= count; i += 8)
        put_values(out, i, _mm256_loadu_ps(values + i), type, stream);
}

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
