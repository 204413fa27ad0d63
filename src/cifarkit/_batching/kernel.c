/* Carries out a plan (plan.py): gather, shift, flip, convert. reference.py defines the result.
 *
 * An image goes through up to three steps, and stays in the first-level cache between them:
 *   place       shift and flip its bytes
 *   interleave  turn colour planes into RGB triples, for NHWC
 *   convert     write each byte's value to the output
 *
 * There are no threads and no state here. The GIL is released, so Python's threads can overlap.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>
#include <string.h>

enum { SIDE = 32, PLANE = SIDE * SIDE, IMAGE = 3 * PLANE };

typedef struct {
    int64_t row, dy, dx, flip;
} Draw;

typedef struct {
    const void *table;     /* [3][256]: each byte's value in each channel, in the output's type */
    float mean[3], std[3]; /* the numbers that the table was made from */
    int itemsize;          /* 1, 2, 4 or 8: uint8, float16, float32 or float64 */
    int channels_last;
} Conversion;

/* ---- Portable. Values come from the table, so they are exact in any type. ---- */

static void place(uint8_t *out, const uint8_t *image, Draw draw) {
    /* The picture at the middle of three widths: any shift is then a plain 32-byte copy. */
    uint8_t padded[SIDE][3 * SIDE] = {{0}};
    for (int c = 0; c < 3; c++, image += PLANE) {
        for (int y = 0; y < SIDE; y++)
            if (y + draw.dy >= 0 && y + draw.dy < SIDE)
                memcpy(padded[y] + SIDE, image + (y + draw.dy) * SIDE, SIDE);
        for (int y = 0; y < SIDE; y++, out += SIDE) {
            const uint8_t *line = padded[y] + SIDE + draw.dx;
            if (draw.flip)
                for (int x = 0; x < SIDE; x++) out[x] = line[SIDE - 1 - x];
            else
                memcpy(out, line, SIDE);
        }
    }
}

static inline void interleave(uint8_t *out, const uint8_t *planes) {
    for (int i = 0; i < PLANE; i++)
        for (int c = 0; c < 3; c++) out[3 * i + c] = planes[c * PLANE + i];
}

static inline void look_up(char *out, const uint8_t *bytes, const Conversion *how, size_t size) {
    const char *table = how->table;
    if (how->channels_last)
        for (int i = 0; i < PLANE; i++)
            for (int c = 0; c < 3; c++, out += size)
                memcpy(out, table + (c * 256 + *bytes++) * size, size);
    else
        for (int c = 0; c < 3; c++)
            for (int i = 0; i < PLANE; i++, out += size)
                memcpy(out, table + (c * 256 + *bytes++) * size, size);
}

static void convert(char *out, const uint8_t *bytes, const Conversion *how) {
    switch (how->itemsize) { /* A constant size makes each memcpy one move. */
    case 1: memcpy(out, bytes, IMAGE); break;
    case 2: look_up(out, bytes, how, 2); break;
    case 4: look_up(out, bytes, how, 4); break;
    default: look_up(out, bytes, how, 8);
    }
}

static void render_portable(char *out, const uint8_t *image, const uint8_t *next, Draw draw,
                            const Conversion *how) {
    uint8_t planes[IMAGE], triples[IMAGE];
    (void)next;
    place(planes, image, draw);
    if (how->channels_last) interleave(triples, planes);
    convert(out, how->channels_last ? triples : planes, how);
}

/* ---- AVX2, chosen at run time. A line of 32 pixels is exactly one register. ---- */

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2,f16c")))

static int has_avx2(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

AVX2 static void place_avx2(uint8_t *out, const uint8_t *image, Draw draw) {
    int8_t columns[SIDE];
    for (int x = 0; x < SIDE; x++) columns[x] = (int8_t)((draw.flip ? SIDE - 1 - x : x) + draw.dx);

    /* A shuffle picks from 16 bytes, and gives 0 where the index has its top bit set. Adding 0x70
     * with saturation sets that bit for all but 0 to 15, so each half of the line supplies its own
     * columns, and a column outside the image is black. */
    const __m256i index = _mm256_loadu_si256((const __m256i *)columns);
    const __m256i bias = _mm256_set1_epi8(0x70);
    const __m256i from_left = _mm256_adds_epu8(index, bias);
    const __m256i from_right = _mm256_adds_epu8(_mm256_sub_epi8(index, _mm256_set1_epi8(16)), bias);

    for (int c = 0; c < 3; c++, image += PLANE)
        for (int64_t y = draw.dy; y < draw.dy + SIDE; y++, out += SIDE) {
            __m256i line = _mm256_setzero_si256();
            if (y >= 0 && y < SIDE) {
                const __m128i *halves = (const __m128i *)(image + y * SIDE);
                const __m256i left = _mm256_broadcastsi128_si256(_mm_loadu_si128(halves));
                const __m256i right = _mm256_broadcastsi128_si256(_mm_loadu_si128(halves + 1));
                line = _mm256_or_si256(_mm256_shuffle_epi8(left, from_left),
                                       _mm256_shuffle_epi8(right, from_right));
            }
            _mm256_storeu_si256((__m256i *)out, line);
        }
}

/* (x / 255 - mean) / std for eight bytes, with NumPy's roundings. */
AVX2 static inline __m256 values_avx2(const uint8_t *bytes, __m256 mean, __m256 std) {
    __m256 x = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)));
    /* For all 256 bytes this equals x / 255, and it saves a division. x * (1 / 255) does not. */
    x = _mm256_mul_ps(_mm256_mul_ps(x, _mm256_set1_ps(3.0f)), _mm256_set1_ps(1.0f / 765.0f));
    return _mm256_div_ps(_mm256_sub_ps(x, mean), std);
}

