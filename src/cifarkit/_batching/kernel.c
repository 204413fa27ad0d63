/* Carries out a plan (plan.py). reference.py defines the result.
 *
 * An image goes through up to four steps, and stays in the first-level cache between them:
 *   place       shift and flip its bytes
 *   interleave  turn colour planes into RGB triples, for NHWC
 *   convert     write each byte's value to the output
 *   cut_out     zero a rectangle of the output
 *
 * There are no threads and no state here. The GIL is released, so Python's threads can overlap.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <float.h>
#include <stdint.h>
#include <string.h>

/* A fused multiply-add rounds once where NumPy rounds twice. GCC is told by setup.py. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#endif

enum { SIDE = 32, PLANE = SIDE * SIDE, IMAGE = 3 * PLANE, PAD_ROW = -1 };

typedef struct {
    int32_t row, dy, dx, flip, top, bottom, left, right;
} Draw;

/* The letters of the buffer protocol. bfloat16 has none, and travels as uint16. */
typedef enum { U8 = 'B', BF16 = 'H', F16 = 'e', F32 = 'f', F64 = 'd' } Type;

typedef struct {
    const char *table;     /* [3][256]: each byte's value in each channel, in the output's type */
    float mean[3], std[3]; /* the numbers that the table was made from */
    Type type;
    int size; /* of one value */
    int channels_last, reflect, avx2;
} Style;

static const uint8_t BLACK[IMAGE] = {0};

/* For all 256 bytes this equals x / 255, and it saves a division. x * (1 / 255) does not. */
#define OVER_255(x) ((x) * 3.0f * (1.0f / 765.0f))

/* The line or column that shows at position i, or -1 for black. */
static inline int source(int i, int reflect) {
    const int mirrored = i < 0 ? -i : 2 * (SIDE - 1) - i;
    return i >= 0 && i < SIDE ? i : reflect ? mirrored : -1;
}

/* ---- Portable ---- */

#ifdef __GNUC__
#define prefetch(address) __builtin_prefetch(address, 0, 2) /* into the second-level cache */
#else
#define prefetch(address) (void)(address)
#define restrict __restrict
#endif

static inline uint64_t reversed(uint64_t x) { /* Compilers make this one instruction. */
    x = (x & 0x00FF00FF00FF00FF) << 8 | (x >> 8 & 0x00FF00FF00FF00FF);
    x = (x & 0x0000FFFF0000FFFF) << 16 | (x >> 16 & 0x0000FFFF0000FFFF);
    return x << 32 | x >> 32;
}

static void place(uint8_t *out, const uint8_t *image, Draw draw, int reflect) {
    /* Each line between two margins: any shift is then a plain copy of 32 bytes. */
    uint8_t wide[3 * SIDE][3 * SIDE];
    const int first = draw.dx < 0 ? draw.dx : SIDE, end = draw.dx < 0 ? 0 : SIDE + draw.dx;
    for (int y = 0; y < SIDE; y++) {
        const int from = source(y + draw.dy, reflect);
        for (int c = 0; c < 3; c++) {
            uint8_t *line = wide[c * SIDE + y] + SIDE;
            memcpy(line, from < 0 ? BLACK : image + c * PLANE + from * SIDE, SIDE);
            memset(line + (draw.dx < 0 ? -SIDE : SIDE), 0, SIDE);
        }
    }
    for (int x = first; reflect && x < end; x++)
        for (int y = 0; y < 3 * SIDE; y++) wide[y][SIDE + x] = wide[y][SIDE + source(x, 1)];

    for (int y = 0; y < 3 * SIDE; y++, out += SIDE) {
        const uint8_t *line = wide[y] + SIDE + draw.dx;
        if (!draw.flip) memcpy(out, line, SIDE);
        for (int x = 0; draw.flip && x < SIDE; x += 8) {
            uint64_t word;
            memcpy(&word, line + SIDE - 8 - x, 8);
            word = reversed(word);
            memcpy(out + x, &word, 8);
        }
    }
}

/* Each conversion fetches the next image from memory meanwhile. */
static inline void copy(char *out, const uint8_t *bytes, const uint8_t *next) {
    for (int i = 0; i < IMAGE; i += 64) {
        prefetch(next + i);
        memcpy(out + i, bytes + i, 64);
    }
}

/* Exact in any type, since the values come from NumPy. */
static inline void look_up(char *out, const uint8_t *planes, const uint8_t *next,
                           const Style *style, size_t size) {
    const size_t channel = style->channels_last ? size : PLANE * size;
    const size_t pixel = style->channels_last ? 3 * size : size;
    for (size_t c = 0; c < 3; c++) {
        const char *table = style->table + c * 256 * size;
        char *to = out + c * channel;
        for (size_t i = 0; i < PLANE; i += 16, planes += 16, next += 16) {
            prefetch(next);
            for (size_t k = 0; k < 16; k++, to += pixel) memcpy(to, table + planes[k] * size, size);
        }
    }
}

