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
#define USES_AVX2 1
#include "avx2/colour.h"
#include "avx2/geometry.h"
#include "avx2/fused.h"
#include "interpreter.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
