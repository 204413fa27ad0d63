/* The kernel in plain C, for any processor. */
#define RUN run_portable
#include "interpreter.h"
