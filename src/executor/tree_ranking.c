#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "executor/tree_ranking.h"

/* PostgreSQL's order ends with infinity, NaN and NULL.  These stand for them. */
#define INFINITE_RANK (DBL_MAX / 2)
#define NAN_RANK DBL_MAX
#define NULL_RANK ((double) INFINITY)

/* A distance may be a float4, or be computed with several roundings. */
#define BOUND_ROUNDING (1 - 0x1p-20)

#define SPARE_CANDIDATES 3
#define WIDENING 4
#define FIRST_ROOM 16

/* Where a further search would keep more than one row in so many, all are measured instead. */
#define ROWS_A_CANDIDATE 16

/* Passes keep more while over one probe in so many is searched again, or goes to the stock scan. */
#define PROBES_A_RESUMED 8
#define PROBES_A_STOCK 2048
#define FEWEST_RESUMED 2
#define MOST_KEPT_AT_FIRST 128

#define ST_SORT ranked_rows_sort
#define ST_ELEMENT_TYPE RankedRow
#define ST_COMPARE(a, b)                                                                           \
	((a)->rank != (b)->rank ? ((a)->rank > (b)->rank) - ((a)->rank < (b)->rank)                    \
							: ((a)->number > (b)->number) - ((a)->number < (b)->number))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* A sub-plan cannot belong to two projections. */
static void
projection_prepare(Ranking *ranking, const Expr *distance)
{
	PlanState *node = &ranking->node->ps;
	List *entries = copyObject(node->plan->targetlist);
	ListCell *cell;

	ranking->projection = node->ps_ProjInfo;
	if (!get_typbyval(ranking->type) || contain_subplans((Node *) entries))
		return;
	foreach(cell, entries)
	{
		TargetEntry *entry = lfirst(cell);

		if (!equal(entry->expr, distance))
			continue;
		entry->expr = (Expr *) makeNullConst(ranking->type, -1, InvalidOid);
		ranking->distance_columns = lappend_int(ranking->distance_columns, entry->resno - 1);
	}
	if (ranking->distance_columns != NIL)
		ranking->projection = ExecBuildProjectionInfo(entries, node->ps_ExprContext,
													  node->ps_ResultTupleSlot, node, NULL);
}

void
ranking_init(Ranking *ranking, const TreeScanSpec *spec, ScanState *node)
{
	*ranking =
		(Ranking){node, ExecInitExpr(spec->distance, &node->ps), exprType((Node *) spec->distance)};
	projection_prepare(ranking, spec->distance);
}

static bool
keeps_too_few(const Ranking *ranking, const TreePass *pass)
{
	return pass->part.is_whole ? ranking->keep < MOST_KEPT_AT_FIRST &&
									 (uint64) ranking->resumed * PROBES_A_RESUMED > ranking->opened
							   : ranking->keep < MOST_KEPT &&
									 (uint64) ranking->resumed * PROBES_A_STOCK > ranking->opened;
}

uint32
ranking_choose_keep(Ranking *ranking, const TreePass *pass, uint32 wanted)
{
	if (ranking->resumed >= FEWEST_RESUMED)
	{
		if (keeps_too_few(ranking, pass))
			ranking->keep *= 2;
		ranking->opened = ranking->resumed = 0;
	}
	return ranking->keep = Min(Max(ranking->keep, wanted + SPARE_CANDIDATES), MOST_KEPT);
}

bool
ranking_wants_more(const Ranking *ranking, const TreePass *pass)
{
	return ranking->resumed >= FEWEST_RESUMED && !pass->part.is_whole &&
		   keeps_too_few(ranking, pass);
}

/* An interval counts in seconds, as btree_gist's distances do. */
static double
distance_number(Oid type, Datum distance)
{
	const Interval *span = (const Interval *) DatumGetPointer(distance);

	switch (type)
	{
		case FLOAT8OID:
			return DatumGetFloat8(distance);
		case FLOAT4OID:
			return DatumGetFloat4(distance);
		case INT2OID:
			return DatumGetInt16(distance);
		case INT4OID:
			return DatumGetInt32(distance);
		case OIDOID:
			return DatumGetObjectId(distance);
		case INT8OID:
		case MONEYOID:
			return (double) DatumGetInt64(distance);
		case INTERVALOID:
			return ((double) span->month * DAYS_PER_MONTH + span->day) * SECS_PER_DAY +
				   (double) span->time / USECS_PER_SEC;
		default:
			return NAN; /* so all rows tie */
	}
}

static double
distance_rank(Oid type, NullableDatum distance)
{
	double number = distance.isnull ? 0 : distance_number(type, distance.value);

	return distance.isnull ? NULL_RANK : isnan(number) ? NAN_RANK : Min(number, INFINITE_RANK);
}

/* Returns the rank beyond which no row is wanted. */
static inline double
last_rank(const Ranking *ranking)
{
	return ranking->least_count < ranking->wanted ? NULL_RANK : ranking->least[ranking->wanted - 1];
}

static inline bool
is_beyond(const Ranking *ranking, double bound)
{
	return last_rank(ranking) < Min(bound * BOUND_ROUNDING, INFINITE_RANK);
}

static void
row_add(Ranking *ranking, RankedRow row)
{
	uint32 at = Min(ranking->least_count, ranking->wanted - 1);

	if (ranking->count == ranking->room)
		ranking->rows = repalloc_huge(ranking->rows, (ranking->room *= 2) * sizeof(RankedRow));
	ranking->rows[ranking->count++] = row;
	for (ranking->least_count = at + 1; at > 0 && ranking->least[at - 1] > row.rank; at--)
		ranking->least[at] = ranking->least[at - 1];
	ranking->least[at] = row.rank;
}

