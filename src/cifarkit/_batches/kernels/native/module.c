/* The boundary between Python and the targets. _native.pyi describes it from Python's side. */
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <math.h>

#include "dlpack.h"
#include "recipe.h"
#include "workspace.h"

/* Those that this processor can run, from slowest to fastest. */
static const Target *targets[3] = {&portable_target};

#ifdef CAN_BUILD_AVX2
#include <cpuid.h>

/* This asks the processor itself, since with zig __builtin_cpu_supports always says no. */
static int has_avx2(void) {
    unsigned a, b, c, d;
    const unsigned wanted = bit_OSXSAVE | bit_AVX | bit_F16C | bit_FMA;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & wanted) != wanted) return 0;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0)); /* Does the system save wide registers? */
    return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}

/* A core of a Skylake or Cascade Lake Xeon writes a third more slowly around the cache. */
static int gains_by_streaming(void) {
    unsigned signature, b, c, d;
    return __get_cpuid(1, &signature, &b, &c, &d) && (signature & 0x0FFF0FF0) != 0x00050650;
}
#endif

typedef struct {
    PyObject ob_base;
    PyObject *arguments, *functions; /* The recipe points into the first. */
    const Target *target;
    Recipe recipe;
    Workspace *idle; /* A list, which the GIL guards. Each thread at work has one of its own. */
} Kernel;

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Kernel *self = (Kernel *)PyType_GenericNew(type, args, keywords);
    if (!self) return NULL;
    const char *name;
    PyObject *program, *format;
    self->arguments = Py_NewRef(args);
    if (PyArg_ParseTuple(args, "sO!O!O!", &name, &PyTuple_Type, &program, &PyTuple_Type,
                         &self->functions, &PyTuple_Type, &format) &&
        take_program(&self->recipe.program, program) && take_format(&self->recipe, format)) {
        for (const Target **each = targets; *each; each++)
            if (!strcmp((*each)->name, name)) return self->target = *each, (PyObject *)self;
        refused("this processor has no such target");
    }
    Py_DECREF(self);
    return NULL;
}

static void kernel_dealloc(Kernel *self) {
    for (Workspace *w; (w = self->idle); free_workspace(w)) self->idle = w->next_idle;
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    Py_XDECREF(self->arguments);
    PyObject_Free(self);
    Py_DECREF(type);
}

static double apply(void *functions, ptrdiff_t k, double x) {
    PyObject *function = PyTuple_GetItem(functions, k);
    PyObject *result = function ? PyObject_CallFunction(function, "d", x) : NULL;
    const double y = result ? PyFloat_AsDouble(result) : NAN;
    Py_XDECREF(result);
    return PyErr_Occurred() ? NAN : y;
}

/* Lets the job draw from the state of torch's generator. None leaves it without one. */
static int take_engine(Job *job, Twister *twister, const Kernel *kernel, PyObject *state,
                       Held *held) {
    if (state == Py_None) return 1;
    const Py_buffer *view = hold(held, state, PyBUF_C_CONTIGUOUS);
    if (!view) return 0;
    if (!has_items(view, "IL", 4) || view->len != sizeof(Engine))
        return refused("the engine must be 629 uint32");
    const Engine *engine = view->buf;
    const u32 next = engine->left > 1 ? engine->next : TWISTER_WORDS;
    *twister = (Twister){engine->words, next, 0, apply, kernel->functions};
    return job->twister = twister, 1;
}

/* Returns None if the job gave up. Otherwise it returns twice the words that it has taken from
 * torch's generator, plus 1 if its last image had any instruction.
 *
 * Other threads run meanwhile, unless there is only one image: a thread can wait milliseconds to
 * get the GIL back. */
