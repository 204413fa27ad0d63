/* The same kernel compiled for AVX2, with vectors.h. module.c runs it only where that is present.
 */
#include "job.h"

#ifdef CAN_BUILD_AVX2
#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,f16c")
#endif

#define WITH_AVX2
#define RUN run_avx2
#include "interpreter.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
