/*
 * The loops of wide queries for each vector unit.  On x86 these count bits by sums, as the units
 * have no instruction for it.
 */
#ifdef __x86_64__
#define GG_COUNT_BY_SUMS
#endif
#include "engine/wide_loops.h"

VECTOR_UNITS(WIDE_LOOPS)
