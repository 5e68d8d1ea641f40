/*
 * The rows of a probe for which only a few entries were kept: its nearest, or its first matches.
 *
 * Candidates come from the batch; then, as long as more rows are asked for, from ever wider dives
 * for this probe alone; and at last from PostgreSQL's own index scan, which also has the NULL and
 * NaN keys.  Each source repeats what the one before had, so those rows are remembered and skipped.
 *
 * A candidate's distance may be only a lower bound.  Its row then waits, under its exact distance,
 * until no candidate still to come can be nearer.
 */
#include "postgres.h"

#include <float.h>

#include "access/genam.h"
#include "access/relscan.h"
#include "engine/prefetch.h"
#include "executor/executor.h"
#include "lib/pairingheap.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "compat.h"
#include "executor/replay.h"

#define PREFETCH_PROBES 2
#define PREFETCH_MATCHES 12
#define SHORTCUTS_TO_CHECK 256
#define WIDENING 4
#define MOST_KEPT_UNORDERED 64
#define BOUND_ROUNDING (1 - 0x1p-16)
#define FEWEST_KEPT_FURTHER 16
#define MOST_SEEN (3 * MOST_KEPT) /* the batch's, and a series that grows fourfold to MOST_KEPT */

/* Beside the other flags of a match: its distance is NULL, and counts as infinite. */
#define MATCH_NO_DISTANCE 0x0004u

typedef struct Waiting
{
	pairingheap_node link;
	Match match;
	double distance;
} Waiting;

struct Stream
{
	ExprState *distance; /* NULL where the candidates' distances are exact */
	bool narrow;         /* it is a float4 */
	AttrNumber column;   /* of the scan tuple, while the operator's shortcut may be taken; else 0 */
	ExprState *operand;
	uint32 shortcuts_checked;
	ProjectionInfo *projection;
	MemoryContext waiting_memory;
	pairingheap *waiting;

	uint32 probe, keep;
	const Match *matches;
	const double *distances;
	uint32 first, next, end;
	double bound; /* no later source has a nearer candidate */
	enum
	{
		NEXT_DFS,
		NEXT_INDEX,
		IN_INDEX,
		NEXT_NOTHING
	} source;

	/* Made when they are first needed. */
	Search *further;
	Match *further_matches;
	uint64 *seen;
	uint32 seen_count;
	IndexScanDesc scan;
	double scan_distance;
};

static int
waiting_compare(const pairingheap_node *a, const pairingheap_node *b, void *unused)
{
	double first = pairingheap_const_container(Waiting, link, a)->distance;
	double second = pairingheap_const_container(Waiting, link, b)->distance;

	return (first < second) - (first > second);
}

/* The target list has the distance too, which need not be worked out twice. */
static ProjectionInfo *
projection_with_distance(PlanState *state, const Expr *distance)
{
	List *entries = copyObject(state->plan->targetlist);
	CaseTestExpr *known = makeNode(CaseTestExpr);
	ListCell *cell;

	known->typeId = exprType((const Node *) distance);
	known->typeMod = -1;
	foreach(cell, entries)
		if (equal(lfirst_node(TargetEntry, cell)->expr, distance))
			lfirst_node(TargetEntry, cell)->expr = (Expr *) known;
	return ExecBuildProjectionInfo(entries, state->ps_ExprContext, state->ps_ResultTupleSlot, state,
								   state->scandesc);
}

/* Which argument of the distance is the scan's column; or -1. */
static int
column_side(const OpExpr *distance)
{
	return IsA(linitial(distance->args), Var) ? 0 : IsA(lsecond(distance->args), Var) ? 1 : -1;
}

void
distance_prepare(Replay *node)
{
	PlanState *state = &node->css.ss.ps;
	OpExpr *distance = replay_private(node, REPLAY_DISTANCE);

	if (distance == NULL)
		return;
	node->distance = ExecInitExpr((Expr *) distance, state);
	if (column_side(distance) >= 0)
		node->distance_operand =
			ExecInitExpr(list_nth(distance->args, 1 - column_side(distance)), state);
	if (state->ps_ProjInfo != NULL)
		node->distance_projection = projection_with_distance(state, (Expr *) distance);
}

