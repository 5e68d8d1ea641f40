#include "postgres.h"

#include "executor/executor.h"

#include "refine/primer.h"
#include "refine/shared.h"
#include "table/pairs.h"

typedef struct PrimedCall
{
	const ExactFunction *function;
	FmgrInfo *call; /* the filter's own, which holds the function's cache */
	int inner;
	bool prepares[2];   /* each argument */
	uint64 last_primed; /* on the sphere, the shape's hash and argument; or 0 */
} PrimedCall;

static bool
is_on_sphere(const ExactFunction *function)
{
	return function->readers[0]->spheroid != NULL;
}

static bool
function_prepares(const Primer *primer, const ExactFunction *function, int argument)
{
	if (is_on_sphere(function))
		return function->predicate == PREDICATE_INTERSECTS ||
			   function->predicate == PREDICATE_DWITHIN;
	return predicate_prepares(function->predicate, argument) ||
		   (primer->has_own_order && (PREDICATE_BIT(function->predicate) & LATELY_PREPARED));
}

ExprEvalStep *
filter_find_call(ExprState *filter, Oid function)
{
	ExprEvalStep *call = NULL;
	int count = 0;

	for (int i = 0; filter != NULL && i < filter->steps_len; i++)
	{
		ExprEvalStep *step = &filter->steps[i];
		ExprEvalOp op = ExecEvalStepOp(filter, step);

		if (op >= EEOP_FUNCEXPR && op <= EEOP_FUNCEXPR_STRICT_FUSAGE &&
			step->d.func.finfo->fn_oid == function)
		{
			call = step;
			count++;
		}
	}
	return count == 1 ? call : NULL;
}

bool
primer_add(Primer *primer, ExprState *filter, Oid function, int inner)
{
	const ExactFunction *known = exact_function(function);
	const ExprEvalStep *step = filter_find_call(filter, function);
	PrimedCall *call;

	if (known == NULL || known->readers[0]->dummy == NULL ||
		!(function_prepares(primer, known, 0) || function_prepares(primer, known, 1)))
		return known != NULL;
	/* On the sphere priming guards against no error, so a call that is not found goes without. */
	if (step == NULL)
		return is_on_sphere(known);
	call = palloc(sizeof(PrimedCall));
	*call =
		(PrimedCall){known,
					 step->d.func.finfo,
					 inner,
					 {function_prepares(primer, known, 0), function_prepares(primer, known, 1)}};
	primer->calls = lappend(primer->calls, call);
	return true;
}

/* Calls it with two dummies, if PostgreSQL's own plan would have had neither shape prepared. */
static bool
call_clear(PrimedCall *call, uint16 flags, Datum like)
{
	Datum dummies[2];

	if ((call->prepares[call->inner] && !(flags & PRIME_FRESH_INNER)) ||
		(call->prepares[1 - call->inner] && !(flags & PRIME_FRESH_OUTER)))
		return false;
	for (int argument = 0; argument < 2; argument++)
		dummies[argument] =
			call->function->readers[argument]->dummy(like, !call->prepares[argument]);
	FunctionCall2(call->call, dummies[0], dummies[1]);
	call->last_primed = 0;
	return true;
}

/* The dummy takes its SRID from the other shape, which is the quicker to detoast. */
static bool
call_prime(PrimedCall *call, uint16 flags, Datum inner, Datum outer)
{
	Predicate predicate = call->function->predicate;
	bool with_inner = call->prepares[call->inner] &&
					  ((flags & PRIME_INNER_FIRST) || !call->prepares[1 - call->inner]);
	int argument = with_inner ? call->inner : 1 - call->inner;
	Datum shape = with_inner ? inner : outer, dummy;

	if (!(flags & (with_inner ? PRIME_INNER : PRIME_OUTER)))
		return false;
	if (is_on_sphere(call->function))
	{
		uint64 primed = (uint64) (argument + 1) << 32 | value_hash(shape);

		if (primed == call->last_primed)
			return false;
		call->last_primed = primed;
	}
	dummy = call->function->readers[argument]->dummy(
		with_inner ? outer : inner,
		predicate != PREDICATE_INTERSECTS && !(PREDICATE_BIT(predicate) & LATELY_PREPARED));
	FunctionCall2(call->call, argument == 0 ? shape : dummy, argument == 0 ? dummy : shape);
	return true;
}

void
primer_run(const Primer *primer, uint16 flags, ExprContext *context)
{
	MemoryContext before;
	Datum inner, outer;
	bool no_inner, no_outer;
	ListCell *cell;

	if (primer->calls == NIL && primer->spheroids == NULL)
		return;
	before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	inner = ExecEvalExpr(primer->inner, context, &no_inner);
	outer = ExecEvalExpr(primer->outer, context, &no_outer);
	if (primer->spheroids != NULL)
	{
		ValueSummary point = value_summary(primer->spheroids->reader, outer);

		if (point.kind != VALUE_POINT)
			point = value_summary(primer->spheroids->reader, inner);
		spheroids_learn(primer->spheroids, point.srid);
	}
	foreach(cell, no_inner || no_outer ? NIL : primer->calls)
		*primer->count +=
			call_clear(lfirst(cell), flags, outer) || call_prime(lfirst(cell), flags, inner, outer);
	MemoryContextSwitchTo(before);
}

void
primer_run_for_outer(const Primer *primer, ExprContext *context)
{
	MemoryContext before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	bool null = true;
	Datum outer = primer->calls != NIL ? ExecEvalExpr(primer->outer, context, &null) : 0;
	ListCell *cell;

	foreach(cell, null ? NIL : primer->calls)
		*primer->count += call_prime(lfirst(cell), PRIME_OUTER, outer, outer);
	MemoryContextSwitchTo(before);
}
