/* tools/write_headers.py writes this from _batches/transforms/instructions.py and program.py. */
/* clang-format off */
#pragma once

enum { WIDTH = 9, MAX_SIDE = 512, MAX_INSTRUCTIONS = 256 };

enum { NEAREST, BILINEAR, BICUBIC };

enum { CONSTANT, EDGE, REFLECT, SYMMETRIC };

enum { ON_NOTHING, ON_UINT8, ON_ARRAY, ON_FLOATS, ON_PAIR };

enum { SKIP, CROP_PAD, RESIZE, HFLIP, VFLIP, WARP, TONE, BRIGHTNESS, SATURATION, CONTRAST,
    SHARPNESS, HUE, AUTOCONTRAST, EQUALIZE, BLUR, PAINT, SUM_START, SUM_ADD, SUM_END, CALL, ERASE,
    NOISE, NORMALIZE, MIXUP, CUTMIX, BOX_BLUR, OPS };

enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, MINIMUM, MAXIMUM, LESS, AT_MOST, EQUAL, WHERE,
    FLOOR, TRUNC, RINT, SQRT, TO_FLOAT32, LDEXP, EXPONENT, AS_WORD, IS_ODD, ABSORB, BELOW, BITS,
    LOOK_UP, JUMP_UNLESS, EMIT, NEXT_WORD, APPLY, FALL_BACK_IF, SCALAR_OPS };

enum { INPUT_SEED, INPUT_EPOCH, INPUT_PLACE, INPUT_INDEX, INPUT_PASS, INPUT_MIXING, INPUTS = 11 };

#define OPERAND_OF(op) ("\0\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\2\3\3\3\4\4\1"[op])

#define HAS_SIZE(op) ((op) == CROP_PAD || (op) == RESIZE)

#define EACH_UINT8_OP(X) \
    X(CROP_PAD, crop_pad) \
    X(RESIZE, resize) \
    X(HFLIP, hflip) \
    X(VFLIP, vflip) \
    X(WARP, warp) \
    X(TONE, tone) \
    X(BRIGHTNESS, brightness) \
    X(SATURATION, saturation) \
    X(CONTRAST, contrast) \
    X(SHARPNESS, sharpness) \
    X(HUE, hue) \
    X(AUTOCONTRAST, autocontrast) \
    X(EQUALIZE, equalize) \
    X(BLUR, blur) \
    X(PAINT, paint) \
    X(SUM_START, sum_start) \
    X(SUM_ADD, sum_add) \
    X(SUM_END, sum_end)

#define EACH_CPU_ONLY_OP(X) \
    X(BOX_BLUR, box_blur)

/* For each instruction: where its box starts or else -1, and its arguments' bounds. */

#define SIGNATURES \
    [SKIP] = {-1, {0}, {0}}, \
    [CROP_PAD] = {-1, {1, 1, -2048, -2048, 0, 0}, {512, 512, 2048, 2048, 3, 16777215}}, \
    [RESIZE] = {2, {1, 1, 0, 0, 0, 0, 0}, {512, 512, 512, 512, 512, 512, 2}}, \
    [HFLIP] = {-1, {0}, {0}}, \
    [VFLIP] = {-1, {0}, {0}}, \
    [WARP] = {-1, {0, 0, -1048576, -1048576, -1048576, -1048576, -1048576, -1048576}, {2, 16777215, 1048576, 1048576, 1048576, 1048576, 1048576, 1048576}}, \
    [TONE] = {-1, {-2048, 0, 0, 0}, {2048, 256, 8, 256}}, \
    [BRIGHTNESS] = {-1, {0}, {1000}}, \
    [SATURATION] = {-1, {0}, {1000}}, \
    [CONTRAST] = {-1, {0}, {1000}}, \
    [SHARPNESS] = {-1, {0}, {1000}}, \
    [HUE] = {-1, {0}, {256}}, \
    [AUTOCONTRAST] = {-1, {0}, {0}}, \
    [EQUALIZE] = {-1, {0}, {0}}, \
    [BLUR] = {-1, {0, 0, 0}, {512, 512, 1}}, \
    [PAINT] = {0, {0, 0, 0, 0, 0}, {512, 512, 512, 512, 16777215}}, \
    [SUM_START] = {-1, {0}, {1}}, \
    [SUM_ADD] = {-1, {0}, {1}}, \
    [SUM_END] = {-1, {0}, {0}}, \
    [CALL] = {-1, {0, 0}, {9007199254740992, 9007199254740992}}, \
    [ERASE] = {0, {0, 0, 0, 0, -3.4028234663852886e+38, -3.4028234663852886e+38, -3.4028234663852886e+38}, {512, 512, 512, 512, 3.4028234663852886e+38, 3.4028234663852886e+38, 3.4028234663852886e+38}}, \
    [NOISE] = {0, {0, 0, 0, 0, 0}, {512, 512, 512, 512, 9007199254740992}}, \
    [NORMALIZE] = {-1, {-3.4028234663852886e+38, -3.4028234663852886e+38, -3.4028234663852886e+38, -3.4028234663852886e+38, -3.4028234663852886e+38, -3.4028234663852886e+38}, {3.4028234663852886e+38, 3.4028234663852886e+38, 3.4028234663852886e+38, 3.4028234663852886e+38, 3.4028234663852886e+38, 3.4028234663852886e+38}}, \
    [MIXUP] = {-1, {0}, {1}}, \
    [CUTMIX] = {1, {0, 0, 0, 0, 0}, {1, 512, 512, 512, 512}}, \
    [BOX_BLUR] = {-1, {0}, {16}},
