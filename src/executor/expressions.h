/*
 * The expressions that a replay node needs only to search.
 *
 * Preparing an expression checks the right to execute its functions, and takes time that a join of
 * a few rows should not pay.  So these are prepared with the first batch where that is safe.
 */
#ifndef GG_EXPRESSIONS_H
#define GG_EXPRESSIONS_H

#include "nodes/execnodes.h"

#include "executor/spec.h"
#include "refine/operands.h"

typedef struct JoinExpressions
{
	List *computed;       /* the states of ComputedSpec.values */
	ExprState **operands; /* of the index conditions, and then of the order */
	ExprState *guard;
	OuterArguments refine_outer;
	ExprState *refine_inner, *refine_rest, *refine_screen;

	/* For a scan by distance. */
	ExprState *distance;
	ExprState *distance_key, *distance_operand; /* its two arguments */

	/*
	 * It takes the distance from the context's caseValue.  It takes that with the arguments swapped
	 * from the domainValue, unless that is NULL.
	 */
	ProjectionInfo *projection;
	bool projects_swapped;
} JoinExpressions;

/*
 * Prepares them in the current memory context, and has the node's filter read its computed values.
 * Raises an error if the user lacks a right.
 */
extern JoinExpressions *expressions_prepare(const JoinSpec *spec, PlanState *node);

/* Returns a copy of an expression, or of a list of them, with a Param for each computed value. */
extern void *computed_replace(const ComputedSpec *computed, void *expression);

/* Has the user the rights that expressions_prepare() needs? */
extern bool expressions_are_allowed(const JoinSpec *spec, const PlanState *node);

#endif