static Stream *
stream_create(Replay *node)
{
	const OpExpr *distance = replay_private(node, REPLAY_DISTANCE);
	Stream *stream = palloc0(sizeof(Stream));

	stream->projection = node->css.ss.ps.ps_ProjInfo;
	if (distance != NULL && node->spec.terms.order->op->recheck)
	{
		stream->narrow = distance->opresulttype == FLOAT4OID;
		stream->distance = node->distance;
		stream->operand = node->distance_operand;
		stream->projection = node->distance_projection;
		if (node->spec.terms.order->op->shortcut != NULL && !stream->narrow &&
			stream->operand != NULL)
			stream->column = list_nth_node(Var, distance->args, column_side(distance))->varattno;
	}
	stream->waiting_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist waiting rows", ALLOCSET_DEFAULT_SIZES);
	stream->waiting = pairingheap_allocate(waiting_compare, NULL);
	return stream;
}

/*
 * Each dive starts again at the root.  In a search for any matches that soon costs more than the
 * stock scan, which just goes on; and among sets it does so at once.
 */
static inline uint32
most_kept(const Replay *node)
{
	if (node->spec.terms.order != NULL || batching_mode != MODE_AUTO)
		return MOST_KEPT;
	return (node->spec.terms.query.flags & GG_FLAT) ? 0 : MOST_KEPT_UNORDERED;
}

/* Takes the horizon of a dive, and with it what can follow. */
static void
bound_set(Replay *node, double bound)
{
	Stream *stream = node->stream;

	stream->bound = bound;
	if (!isinf(bound))
		stream->source = stream->keep < most_kept(node) && bound < FLT_MAX ? NEXT_DFS : NEXT_INDEX;
	else if (node->search->view->has_special_keys)
	{
		stream->source = NEXT_INDEX;
		stream->bound = FLT_MAX;
	}
	else
		stream->source = NEXT_NOTHING;
}

/* The matches of dives lie in the order of the curve, and their rows in that of the heap. */
static void
matches_prefetch(const Replay *node, uint32 probe)
{
	MatchRange far, near;

	if (probe + 2 * PREFETCH_PROBES >= node->run_end)
		return;
	far = node->ranges[probe + 2 * PREFETCH_PROBES];
	near = node->ranges[probe + PREFETCH_PROBES];
	for (uint32 i = far.next; i < far.end && i < far.next + PREFETCH_MATCHES; i += 2)
	{
		PREFETCH(&node->matches[i + 1]);
		PREFETCH(&node->search->distances[i]);
	}
	if (far.next < far.end)
		PREFETCH(&node->matches[far.next]);
	for (uint32 i = near.next; i < near.end && i < near.next + PREFETCH_MATCHES; i++)
	{
		PREFETCH(node->matches[i].row);
		PREFETCH((const char *) node->matches[i].row + PG_CACHE_LINE_SIZE / 2 - 1);
	}
}

void
stream_start(Replay *node, uint32 probe)
{
	Stream *stream = node->stream != NULL ? node->stream : (node->stream = stream_create(node));

	if (!pairingheap_is_empty(stream->waiting))
	{
		pairingheap_reset(stream->waiting);
		MemoryContextReset(stream->waiting_memory);
	}
	matches_prefetch(node, probe);
	stream->probe = probe;
	stream->keep = node->search->query.keep;
	stream->matches = node->matches;
	stream->distances = node->search->distances;
	stream->first = stream->next = node->left.next;
	stream->end = node->left.end;
	stream->seen_count = 0;
	bound_set(node, node->bounds[probe]);
	node->keeping.streamed++;
}

static uint64
row_number(BlockNumber block, OffsetNumber offset)
{
	return (uint64) block << 16 | offset;
}

static int
number_compare(const void *a, const void *b)
{
	return (*(const uint64 *) a > *(const uint64 *) b) -
		   (*(const uint64 *) a < *(const uint64 *) b);
}

static uint64 *
row_seen(const Stream *stream, BlockNumber block, OffsetNumber offset)
{
	uint64 number = row_number(block, offset);

	return bsearch(&number, stream->seen, stream->seen_count, sizeof(uint64), number_compare);
}

static void
candidates_remember(Stream *stream)
{
	if (stream->seen == NULL)
	{
		stream->seen = palloc(MOST_SEEN * sizeof(uint64));
		stream->further_matches = palloc(MOST_KEPT * sizeof(Match));
	}
	for (uint32 i = stream->first; i < stream->end; i++)
		stream->seen[stream->seen_count++] =
			row_number(stream->matches[i].block, stream->matches[i].offset);
	qsort(stream->seen, stream->seen_count, sizeof(uint64), number_compare);
	stream->matches = stream->further_matches;
	stream->first = stream->next = stream->end = 0;
}

