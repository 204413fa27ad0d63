/* Checks guards: facts about Python objects that must still be true for native code to be right.
 * _speedup/core/guards.py builds them. This runs for each image, which is why it is in C. */
#include "dict_version.h"

enum { DICT_SIZE, DICT_ITEM, CALL_RESULT };

/* The references are borrowed from the tuple that the guards were parsed from. */
typedef struct {
    int kind;
    PyObject *object, *key;
    PyObject *expected;  /* The size, the item's address, or the call's result. */
    uintptr_t number;    /* `expected` as a C number, for a size or an address. 0 is no item. */
    Py_ssize_t position; /* Where PyDict_Next found the item, which is quicker than a lookup. */
    uint64_t version;    /* That of the dict when this guard last held, or 0. */
    Py_ssize_t group;    /* How many guards in a row, from this one on, have the same object. */
} Guard;

typedef struct {
    PyObject *tuple;
    Py_ssize_t count;
    Guard guards[];
} GuardList;

static int has_item(const Guard *guard) {
    PyObject *key, *value;
    Py_ssize_t position = guard->position;
    if (!PyDict_Next(guard->object, &position, &key, &value) || key != guard->key)
        value = PyDict_GetItemWithError(guard->object, guard->key);
    return (uintptr_t)value == guard->number && (value || !PyErr_Occurred());
}

static int returns_expected(const Guard *guard) {
    PyObject *result = PyObject_CallNoArgs(guard->object);
    const int is_equal = result && PyObject_RichCompareBool(result, guard->expected, Py_EQ) > 0;
    Py_XDECREF(result);
    return is_equal;
}

static int holds(const Guard *guard) {
    if (guard->kind == DICT_ITEM) return has_item(guard);
    if (guard->kind == DICT_SIZE) return (uintptr_t)size_of_dict(guard->object) == guard->number;
    return returns_expected(guard);
}

static PyObject *check(PyObject *capsule, PyObject *unused) {
    GuardList *list = PyCapsule_GetPointer(capsule, NULL);
    (void)unused;
    for (Guard *first = list->guards; first < list->guards + list->count; first += first->group) {
        const uint64_t version = version_of(first->object);
        if (version && version == first->version) continue;
        for (const Guard *guard = first; guard < first + first->group; guard++)
            if (!holds(guard)) return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
        first->version = version;
    }
    return Py_NewRef(Py_True);
}

static void free_guards(PyObject *capsule) {
    GuardList *list = PyCapsule_GetPointer(capsule, NULL);
    Py_DECREF(list->tuple);
    PyMem_Free(list);
}

static int parse_guard(Guard *guard, PyObject *tuple) {
    if (!PyArg_ParseTuple(tuple, "iOOO", &guard->kind, &guard->object, &guard->key,
                          &guard->expected))
        return 0;
    guard->version = 0, guard->group = 1;
    if (guard->kind != DICT_SIZE && guard->kind != DICT_ITEM) return 1;
    if (!PyDict_Check(guard->object)) return PyErr_SetString(PyExc_TypeError, "not a dict"), 0;
    guard->number = (uintptr_t)PyLong_AsVoidPtr(guard->expected);
    PyObject *key;
    Py_ssize_t next = guard->position = 0;
    while (PyDict_Next(guard->object, &next, &key, NULL) && key != guard->key)
        guard->position = next;
    return !PyErr_Occurred();
}

/* Takes a tuple of (kind, object, key, expected). Returns a function that checks them all. */
PyObject *compile_guards(PyObject *module, PyObject *tuple) {
    static PyMethodDef method = {"check", check, METH_NOARGS, NULL};
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0) return NULL;
    GuardList *list = PyMem_Malloc(sizeof *list + (size_t)count * sizeof(Guard));
    if (!list) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(list, NULL, free_guards);
    if (!capsule) return PyMem_Free(list), NULL;
    list->tuple = Py_NewRef(tuple);
    for (list->count = 0; list->count < count; list->count++)
        if (!parse_guard(&list->guards[list->count], PyTuple_GetItem(tuple, list->count))) break;
    for (Py_ssize_t k = list->count - 1; k > 0; k--)
        if (list->guards[k - 1].object == list->guards[k].object)
            list->guards[k - 1].group += list->guards[k].group;
    PyObject *function = list->count == count ? PyCFunction_NewEx(&method, capsule, NULL) : NULL;
    Py_DECREF(capsule), (void)module;
    return function;
}
