/* The `_native` extension module. It checks the arguments from Python, and runs them as a job on a
 * CPU target. _native.pyi documents its interface. */
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <math.h>

#include "dlpack.h"
#include "config.h"
#include "pillow.h"
#include "workspace.h"

/* The targets that this processor can run, from slowest to fastest. NULL ends the list. */
static const CpuTarget *targets[3] = {&portable_target};

#ifdef CAN_BUILD_AVX2
#include <cpuid.h>

/* Uses CPUID directly, because __builtin_cpu_supports is always false in a build by zig. */
static int has_avx2(void) {
    unsigned a, b, c, d;
    const unsigned wanted = bit_OSXSAVE | bit_AVX | bit_F16C | bit_FMA;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & wanted) != wanted) return 0;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0)); /* Does the system save wide registers? */
    return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}

/* Returns whether non-temporal stores, which bypass the cache, are faster than normal ones. On
 * Skylake and Cascade Lake Xeons they are a third slower. */
static int gains_by_streaming(void) {
    unsigned signature, b, c, d;
    return __get_cpuid(1, &signature, &b, &c, &d) && (signature & 0x0FFF0FF0) != 0x00050650;
}
#endif

typedef struct {
    PyObject ob_base;
    PyObject *arguments, *functions; /* `config` points into `arguments`. */
    const CpuTarget *target;
    KernelConfig config;
    CpuWorkspace *idle; /* A free list, guarded by the GIL. Each running job takes one. */
} NativeKernel;

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    NativeKernel *self = (NativeKernel *)PyType_GenericNew(type, args, keywords);
    if (!self) return NULL;
    const char *name;
    PyObject *program, *format;
    self->arguments = Py_NewRef(args);
    if (PyArg_ParseTuple(args, "sO!O!O!", &name, &PyTuple_Type, &program, &PyTuple_Type,
                         &self->functions, &PyTuple_Type, &format) &&
        parse_program(&self->config.program, program) && parse_format(&self->config, format)) {
        for (const CpuTarget **each = targets; *each; each++)
            if (!strcmp((*each)->name, name)) return self->target = *each, (PyObject *)self;
        value_error("this processor has no such target");
    }
    Py_DECREF(self);
    return NULL;
}

static void kernel_dealloc(NativeKernel *self) {
    for (CpuWorkspace *w; (w = self->idle); free_workspace(w)) self->idle = w->next_idle;
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    Py_XDECREF(self->arguments);
    PyObject_Free(self);
    Py_DECREF(type);
}

static double call_function(void *functions, ptrdiff_t k, double x) {
    PyObject *function = PyTuple_GetItem(functions, k);
    PyObject *result = function ? PyObject_CallFunction(function, "d", x) : NULL;
    const double y = result ? PyFloat_AsDouble(result) : NAN;
    Py_XDECREF(result);
    return PyErr_Occurred() ? NAN : y;
}

/* Sets the job up to draw from `state`, the engine of a torch generator, unless that is None. */
static int parse_engine(Job *job, Mt19937 *rng, const NativeKernel *kernel, PyObject *state,
                        HeldBuffers *held) {
    if (state == Py_None) return 1;
    const Py_buffer *view = get_buffer(held, state, PyBUF_C_CONTIGUOUS);
    if (!view) return 0;
    if (!has_items(view, "IL", 4) || view->len != sizeof(TorchEngine))
        return value_error("the engine must be 629 uint32");
    const TorchEngine *engine = view->buf;
    const u32 next = engine->left > 1 ? engine->next : MT19937_WORDS;
    *rng = (Mt19937){engine->words, next, 0, call_function, kernel->functions, 0, 0};
    return job->rng = rng, 1;
}

static CpuWorkspace *take_workspace(NativeKernel *self) {
    CpuWorkspace *w = self->idle ? self->idle : new_workspace();
    if (!w) return PyErr_NoMemory(), NULL;
    return self->idle = w->next_idle, w;
}

static void put_back_workspace(NativeKernel *self, CpuWorkspace *w) {
    w->next_idle = self->idle, self->idle = w;
}

