/* Hashes a list of transforms by value. _speedup/pipelines/fingerprint.py says what for.
 * This runs for each image, which is why it is in C. */
#include "dict_version.h"

#include <string.h>

/* Whatever is larger or deeper than this is opaque, as is a list that contains itself. */
enum { MAX_ITEMS = 1024, MAX_OBJECTS = 20000, MAX_DEPTH = 200, MAX_FIELDS = 32 };
enum { MEMO_SLOTS = 256 };

typedef struct {
    uint64_t hash;
    PyObject *readers; /* For each further type, how to read its objects. */
    int objects_left, depth;
    int is_opaque;  /* Whether it met an object that it cannot read. */
    int is_mutable; /* Whether it met an object that can change. */
    int list_depth; /* The depth of the container's `transforms` that it is inside, or 0. */
} Hasher;

/* The hashes of recent tuples of constants, such as AutoAugment's 25 sub-policies. The reference
 * keeps a tuple's address from being reused. */
static struct {
    PyObject *tuple;
    uint64_t hash;
} tuple_memo[MEMO_SLOTS];

/* A dict, split into the hash of its constant values and a list of its other items. */
typedef struct {
    uint64_t version, hash;
    int count;
    struct {
        PyObject *key, *value; /* These are borrowed, and valid while the dict has `version`. */
    } fields[MAX_FIELDS];
} SplitDict;

static SplitDict dict_memo[MEMO_SLOTS];

static PyTypeObject *function_type, *ordered_dict_type; /* The first call sets these four. */
static PyObject *name_attribute;
static Py_hash_t hash_of_transforms; /* That of the string "transforms". */

static inline uint64_t mix(uint64_t hash, uint64_t word) { /* This is SplitMix64's step. */
    uint64_t x = (hash ^ word) + 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

static inline void add_word(Hasher *h, uint64_t word) { h->hash = mix(h->hash, word); }

static void add_object(Hasher *h, PyObject *object);

/* A reader is Python code, so a signal handler or another thread can edit a container in
 * mid-loop. That is why each item is held, and why a list's length is read anew. */
static void add_held(Hasher *h, PyObject *object) {
    Py_INCREF(object);
    add_object(h, object);
    Py_DECREF(object);
}

static void add_list(Hasher *h, PyObject *list) {
    add_word(h, (uint64_t)PyList_Size(list));
    for (Py_ssize_t k = 0; k < PyList_Size(list) && !h->is_opaque; k++)
        add_held(h, PyList_GetItem(list, k));
}

static void add_tuple(Hasher *h, PyObject *tuple) {
    const size_t slot = mix(0, (uintptr_t)tuple) % MEMO_SLOTS;
    if (tuple_memo[slot].tuple == tuple) {
        add_word(h, tuple_memo[slot].hash);
        return;
    }
    Hasher inner = {0, h->readers, h->objects_left, h->depth, 0, 0, h->list_depth};
    const Py_ssize_t size = PyTuple_Size(tuple);
    for (Py_ssize_t k = 0; k < size && !inner.is_opaque; k++)
        add_object(&inner, PyTuple_GetItem(tuple, k));
    add_word(h, inner.hash);
    h->objects_left = inner.objects_left;
    h->is_opaque |= inner.is_opaque, h->is_mutable |= inner.is_mutable;
    if (!inner.is_opaque && !inner.is_mutable && PyTuple_CheckExact(tuple)) {
        PyObject *replaced = tuple_memo[slot].tuple;
        tuple_memo[slot].tuple = Py_NewRef(tuple), tuple_memo[slot].hash = inner.hash;
        Py_XDECREF(replaced);
    }
}

static inline int is_dict(PyObject *object) {
    return PyDict_CheckExact(object) || Py_TYPE(object) == ordered_dict_type;
}

static inline int is_empty(PyObject *object) {
    if (is_dict(object)) return !size_of_dict(object);
    return PySet_CheckExact(object) && !PySet_Size(object);
}

static inline int is_constant(PyObject *object) {
    return object == Py_None || PyBool_Check(object) || PyLong_CheckExact(object) ||
           PyFloat_CheckExact(object) || PyUnicode_CheckExact(object);
}

/* `readers` also lists the names of attributes that cannot change a result. Without dict versions
 * this runs for each image, and so saves the lookup for an empty value, which `add_dict` skips. */
static inline int is_ignored(PyObject *key, PyObject *value, PyObject *readers) {
    return (version_of(readers) || !is_empty(value)) && PyUnicode_CheckExact(key) &&
           PyDict_GetItemWithError(readers, key);
}

/* Returns 0 if the dict is opaque. It calls no Python code. */
static int split_dict(SplitDict *split, PyObject *dict, PyObject *readers) {
    Hasher constants = {.hash = (uint64_t)PyDict_Size(dict)};
    PyObject *key, *value;
    split->version = 0, split->count = 0;
    if (PyDict_Size(dict) > MAX_ITEMS) return 0;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        if (is_constant(value) && is_constant(key)) {
            add_object(&constants, key), add_object(&constants, value);
        } else if (!is_ignored(key, value, readers)) {
            if (split->count == MAX_FIELDS) return 0;
            split->fields[split->count].key = key, split->fields[split->count++].value = value;
        }
    }
    if (constants.is_opaque) return 0;
    split->version = version_of(dict), split->hash = constants.hash;
    return 1;
}

