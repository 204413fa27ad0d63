/* A quick way to know that a dict has not been edited. */
#pragma once
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>

/* The start of a dict, which the stable ABI hides. */
typedef struct {
    PyObject head;
    Py_ssize_t size;
    uint64_t version;
} DictHead;

/* Up to Python 3.12, each edit gives a dict a version that no dict has had before (PEP 509).
 * Returns 0 if there is no version. The caller then has to look at the items. */
static inline uint64_t version_of(PyObject *dict) {
    return Py_Version < 0x030D0000 && PyDict_CheckExact(dict) ? ((DictHead *)dict)->version : 0;
}

static inline Py_ssize_t size_of_dict(PyObject *dict) {
    return Py_Version < 0x030D0000 ? ((DictHead *)dict)->size : PyDict_Size(dict);
}
