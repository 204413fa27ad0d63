/* Checks what a kernel is made from. Its arrays come as bytes, which nothing can change later. */
#pragma once
#include <math.h>

#include "buffers.h"

/* Tells whether no statement can reach outside the program's arrays, except by LOOK_UP or APPLY. */
static int is_sound(const Program *p, ptrdiff_t emission_count) {
    const u64 registers = (u64)p->register_count;
    int is_ok = registers >= INPUTS && 0 <= p->start && p->start <= p->statement_count;
    for (const Statement *it = p->statements; it < p->statements + p->statement_count; it++) {
        const ptrdiff_t end = it->verb == JUMP_UNLESS ? p->statement_count + 1
                              : it->verb == EMIT      ? emission_count
                                                      : p->register_count;
        is_ok &= 0 <= it->verb && it->verb < VERBS && 0 <= it->to && it->to < end;
        is_ok &= (u64)it->a < registers && (u64)it->b < registers && (u64)it->c < registers;
    }
    for (ptrdiff_t k = 0; k < emission_count * WIDTH; k++)
        is_ok &= (u64)p->emissions[k] < registers;
    return is_ok;
}

typedef struct {
    const void *start;
    Py_ssize_t size;
} Bytes;

/* A converter for "O&". "y#" would also take an array, which could change after its check. */
static int take_bytes(PyObject *object, void *bytes) {
    if (!PyBytes_Check(object)) return refused("a kernel's arrays must be bytes");
    *(Bytes *)bytes = (Bytes){PyBytes_AsString(object), PyBytes_Size(object)};
    return 1;
}

static int take_program(Program *p, PyObject *parts) {
    Bytes statements, registers, emissions, table;
    if (!PyArg_ParseTuple(parts, "O&iiO&O&O&", take_bytes, &statements, &p->start, &p->longest,
                          take_bytes, &registers, take_bytes, &emissions, take_bytes, &table))
        return 0;
    if ((statements.size | registers.size | emissions.size) >> 26 ||
        (unsigned)p->longest > MAX_INSTRUCTIONS)
        return refused("the program is too long");
    p->statements = statements.start, p->registers = registers.start;
    p->emissions = emissions.start, p->table = table.start;
    p->statement_count = (int)(statements.size / (ptrdiff_t)sizeof(Statement));
    p->register_count = (int)(registers.size / 8), p->table_length = table.size / 8;
    return is_sound(p, emissions.size / (4 * WIDTH)) || refused("the program is unsound");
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

/* For all 256 bytes the first scale equals x / 255, and saves a division. The second does not equal
 * it, and is torchvision v2's. */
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

static int take_format(Recipe *recipe, PyObject *parts) {
    OutputFormat *f = &recipe->format;
    float *mean = f->formula.mean, *std = f->formula.std;
    const char *types = "BHefd";
    Bytes table, floats, quantiles;
    int type;
    if (!PyArg_ParseTuple(parts, "CO&O&O&(fff)(fff)(ii)p", &type, take_bytes, &table, take_bytes,
                          &floats, take_bytes, &quantiles, mean, mean + 1, mean + 2, std, std + 1,
                          std + 2, &f->height, &f->width, &f->channels_last))
        return 0;
    const char *found = 0 < type && type < 128 ? strchr(types, type) : NULL;
    if (!found) return refused("the type must be one of BHefd");
    f->type = (Type)type, f->size = "\1\2\2\4\10"[found - types];
    if (table.size != 3 * 256 * f->size || floats.size != 3 * 256 * 4)
        return refused("the tables must have 256 values for each channel");
    if (quantiles.size && quantiles.size != 4 * QUANTILES)
        return refused("quantiles must be 65,536 or none");
    if (!is_side(f->height) || !is_side(f->width)) return refused("size must be from 1 to 512");
    f->table = table.start, recipe->quantiles = quantiles.size ? quantiles.start : NULL;
    f->has_formula = find_formula(&f->formula, floats.start);
    recipe->floats = *f;
    recipe->floats.table = floats.start, recipe->floats.type = F32;
    recipe->floats.size = sizeof(float);
    return 1;
}
