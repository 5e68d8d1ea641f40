/* From predicates to the cases in which a pair passes or fails; see kernels/relate.h. */
#ifndef GG_CASES_H
#define GG_CASES_H

#include "opclass/predicates.h"

/* The masks of a GgRelateProbe. */
typedef struct Cases
{
	uint64 passes, fails;
} Cases;

/*
 * Returns the cases for two geometries of these dimensions, where all the predicates in `required`
 * must hold and none in `forbidden`.  Both are sets of PREDICATE_BIT().
 */
extern Cases cases_of(int required, int forbidden, uint32 first, uint32 second);

#endif