static void
row_bind(const Ranking *ranking, const Row *row)
{
	ExprContext *context = ranking->node->ps.ps_ExprContext;

	ResetExprContext(context);
	context->ecxt_outertuple = ranking->node->ss_ScanTupleSlot;
	row_load(&ranking->pass->part.store, row, context->ecxt_outertuple);
}

static void
row_measure(Ranking *ranking, const Row *row, uint32 number)
{
	PlanState *node = &ranking->node->ps;
	RankedRow ranked = {row, .number = number};

	if (ranking->stamps != NULL && ranking->stamps[number] == ranking->stamp)
		return;
	if (ranking->stamps != NULL)
		ranking->stamps[number] = ranking->stamp;
	CHECK_FOR_INTERRUPTS();
	row_bind(ranking, row);
	if (!ExecQual(node->qual, node->ps_ExprContext))
	{
		InstrCountFiltered1(node, 1);
		return;
	}
	ranking->pass->part.counts->of[COUNT_EXACT_PAIRS]++;
	ranked.distance.value =
		ExecEvalExprSwitchContext(ranking->distance, node->ps_ExprContext, &ranked.distance.isnull);
	ranked.rank = distance_rank(ranking->type, ranked.distance);
	if (ranked.rank <= last_rank(ranking))
		row_add(ranking, ranked);
}

/* Returns whether every row that is wanted has now been found. */
static bool
candidates_measure(Ranking *ranking, CandidateSpan span, double bound)
{
	for (uint32 i = 0; i < span.count && !is_beyond(ranking, span.items[i].distance); i++)
		row_measure(ranking, span.items[i].row, span.items[i].number);
	return is_beyond(ranking, bound);
}

/* An index scan would not have measured a far row, for which the distance may overflow. */
static bool
further_rows_measure(Ranking *ranking, uint32 probe, double bound)
{
	TreePass *pass = ranking->pass;
	const TreePart *part = &pass->part;
	bool may_meet_all = !part->keys->spec->replaces_index;
	uint32 most = may_meet_all ? Min(part->count / ROWS_A_CANDIDATE, MOST_KEPT) : MOST_KEPT;

	for (uint32 keep = pass->request.keep; !isinf(bound) && keep < most;)
	{
		CandidateSpan span;

		keep = Min(keep * WIDENING, MOST_KEPT);
		span = tree_pass_further(pass, probe, keep, &bound);
		if (candidates_measure(ranking, span, bound))
			return true;
	}
	if (!may_meet_all && !isinf(bound))
		return false;
	for (uint32 i = 0; i < part->count; i++)
		row_measure(ranking, part->rows[i], i);
	return true;
}

static bool
rows_measure(Ranking *ranking, uint32 probe)
{
	TreePass *pass = ranking->pass;
	double bound, began;
	CandidateSpan span = tree_pass_nearest(pass, probe, &bound);
	bool is_complete;
	ListCell *cell;

	foreach(cell, pass->wild)
		row_measure(ranking, ((Candidate *) lfirst(cell))->row,
					((Candidate *) lfirst(cell))->number);
	ranking->opened++;
	if (candidates_measure(ranking, span, bound))
		return true;
	ranking->resumed += !isinf(bound);
	if (!pass->part.is_whole)
		return false;
	pass->part.counts->of[COUNT_RESUMED]++;
	began = clock_seconds();
	is_complete = further_rows_measure(ranking, probe, bound);
	ranking->further_seconds += clock_seconds() - began;
	return is_complete;
}

static void
probe_start(Ranking *ranking, TreePass *pass, uint32 wanted)
{
	MemoryContext memory = pass->dispatcher.memory;
	Size stamp_bytes = pass->part.count * sizeof(uint32);

	if (ranking->rows == NULL)
	{
		ranking->room = FIRST_ROOM;
		ranking->rows = MemoryContextAlloc(memory, FIRST_ROOM * sizeof(RankedRow));
		ranking->least = MemoryContextAlloc(memory, MOST_KEPT * sizeof(double));
	}
	if (ranking->stamps == NULL && pass->part.is_whole)
		ranking->stamps = MemoryContextAllocZero(memory, stamp_bytes);
	if (ranking->stamps != NULL && ++ranking->stamp == 0)
	{
		memset(ranking->stamps, 0, stamp_bytes);
		ranking->stamp = 1;
	}
	ranking->pass = pass;
	ranking->wanted = wanted;
	ranking->count = ranking->least_count = ranking->next = 0;
}

bool
ranking_open(Ranking *ranking, TreePass *pass, uint32 probe, uint32 wanted)
{
	bool is_complete;

	Assert(wanted > 0 && wanted < MOST_KEPT);
	probe_start(ranking, pass, wanted);
	TIMED(&pass->part.counts->clock, TIME_EXACT, is_complete = rows_measure(ranking, probe));
	ranked_rows_sort(ranking->rows, ranking->count);
	return is_complete;
}

TupleTableSlot *
ranking_next(Ranking *ranking)
{
	const RankedRow *row = &ranking->rows[ranking->next];
	TupleTableSlot *slot;
	ListCell *cell;

	if (ranking->next == ranking->count || row->rank > last_rank(ranking))
		return NULL;
	ranking->next++;
	row_bind(ranking, row->row);
	slot = ranking->projection != NULL ? ExecProject(ranking->projection)
									   : ranking->node->ss_ScanTupleSlot;
	foreach(cell, ranking->distance_columns)
	{
		slot->tts_values[lfirst_int(cell)] = row->distance.value;
		slot->tts_isnull[lfirst_int(cell)] = row->distance.isnull;
	}
	return slot;
}