/* The table's own formula, in a loop that compilers turn into SSE2 or NEON. */
static void compute(float *restrict out, const uint8_t *restrict planes, const uint8_t *next,
                    const Style *style) {
    for (size_t i = 0; i < IMAGE; i += 64) {
        const float mean = style->mean[i / PLANE], std = style->std[i / PLANE];
        prefetch(next + i);
        for (size_t k = i; k < i + 64; k++) out[k] = (OVER_255((float)planes[k]) - mean) / std;
    }
}

static void convert(char *out, const uint8_t *planes, const uint8_t *next, const Style *style) {
    const int planar = !style->channels_last, rounds_each_step = FLT_EVAL_METHOD == 0;
    if (planar && style->type == U8)
        copy(out, planes, next);
    else if (planar && style->type == F32 && rounds_each_step)
        compute((float *)out, planes, next, style);
    else
        switch (style->size) { /* A constant size makes each memcpy one move. */
        case 1: look_up(out, planes, next, style, 1); break;
        case 2: look_up(out, planes, next, style, 2); break;
        case 4: look_up(out, planes, next, style, 4); break;
        default: look_up(out, planes, next, style, 8);
        }
}

static void render_portable(char *out, const uint8_t *image, const uint8_t *next, Draw draw,
                            const Style *style) {
    uint8_t planes[IMAGE];
    place(planes, image, draw, style->reflect);
    convert(out, planes, next, style);
}

static void cut_out(char *out, Draw draw, const Style *style) {
    const int planes = style->channels_last ? 1 : 3, pixel = 3 / planes * style->size;
    for (int c = 0; c < planes; c++)
        for (int y = draw.top; y < draw.bottom; y++)
            memset(out + (c * PLANE + y * SIDE + draw.left) * pixel, 0,
                   (size_t)(draw.right - draw.left) * pixel);
}

/* ---- AVX2, chosen at run time. A line of 32 pixels is exactly one register. ---- */

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2,f16c")))
#define INLINE static inline __attribute__((always_inline))
#define publish_streamed_stores _mm_sfence

static int has_avx2(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

AVX2 static void place_avx2(uint8_t *out, const uint8_t *image, Draw draw, int reflect) {
    int8_t columns[SIDE];
    for (int x = 0; x < SIDE; x++)
        columns[x] = (int8_t)source((draw.flip ? SIDE - 1 - x : x) + draw.dx, reflect);

    /* A shuffle picks from 16 bytes, and gives 0 where the index has its top bit set. Adding 0x70
     * with saturation sets that bit for all but 0 to 15, so each half of the line supplies its own
     * columns, and column -1 is black. */
    const __m256i index = _mm256_loadu_si256((const __m256i *)columns);
    const __m256i bias = _mm256_set1_epi8(0x70);
    const __m256i from_left = _mm256_adds_epu8(index, bias);
    const __m256i from_right = _mm256_adds_epu8(_mm256_sub_epi8(index, _mm256_set1_epi8(16)), bias);

    for (int y = 0; y < SIDE; y++) {
        const int from = source(y + draw.dy, reflect);
        const uint8_t *lines = from < 0 ? BLACK : image + from * SIDE;
        for (int c = 0; c < 3; c++) {
            const __m128i *halves = (const __m128i *)(lines + c * PLANE);
            const __m256i left = _mm256_broadcastsi128_si256(_mm_loadu_si128(halves));
            const __m256i right = _mm256_broadcastsi128_si256(_mm_loadu_si128(halves + 1));
            _mm256_storeu_si256((__m256i *)(out + c * PLANE + y * SIDE),
                                _mm256_or_si256(_mm256_shuffle_epi8(left, from_left),
                                                _mm256_shuffle_epi8(right, from_right)));
        }
    }
}

AVX2 static void interleave(uint8_t *restrict out, const uint8_t *restrict planes) {
    for (int i = 0; i < PLANE; i++)
        for (int c = 0; c < 3; c++) out[3 * i + c] = planes[c * PLANE + i];
}

/* (x / 255 - mean) / std for eight bytes, with NumPy's roundings. */
AVX2 static inline __m256 values_avx2(const uint8_t *bytes, __m256 mean, __m256 std) {
    __m256 x = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)));
    return (OVER_255(x) - mean) / std;
}

