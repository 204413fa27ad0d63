/* Checks a PIL image's core, `image.im`, so that the kernel can read and write Pillow's memory.
 *
 * Pillow gives C extensions the address of a core's description, in the capsule `core.ptr`. The
 * description is not a stable interface. So no pointer in it is followed unless all the fields
 * around it fit together, and _speedup/native/pil_memory.py tries it on known images first.
 *
 * Pillow's Arrow interface would not do: it is missing before 11.2, and it ignores the padding
 * between rows that PILLOW_ALIGNMENT asks for. */
#pragma once
#include "buffers.h"

/* What `describe_pillow` was given, and some strings. They last as long as the process. */
static struct {
    PyObject *image_class, *core_class, *attributes, *core_name, *new_core;
    PyObject *ptr, *mode, *rgb, *dict, *size, *info, *new_image, *no_arguments;
} pillow;

static PyObject *describe_pillow(PyObject *module, PyObject *args) {
    PyObject *image_class, *core_class, *attributes, *core_name, *new_core;
    if (!PyArg_ParseTuple(args, "O!O!O!UO", &PyType_Type, &image_class, &PyType_Type, &core_class,
                          &PyDict_Type, &attributes, &core_name, &new_core))
        return NULL;
    PyObject **strings[] = {&pillow.ptr,  &pillow.mode, &pillow.rgb,      &pillow.dict,
                            &pillow.size, &pillow.info, &pillow.new_image};
    const char *texts[] = {"ptr", "mode", "RGB", "__dict__", "_size", "info", "_new"};
    for (size_t k = 0; k < sizeof texts / sizeof *texts; k++)
        if (!(*strings[k] = PyUnicode_InternFromString(texts[k]))) return NULL;
    if (!(pillow.no_arguments = PyTuple_New(0))) return NULL;
    Py_INCREF(args), (void)module;
    pillow.image_class = image_class, pillow.core_class = core_class;
    pillow.attributes = attributes, pillow.core_name = core_name, pillow.new_core = new_core;
    return Py_NewRef(Py_None);
}

/* The part of a core's description that starts at its first pointer. */
typedef struct {
    void *palette;
    u8 **rows_of_bytes, **rows_of_words, **rows;
    void *block, *blocks;
    int bytes_per_pixel, bytes_per_row;
} PillowStorage;

/* Returns the image, or one with no rows if the description does not have this layout. The number
 * of bands, the width and the height are three ints at `offset`, and the storage follows them. */
static PillowImage read_description(const char *description, size_t offset) {
    int numbers[3];
    PillowStorage storage;
    const size_t end = offset + sizeof numbers;
    memcpy(numbers, description + offset, sizeof numbers);
    memcpy(&storage, description + end + -end % sizeof(void *), sizeof storage);
    const int bands = numbers[0], width = numbers[1], height = numbers[2];
    const int fits = bands == 3 && is_valid_side(width) && is_valid_side(height) &&
                     !storage.rows_of_bytes && storage.rows_of_words == storage.rows &&
                     storage.bytes_per_pixel == 4 && storage.bytes_per_row == 4 * width;
    return (PillowImage){fits ? storage.rows : NULL, height, width};
}

static int is_core(PyObject *object) { return (PyObject *)Py_TYPE(object) == pillow.core_class; }

/* Returns a new reference to the core of a PIL image, or to any other object itself. */
static PyObject *core_or_itself(PyObject *object) {
    const int is_image =
        pillow.image_class && PyObject_TypeCheck(object, (PyTypeObject *)pillow.image_class);
    return is_image ? PyObject_GetAttr(object, pillow.core_name) : Py_NewRef(object);
}

/* Returns whether this is an RGB core of a size that the kernel takes, and then fills in `image`.
 * Its rows are valid for as long as the caller holds the core. */
static int read_core(PillowImage *image, PyObject *core) {
    if (!is_core(core)) return 0;
    PyObject *mode = PyObject_GetAttr(core, pillow.mode);
    const int is_rgb = mode && PyObject_RichCompareBool(mode, pillow.rgb, Py_EQ) > 0;
    Py_XDECREF(mode);
    PyObject *capsule = is_rgb ? PyObject_GetAttr(core, pillow.ptr) : NULL;
    if (!capsule) return 0;
    const char *description = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    Py_DECREF(capsule);
    if (!description) return 0;
    /* It starts with the mode: a number from Pillow 12 on, and before that a string. */
    *image = read_description(description, 12);
    if (!image->rows) *image = read_description(description, 16);
    return image->rows != NULL;
}

static int parse_core(PillowImage *image, PyObject *core) {
    return read_core(image, core) ||
           (!PyErr_Occurred() && value_error("a PIL image must be RGB, with sides from 1 to 512"));
}

/* Makes `job->pillow_source` the job's one source image. */
static int use_pillow_source(Job *job) {
    const PillowImage *image = &job->pillow_source;
    job->sources = (SourceImages){*image->rows, 1, image->height, image->width, 0, 0, 0, 0};
    return 1;
}

/* Makes `job->pillow_output` the job's output, if the kernel makes such an image. */
static int use_pillow_output(const Job *job, OutputArray *output) {
    const OutputFormat *format = &job->config->format;
    const PillowImage *image = &job->pillow_output;
    if (format->type != U8 || image->height != format->height || image->width != format->width)
        return value_error("out must be one image, of the kernel's size and type");
    *output = (OutputArray){(char *)*image->rows, 1};
    return 1;
}