static void
dfs_further(Replay *node)
{
	Stream *stream = node->stream;
	Search *further = stream->further != NULL
						  ? stream->further
						  : (stream->further = search_create_beside(node->search));
	float batch_bound = node->bounds[stream->probe];

	stream->keep = Min(Max(stream->keep * WIDENING, FEWEST_KEPT_FURTHER), MOST_KEPT);
	further->query = node->search->query;
	further->query.keep = stream->keep;
	further->probes = node->probes;
	further->memos = node->memos;
	further->bounds = node->bounds;
	stream->source = NEXT_INDEX;
	if (search_further(further, stream->probe))
	{
		for (uint32 i = 0; i < further->found.count; i++)
		{
			const GgHit *hit = &further->found.hits[i];

			if (row_seen(stream, hit->block, hit->offset) != NULL)
				continue;
			further->distances[stream->end] = further->distances[i];
			stream->further_matches[stream->end++] =
				(Match){NULL, hit->block, hit->offset, hit->entry & HIT_RECHECK};
		}
		stream->distances = further->distances;
		bound_set(node, node->bounds[stream->probe]);
	}
	/* The scan may be run again for the same row. */
	node->bounds[stream->probe] = batch_bound;
}

static inline double
distance_value(const Stream *stream, Datum distance)
{
	return stream->narrow ? DatumGetFloat4(distance) : DatumGetFloat8(distance);
}

/* Exact distances may be of a type that the scan does not give.  Its order is then the only one,
 * for the rows that wait too. */
static void
waiting_forget(Stream *stream)
{
	while (!pairingheap_is_empty(stream->waiting))
	{
		const Match *match = &((Waiting *) pairingheap_remove_first(stream->waiting))->match;
		uint64 *seen = row_seen(stream, match->block, match->offset);

		memmove(seen, seen + 1, (stream->seen + --stream->seen_count - seen) * sizeof(uint64));
	}
	MemoryContextReset(stream->waiting_memory);
}

static void
index_scan_start(Replay *node)
{
	Stream *stream = node->stream;
	const SearchSpec *spec = &node->spec;
	int count = spec->terms.condition_count, orders = spec->terms.order != NULL;
	int all = count + ((node->flags & REPLAY_NOT_NULL) != 0);
	ScanKey keys = palloc((count + 1) * sizeof(ScanKeyData));

	if (stream->scan == NULL)
		stream->scan = index_beginscan(spec->heap, spec->index, spec->snapshot,
									   INDEX_SCAN_INSTRUMENT all, orders);
	spec->bind(spec->caller, stream->probe);
	memcpy(keys, spec->terms.keys, count * sizeof(ScanKeyData));
	ScanKeyEntryInitialize(&keys[count], SK_ISNULL | SK_SEARCHNOTNULL, 1, InvalidStrategy,
						   InvalidOid, InvalidOid, InvalidOid, 0);
	index_rescan(stream->scan, keys, all, &spec->terms.keys[count], orders);
	pfree(keys);
	if (stream->distance == NULL)
		waiting_forget(stream);
	stream->distances = &stream->scan_distance;
	stream->source = IN_INDEX;
	node->counts.of[COUNT_STOCK_PROBES]++;
	node->keeping.outrun++;
}

/* Makes the scan's next entry the one candidate, unless it was seen. */
static void
index_scan_step(Replay *node)
{
	Stream *stream = node->stream;
	IndexScanDesc scan = stream->scan;
	ItemPointer tid = index_getnext_tid(scan, ForwardScanDirection);
	Match *match = stream->further_matches;

	stream->next = stream->end = 0;
	if (tid == NULL)
	{
		stream->source = NEXT_NOTHING;
		stream->bound = INFINITY;
		return;
	}
	stream->scan_distance = stream->distance == NULL ? 0
							: scan->xs_orderbynulls[0]
								? INFINITY
								: distance_value(stream, scan->xs_orderbyvals[0]);
	stream->bound = stream->scan_distance;
	*match = (Match){NULL, ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid),
					 scan->xs_recheck ? HIT_RECHECK : 0};
	stream->end = row_seen(stream, match->block, match->offset) == NULL;
}

static pg_noinline void
candidates_refill(Replay *node)
{
	Stream *stream = node->stream;

	if (stream->source == IN_INDEX)
	{
		index_scan_step(node);
		return;
	}
	node->keeping.resumed += stream->matches == node->matches;
	node->counts.of[COUNT_RESUMED] += stream->matches == node->matches;
	candidates_remember(stream);
	(stream->source == NEXT_DFS ? dfs_further : index_scan_start)(node);
}

