/* The boundary between Python and the kernels. Nothing that comes from Python is trusted.
 *
 * The GIL is released while a kernel runs, so Python's threads can overlap.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "job.h"

#ifdef CAN_BUILD_AVX2
#include <cpuid.h>
static int has_avx2(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}
#else
static int has_avx2(void) { return 0; }
#define run_avx2 run_portable
#endif

static int avx2_present; /* Asked once: under a hypervisor, cpuid is slow. */

/* The order of the buffers. The outputs come after the slots. */
enum { IMAGES, ROWS, TABLE, NORMAL_QUANTILES, FIRST_SLOT };

/* Returns the type of a buffer's items, or 0 if it is none of ours. */
static Type type_of(const Py_buffer *buffer) {
    const char *format = buffer->format ? buffer->format : "B";
    const char *types = "BHefd", *found = strlen(format) == 1 ? strchr(types, *format) : NULL;
    return found && buffer->itemsize == "\1\2\2\4\10"[found - types] ? (Type)*found : (Type)0;
}

/* Tells whether the axes after the first have exactly these sizes. */
static int has_rows(const Py_buffer *buffer, int axes, const Py_ssize_t *sizes) {
    return buffer->ndim == 1 + axes && !memcmp(buffer->shape + 1, sizes, axes * sizeof *sizes);
}

static int is_side(Py_ssize_t side) { return 1 <= side && side <= MAX_SIDE; }

/* Each of these fills in its part of the job, and returns NULL or what is wrong. */

static const char *take_inputs(Job *job, const Py_buffer *buffers) {
    const Py_buffer *images = &buffers[IMAGES], *rows = &buffers[ROWS], *table = &buffers[TABLE];
    const Py_buffer *quantiles = &buffers[NORMAL_QUANTILES];
    if (type_of(images) != U8 || images->ndim != 4 || images->shape[1] != 3 ||
        !is_side(images->shape[2]) || !is_side(images->shape[3]))
        return "images must be uint8 (N, 3, height, width)";
    if (rows->ndim != 1 || rows->itemsize != 8 || !rows->format || strlen(rows->format) != 1 ||
        !strchr("lq", *rows->format))
        return "rows must be int64 (N,)";
    if (!type_of(table) || !has_rows(table, 1, (Py_ssize_t[]){256}) || table->shape[0] != 3)
        return "table must be (3, 256), of a known type";
    if (type_of(quantiles) != F32 || (quantiles->len && quantiles->len != 4 * QUANTILES))
        return "quantiles must be float32, and 65,536 or none";

    job->images = images->buf, job->image_count = images->shape[0];
    job->height = (int)images->shape[2], job->width = (int)images->shape[3];
    job->rows = rows->buf, job->line_count = rows->shape[0];
    job->quantiles = quantiles->len ? quantiles->buf : NULL;
    job->style.table = table->buf, job->style.type = type_of(table);
    job->style.size = (int)table->itemsize;
    for (int k = 0; k < job->slot_count; k++) {
        const Py_buffer *slot = &buffers[FIRST_SLOT + k];
        if (type_of(slot) != F64 || slot->ndim != 2 || slot->shape[0] != job->line_count ||
            !slot->shape[1] || !slot->strides || (slot->strides[0] | slot->strides[1]) % 8)
            return "slots must be float64, with an instruction for each row";
        job->slots[k] =
            (Slot){slot->buf, slot->shape[1], slot->strides[0] / 8, slot->strides[1] / 8};
    }
    return NULL;
}

static const char *take_outputs(Job *job, Output *outputs, const Py_buffer *buffers) {
    const Py_ssize_t height = job->style.height, width = job->style.width;
    if (!is_side(height) || !is_side(width)) return "size must be from 1 to 512 each way";
    const Py_ssize_t planes[] = {3, height, width}, triples[] = {height, width, 3};
    const Py_ssize_t flat[] = {3 * height * width};
    Py_ssize_t room = 0;
    for (Py_ssize_t k = 0; k < job->output_count; k++) {
        const Py_buffer *out = &buffers[k];
        const int fits = job->style.channels_last
                             ? has_rows(out, 3, triples)
                             : has_rows(out, 3, planes) || has_rows(out, 1, flat);
        if (type_of(out) != job->style.type || !fits)
            return "outs must hold whole images in the layout, of the table's type";
        outputs[k] = (Output){out->buf, out->shape[0]};
        room += out->shape[0];
    }
    job->outputs = outputs;
    return room << job->paired == job->line_count ? NULL : "outs must hold one image for each line";
}

static void run(Job *job, Output *outputs, const Py_buffer *buffers, int avx2) {
    const char *problem =
        avx2 && !avx2_present ? "this processor has no AVX2" : take_inputs(job, buffers);
    if (!problem) problem = take_outputs(job, outputs, buffers + FIRST_SLOT + job->slot_count);
    Status status = DONE;
    if (!problem) {
        Py_BEGIN_ALLOW_THREADS
        status = (avx2 ? run_avx2 : run_portable)(job);
        Py_END_ALLOW_THREADS
    }
    if (status == OUT_OF_MEMORY)
        PyErr_NoMemory();
    else if (problem || status == OUT_OF_RANGE)
        PyErr_SetString(PyExc_ValueError, problem ? problem : "an instruction is out of range");
}

/* It takes several outputs a call, because a thread waits for the GIL each time that it returns. */
static PyObject *render(PyObject *module, PyObject *args) {
    PyObject *outs, *slots, *inputs[FIRST_SLOT];
    Job job;
    Style *s = &job.style;
    int avx2;
    (void)module;
    if (!PyArg_ParseTuple(args, "O!OOO!pOO(fff)(fff)(ii)pp", &PyTuple_Type, &outs, &inputs[IMAGES],
                          &inputs[ROWS], &PyTuple_Type, &slots, &job.paired, &inputs[TABLE],
                          &inputs[NORMAL_QUANTILES], &s->mean[0], &s->mean[1], &s->mean[2],
                          &s->std[0], &s->std[1], &s->std[2], &s->height, &s->width,
                          &s->channels_last, &avx2))
        return NULL;
    if (PyTuple_Size(slots) > MAX_SLOTS) return PyErr_Format(PyExc_ValueError, "too many slots");
    job.slot_count = (int)PyTuple_Size(slots), job.output_count = PyTuple_Size(outs);

    const Py_ssize_t first_out = FIRST_SLOT + job.slot_count, count = first_out + job.output_count;
    Py_buffer *buffers = PyMem_Calloc((size_t)count, sizeof(Py_buffer) + sizeof(Output));
    if (!buffers) return PyErr_NoMemory();
    Py_ssize_t held = 0;
    for (; held < count; held++) {
        PyObject *array = held < FIRST_SLOT  ? inputs[held]
                          : held < first_out ? PyTuple_GetItem(slots, held - FIRST_SLOT)
                                             : PyTuple_GetItem(outs, held - first_out);
        const int order =
            FIRST_SLOT <= held && held < first_out ? PyBUF_STRIDES : PyBUF_C_CONTIGUOUS;
        const int flags = order | PyBUF_FORMAT | (held < first_out ? 0 : PyBUF_WRITABLE);
        if (PyObject_GetBuffer(array, &buffers[held], flags) < 0) break;
    }
    if (held == count) run(&job, (Output *)(buffers + count), buffers, avx2);
    while (held) PyBuffer_Release(&buffers[--held]);
    PyMem_Free(buffers);
    return PyErr_Occurred() ? NULL : Py_BuildValue("");
}

static PyMethodDef methods[] = {
    {"render", render, METH_VARARGS, "Fill `outs` with the images that the instructions describe."},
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
