#include "postgres.h"

#include "executor/distances.h"

#define SHORTCUTS_TO_CHECK 256

/* So many pairs are looked at for a line or a polygon, which starts the gauge. */
#define MOST_GAUGE_TRIALS 64

Distances
distances_make(BatchJoin *join)
{
	const OpExpr *distance = join->spec->distance;
	const Var *key = linitial(distance->args);
	const ExactFunction *known = distance_function(distance->opfuncid);
	Distances distances = {join->pipeline, join->expressions, join->tuple.context,
						   distance->opresulttype == FLOAT4OID, IsA(key, Var) ? key->varattno : 0};

	distances.has_shortcut = join->pipeline->maker.clauses.order->op->shortcut != NULL &&
							 !distances.narrow && distances.column > 0;
	distances.reader = known != NULL ? known->readers[0] : NULL;
	return distances;
}

static inline Datum
key_value(const Distances *distances, bool *null)
{
	const TupleTableSlot *slot = distances->context->ecxt_scantuple;

	if (distances->column <= 0)
		return ExecEvalExprSwitchContext(distances->expressions->distance_key, distances->context,
										 null);
	*null = slot->tts_isnull[distances->column - 1];
	return slot->tts_values[distances->column - 1];
}

/* Returns false if either argument is NULL. */
static inline bool
arguments_read(const Distances *distances, Datum *key, Datum *operand)
{
	bool null;

	*key = key_value(distances, &null);
	if (!null)
		*operand = ExecEvalExprSwitchContext(distances->expressions->distance_operand,
											 distances->context, &null);
	return !null;
}

/* An expression would have to be evaluated once more than the stock scan does it. */
GgBracket
distances_bound(const Distances *distances)
{
	bool null = true;
	Datum key = distances->column > 0 ? key_value(distances, &null) : 0;

	return null ? UNBOUNDED : gauge_bound(distances->pipeline->gauge, distances->outer, key);
}

static bool
distance_shorten(const Distances *distances, GgBracket bounds, double *distance)
{
	MemoryContext before = MemoryContextSwitchTo(distances->context->ecxt_per_tuple_memory);
	bool null, shortened;
	Datum key = key_value(distances, &null);

	shortened =
		!null && gauge_distance(distances->pipeline->gauge, distances->outer, key,
								distances->context->ecxt_scantuple->tts_tid, bounds, distance);
	MemoryContextSwitchTo(before);
	return shortened;
}

static pg_noinline void
gauge_consider(Distances *distances)
{
	const ValueReader *reader = distances->reader;
	Datum key, operand;

	distances->gauge_trials++;
	if (arguments_read(distances, &key, &operand) &&
		Max(value_summary(reader, key).kind, value_summary(reader, operand).kind) >= VALUE_POLYGON)
	{
		pipeline_start_gauge(distances->pipeline);
		distances->gauge_trials = MOST_GAUGE_TRIALS;
	}
}

/*
 * The first results of the operator's shortcut are compared with the operator's own, which differ
 * in a build that fuses multiplications and additions.
 */
double
distances_exact(Distances *distances, GgBracket bounds, bool *null)
{
	double quick = 0, distance;
	Datum key, operand;
	bool taken;

	*null = false;
	if (bounds.most < GG_NO_BOUND && distance_shorten(distances, bounds, &distance))
		return distance;
	taken = distances->has_shortcut && arguments_read(distances, &key, &operand) &&
			distances->pipeline->maker.clauses.order->op->shortcut(key, operand, &quick);
	if (taken && distances->shortcuts_checked == SHORTCUTS_TO_CHECK)
		return quick;
	distance = distance_value(distances, ExecEvalExprSwitchContext(distances->expressions->distance,
																   distances->context, null));
	distances->shortcuts_checked += taken;
	if (taken && (*null || distance != quick))
		distances->has_shortcut = false;
	if (!taken && distances->reader != NULL && distances->gauge_trials < MOST_GAUGE_TRIALS)
		gauge_consider(distances);
	return distance;
}

/* With a point on either side, the operator goes the same way in both orders. */
static bool
is_symmetric(const Distances *distances)
{
	bool null = true;
	Datum key;

	if (distances->outer != NULL && distances->outer->kind == VALUE_POINT)
		return true;
	key = distances->reader != NULL && distances->column > 0 ? key_value(distances, &null) : 0;
	return !null && value_summary(distances->reader, key).kind == VALUE_POINT;
}

void
distances_project(const Distances *distances, double distance, bool null)
{
	ExprContext *context = distances->context;

	context->caseValue_datum =
		distances->narrow ? Float4GetDatum((float4) distance) : Float8GetDatum(distance);
	context->caseValue_isNull = null;
	if (!distances->expressions->projects_swapped)
		return;
	context->domainValue_datum = context->caseValue_datum;
	context->domainValue_isNull = null || !is_symmetric(distances);
}
