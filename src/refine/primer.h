/*
 * Keeping the SQL function on the code path that it would be on without us.
 *
 * Some functions prepare an argument that they get twice in a row, and the code for that is the
 * more robust: the other can raise an error for an invalid shape, or for a valid one that nearly
 * touches. Once kernels have decided most pairs, a doubtful one would reach the function alone, and
 * so could fail where PostgreSQL's own plan does not.  So the function is first *primed*: it is
 * called with one of the pair's shapes, which is known to be valid, and with a dummy that it
 * rejects at once.
 */
#ifndef GG_PRIMER_H
#define GG_PRIMER_H

#include "nodes/execnodes.h"

#include "opclass/predicates.h"

typedef struct Primer
{
	const ExactFunction *function;
	FmgrInfo *call; /* the filter's own, which holds the function's cache */
	int inner;      /* which of its arguments the scan gives */
	AttrNumber column;
	ExprState *outer;
	uint64 *calls; /* counts them */
} Primer;

/* Returns the filter's call of a function; or NULL unless it has exactly one. */
extern FmgrInfo *filter_find_call(ExprState *filter, Oid function);

/* Primes the function with the inner or the outer shape of the pair that the context is at. */
extern void primer_run(const Primer *primer, bool inner, ExprContext *context);

#endif