/* Returns whether a job ended in an error, and then sets the exception. A fallback is not one. */
static int has_failed(JobStatus status) {
    if (status == OUT_OF_MEMORY) PyErr_NoMemory();
    if (status == OUT_OF_RANGE) value_error("an instruction is out of range");
    return status != DONE && PyErr_Occurred();
}

/* Runs a job, and returns the result that _native.pyi describes.
 *
 * The GIL is released meanwhile, except for a single small image: getting it back can take
 * milliseconds. */
static PyObject *run_job(NativeKernel *self, JobStatus (*work)(const Job *, CpuWorkspace *),
                         const Job *job) {
    CpuWorkspace *w = take_workspace(self);
    if (!w) return NULL;
    const int is_long =
        job->sample_count > 1 || job->pillow_output.height * job->pillow_output.width > 128 * 128;
    PyThreadState *saved = is_long && !job->rng ? PyEval_SaveThread() : NULL;
    const JobStatus status = work(job, w);
    if (saved) PyEval_RestoreThread(saved);
    put_back_workspace(self, w);

    if (status == DONE)
        return PyLong_FromLong(2 * (job->rng ? job->rng->used : 0) + w->has_instructions);
    return has_failed(status) ? NULL : Py_NewRef(Py_None);
}

static PyObject *kernel_draw(NativeKernel *self, PyObject *args) {
    PyObject *out, *samples, *engine = Py_None, *result = NULL;
    if (!PyArg_ParseTuple(args, "OO!|O", &out, &PyTuple_Type, &samples, &engine)) return NULL;
    Mt19937 rng;
    Job job = {.config = &self->config};
    Py_buffer views[3];
    HeldBuffers held = {views, 0};
    if (parse_engine(&job, &rng, self, engine, &held) &&
        parse_instructions(&job, out, PyBUF_WRITABLE, &held)) {
        const ptrdiff_t room = job.sample_count;
        if (parse_samples(&job, samples, &held) &&
            (room == job.sample_count || value_error("out must have room for each sample")))
            result = run_job(self, self->target->draw, &job);
    }
    release_buffers(&held);
    return result;
}

/* Fills several outputs in one call, because each return to Python has to wait for the GIL. */
static PyObject *kernel_render(NativeKernel *self, PyObject *args) {
    PyObject *outs, *images, *indices, *work, *result = NULL;
    Job job = {.config = &self->config};
    if (!PyArg_ParseTuple(args, "O!OOOpp", &PyTuple_Type, &outs, &images, &indices, &work,
                          &job.paired, &job.streams))
        return NULL;
    const size_t count = 3 + (size_t)(job.output_count = PyTuple_Size(outs));
    HeldBuffers held = {PyMem_Calloc(count, sizeof(Py_buffer) + sizeof(OutputArray)), 0};
    if (!held.views) return PyErr_NoMemory();
    if ((PyTuple_Check(work) ? parse_samples(&job, work, &held)
                             : parse_instructions(&job, work, 0, &held)) &&
        parse_sources(&job, images, &held) && parse_indices(&job, indices, &held) &&
        parse_outputs(&job, (OutputArray *)(held.views + count), outs, &held))
        result = run_job(self, self->target->render, &job);
    release_buffers(&held);
    PyMem_Free(held.views);
    return result;
}

static PyObject *kernel_render_one(NativeKernel *self, PyObject *const *args, Py_ssize_t count) {
    if (count != 4) return PyErr_Format(PyExc_TypeError, "render_one takes 4 arguments");
    const int64_t index = PyLong_AsLongLong(args[2]);
    OutputArray output;
    Job job = {.config = &self->config, .sample_count = 1, .indices = &index, .outputs = &output};
    job.output_count = 1, job.seed = PyLong_AsUnsignedLongLongMask(args[3]);
    job.inputs = (const u64[INPUTS]){0}, job.input_count = INPUTS - INPUT_PLACE;
    Py_buffer views[2];
    HeldBuffers held = {views, 0};
    PyObject *result = NULL;
    if (!PyErr_Occurred() && parse_one_output(&output, &self->config.format, args[0], &held) &&
        parse_sources(&job, args[1], &held))
        result = run_job(self, self->target->render, &job);
    release_buffers(&held);
    return result;
}

