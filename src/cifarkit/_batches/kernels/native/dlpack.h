/* Checks an output tensor. Tensors lack the buffer protocol, so their memory is described through
 * DLPack. The structures here have the layout of DLPack version 1. */
#pragma once
#include "buffers.h"

enum { DLPACK_CPU = 1, DLPACK_UNSIGNED = 1, DLPACK_FLOAT = 2 };

typedef struct {
    char *data;
    int32_t device_type, device_number, ndim;
    u8 type_code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* The strides count elements. NULL means contiguous. */
    u64 byte_offset;
} DLTensor;

/* The functions that a tensor's class offers as `__dlpack_c_exchange_api__`. */
typedef struct {
    u32 major_version, minor_version;
    void *older_version, *unused[3];
    int (*describe)(void *tensor, DLTensor *description); /* It may be NULL. */
} DLPackExchange;

static PyObject *exchange_attribute; /* That name, interned when the module is loaded. */

/* `tensor` is a capsule from `to_dlpack`, or, which is quicker, a tensor that has the functions
 * above. The description is valid for as long as the caller holds it. */
static int describe_tensor(DLTensor *description, PyObject *tensor) {
    if (PyCapsule_CheckExact(tensor)) {
        const DLTensor *exported = PyCapsule_GetPointer(tensor, "dltensor");
        if (exported) *description = *exported;
        return exported != NULL;
    }
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(tensor), exchange_attribute);
    const DLPackExchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule); /* The functions last as long as the process. */
    if (!exchange || exchange->major_version != 1 || !exchange->describe)
        return value_error(
            "an image must be a buffer, a DLPack capsule, or a tensor with DLPack's C API");
    return exchange->describe(tensor, description) == 0;
}

/* Returns whether the tensor is (3, height, width), and lies in memory as the kernel writes it. */
static int has_layout(const DLTensor *tensor, const OutputFormat *f) {
    const int64_t shape[] = {3, f->height, f->width};
    const int64_t chw[] = {f->height * f->width, f->width, 1}, hwc[] = {1, 3 * f->width, 3};
    const int64_t *wanted = f->channels_last ? hwc : chw;
    const int64_t *strides = tensor->strides ? tensor->strides : chw;
    if (tensor->ndim != 3) return 0;
    for (int k = 0; k < 3; k++)
        if (tensor->shape[k] != shape[k] || (shape[k] > 1 && strides[k] != wanted[k])) return 0;
    return 1;
}

static int has_element_type(const DLTensor *tensor, const OutputFormat *f) {
    const int code = f->type == U8 ? DLPACK_UNSIGNED : DLPACK_FLOAT;
    return f->type != BF16 && tensor->type_code == code && tensor->bits == 8 * f->size &&
           tensor->lanes == 1;
}

static int parse_tensor(OutputArray *output, const OutputFormat *f, PyObject *out) {
    DLTensor tensor;
    if (!describe_tensor(&tensor, out)) return 0;
    if (tensor.device_type != DLPACK_CPU || !tensor.data)
        return value_error("out must be in the CPU's memory");
    char *start = tensor.data + tensor.byte_offset;
    if (!has_layout(&tensor, f) || !has_element_type(&tensor, f) || (uintptr_t)start % f->size)
        return value_error("out must be one image, in the kernel's layout and type");
    *output = (OutputArray){start, 1};
    return 1;
}

/* Parses a uint8 or float32 (3, height, width) tensor as the job's one source image. */
static int parse_source_tensor(Job *job, PyObject *image) {
    DLTensor tensor;
    if (!describe_tensor(&tensor, image)) return 0;
    const int is_uint8 = tensor.type_code == DLPACK_UNSIGNED && tensor.bits == 8;
    job->has_float_source = tensor.type_code == DLPACK_FLOAT && tensor.bits == 32;
    if (tensor.device_type != DLPACK_CPU || !tensor.data || !(is_uint8 || job->has_float_source) ||
        tensor.lanes != 1 || tensor.ndim != 3 || tensor.shape[0] != 3 ||
        !is_valid_side(tensor.shape[1]) || !is_valid_side(tensor.shape[2]))
        return value_error("the image must be uint8 or float32 (3, height, width), on the CPU");
    const int height = (int)tensor.shape[1], width = (int)tensor.shape[2];
    const int64_t chw[] = {height * width, width, 1};
    const int64_t *steps = tensor.strides ? tensor.strides : chw;
    const u8 *start = (const u8 *)tensor.data + tensor.byte_offset;
    const int size = tensor.bits / 8;
    job->sources = (SourceImages){
        start, 1, height, width, 0, size * steps[0], size * steps[1], size * steps[2]};
    return 1;
}