/* To the nearest, and ties to even. */
AVX2 static inline __m128i bfloat16_avx2(__m256 values) {
    __m256i x = _mm256_castps_si256(values);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(x, 16), _mm256_set1_epi32(1));
    x = _mm256_add_epi32(x, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
    x = _mm256_srli_epi32(x, 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
}

AVX2 static inline void store_avx2(char *out, int i, __m256 values, Type type, int stream) {
    if (type == F32 && stream)
        _mm256_stream_ps((float *)out + i, values);
    else if (type == F32)
        _mm256_storeu_ps((float *)out + i, values);
    else
        _mm_storeu_si128((__m128i *)(out + 2 * i),
                         type == F16 ? _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)
                                         : bfloat16_avx2(values));
}

AVX2 INLINE void convert_avx2(char *out, const uint8_t *bytes, const uint8_t *next,
                              const Style *style, Type type, int stream) {
    if (style->channels_last) {
        /* The channels under eight lanes repeat after three registers. */
        __m256 mean[3], std[3];
        for (int k = 0; k < 3; k++)
            for (int lane = 0; lane < 8; lane++) {
                mean[k][lane] = style->mean[(8 * k + lane) % 3];
                std[k][lane] = style->std[(8 * k + lane) % 3];
            }
        for (int i = 0; i < IMAGE;) {
            prefetch(next + i);
            for (int k = 0; k < 6; k++, i += 8)
                store_avx2(out, i, values_avx2(bytes + i, mean[k % 3], std[k % 3]), type, stream);
        }
    } else {
        for (int c = 0, i = 0; c < 3; c++) {
            const __m256 mean = _mm256_set1_ps(style->mean[c]), std = _mm256_set1_ps(style->std[c]);
            while (i < (c + 1) * PLANE) {
                prefetch(next + i);
                for (int k = 0; k < 8; k++, i += 8)
                    store_avx2(out, i, values_avx2(bytes + i, mean, std), type, stream);
            }
        }
    }
}

AVX2 static void render_avx2(char *out, const uint8_t *image, const uint8_t *next, Draw draw,
                             const Style *style) {
    uint8_t planes[IMAGE], triples[IMAGE];
    const uint8_t *bytes = style->channels_last ? triples : planes;
    place_avx2(planes, image, draw, style->reflect);
    if (style->channels_last) interleave(triples, planes);
    switch (style->type) {
    case F32:
        /* A few float32 batches overflow the cache, so they go around it: that spares reading
         * each line before writing it. Not with a cutout, which would read them after all. */
        if ((uintptr_t)out % 32 == 0 && draw.bottom == 0)
            convert_avx2(out, bytes, next, style, F32, 1);
        else
            convert_avx2(out, bytes, next, style, F32, 0);
        break;
    case F16: convert_avx2(out, bytes, next, style, F16, 0); break;
    case BF16: convert_avx2(out, bytes, next, style, BF16, 0); break;
    case F64: convert(out, planes, next, style); break;
    case U8: copy(out, bytes, next);
    }
}
#else
static int has_avx2(void) { return 0; }
#define render_avx2 render_portable
#define publish_streamed_stores()
#endif

/* ---- The boundary. Nothing that comes from Python is trusted. ---- */

static int avx2_present; /* Asked once: under a hypervisor, cpuid is slow. */

static Draw draw_at(const Py_buffer *plan, Py_ssize_t i) {
    Draw draw; /* A copy: another thread cannot change it between the check and the use. */
    memcpy(&draw, (const char *)plan->buf + i * sizeof draw, sizeof draw);
    return draw;
}

static int within(int64_t low, int64_t x, int64_t high) { return low <= x && x <= high; }

/* The draw's image, or NULL if any of its numbers is out of range. */
static const uint8_t *image_of(Draw draw, const Py_buffer *images, int reflect) {
    const int reach = reflect ? SIDE - 1 : SIDE;
    if (!(within(PAD_ROW, draw.row, images->len / IMAGE - 1) && within(0, draw.flip, 1) &&
          within(-reach, draw.dy, reach) && within(-reach, draw.dx, reach) &&
          within(0, draw.top, draw.bottom) && draw.bottom <= SIDE &&
          within(0, draw.left, draw.right) && draw.right <= SIDE))
        return NULL;
    return draw.row == PAD_ROW ? BLACK : (const uint8_t *)images->buf + (size_t)draw.row * IMAGE;
}

/* The type of a buffer's items, or 0 if it is none of ours. */
static Type type_of(const Py_buffer *buffer) {
    const char *format = buffer->format ? buffer->format : "B";
    const char *types = "BHefd", *found = strlen(format) == 1 ? strchr(types, *format) : NULL;
    return found && buffer->itemsize == "\1\2\2\4\10"[found - types] ? (Type)*found : (Type)0;
}

/* Whether the axes after the first have exactly these sizes. */
static int has_rows(const Py_buffer *buffer, int axes, const Py_ssize_t *sizes) {
    return buffer->ndim == 1 + axes && !memcmp(buffer->shape + 1, sizes, axes * sizeof *sizes);
}