AVX2 static inline void store_avx2(char *out, int i, __m256 values, int itemsize) {
    if (itemsize == 4)
        _mm256_storeu_ps((float *)out + i, values);
    else
        _mm_storeu_si128((__m128i *)(out + 2 * i),
                         _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

/* float32 and float16. The next image is fetched from memory meanwhile. */
AVX2 static inline void convert_avx2(char *out, const uint8_t *bytes, const uint8_t *next,
                                     const Conversion *how, int itemsize) {
    if (how->channels_last) {
        /* The channels under eight lanes repeat after three registers. */
        __m256 mean[3], std[3];
        for (int k = 0; k < 3; k++)
            for (int lane = 0; lane < 8; lane++) {
                mean[k][lane] = how->mean[(8 * k + lane) % 3];
                std[k][lane] = how->std[(8 * k + lane) % 3];
            }
        for (int i = 0; i < IMAGE;) {
            __builtin_prefetch(next + i);
            for (int k = 0; k < 3; k++, i += 8)
                store_avx2(out, i, values_avx2(bytes + i, mean[k], std[k]), itemsize);
        }
    } else {
        for (int c = 0, i = 0; c < 3; c++) {
            const __m256 mean = _mm256_set1_ps(how->mean[c]), std = _mm256_set1_ps(how->std[c]);
            while (i < (c + 1) * PLANE) {
                __builtin_prefetch(next + i);
                for (int k = 0; k < 8; k++, i += 8)
                    store_avx2(out, i, values_avx2(bytes + i, mean, std), itemsize);
            }
        }
    }
}

AVX2 static void render_avx2(char *out, const uint8_t *image, const uint8_t *next, Draw draw,
                             const Conversion *how) {
    uint8_t planes[IMAGE], triples[IMAGE];
    const uint8_t *bytes = how->channels_last ? triples : planes;
    place_avx2(planes, image, draw);
    if (how->channels_last) interleave(triples, planes);
    switch (how->itemsize) {
    case 2: convert_avx2(out, bytes, next, how, 2); break;
    case 4: convert_avx2(out, bytes, next, how, 4); break;
    default: convert(out, bytes, how);
    }
}
#else
static int has_avx2(void) { return 0; }
#define render_avx2 render_portable
#endif

/* ---- The boundary. Nothing that comes from Python is trusted. ---- */

static int avx2_present; /* Asked once: under a hypervisor, cpuid is slow. */

static Draw draw_at(const Py_buffer *plan, Py_ssize_t i) {
    Draw draw; /* A copy: another thread cannot change it between the check and the use. */
    memcpy(&draw, (const char *)plan->buf + i * sizeof draw, sizeof draw);
    return draw;
}

static int is_valid(Draw draw, int64_t rows) {
    return draw.row >= 0 && draw.row < rows && draw.dy >= -SIDE && draw.dy <= SIDE &&
           draw.dx >= -SIDE && draw.dx <= SIDE && (draw.flip == 0 || draw.flip == 1);
}

/* Returns NULL, or what is wrong with the arguments. */
static const char *run(const Py_buffer *out, const Py_buffer *images, const Py_buffer *plan,
                       const Py_buffer *table, Conversion *how, int avx2) {
    const Py_ssize_t size = table->itemsize, rows = images->len / IMAGE;
    const Py_ssize_t count = plan->len / (Py_ssize_t)sizeof(Draw);
    if (avx2 && !avx2_present) return "this processor has no AVX2";
    if (images->itemsize != 1 || images->len % IMAGE) return "images must be uint8 (N, 3, 32, 32)";
    if (plan->itemsize != 8 || plan->len % sizeof(Draw)) return "plan must be int64 (N, 4)";
    if ((size != 1 && size != 2 && size != 4 && size != 8) || table->len != 3 * 256 * size)
        return "table must be (3, 256)";
    if (out->itemsize != size || out->len % (IMAGE * size) || out->len / (IMAGE * size) != count)
        return "out must have the table's type, and one image for each line of the plan";

    how->table = table->buf;
    how->itemsize = (int)size;
    const uint8_t *pixels = images->buf;
    for (Py_ssize_t i = 0; i < count; i++) {
        const Draw draw = draw_at(plan, i), next = draw_at(plan, i + 1 < count ? i + 1 : i);
        if (!is_valid(draw, rows) || !is_valid(next, rows)) return "the plan is out of range";
        (avx2 ? render_avx2 : render_portable)((char *)out->buf + i * IMAGE * size,
                                               pixels + draw.row * IMAGE, pixels + next.row * IMAGE,
                                               draw, how);
    }
    return NULL;
}

static PyObject *render(PyObject *module, PyObject *args) {
    Py_buffer out, images, plan, table; /* These formats accept only contiguous memory. */
    Conversion how;
    int avx2;
    const char *problem;
    (void)module;
    if (!PyArg_ParseTuple(args, "w*y*y*y*(fff)(fff)pp", &out, &images, &plan, &table, &how.mean[0],
                          &how.mean[1], &how.mean[2], &how.std[0], &how.std[1], &how.std[2],
                          &how.channels_last, &avx2))
        return NULL;

    Py_BEGIN_ALLOW_THREADS
    problem = run(&out, &images, &plan, &table, &how, avx2);
    Py_END_ALLOW_THREADS

    PyBuffer_Release(&out);
    PyBuffer_Release(&images);
    PyBuffer_Release(&plan);
    PyBuffer_Release(&table);
    if (problem) return PyErr_Format(PyExc_ValueError, "%s", problem);
    return Py_BuildValue("");
}

static PyMethodDef methods[] = {
    {"render", render, METH_VARARGS, "Fill `out` with the images that `plan` describes."},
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
