/* Looks into PIL images and makes new ones. In Python, that takes four times as long as most
 * operations on a CIFAR image. */
#pragma once
#include "pillow.h"

/* A PIL image that a call reads. */
typedef struct {
    PyObject *core;     /* a new reference, or NULL */
    PyObject *has_info; /* the image if it has any `info`, or NULL */
} PilInput;

/* Returns whether the object is a plain image, with a core that the kernel takes. A
 * subclass is not plain, since it may be unread. Nor is an image with further attributes, which
 * may replace its methods. Either way, the caller releases `input->core`. */
static int read_pil(PilInput *input, PillowImage *image, PyObject *object) {
    *input = (PilInput){0};
    if ((PyObject *)Py_TYPE(object) == pillow.image_class) {
        PyObject *attributes = PyObject_GetAttr(object, pillow.dict);
        if (attributes && PyDict_Size(attributes) == PyDict_Size(pillow.attributes)) {
            PyObject *info = PyDict_GetItem(attributes, pillow.info);
            if (!info || !PyDict_CheckExact(info) || PyDict_Size(info)) input->has_info = object;
            input->core = Py_XNewRef(PyDict_GetItem(attributes, pillow.core_name));
        }
        Py_XDECREF(attributes);
    }
    return input->core && read_core(image, input->core);
}

/* Does what `Image._new` does for an image with no `info`. */
static PyObject *wrap_core(PyObject *core, PyObject *size) {
    PyTypeObject *type = (PyTypeObject *)pillow.image_class;
    const newfunc new_object = (newfunc)PyType_GetSlot(type, Py_tp_new);
    PyObject *attributes = PyDict_Copy(pillow.attributes), *info = PyDict_New(), *image = NULL;
    if (attributes && info && !PyDict_SetItem(attributes, pillow.core_name, core) &&
        !PyDict_SetItem(attributes, pillow.size, size) &&
        !PyDict_SetItem(attributes, pillow.info, info))
        image = new_object(type, pillow.no_arguments, NULL);
    if (image && PyObject_SetAttr(image, pillow.dict, attributes) < 0) Py_CLEAR(image);
    Py_XDECREF(attributes);
    Py_XDECREF(info);
    return image;
}

/* Returns a new black RGB image of `image`'s size, with the `info` of `has_info` unless that is
 * NULL. `*core` gets a reference to its core or NULL, and `image` its rows. */
static PyObject *new_pil(PillowImage *image, PyObject **core, PyObject *has_info) {
    const int height = image->height, width = image->width;
    PyObject *size = Py_BuildValue("(ii)", width, height), *result = NULL;
    *core = size ? PyObject_CallFunctionObjArgs(pillow.new_core, pillow.rgb, size, NULL) : NULL;
    if (*core && parse_core(image, *core) &&
        ((image->height == height && image->width == width) ||
         value_error("a core's size differs")))
        result = has_info ? PyObject_CallMethodObjArgs(has_info, pillow.new_image, *core, NULL)
                          : wrap_core(*core, size);
    Py_XDECREF(size);
    return result;
}

static int is_described(void) {
    return pillow.image_class || value_error("`describe_pillow` has to be called first");
}

static PyObject *none_unless_raised(void) { return PyErr_Occurred() ? NULL : Py_NewRef(Py_None); }

static PyObject *pil_size(PyObject *module, PyObject *object) {
    PilInput input;
    PillowImage image;
    const int is_taken = read_pil(&input, &image, object);
    Py_XDECREF(input.core), (void)module;
    return is_taken ? Py_BuildValue("(ii)", image.width, image.height) : none_unless_raised();
}

static PyObject *black_pil(PyObject *module, PyObject *size) {
    PillowImage image;
    PyObject *core = NULL, *result = NULL;
    if (is_described() && PyArg_Parse(size, "(ii)", &image.width, &image.height))
        result = new_pil(&image, &core, NULL);
    Py_XDECREF(core), (void)module;
    return result;
}
