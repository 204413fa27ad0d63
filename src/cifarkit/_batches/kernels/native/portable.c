/* The kernel in plain C, for any processor. */
#define TARGET portable_target
#define NAME "portable"
#include "interpreter.h"

static const Loops LOOPS = {0};
