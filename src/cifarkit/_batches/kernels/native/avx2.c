/* The kernel compiled for AVX2. module.c uses it only if the processor supports that. */
#include "job.h"

#ifdef CAN_BUILD_AVX2
#include <immintrin.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,f16c,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,f16c,fma")
#endif

#define TARGET avx2_target
#define NAME "avx2"
#include "avx2/colour.h"
#include "avx2/geometry.h"
#include "avx2/fused.h"
#include "interpreter.h"

static const Loops LOOPS = {
    .to_grey = to_grey_32,
    .sum_u8 = sum_u8_32,
    .blend_in_floats = blend_in_floats_32,
    .blend_in_16_bits = blend_in_16_bits_32,
    .look_up = look_up_32,
    .shift_hue = shift_hue_32,
    .pick = pick_32,
    .shear = shear_32,
    .to_words = to_words_32,
    .to_chw = to_chw_32,
    .resize_across = resize_across_32,
    .resize_down = resize_down_32,
    .convert = convert_32,
    .convert_and_erase = convert_and_erase_32,
    .crop = crop_32,
    .enlarge_down = enlarge_down_32,
    .store = store_32,
    .finish_streaming = finish_streaming_32,
};

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