/* Parses one source image: an HWC buffer, the core of a PIL image, or a CHW tensor. */
static int parse_any_source(Job *job, PyObject *image, HeldBuffers *held) {
    if (PyObject_CheckBuffer(image)) return parse_hwc_image(job, image, held);
    if (!is_core(image)) return parse_source_tensor(job, image);
    return parse_core(&job->pillow_source, image) && use_pillow_source(job);
}

static int parse_any_output(Job *job, OutputArray *output, PyObject *out, HeldBuffers *held) {
    const OutputFormat *format = &job->config->format;
    if (PyObject_CheckBuffer(out)) return parse_one_output(output, format, out, held);
    if (!is_core(out)) return parse_tensor(output, format, out);
    return parse_core(&job->pillow_output, out) && use_pillow_output(job, output);
}

/* Renders one image into a buffer, a PIL image or a tensor, with random numbers from torch's RNG.
 */
static PyObject *kernel_render_with_torch_rng(NativeKernel *self, PyObject *const *args,
                                              Py_ssize_t count) {
    if (count != 3 && count != 4)
        return PyErr_Format(PyExc_TypeError, "render_with_torch_rng takes 3 arguments, or 4");
    OutputArray output;
    Mt19937 rng;
    Job job = {
        .config = &self->config, .sample_count = 1, .indices = &(int64_t){0}, .outputs = &output};
    job.output_count = 1, job.keeps_floats = count == 4 && args[3] == Py_True;
    Py_buffer views[3];
    HeldBuffers held = {views, 0};
    PyObject *out = core_or_itself(args[0]), *result = NULL;
    PyObject *image = out ? core_or_itself(args[1]) : NULL;
    if (image && parse_any_source(&job, image, &held) &&
        parse_engine(&job, &rng, self, args[2], &held) &&
        parse_any_output(&job, &output, out, &held) &&
        (!job.keeps_floats || (job.has_float_source && self->config.format.type == F32) ||
         value_error("to keep floats, the image and the output must be float32")))
        result = run_job(self, self->target->render, &job);
    release_buffers(&held);
    Py_XDECREF(out);
    Py_XDECREF(image);
    return result;
}

/* Draws for the job's samples until one falls back, and renders those before it into `output`.
 *
 * The GIL is released throughout, unless the draws call Python's functions. */
static PyObject *draw_and_render(NativeKernel *self, Job *job, OutputArray *output) {
    job->max_instructions = job->config->program.max_instructions;
    job->instructions =
        PyMem_Malloc((size_t)(job->sample_count * job->max_instructions) * sizeof(Instruction));
    if (!job->instructions) return PyErr_NoMemory();
    CpuWorkspace *w = take_workspace(self);
    if (!w) return PyMem_Free(job->instructions), NULL;

    PyThreadState *saved = PyTuple_Size(self->functions) ? NULL : PyEval_SaveThread();
    JobStatus status = self->target->draw(job, w);
    if (!saved) saved = PyEval_SaveThread();
    output->count = job->sample_count = job->rng->drawn_samples;
    if (status == DONE || status == FELL_BACK) {
        const JobStatus rendered = self->target->render(job, w);
        if (rendered != DONE) status = rendered;
    }
    PyEval_RestoreThread(saved);

    put_back_workspace(self, w);
    PyMem_Free(job->instructions);
    if (has_failed(status)) return NULL;
    return Py_BuildValue("ll", job->rng->drawn_samples, job->rng->used_by_samples);
}

