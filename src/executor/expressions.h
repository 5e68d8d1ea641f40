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

typedef struct JoinExpressions
{
	ExprState **operands; /* of the index conditions, and then of the order */
	ExprState *guard;
	ExprState *refine_outer, *refine_distance, *refine_rest;

	/* For a scan by distance. */
	ExprState *distance;
	AttrNumber distance_column;  /* if the distance is from a column of the scan tuple; else 0 */
	ExprState *distance_operand; /* and then its other argument */
	ProjectionInfo *projection;  /* which takes the distance from the context's caseValue */
} JoinExpressions;

/* Prepares them in the current memory context.  Raises an error if the user lacks a right. */
extern JoinExpressions *expressions_prepare(const JoinSpec *spec, PlanState *node);

/* Has the user the rights that expressions_prepare() needs? */
extern bool expressions_are_allowed(const JoinSpec *spec, const PlanState *node);

#endif
