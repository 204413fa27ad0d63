/* The instructions, as _transforms/instructions.py defines them. That file lists the arguments. */
#pragma once

enum { MAX_SIDE = 512, MAX_SLOTS = 256, MAX_ARGUMENTS = 8, QUANTILES = 65536 };
enum { NEAREST, BILINEAR, BICUBIC };
enum { CONSTANT, EDGE, REFLECT, SYMMETRIC };

/* clang-format off */
enum {
    SKIP, PLACE, MIRROR, FLIP, RESIZE, WARP, TONE, BRIGHTNESS, SATURATION, CONTRAST, SHARPNESS, HUE,
    AUTOCONTRAST, EQUALIZE, BLUR, PAINT, SUM_START, SUM_ADD, SUM_END,
    ERASE, NOISE, NORMALIZE, MIXUP, CUTMIX, OPS
};
/* clang-format on */

typedef struct {
    double op, a[MAX_ARGUMENTS];
} Instruction;

typedef struct {
    int top, left, bottom, right;
} Box;