/* Renders a batch in NCHW order, as `torch.stack` does whatever the order of a single image. */
static PyObject *kernel_render_batch_with_torch_rng(NativeKernel *self, PyObject *args) {
    PyObject *out, *images, *indices, *engine, *result = NULL;
    KernelConfig config = self->config;
    config.format.channels_last = config.floats.channels_last = 0;
    OutputArray output;
    Job job = {.config = &config, .outputs = &output, .output_count = 1};
    if (!PyArg_ParseTuple(args, "OOOO!p", &out, &images, &indices, &PyMemoryView_Type, &engine,
                          &job.streams))
        return NULL;
    Mt19937 rng;
    Py_buffer views[4];
    HeldBuffers held = {views, 0};
    if (parse_output(&output, &config.format, out, &held) && parse_sources(&job, images, &held) &&
        parse_engine(&job, &rng, self, engine, &held)) {
        u32 words[MT19937_WORDS]; /* Without the GIL, the generator's own words could change. */
        rng.words = memcpy(words, rng.words, sizeof words);
        job.sample_count = output.count;
        if (parse_indices(&job, indices, &held)) result = draw_and_render(self, &job, &output);
    }
    release_buffers(&held);
    return result;
}

#include "pil_methods.h"

#define METHOD(name, flags) {#name, (PyCFunction)(void (*)(void))kernel_##name, flags, NULL}

static PyMethodDef kernel_methods[] = {
    METHOD(draw, METH_VARARGS),
    METHOD(render, METH_VARARGS),
    METHOD(render_one, METH_FASTCALL),
    METHOD(render_with_torch_rng, METH_FASTCALL),
    METHOD(render_batch_with_torch_rng, METH_VARARGS),
    METHOD(render_pil, METH_FASTCALL),
    METHOD(array_to_pil, METH_O),
    METHOD(blend_pil, METH_VARARGS),
    {0},
};
static PyType_Slot kernel_slots[] = {
    {Py_tp_new, kernel_new}, {Py_tp_dealloc, kernel_dealloc}, {Py_tp_methods, kernel_methods}, {0}};
static PyType_Spec kernel_spec = {"cifarkit._batches.kernels._native.NativeKernel",
                                  sizeof(NativeKernel), 0, Py_TPFLAGS_DEFAULT, kernel_slots};

PyObject *compile_guards(PyObject *module, PyObject *guards);
PyObject *fingerprint(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *skip_next(PyObject *module, PyObject *args);
PyObject *count_if_skipped(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *run_plainly(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *skip_nothing(PyObject *module, PyObject *unused);

static PyMethodDef functions[] = {
    {"skip_next", skip_next, METH_VARARGS, NULL},
    {"count_if_skipped", (PyCFunction)(void (*)(void))count_if_skipped, METH_FASTCALL, NULL},
    {"run_plainly", (PyCFunction)(void (*)(void))run_plainly, METH_FASTCALL, NULL},
    {"skip_nothing", skip_nothing, METH_NOARGS, NULL},
    {"describe_pillow", describe_pillow, METH_VARARGS, NULL},
    {"pil_size", pil_size, METH_O, NULL},
    {"black_pil", black_pil, METH_O, NULL},
    {"compile_guards", compile_guards, METH_O, NULL},
    {"fingerprint", (PyCFunction)(void (*)(void))fingerprint, METH_FASTCALL, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native",
                                 .m_methods = functions};

/* Steals the reference to `value`, which may be NULL. */
static int add_attribute(PyObject *module, const char *name, PyObject *value) {
    const int status = PyModule_AddObjectRef(module, name, value);
    Py_XDECREF(value);
    return status == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    int streams = 0;
#ifdef CAN_BUILD_AVX2
    if (has_avx2()) targets[1] = &avx2_target, streams = gains_by_streaming();
#endif
    exchange_attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    PyObject *module = exchange_attribute ? PyModule_Create(&definition) : NULL;
    const char *second = targets[1] ? targets[1]->name : NULL;
    if (module &&
        !(add_attribute(module, "TARGETS",
                        Py_BuildValue(second ? "(ss)" : "(s)", targets[0]->name, second)) &&
          add_attribute(module, "GAINS_BY_STREAMING", PyBool_FromLong(streams)) &&
          add_attribute(module, "NativeKernel", PyType_FromSpec(&kernel_spec))))
        Py_CLEAR(module);
    return module;
}
