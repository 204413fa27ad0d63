/* Tells whether some Python objects are as they were. _speedup/guards.py lists what to look at. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

enum { SIZE, ITEM, LIST, TYPE, CALL };

/* The references are borrowed from the tuple that the entries came from. */
typedef struct {
    int kind;
    PyObject *object, *key, *expected;
    Py_ssize_t size;
} Entry;

typedef struct {
    PyObject *tuple;
    Py_ssize_t count;
    Entry entries[];
} Watch;

static int has_items(PyObject *list, PyObject *expected, Py_ssize_t count) {
    if (PyList_Size(list) != count) return 0;
    for (Py_ssize_t k = 0; k < count; k++)
        if (PyList_GetItem(list, k) != PyTuple_GetItem(expected, k)) return 0;
    return 1;
}

static int returns(PyObject *function, PyObject *expected) {
    PyObject *result = PyObject_CallNoArgs(function);
    const int is_equal = result && PyObject_RichCompareBool(result, expected, Py_EQ) > 0;
    Py_XDECREF(result);
    return is_equal;
}

static inline int holds(const Entry *it) {
    if (it->kind == ITEM) {
        PyObject *value = PyDict_GetItemWithError(it->object, it->key);
        return (value ? value : Py_Ellipsis) == it->expected;
    }
    if (it->kind == SIZE) return PyDict_Size(it->object) == it->size;
    if (it->kind == TYPE) return (PyObject *)Py_TYPE(it->object) == it->expected;
    if (it->kind == LIST) return has_items(it->object, it->expected, it->size);
    return returns(it->object, it->expected);
}

static PyObject *is_unchanged(PyObject *capsule, PyObject *unused) {
    const Watch *watch = PyCapsule_GetPointer(capsule, NULL);
    (void)unused;
    for (const Entry *it = watch->entries; it < watch->entries + watch->count; it++)
        if (!holds(it)) return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
    return Py_NewRef(Py_True);
}

static void free_watch(PyObject *capsule) {
    Watch *watch = PyCapsule_GetPointer(capsule, NULL);
    Py_DECREF(watch->tuple);
    PyMem_Free(watch);
}

/* Takes a tuple of entries, and returns a function that tells whether they all still hold. */
PyObject *watching(PyObject *module, PyObject *tuple) {
    static PyMethodDef method = {"is_unchanged", is_unchanged, METH_NOARGS, NULL};
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0) return NULL;
    Watch *watch = PyMem_Malloc(sizeof *watch + (size_t)count * sizeof(Entry));
    if (!watch) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(watch, NULL, free_watch);
    if (!capsule) return PyMem_Free(watch), NULL;
    watch->tuple = Py_NewRef(tuple);
    for (watch->count = 0; watch->count < count; watch->count++) {
        Entry *it = &watch->entries[watch->count];
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, watch->count), "iOOOn", &it->kind, &it->object,
                              &it->key, &it->expected, &it->size))
            break;
    }
    PyObject *function = watch->count == count ? PyCFunction_NewEx(&method, capsule, module) : NULL;
    Py_DECREF(capsule);
    return function;
}
