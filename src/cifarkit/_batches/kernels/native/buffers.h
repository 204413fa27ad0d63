/* Checks the arrays of one call, and describes them in a job. Nothing from Python is trusted.
 *
 * Each `take` function returns 1, or else 0 with an exception set.
 */
#pragma once
#include <string.h>

#include "job.h"

/* The buffers that a call holds until it ends. */
typedef struct {
    Py_buffer *views;
    Py_ssize_t count;
} Held;

static Py_buffer *hold(Held *held, PyObject *array, int flags) {
    Py_buffer *view = &held->views[held->count];
    return PyObject_GetBuffer(array, view, flags | PyBUF_FORMAT) < 0 ? NULL : (held->count++, view);
}

static void let_go(Held *held) {
    while (held->count) PyBuffer_Release(&held->views[--held->count]);
}

static int refused(const char *problem) { return PyErr_SetString(PyExc_ValueError, problem), 0; }

/* Tells whether a buffer's items are aligned, have that size, and have one of these formats. */
static int has_items(const Py_buffer *view, const char *letters, int size) {
    const char *format = view->format ? view->format : "B";
    return view->itemsize == size && strlen(format) == 1 && strchr(letters, *format) &&
           (uintptr_t)view->buf % size == 0;
}

/* Tells whether the last axes have these sizes, and at most one axis comes before them. */
static int ends_with(const Py_buffer *view, int axes, const Py_ssize_t *sizes) {
    const int before = view->ndim - axes;
    return (before == 0 || before == 1) &&
           !memcmp(view->shape + before, sizes, axes * sizeof *sizes);
}

static int is_side(Py_ssize_t side) { return 1 <= side && side <= MAX_SIDE; }

static int take_sources(Job *job, PyObject *images, Held *held) {
    const Py_buffer *view = hold(held, images, PyBUF_STRIDES);
    if (!view) return 0;
    const int has_rows = view->ndim == 4;
    const Py_ssize_t *shape = view->shape + has_rows, *steps = view->strides + has_rows;
    if (!has_items(view, "B", 1) || view->ndim != 3 + has_rows || shape[0] != 3 ||
        !is_side(shape[1]) || !is_side(shape[2]))
        return refused("images must be uint8 (N, 3, height, width), or one of those");
    job->sources = (Sources){view->buf,      has_rows ? view->shape[0] : 1,
                             (int)shape[1],  (int)shape[2],
                             *view->strides, steps[0],
                             steps[1],       steps[2]};
    return 1;
}

/* Takes one image as (height, width, channels). A fourth channel is passed over. */
static int take_pixels(Job *job, PyObject *image, Held *held) {
    const Py_buffer *view = hold(held, image, PyBUF_STRIDES);
    if (!view) return 0;
    const Py_ssize_t *shape = view->shape, *steps = view->strides;
    if (!has_items(view, "B", 1) || view->ndim != 3 || shape[2] < 3 || !is_side(shape[0]) ||
        !is_side(shape[1]))
        return refused("the image must be uint8 (height, width, 3)");
    job->sources =
        (Sources){view->buf, 1, (int)shape[0], (int)shape[1], 0, steps[2], steps[0], steps[1]};
    return 1;
}

static int take_rows(Job *job, PyObject *rows, Held *held) {
    const Py_buffer *view = hold(held, rows, PyBUF_C_CONTIGUOUS);
    if (!view) return 0;
    if (!has_items(view, "lq", 8) || view->ndim != 1 || view->shape[0] != job->line_count)
        return refused("rows must be int64, with one for each line");
    return job->rows = view->buf, 1;
}

static int take_instructions(Job *job, PyObject *instructions, int flags, Held *held) {
    const Py_buffer *view = hold(held, instructions, PyBUF_C_CONTIGUOUS | flags);
    if (!view) return 0;
    if (!has_items(view, "d", 8) || view->ndim != 3 || view->shape[1] > MAX_INSTRUCTIONS ||
        view->shape[2] != WIDTH)
        return refused("instructions must be float64 (lines, at most 256, 9)");
    job->instructions = view->buf, job->line_count = view->shape[0], job->longest = view->shape[1];
    return 1;
}

static int take_samples(Job *job, PyObject *samples, Held *held) {
    PyObject *lines;
    if (!PyArg_ParseTuple(samples, "KKO", &job->seed, &job->epoch, &lines)) return 0;
    const Py_buffer *view = hold(held, lines, PyBUF_C_CONTIGUOUS);
    if (!view) return 0;
    if (!has_items(view, "LQ", 8) || view->ndim != 2 || view->shape[1] > INPUTS - IN_PLACE)
        return refused("samples must be uint64 (lines, inputs)");
    job->inputs = view->buf, job->line_count = view->shape[0], job->input_count = view->shape[1];
    return 1;
}

static int take_output(Output *output, const OutputFormat *f, PyObject *out, Held *held) {
    const Py_buffer *view = hold(held, out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
    if (!view) return 0;
    const Py_ssize_t planes[] = {3, f->height, f->width}, triples[] = {f->height, f->width, 3};
    const Py_ssize_t flat[] = {3 * f->height * f->width};
    const int fits = f->channels_last ? ends_with(view, 3, triples)
                                      : ends_with(view, 3, planes) || ends_with(view, 1, flat);
    if (!has_items(view, (char[]){(char)f->type, 0}, f->size) || !fits)
        return refused("outs must hold whole images, in the kernel's layout and type");
    *output = (Output){view->buf, view->len / (*flat * f->size)};
    return 1;
}

static int take_one_output(Output *output, const OutputFormat *f, PyObject *out, Held *held) {
    return take_output(output, f, out, held) &&
           (output->count == 1 || refused("out must hold one image"));
}

static int take_outputs(Job *job, Output *outputs, PyObject *outs, Held *held) {
    Py_ssize_t room = 0;
    for (Py_ssize_t k = 0; k < job->output_count; room += outputs[k++].count)
        if (!take_output(&outputs[k], &job->recipe->format, PyTuple_GetItem(outs, k), held))
            return 0;
    job->outputs = outputs;
    return room << job->paired == job->line_count || refused("outs must hold one image a line");
}
