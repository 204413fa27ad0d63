/* Checks the arrays that Python passes to one call, and fills in the job from them.
 *
 * Each `parse` function returns 1 on success, or 0 with an exception set. */
#pragma once
#include <string.h>

#include "job.h"

/* The buffers that a call holds until it ends. */
typedef struct {
    Py_buffer *views;
    Py_ssize_t count;
} HeldBuffers;

static Py_buffer *get_buffer(HeldBuffers *held, PyObject *array, int flags) {
    Py_buffer *view = &held->views[held->count];
    return PyObject_GetBuffer(array, view, flags | PyBUF_FORMAT) < 0 ? NULL : (held->count++, view);
}

static void release_buffers(HeldBuffers *held) {
    while (held->count) PyBuffer_Release(&held->views[--held->count]);
}

static int value_error(const char *problem) {
    return PyErr_SetString(PyExc_ValueError, problem), 0;
}

/* Returns whether a buffer's items are aligned, have that size, and have one of these formats. */
static int has_items(const Py_buffer *view, const char *letters, int size) {
    const char *format = view->format ? view->format : "B";
    return view->itemsize == size && strlen(format) == 1 && strchr(letters, *format) &&
           (uintptr_t)view->buf % size == 0;
}

/* Returns whether the last axes have these sizes, and at most one axis comes before them. */
static int ends_with(const Py_buffer *view, int axes, const Py_ssize_t *sizes) {
    const int before = view->ndim - axes;
    return (before == 0 || before == 1) &&
           !memcmp(view->shape + before, sizes, axes * sizeof *sizes);
}

static int is_valid_side(Py_ssize_t side) { return 1 <= side && side <= MAX_SIDE; }

static int parse_sources(Job *job, PyObject *images, HeldBuffers *held) {
    const Py_buffer *view = get_buffer(held, images, PyBUF_STRIDES);
    if (!view) return 0;
    const int is_batch = view->ndim == 4;
    const Py_ssize_t *shape = view->shape + is_batch, *steps = view->strides + is_batch;
    if (!has_items(view, "B", 1) || view->ndim != 3 + is_batch || shape[0] != 3 ||
        !is_valid_side(shape[1]) || !is_valid_side(shape[2]))
        return value_error("images must be uint8 (N, 3, height, width), or one of those");
    job->sources = (SourceImages){view->buf,      is_batch ? view->shape[0] : 1,
                                  (int)shape[1],  (int)shape[2],
                                  *view->strides, steps[0],
                                  steps[1],       steps[2]};
    return 1;
}

/* Parses one HWC image. */
static int parse_hwc_image(Job *job, PyObject *image, HeldBuffers *held) {
    const Py_buffer *view = get_buffer(held, image, PyBUF_STRIDES);
    if (!view) return 0;
    const Py_ssize_t *shape = view->shape, *steps = view->strides;
    if (!has_items(view, "B", 1) || view->ndim != 3 || shape[2] != 3 || !is_valid_side(shape[0]) ||
        !is_valid_side(shape[1]))
        return value_error("the image must be uint8 (height, width, 3)");
    job->sources =
        (SourceImages){view->buf, 1, (int)shape[0], (int)shape[1], 0, steps[2], steps[0], steps[1]};
    return 1;
}

static int parse_indices(Job *job, PyObject *indices, HeldBuffers *held) {
    const Py_buffer *view = get_buffer(held, indices, PyBUF_C_CONTIGUOUS);
    if (!view) return 0;
    if (!has_items(view, "lq", 8) || view->ndim != 1 || view->shape[0] != job->sample_count)
        return value_error("indices must be int64, with one for each sample");
    return job->indices = view->buf, 1;
}

static int parse_instructions(Job *job, PyObject *instructions, int flags, HeldBuffers *held) {
    const Py_buffer *view = get_buffer(held, instructions, PyBUF_C_CONTIGUOUS | flags);
    if (!view) return 0;
    if (!has_items(view, "d", 8) || view->ndim != 3 || view->shape[1] > MAX_INSTRUCTIONS ||
        view->shape[2] != WIDTH)
        return value_error("instructions must be float64 (samples, at most 256, 9)");
    job->instructions = view->buf, job->sample_count = view->shape[0],
    job->max_instructions = view->shape[1];
    return 1;
}

static int parse_samples(Job *job, PyObject *samples, HeldBuffers *held) {
    PyObject *inputs;
    if (!PyArg_ParseTuple(samples, "KKO", &job->seed, &job->epoch, &inputs)) return 0;
    const Py_buffer *view = get_buffer(held, inputs, PyBUF_C_CONTIGUOUS);
    if (!view) return 0;
    if (!has_items(view, "LQ", 8) || view->ndim != 2 || view->shape[1] > INPUTS - INPUT_PLACE)
        return value_error("samples must be uint64 (samples, inputs)");
    job->inputs = view->buf, job->sample_count = view->shape[0], job->input_count = view->shape[1];
    return 1;
}

static int parse_output(OutputArray *output, const OutputFormat *f, PyObject *out,
                        HeldBuffers *held) {
    const Py_buffer *view = get_buffer(held, out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
    if (!view) return 0;
    const Py_ssize_t chw[] = {3, f->height, f->width}, hwc[] = {f->height, f->width, 3};
    const Py_ssize_t flat[] = {3 * f->height * f->width};
    const int fits = f->channels_last ? ends_with(view, 3, hwc)
                                      : ends_with(view, 3, chw) || ends_with(view, 1, flat);
    if (!has_items(view, (char[]){(char)f->type, 0}, f->size) || !fits)
        return value_error("outs must hold whole images, in the kernel's layout and type");
    *output = (OutputArray){view->buf, view->len / (*flat * f->size)};
    return 1;
}

static int parse_one_output(OutputArray *output, const OutputFormat *f, PyObject *out,
                            HeldBuffers *held) {
    return parse_output(output, f, out, held) &&
           (output->count == 1 || value_error("out must hold one image"));
}

static int parse_outputs(Job *job, OutputArray *outputs, PyObject *outs, HeldBuffers *held) {
    Py_ssize_t room = 0;
    for (Py_ssize_t k = 0; k < job->output_count; room += outputs[k++].count)
        if (!parse_output(&outputs[k], &job->config->format, PyTuple_GetItem(outs, k), held))
            return 0;
    job->outputs = outputs;
    return room << job->paired == job->sample_count ||
           value_error("outs must hold one image for each sample");
}