static PyObject *run(Kernel *self, Status (*work)(const Job *, Workspace *), const Job *job) {
    Workspace *w = self->idle ? self->idle : new_workspace();
    if (!w) return PyErr_NoMemory();
    self->idle = w->next_idle;
    PyThreadState *saved = job->line_count > 1 && !job->twister ? PyEval_SaveThread() : NULL;
    const Status status = work(job, w);
    if (saved) PyEval_RestoreThread(saved);
    w->next_idle = self->idle, self->idle = w;

    if (status == DONE)
        return PyLong_FromLong(2 * (job->twister ? job->twister->used : 0) + w->has_instructions);
    if (status == OUT_OF_MEMORY) return PyErr_NoMemory();
    if (status == OUT_OF_RANGE) refused("an instruction is out of range");
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *kernel_draw(Kernel *self, PyObject *args) {
    PyObject *out, *samples, *engine = Py_None, *result = NULL;
    if (!PyArg_ParseTuple(args, "OO!|O", &out, &PyTuple_Type, &samples, &engine)) return NULL;
    Twister twister;
    Job job = {.recipe = &self->recipe};
    Py_buffer views[3];
    Held held = {views, 0};
    if (take_engine(&job, &twister, self, engine, &held) &&
        take_instructions(&job, out, PyBUF_WRITABLE, &held)) {
        const ptrdiff_t room = job.line_count;
        if (take_samples(&job, samples, &held) &&
            (room == job.line_count || refused("out must have a line for each sample")))
            result = run(self, self->target->draw, &job);
    }
    let_go(&held);
    return result;
}

/* It takes several outputs a call, because a thread waits for the GIL each time that it returns. */
static PyObject *kernel_render(Kernel *self, PyObject *args) {
    PyObject *outs, *images, *rows, *lines, *result = NULL;
    Job job = {.recipe = &self->recipe};
    if (!PyArg_ParseTuple(args, "O!OOOpp", &PyTuple_Type, &outs, &images, &rows, &lines,
                          &job.paired, &job.streams))
        return NULL;
    const size_t count = 3 + (size_t)(job.output_count = PyTuple_Size(outs));
    Held held = {PyMem_Calloc(count, sizeof(Py_buffer) + sizeof(Output)), 0};
    if (!held.views) return PyErr_NoMemory();
    if ((PyTuple_Check(lines) ? take_samples(&job, lines, &held)
                              : take_instructions(&job, lines, 0, &held)) &&
        take_sources(&job, images, &held) && take_rows(&job, rows, &held) &&
        take_outputs(&job, (Output *)(held.views + count), outs, &held))
        result = run(self, self->target->render, &job);
    let_go(&held);
    PyMem_Free(held.views);
    return result;
}

static PyObject *kernel_render_one(Kernel *self, PyObject *const *args, Py_ssize_t count) {
    if (count != 4) return PyErr_Format(PyExc_TypeError, "render_one takes 4 arguments");
    const int64_t row = PyLong_AsLongLong(args[2]);
    Output output;
    Job job = {.recipe = &self->recipe, .line_count = 1, .rows = &row, .outputs = &output};
    job.output_count = 1, job.seed = PyLong_AsUnsignedLongLongMask(args[3]);
    job.inputs = (const u64[INPUTS]){0}, job.input_count = INPUTS - IN_PLACE;
    Py_buffer views[2];
    Held held = {views, 0};
    PyObject *result = NULL;
    if (!PyErr_Occurred() && take_one_output(&output, &self->recipe.format, args[0], &held) &&
        take_sources(&job, args[1], &held))
        result = run(self, self->target->render, &job);
    let_go(&held);
    return result;
}

/* Makes one image with draws from torch's generator, in a buffer or in a tensor. */
static PyObject *kernel_follow(Kernel *self, PyObject *const *args, Py_ssize_t count) {
    if (count != 3) return PyErr_Format(PyExc_TypeError, "follow takes 3 arguments");
    const OutputFormat *format = &self->recipe.format;
    Output output;
    Twister twister;
    Job job = {.recipe = &self->recipe, .line_count = 1, .rows = &(int64_t){0}, .outputs = &output};
    job.output_count = 1;
    Py_buffer views[3];
    Held held = {views, 0};
    PyObject *result = NULL;
    if (take_pixels(&job, args[1], &held) && take_engine(&job, &twister, self, args[2], &held) &&
        (PyObject_CheckBuffer(args[0]) ? take_one_output(&output, format, args[0], &held)
                                       : take_tensor(&output, format, args[0])))
        result = run(self, self->target->render, &job);
    let_go(&held);
    return result;
}

#define METHOD(name, flags) {#name, (PyCFunction)(void (*)(void))kernel_##name, flags, NULL}

static PyMethodDef kernel_methods[] = {
    METHOD(draw, METH_VARARGS),
    METHOD(render, METH_VARARGS),
    METHOD(render_one, METH_FASTCALL),
    METHOD(follow, METH_FASTCALL),
    {0},
};
static PyType_Slot kernel_slots[] = {
    {Py_tp_new, kernel_new}, {Py_tp_dealloc, kernel_dealloc}, {Py_tp_methods, kernel_methods}, {0}};
static PyType_Spec kernel_spec = {"cifarkit._batches.kernels._native.Kernel", sizeof(Kernel), 0,
                                  Py_TPFLAGS_DEFAULT, kernel_slots};

PyObject *watching(PyObject *module, PyObject *entries);

static PyMethodDef functions[] = {{"watching", watching, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native",
                                 .m_methods = functions};

/* Takes over the reference to `value`, which may be NULL. */
static int add(PyObject *module, const char *name, PyObject *value) {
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
    if (module && !(add(module, "TARGETS",
                        Py_BuildValue(second ? "(ss)" : "(s)", targets[0]->name, second)) &&
                    add(module, "GAINS_BY_STREAMING", PyBool_FromLong(streams)) &&
                    add(module, "Kernel", PyType_FromSpec(&kernel_spec))))
        Py_CLEAR(module);
    return module;
}
