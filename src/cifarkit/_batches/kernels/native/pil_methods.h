/* The kernel's methods for one operation whose result is a new PIL image. This is a part of
 * module.c, which includes it after `run_job`. */
#pragma once
#include "pil_objects.h"

/* Runs a job whose output is a new PIL image of that size, and returns the image. */
static PyObject *run_into_pil(NativeKernel *self, JobStatus (*work)(const Job *, CpuWorkspace *),
                              Job *job, int height, int width, PyObject *has_info) {
    KernelConfig config = self->config;
    OutputArray output;
    config.format.height = job->pillow_output.height = height;
    config.format.width = job->pillow_output.width = width;
    job->config = &config, job->indices = &(int64_t){0}, job->outputs = &output;
    job->sample_count = job->output_count = 1;
    PyObject *core, *image = new_pil(&job->pillow_output, &core, has_info);
    PyObject *outcome = image && use_pillow_output(job, &output) ? run_job(self, work, job) : NULL;
    if (!outcome) Py_CLEAR(image);
    Py_XDECREF(outcome);
    Py_XDECREF(core);
    return image;
}

static PyObject *kernel_render_pil(NativeKernel *self, PyObject *const *args, Py_ssize_t count) {
    if (count < 2 || count > 1 + WIDTH)
        return PyErr_Format(PyExc_TypeError, "render_pil takes an image and an instruction");
    Instruction it = {PyFloat_AsDouble(args[1]), {0}};
    for (Py_ssize_t k = 2; k < count; k++) it.a[k - 2] = PyFloat_AsDouble(args[k]);
    if (PyErr_Occurred()) return NULL;
    const int has_size = HAS_SIZE(it.op);
    if (has_size && !(1 <= it.a[0] && it.a[0] <= MAX_SIDE && 1 <= it.a[1] && it.a[1] <= MAX_SIDE))
        return value_error("an instruction is out of range"), NULL;
    Job job = {.instructions = &it, .max_instructions = 1};
    PilInput input = {0};
    const int is_taken = read_pil(&input, &job.pillow_source, args[0]) && use_pillow_source(&job);
    const int height = has_size ? (int)it.a[0] : job.sources.height;
    const int width = has_size ? (int)it.a[1] : job.sources.width;
    PyObject *result =
        is_taken ? run_into_pil(self, self->target->render, &job, height, width, input.has_info)
                 : none_unless_raised();
    Py_XDECREF(input.core);
    return result;
}

static PyObject *kernel_array_to_pil(NativeKernel *self, PyObject *array) {
    Job job = {.instructions = &(Instruction){SKIP, {0}}};
    Py_buffer view;
    HeldBuffers held = {&view, 0};
    PyObject *result = NULL;
    if (is_described() && parse_hwc_image(&job, array, &held))
        result = run_into_pil(self, self->target->render, &job, job.sources.height,
                              job.sources.width, NULL);
    release_buffers(&held);
    return result;
}

static PyObject *kernel_blend_pil(NativeKernel *self, PyObject *args) {
    PyObject *first, *second;
    Job job = {0};
    if (!PyArg_ParseTuple(args, "OOf", &first, &second, &job.blend_factor)) return NULL;
    PilInput inputs[2] = {{0}};
    PillowImage *base = &job.blend_base, *source = &job.pillow_source;
    const int is_taken = read_pil(&inputs[0], base, first) &&
                         read_pil(&inputs[1], source, second) && base->height == source->height &&
                         base->width == source->width && 0 <= job.blend_factor &&
                         job.blend_factor <= 1000;
    PyObject *result = is_taken ? run_into_pil(self, self->target->blend, &job, base->height,
                                               base->width, inputs[0].has_info)
                                : none_unless_raised();
    Py_XDECREF(inputs[0].core);
    Py_XDECREF(inputs[1].core);
    return result;
}