/* An nn.Module has a dozen empty dicts, for hooks and the like. They count only in the size. */
static void add_dict(Hasher *h, PyObject *dict) {
    const uint64_t version = version_of(dict);
    SplitDict *split = &dict_memo[version ? mix(0, version) % MEMO_SLOTS : 0];
    if (!(version && split->version == version) && !split_dict(split, dict, h->readers)) {
        h->is_opaque = 1;
        return;
    }
    add_word(h, split->hash);
    PyObject *held[2 * MAX_FIELDS]; /* A dict inside this one may take over the memo's slot. */
    int count = 0;
    for (int k = 0; k < split->count; k++) {
        if (is_empty(split->fields[k].value)) continue;
        held[count++] = Py_NewRef(split->fields[k].key);
        held[count++] = Py_NewRef(split->fields[k].value);
    }
    const int outer = h->list_depth;
    for (int k = 0; k < count; k += 2) {
        PyObject *key = held[k], *value = held[k + 1];
        if (!h->is_opaque) add_object(h, key);
        if (PyUnicode_CheckExact(key) && PyObject_Hash(key) == hash_of_transforms)
            h->list_depth = h->depth + 1;
        if (!h->is_opaque) add_object(h, value);
        h->list_depth = outer;
        Py_DECREF(key);
        Py_DECREF(value);
    }
}

/* A reader is None for a constant, True for a transform, or a function that returns the content. */
static void add_with_reader(Hasher *h, PyObject *object, PyObject *reader) {
    if (reader == Py_None) {
        add_word(h, (uintptr_t)object);
        return;
    }
    PyObject *content = reader == Py_True ? PyObject_GenericGetDict(object, NULL)
                                          : PyObject_CallFunctionObjArgs(reader, object, NULL);
    const int outer = h->list_depth;
    h->is_mutable = 1, h->list_depth = reader == Py_True ? 0 : outer;
    if (content)
        add_object(h, content);
    else
        h->is_opaque = 1;
    h->list_depth = outer;
    Py_XDECREF(content);
}

static void add_container(Hasher *h, PyObject *object, PyTypeObject *type) {
    PyObject *reader;
    if (type == &PyList_Type && PyList_Size(object) <= MAX_ITEMS)
        h->is_mutable = 1, add_list(h, object);
    else if (is_dict(object))
        h->is_mutable = 1, add_dict(h, object);
    else if ((reader = PyDict_GetItemWithError(h->readers, (PyObject *)type)))
        add_with_reader(h, object, reader);
    else if (PyTuple_Check(object) && PyTuple_Size(object) <= MAX_ITEMS)
        add_tuple(h, object);
    else if (PyType_Check(object))
        h->is_mutable = 1, add_word(h, (uintptr_t)object);
    else if (h->list_depth && h->depth > h->list_depth)
        h->is_mutable = 1; /* It is never native. */
    else
        h->is_opaque = 1;
}

static void add_object(Hasher *h, PyObject *object) {
    if (object == Py_None || object == Py_True || object == Py_False) {
        add_word(h, (uintptr_t)object);
        return;
    }
    PyTypeObject *type = Py_TYPE(object);
    add_word(h, (uintptr_t)type);
    if (type == &PyFloat_Type) {
        const double number = PyFloat_AsDouble(object);
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        add_word(h, bits);
    } else if (type == &PyLong_Type) {
        int overflows;
        add_word(h, (uint64_t)PyLong_AsLongLongAndOverflow(object, &overflows));
        h->is_opaque |= overflows != 0;
    } else if (type == &PyUnicode_Type || type == &PyBytes_Type) {
        add_word(h, (uint64_t)PyObject_Hash(object));
    } else if (--h->objects_left < 0 || h->depth >= MAX_DEPTH) {
        h->is_opaque = 1;
    } else {
        h->depth++;
        if (type == &PyTuple_Type && PyTuple_Size(object) <= MAX_ITEMS)
            add_tuple(h, object);
        else
            add_container(h, object, type);
        h->depth--;
    }
}

static PyObject *import_type(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *type = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return type;
}

/* Takes a list or tuple of transforms, a position in it, the readers, and an input's key. Returns
 * their hash, which is negative if something in the transforms' attributes is opaque. */
PyObject *fingerprint(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 4 || !(PyList_Check(args[0]) || PyTuple_Check(args[0])) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "expected a list, a position, a dict and a key");
    if (!function_type) {
        PyObject *name = PyUnicode_FromString("transforms");
        if (!name) return NULL;
        hash_of_transforms = PyObject_Hash(name);
        Py_DECREF(name);
        if (!(ordered_dict_type = (PyTypeObject *)import_type("collections", "OrderedDict")) ||
            !(name_attribute = PyUnicode_InternFromString("__name__")) ||
            !(function_type = (PyTypeObject *)import_type("types", "FunctionType")))
            return NULL;
    }
    PyObject *transforms = args[0], *readers = args[2];
    const int is_list = PyList_Check(transforms);
    const Py_ssize_t start = PyLong_AsSsize_t(args[1]);
    Hasher h = {mix(0, (uint64_t)start), readers, MAX_OBJECTS, 0, 0, 0, 0};
    add_object(&h, args[3]);
    int is_in_span = 1;
    for (Py_ssize_t k = 0; k < Py_SIZE(transforms) && !PyErr_Occurred(); k++) {
        PyObject *transform = (is_list ? PyList_GetItem : PyTuple_GetItem)(transforms, k);
        PyTypeObject *type = Py_TYPE(transform);
        add_word(&h, (uintptr_t)type);
        if (k >= start && is_in_span)
            is_in_span = PyDict_GetItemWithError(readers, (PyObject *)type) == Py_True;
        if (type == function_type) {
            PyObject *name = PyObject_GetAttr(transform, name_attribute);
            if (name) add_word(&h, (uint64_t)PyObject_Hash(name));
            Py_XDECREF(name);
        } else if (k >= start && is_in_span) {
            add_with_reader(&h, transform, Py_True);
        }
    }
    const long long value = (long long)(h.hash >> 1);
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(h.is_opaque ? ~value : value);
}
