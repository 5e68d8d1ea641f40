/*
 * The exact test of a point against large shapes, in the filter of a stock scan.
 *
 * One lookup is too little to batch, but nearly all its time goes on detoasting each candidate and
 * going over its edges.  So a *stand-in* takes the function's place in the filter.  It answers from
 * the shared prepared geometry if it is certain, and else calls the function.  Nothing is read
 * ahead.
 */
#ifndef GG_STAND_IN_H
#define GG_STAND_IN_H

#include "nodes/execnodes.h"

#include "common/counters.h"
#include "opclass/predicates.h"

/* Could one answer for this function, where the scan gives argument number `inner`? */
static inline bool
function_takes_stand_in(const ExactFunction *function, int inner)
{
	return function->readers[inner]->geometry != NULL &&
		   predicate_takes_point(function->predicate, 1 - inner);
}

/*
 * Puts one in the filter, if that has one call of the function, whose argument number `inner` is a
 * column.  With `waits` it prepares only a shape that has been asked for before.  It allocates in
 * the current memory context.
 */
extern void stand_in_install(ExprState *filter, Oid function, int inner, bool waits,
							 ScanCounters *counts);

#endif
