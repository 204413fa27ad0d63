/* The kernel in plain C, for any processor. */
#define TARGET portable_target
#define NAME "portable"
#define USES_AVX2 0
#include "interpreter.h"
