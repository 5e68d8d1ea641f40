/*
 * Keeping the SQL function on the code path that it would be on without us.
 *
 * Some functions prepare an argument that they get twice in a row, and then run other code.  For
 * shapes that nearly touch, the two can differ, and the code without preparation can even fail.
 * Once kernels have decided most pairs, a doubtful one would reach the function alone.  So that is
 * first *primed*: it is called with one of the pair's shapes, which is known to be well formed, and
 * with a dummy that it rejects at once.  Where PostgreSQL's own plan would have had neither shape
 * prepared (call_order.h), it gets two dummies instead; but an invalid shape never goes unprepared.
 *
 * On the sphere a dummy takes as long as any shape, so a function is not primed twice running with
 * the same one.  Priming is also the moment at which a spheroid can be asked for.
 */
#ifndef GG_PRIMER_H
#define GG_PRIMER_H

#include "executor/execExpr.h"

#include "refine/geodetic.h"

/* Recent versions of PostGIS prepare a shape for these too, which shows if it is invalid. */
#define LATELY_PREPARED                                                                            \
	(PREDICATE_BIT(PREDICATE_TOUCHES) | PREDICATE_BIT(PREDICATE_CROSSES) |                         \
	 PREDICATE_BIT(PREDICATE_OVERLAPS))

typedef struct Primer
{
	List *calls;
	ExprState *inner, *outer;
	Spheroids *spheroids; /* NULL in the plane */
	uint64 *count;        /* of the calls that it has made */
	bool has_own_order;   /* its pairs do not come outer row by outer row */
} Primer;

/* Returns the step of a filter that calls a function; or NULL unless it has exactly one. */
extern ExprEvalStep *filter_find_call(ExprState *filter, Oid function);

/*
 * Adds the filter's call of an exact test, whose argument number `inner` the scan gives, if that
 * needs priming.  Returns false if it does, and cannot be found.
 */
extern bool primer_add(Primer *primer, ExprState *filter, Oid function, int inner);

/* Primes each call for the pair that the context is at, as far as its PRIME_ flags allow. */
extern void primer_run(const Primer *primer, uint16 flags, ExprContext *context);

/*
 * Primes each call with the bound outer row's shape, which must be well formed, for pairs that have
 * not been refined at all.
 */
extern void primer_run_for_outer(const Primer *primer, ExprContext *context);

#endif
