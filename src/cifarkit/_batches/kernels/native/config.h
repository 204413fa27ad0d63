/* Checks the arguments of a kernel's constructor, and fills in its KernelConfig. The arrays are
 * passed as `bytes`, so that they cannot change after the check. */
#pragma once
#include <math.h>

#include "buffers.h"

/* Returns whether every index in the program is in bounds. Those of LOOK_UP and APPLY are only
 * known at run time, and are checked then. */
static int is_valid_program(const Program *p, ptrdiff_t emission_count) {
    const u64 registers = (u64)p->register_count;
    int is_ok = registers >= INPUTS && 0 <= p->start && p->start <= p->statement_count;
    for (const Statement *it = p->statements; it < p->statements + p->statement_count; it++) {
        const ptrdiff_t end = it->op == JUMP_UNLESS ? p->statement_count + 1
                              : it->op == EMIT      ? emission_count
                                                    : p->register_count;
        is_ok &= 0 <= it->op && it->op < SCALAR_OPS && 0 <= it->to && it->to < end;
        is_ok &= (u64)it->a < registers && (u64)it->b < registers && (u64)it->c < registers;
    }
    for (ptrdiff_t k = 0; k < emission_count * WIDTH; k++)
        is_ok &= (u64)p->emissions[k] < registers;
    return is_ok;
}

typedef struct {
    const void *start;
    Py_ssize_t size;
} ByteSpan;

/* A converter for "O&". "y#" would also take an array, which could change after its check. */
static int parse_bytes(PyObject *object, void *bytes) {
    if (!PyBytes_Check(object)) return value_error("a kernel's arrays must be bytes");
    *(ByteSpan *)bytes = (ByteSpan){PyBytes_AsString(object), PyBytes_Size(object)};
    return 1;
}

static int parse_program(Program *p, PyObject *parts) {
    ByteSpan statements, registers, emissions, table;
    if (!PyArg_ParseTuple(parts, "O&iiO&O&O&", parse_bytes, &statements, &p->start,
                          &p->max_instructions, parse_bytes, &registers, parse_bytes, &emissions,
                          parse_bytes, &table))
        return 0;
    if ((statements.size | registers.size | emissions.size) >> 26 ||
        (unsigned)p->max_instructions > MAX_INSTRUCTIONS)
        return value_error("the program is too long");
    p->statements = statements.start, p->registers = registers.start;
    p->emissions = emissions.start, p->table = table.start;
    p->statement_count = (int)(statements.size / (ptrdiff_t)sizeof(Statement));
    p->register_count = (int)(registers.size / 8), p->table_length = table.size / 8;
    return is_valid_program(p, emissions.size / (4 * WIDTH)) ||
           value_error("the program is invalid");
}

static int gives_table(const Formula *f, const float *table) {
    for (int c = 0; c < 3; c++)
        for (int x = 0; x < 256; x++, table++) {
            const float centred = (float)x * f->scale[0] * f->scale[1] - f->mean[c];
            const float forms[] = {centred / f->std[c],
                                   fmaf(centred, f->inverse[c], centred * f->inverse_rest[c])};
            if (memcmp(&forms[0], table, sizeof *table) || memcmp(&forms[1], table, sizeof *table))
                return 0;
        }
    return 1;
}

/* Looks for a formula that gives exactly this table. The first scale equals x / 255 for every
 * uint8, without a division. The second rounds differently, and is the one in torchvision v2. */
static int find_formula(Formula *f, const float *table) {
    static const float SCALES[][2] = {{3, 1.0f / 765}, {1, 1.0f / 255}};
    for (int c = 0; c < 3; c++) {
        f->inverse[c] = 1 / f->std[c];
        f->inverse_rest[c] = (float)(1.0 / f->std[c] - f->inverse[c]);
    }
    for (int k = 0; k < 2; k++) {
        memcpy(f->scale, SCALES[k], sizeof f->scale);
        if (gives_table(f, table)) return 1;
    }
    return 0;
}

static int parse_format(KernelConfig *config, PyObject *parts) {
    OutputFormat *f = &config->format;
    float *mean = f->formula.mean, *std = f->formula.std;
    const char *types = "BHefd";
    ByteSpan table, floats, quantiles;
    int type;
    if (!PyArg_ParseTuple(parts, "CO&O&O&(fff)(fff)(ii)p", &type, parse_bytes, &table, parse_bytes,
                          &floats, parse_bytes, &quantiles, mean, mean + 1, mean + 2, std, std + 1,
                          std + 2, &f->height, &f->width, &f->channels_last))
        return 0;
    const char *found = 0 < type && type < 128 ? strchr(types, type) : NULL;
    if (!found) return value_error("the type must be one of BHefd");
    f->type = (Dtype)type, f->size = "\1\2\2\4\10"[found - types];
    if (table.size != 3 * 256 * f->size || floats.size != 3 * 256 * 4)
        return value_error("the tables must have 256 values for each channel");
    if (quantiles.size && quantiles.size != 4 * QUANTILES)
        return value_error("quantiles must be 65,536 or none");
    if (!is_valid_side(f->height) || !is_valid_side(f->width))
        return value_error("size must be from 1 to 512");
    f->table = table.start, config->quantiles = quantiles.size ? quantiles.start : NULL;
    f->has_formula = find_formula(&f->formula, floats.start);
    config->floats = *f;
    config->floats.table = floats.start, config->floats.type = F32;
    config->floats.size = sizeof(float);
    return 1;
}
