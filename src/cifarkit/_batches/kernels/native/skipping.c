/* Counts and runs the images of pipelines that cannot gain, without looking for native code.
 * _speedup/pipelines/executor.py says why. In Python, this would add a tenth to a lone flip. */
#include "dict_version.h"

#include <string.h>

enum { PIPELINES = 256, MAX_SLOTS = 8 };

/* A mix-up of two pipelines changes no result, since torchvision's own code runs either way. */
static struct Skipped {
    uint64_t classes; /* the hash of its transforms' classes */
    Py_ssize_t images_left, slot_count, slots[MAX_SLOTS];
} skipped[PIPELINES];

/* Returns the hash of a list or tuple. A function counts as itself, since it has its own name. */
static uint64_t hash_classes(PyObject *transforms) {
    const int is_list = PyList_Check(transforms);
    uint64_t hash = 1;
    for (Py_ssize_t k = 0; k < Py_SIZE(transforms); k++) {
        PyObject *transform = (is_list ? PyList_GetItem : PyTuple_GetItem)(transforms, k);
        const int is_instance = PyType_GetFlags(Py_TYPE(transform)) & Py_TPFLAGS_HEAPTYPE;
        hash ^= is_instance ? (uintptr_t)Py_TYPE(transform) : (uintptr_t)transform;
        hash *= 0x9E3779B97F4A7C15, hash ^= hash >> 32;
    }
    return hash;
}

static int is_list_or_tuple(PyObject *object) {
    return PyList_Check(object) || PyTuple_Check(object) ||
           (PyErr_SetString(PyExc_TypeError, "expected a list or tuple of transforms"), 0);
}

PyObject *skip_next(PyObject *module, PyObject *args) {
    PyObject *transforms, *slots;
    struct Skipped it = {0};
    (void)module;
    if (!PyArg_ParseTuple(args, "OnO!", &transforms, &it.images_left, &PyList_Type, &slots) ||
        !is_list_or_tuple(transforms))
        return NULL;
    if ((it.slot_count = PyList_Size(slots)) > MAX_SLOTS) return Py_NewRef(Py_None);
    for (Py_ssize_t k = 0; k < it.slot_count; k++)
        it.slots[k] = PyLong_AsSsize_t(PyList_GetItem(slots, k));
    if (PyErr_Occurred()) return NULL;
    it.classes = hash_classes(transforms);
    skipped[it.classes % PIPELINES] = it;
    return Py_NewRef(Py_None);
}

PyObject *count_if_skipped(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 2) return PyErr_Format(PyExc_TypeError, "expected transforms and counts");
    if (!is_list_or_tuple(args[0])) return NULL;
    const uint64_t classes = hash_classes(args[0]);
    struct Skipped *it = &skipped[classes % PIPELINES];
    if (it->classes != classes || it->images_left <= 0) return Py_NewRef(Py_False);
    Py_buffer view;
    if (PyObject_GetBuffer(args[1], &view, PyBUF_WRITABLE) < 0) return NULL;
    const size_t length = (uintptr_t)view.buf % 8 ? 0 : (size_t)view.len / 8;
    for (Py_ssize_t k = 0; k < it->slot_count; k++)
        if ((size_t)it->slots[k] < length) ((int64_t *)view.buf)[it->slots[k]]++;
    it->images_left--;
    PyBuffer_Release(&view);
    return Py_NewRef(Py_True);
}

PyObject *skip_nothing(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    memset(skipped, 0, sizeof skipped);
    return Py_NewRef(Py_None);
}

/* Calls one transform. If its class still has our `__call__`, this calls the original. */
static PyObject *call_plainly(PyObject *transform, PyObject *image, PyObject *replaced_calls) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("__call__"))) return NULL;
    PyObject *kind = (PyObject *)Py_TYPE(transform), *ours, *owner;
    const int is_hashable = Py_TYPE(kind) == &PyType_Type;
    PyObject *pair = is_hashable ? PyDict_GetItem(replaced_calls, kind) : NULL;
    if (!pair) return PyObject_CallFunctionObjArgs(transform, image, NULL);
    if (!(ours = PyTuple_GetItem(pair, 0)) || !(owner = PyTuple_GetItem(pair, 1))) return NULL;
    Py_INCREF(pair);
    PyObject *current = PyObject_GetAttr(kind, name), *result = NULL;
    if (current == ours)
        result = PyObject_CallMethodObjArgs(owner, name, transform, image, NULL);
    else if (current)
        result = PyObject_CallFunctionObjArgs(transform, image, NULL);
    Py_XDECREF(current);
    Py_DECREF(pair);
    return result;
}

/* The list's length is read anew each time, because a transform may edit the list. */
PyObject *run_plainly(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 3 || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "expected transforms, an image and a dict");
    if (!is_list_or_tuple(args[0])) return NULL;
    PyObject *image = Py_NewRef(args[1]);
    for (Py_ssize_t k = 0; image && k < Py_SIZE(args[0]); k++) {
        PyObject *transform =
            Py_NewRef((PyList_Check(args[0]) ? PyList_GetItem : PyTuple_GetItem)(args[0], k));
        PyObject *result = call_plainly(transform, image, args[2]);
        Py_DECREF(transform);
        Py_DECREF(image);
        image = result;
    }
    return image;
}