static const Py_ssize_t PLANES[] = {3, SIDE, SIDE}, TRIPLES[] = {SIDE, SIDE, 3}, FLAT[] = {IMAGE};
static const Py_ssize_t COLUMNS[] = {sizeof(Draw) / sizeof(int32_t)}, BYTES[] = {256};

enum { IMAGES, PLAN, TABLE, FIRST_OUT }; /* The order of the buffers. */

/* Returns NULL, or what is wrong with the arguments. */
static const char *run(const Py_buffer *buffers, Py_ssize_t count, Style *style) {
    const Py_buffer *images = &buffers[IMAGES], *plan = &buffers[PLAN], *table = &buffers[TABLE];
    const Py_ssize_t lines = plan->len / (Py_ssize_t)sizeof(Draw), step = IMAGE * table->itemsize;
    if (style->avx2 && !avx2_present) return "this processor has no AVX2";
    if (type_of(images) != U8 || !has_rows(images, 3, PLANES))
        return "images must be uint8 (N, 3, 32, 32)";
    if (plan->itemsize != 4 || !plan->format || !strchr("il", *plan->format) ||
        !has_rows(plan, 1, COLUMNS))
        return "plan must be int32 (N, 8)";
    if (!type_of(table) || !has_rows(table, 1, BYTES) || table->shape[0] != 3)
        return "table must be (3, 256), of a known type";

    Py_ssize_t room = 0;
    for (const Py_buffer *out = buffers + FIRST_OUT; out < buffers + count; out++) {
        const int fits = style->channels_last ? has_rows(out, 3, TRIPLES)
                                              : has_rows(out, 3, PLANES) || has_rows(out, 1, FLAT);
        if (type_of(out) != type_of(table) || !fits)
            return "outs must hold whole images in the layout, of the table's type";
        room += out->shape[0];
    }
    if (room != lines) return "outs must hold one image for each line of the plan";

    style->table = table->buf;
    style->type = type_of(table);
    style->size = (int)table->itemsize;
    Py_ssize_t i = 0;
    for (const Py_buffer *out = buffers + FIRST_OUT; out < buffers + count; out++)
        for (char *to = out->buf; to < (char *)out->buf + out->len; to += step, i++) {
            const Draw draw = draw_at(plan, i), after = draw_at(plan, i + 1 < lines ? i + 1 : i);
            const uint8_t *image = image_of(draw, images, style->reflect);
            const uint8_t *next = image_of(after, images, style->reflect);
            if (!image || !next) return "the plan is out of range";
            (style->avx2 ? render_avx2 : render_portable)(to, image, next, draw, style);
            cut_out(to, draw, style);
        }
    publish_streamed_stores();
    return NULL;
}

/* Several outputs a call, because a thread waits for the GIL each time that it returns. */
static PyObject *render(PyObject *module, PyObject *args) {
    PyObject *outs, *inputs[FIRST_OUT];
    Style style;
    (void)module;
    if (!PyArg_ParseTuple(args, "O!OOO(fff)(fff)ppp", &PyTuple_Type, &outs, &inputs[IMAGES],
                          &inputs[PLAN], &inputs[TABLE], &style.mean[0], &style.mean[1],
                          &style.mean[2], &style.std[0], &style.std[1], &style.std[2],
                          &style.channels_last, &style.reflect, &style.avx2))
        return NULL;

    const Py_ssize_t count = FIRST_OUT + PyTuple_Size(outs);
    Py_buffer *buffers = PyMem_Calloc((size_t)count, sizeof *buffers);
    if (!buffers) return PyErr_NoMemory();
    Py_ssize_t held = 0;
    for (; held < count; held++) {
        const int is_out = held >= FIRST_OUT;
        PyObject *array = is_out ? PyTuple_GetItem(outs, held - FIRST_OUT) : inputs[held];
        const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (is_out ? PyBUF_WRITABLE : 0);
        if (PyObject_GetBuffer(array, &buffers[held], flags) < 0) break;
    }
    if (held == count) {
        const char *problem;
        Py_BEGIN_ALLOW_THREADS
        problem = run(buffers, count, &style);
        Py_END_ALLOW_THREADS
        if (problem) PyErr_SetString(PyExc_ValueError, problem);
    }
    while (held) PyBuffer_Release(&buffers[--held]);
    PyMem_Free(buffers);
    return PyErr_Occurred() ? NULL : Py_BuildValue("");
}

static PyMethodDef methods[] = {
    {"render", render, METH_VARARGS, "Fill `outs` with the images that `plan` describes."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) {
    avx2_present = has_avx2();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddObjectRef(module, "HAS_AVX2", avx2_present ? Py_True : Py_False) < 0)
        Py_CLEAR(module);
    return module;
}