/* No row still to come is nearer than this. */
static inline double
frontier(const Stream *stream)
{
	return stream->next < stream->end ? Min(stream->distances[stream->next], stream->bound)
									  : stream->bound;
}

static inline Waiting *
nearest_waiting(const Stream *stream)
{
	return (Waiting *) stream->waiting->ph_root;
}

/* A build that fuses multiplications and additions would soon show by its results. */
static double
distance_recheck(Replay *node, bool *null)
{
	Stream *stream = node->stream;
	ExprContext *context = node->css.ss.ps.ps_ExprContext;
	const TupleTableSlot *slot = context->ecxt_scantuple;
	bool taken = stream->column > 0 && !slot->tts_isnull[stream->column - 1];
	double quick = 0, distance;

	if (taken)
	{
		Datum operand = ExecEvalExprSwitchContext(stream->operand, context, null);

		taken = !*null && node->spec.terms.order->op->shortcut(slot->tts_values[stream->column - 1],
															   operand, &quick);
	}
	if (taken && stream->shortcuts_checked == SHORTCUTS_TO_CHECK)
		return quick;
	distance = distance_value(stream, ExecEvalExprSwitchContext(stream->distance, context, null));
	stream->shortcuts_checked += taken;
	if (taken && (*null || distance != quick))
		stream->column = 0;
	return distance;
}

/* Takes the next candidate; returns true if its row is the scan tuple, and is due. */
static bool
candidate_take(Replay *node, Waiting *row)
{
	Stream *stream = node->stream;
	double bound = stream->distances[stream->next];
	bool null = false;

	row->match = stream->matches[stream->next++];
	row->distance = bound;
	node->keeping.taken++;
	if ((row->match.flags & MATCH_HIDDEN) || !match_load(node, &row->match) ||
		!replay_rechecks(node, row->match.flags))
		return false;
	if (stream->distance != NULL)
		row->distance = distance_recheck(node, &null);
	if (null)
	{
		row->distance = INFINITY;
		row->match.flags |= MATCH_NO_DISTANCE;
	}
	/*
	 * Nearer rows may then have been passed over.  PostgreSQL's bounds are no lower than a dive's,
	 * so its scan fails here too.  Its own are sometimes too high by a rounding, which harms
	 * nothing.
	 */
	if (row->distance < bound * (stream->source == IN_INDEX ? BOUND_ROUNDING : 1))
		elog(ERROR, "index returned tuples in wrong order");
	if (row->distance <= frontier(stream) &&
		(nearest_waiting(stream) == NULL || row->distance <= nearest_waiting(stream)->distance))
		return true;
	pairingheap_add(
		stream->waiting,
		memcpy(MemoryContextAlloc(stream->waiting_memory, sizeof(Waiting)), row, sizeof(Waiting)));
	return false;
}

static bool
waiting_take(Replay *node, Waiting *row)
{
	Waiting *nearest = (Waiting *) pairingheap_remove_first(node->stream->waiting);

	*row = *nearest;
	pfree(nearest);
	return match_load(node, &row->match) && replay_rechecks(node, 0);
}

TupleTableSlot *
stream_next(Replay *node)
{
	Stream *stream = node->stream;
	ExprContext *context = node->css.ss.ps.ps_ExprContext;

	for (;;)
	{
		Waiting row;
		bool due = false;

		CHECK_FOR_INTERRUPTS();
		if (nearest_waiting(stream) != NULL &&
			!(nearest_waiting(stream)->distance > frontier(stream)))
			due = waiting_take(node, &row);
		else if (stream->next < stream->end)
			due = candidate_take(node, &row);
		else if (stream->source == NEXT_NOTHING)
			return slot_empty(node->css.ss.ss_ScanTupleSlot);
		else
			candidates_refill(node);
		if (!due || !replay_accepts(node, row.match.flags))
			continue;
		context->caseValue_datum =
			stream->narrow ? Float4GetDatum((float4) row.distance) : Float8GetDatum(row.distance);
		context->caseValue_isNull = row.match.flags & MATCH_NO_DISTANCE;
		return stream->projection != NULL ? ExecProject(stream->projection)
										  : node->css.ss.ss_ScanTupleSlot;
	}
}

void
stream_end(Replay *node)
{
	if (node->stream != NULL && node->stream->scan != NULL)
		index_endscan(node->stream->scan);
}
