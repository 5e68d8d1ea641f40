/* The wide loops for each vector unit; on x86, for those that have no bit count. */
#ifdef __x86_64__
#define GG_COUNT_BY_SUMS
#endif
#include "engine/wide_loops.h"

VECTOR_UNITS(WIDE_LOOPS)
