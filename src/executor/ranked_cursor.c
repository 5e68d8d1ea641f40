#include "postgres.h"

#include <float.h>

#include "access/genam.h"
#include "access/relscan.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "kernels/prefetch.h"
#include "executor/distances.h"
#include "executor/ranked_cursor.h"

#define PREFETCH_PROBES 2
#define PREFETCH_MATCHES 12
#define WIDENING 4
#define MOST_KEPT_UNORDERED 64
#define BOUND_ROUNDING (1 - 0x1p-16)
#define FEWEST_KEPT_FURTHER 16
#define MOST_SEEN (3 * MOST_KEPT) /* the batch's, and a series that grows fourfold to MOST_KEPT */

typedef struct Waiting
{
	pairingheap_node link;
	Match match;
	double distance; /* with MATCH_BOUNDED, only a lower bound */
	double least;    /* that its key allows */
	GgBracket bounds;
} Waiting;

/* Where the candidates after the present ones come from. */
typedef enum CandidateSource
{
	NEXT_DFS,
	NEXT_INDEX,
	IN_INDEX,
	NEXT_NOTHING
} CandidateSource;

struct RankedCursor
{
	/* These are the same for every probe. */
	Pipeline *pipeline;
	const SubBatch *batch;        /* the join's */
	const SearchRequest *request; /* and its request */
	const MatchSink *sink;
	ScanTuple *tuple;
	CursorUse *use;
	ProjectionInfo *projection;
	bool rechecks;   /* the candidates' distances are only bounds */
	Distances exact; /* only then is this set up */

	/* The present probe, and its candidates from the present source. */
	uint32 probe, keep;
	const Match *matches;
	const double *distances;
	uint32 first, next, end;
	double bound; /* no later source has a nearer candidate */
	CandidateSource source;
	MemoryContext waiting_memory;
	pairingheap *waiting;

	/* These are made when a probe first needs a second source. */
	Search *further;
	Match *further_matches;
	double *further_distances;
	uint64 *seen; /* the row_number() of every candidate of earlier sources, sorted */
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

RankedCursor *
ranked_cursor_create(BatchJoin *join, const MatchSink *sink)
{
	const Clause *order = join->pipeline->maker.clauses.order;
	RankedCursor *cursor = palloc(sizeof(RankedCursor));

	*cursor = (RankedCursor){
		join->pipeline,
		&join->sub_batch,
		&join->sub_batch.request,
		sink,
		&join->tuple,
		&join->pacing.use,
		join->scan->ps.ps_ProjInfo,
		.waiting_memory = AllocSetContextCreate(CurrentMemoryContext, "gpugist waiting rows",
												ALLOCSET_DEFAULT_SIZES),
		.waiting = pairingheap_allocate(waiting_compare, NULL),
	};
	if (order != NULL && order->op->recheck)
	{
		cursor->rechecks = true;
		cursor->exact = distances_make(join);
		cursor->projection = join->expressions->projection;
	}
	return cursor;
}

/*
 * Each further search starts again at the root.  In a search for any matches that soon costs more
 * than PostgreSQL's scan, which just goes on; and among sets it does so at once.
 */
static inline uint32
most_kept(const RankedCursor *cursor)
{
	if (cursor->pipeline->spec->order != NULL || batching_mode != MODE_AUTO)
		return MOST_KEPT;
	return cursor->pipeline->depth_first->reads_every_leaf ? 0 : MOST_KEPT_UNORDERED;
}

/* Takes the distance bound of a search, and chooses the source to follow it. */
static void
bound_set(RankedCursor *cursor, double bound)
{
	cursor->bound = bound;
	if (!isinf(bound))
		cursor->source =
			cursor->keep < most_kept(cursor) && bound < FLT_MAX ? NEXT_DFS : NEXT_INDEX;
	else if (cursor->pipeline->tree->has_special_keys)
	{
		cursor->source = NEXT_INDEX;
		cursor->bound = FLT_MAX;
	}
	else
		cursor->source = NEXT_NOTHING;
}

/* Matches lie in the order in which probes were searched, and their rows in that of the heap. */
static void
matches_prefetch(const RankedCursor *cursor, uint32 probe)
{
	const MatchSink *sink = cursor->sink;
	MatchRange far, near;

	if (probe + 2 * PREFETCH_PROBES >= cursor->request->probes.count)
		return;
	far = sink->ranges[probe + 2 * PREFETCH_PROBES];
	near = sink->ranges[probe + PREFETCH_PROBES];
	for (uint32 i = far.next; i < far.end && i < far.next + PREFETCH_MATCHES; i += 2)
	{
		PREFETCH(&sink->matches[i + 1]);
		PREFETCH(&sink->distances[i]);
	}
	if (far.next < far.end)
		PREFETCH(&sink->matches[far.next]);
	for (uint32 i = near.next; i < near.end && i < near.next + PREFETCH_MATCHES; i++)
	{
		PREFETCH(sink->matches[i].row);
		PREFETCH((const char *) sink->matches[i].row + PG_CACHE_LINE_SIZE / 2 - 1);
	}
}

void
ranked_cursor_open(RankedCursor *cursor, uint32 probe)
{
	const MatchSink *sink = cursor->sink;

	Assert(cursor->request->query.keep > 0 && probe < cursor->request->probes.count);
	if (!pairingheap_is_empty(cursor->waiting))
	{
		pairingheap_reset(cursor->waiting);
		MemoryContextReset(cursor->waiting_memory);
	}
	matches_prefetch(cursor, probe);
	cursor->probe = probe;
	cursor->exact.outer =
		cursor->batch->bounds != NULL ? &cursor->batch->gauge_operands[probe] : NULL;
	cursor->keep = cursor->request->query.keep;
	cursor->matches = sink->matches;
	cursor->distances = sink->distances;
	cursor->first = cursor->next = sink->ranges[probe].next;
	cursor->end = sink->ranges[probe].end;
	cursor->seen_count = 0;
	bound_set(cursor, cursor->request->probes.bounds[probe]);
	cursor->use->opened++;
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
row_seen(const RankedCursor *cursor, BlockNumber block, OffsetNumber offset)
{
	uint64 number = row_number(block, offset);

	return bsearch(&number, cursor->seen, cursor->seen_count, sizeof(uint64), number_compare);
}

/* Adds the present candidates to those seen, and makes way for the next source's. */
static void
candidates_remember(RankedCursor *cursor)
{
	if (cursor->seen == NULL)
	{
		cursor->seen = palloc(MOST_SEEN * sizeof(uint64));
		cursor->further_matches = palloc(MOST_KEPT * sizeof(Match));
		cursor->further_distances = palloc(MOST_KEPT * sizeof(double));
	}
	for (uint32 i = cursor->first; i < cursor->end; i++)
		cursor->seen[cursor->seen_count++] =
			row_number(cursor->matches[i].block, cursor->matches[i].offset);
	Assert(cursor->seen_count <= MOST_SEEN);
	qsort(cursor->seen, cursor->seen_count, sizeof(uint64), number_compare);
	cursor->matches = cursor->further_matches;
	cursor->first = cursor->next = cursor->end = 0;
}

/* Searches for the probe alone, on the CPU.  Returns false if that fails, or declines the probe. */
static bool
further_search(RankedCursor *cursor, HitBatch *hits, float *bound)
{
	Pipeline *pipeline = cursor->pipeline;
	uint8 kind = PROBE_BATCHED;
	uint32 id = 0;
	SearchRequest request = {probe_batch_part(&cursor->request->probes, cursor->probe, 1),
							 cursor->request->query,
							 &id,
							 1,
							 MOST_KEPT,
							 .routing = ROUTE_CPU};
	volatile SearchStatus status;

	/* The sub-batch's own results must stay, as the scan may be run again for the same row. */
	request.probes.kinds = &kind;
	request.probes.bounds = bound;
	request.query.keep = cursor->keep;
	if (cursor->further == NULL)
		cursor->further =
			search_create(pipeline->tree, &pipeline->maker, &pipeline->dispatcher,
						  &(SearchOptions){pipeline->index, MOST_KEPT, .has_distances = true});
	PG_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(cursor->further));
	search_start(cursor->further, &request);
	status = search_next(cursor->further, hits);
	PG_END_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(cursor->further));
	return status == SEARCH_HITS && kind == PROBE_BATCHED;
}

/* Takes the new candidates of a wider search. */
static void
further_candidates_take(RankedCursor *cursor)
{
	HitBatch hits;
	float bound;

	cursor->keep = Min(Max(cursor->keep * WIDENING, FEWEST_KEPT_FURTHER), MOST_KEPT);
	cursor->source = NEXT_INDEX;
	if (!further_search(cursor, &hits, &bound))
		return;
	for (uint32 i = hits.first; i < hits.end; i++)
	{
		const GgHit *hit = &hits.hits[i];

		if (row_seen(cursor, hit->block, hit->offset) != NULL)
			continue;
		cursor->further_distances[cursor->end] = hits.distances[i];
		cursor->further_matches[cursor->end++] =
			(Match){NULL, hit->block, hit->offset, hit->entry & HIT_RECHECK};
	}
	cursor->distances = cursor->further_distances;
	bound_set(cursor, bound);
}

/*
 * PostgreSQL's scan need not give the exact distances that the waiting rows have.  Then its order
 * is the only one, so those rows must come from it again.
 */
static void
waiting_forget(RankedCursor *cursor)
{
	while (!pairingheap_is_empty(cursor->waiting))
	{
		const Match *match = &((Waiting *) pairingheap_remove_first(cursor->waiting))->match;
		uint64 *seen = row_seen(cursor, match->block, match->offset);

		memmove(seen, seen + 1, (cursor->seen + --cursor->seen_count - seen) * sizeof(uint64));
	}
	MemoryContextReset(cursor->waiting_memory);
}

static void
index_scan_start(RankedCursor *cursor)
{
	Pipeline *pipeline = cursor->pipeline;
	const Clauses *clauses = &pipeline->maker.clauses;
	int count = clauses->condition_count, orders = clauses->order != NULL;
	int all = count + pipeline->spec->not_null;
	ScanKey keys = palloc((count + 1) * sizeof(ScanKeyData));

	if (cursor->scan == NULL)
		cursor->scan = index_beginscan(pipeline->scan->ss_currentRelation, pipeline->index,
									   pipeline->scan->ps.state->es_snapshot,
									   INDEX_SCAN_INSTRUMENT all, orders);
	probe_bind(&pipeline->maker, &cursor->request->probes.outer, cursor->probe);
	memcpy(keys, clauses->keys, count * sizeof(ScanKeyData));
	ScanKeyEntryInitialize(&keys[count], SK_ISNULL | SK_SEARCHNOTNULL, 1, InvalidStrategy,
						   InvalidOid, InvalidOid, InvalidOid, 0);
	index_rescan(cursor->scan, keys, all, &clauses->keys[count], orders);
	pfree(keys);
	if (!cursor->rechecks)
		waiting_forget(cursor);
	cursor->distances = &cursor->scan_distance;
	cursor->source = IN_INDEX;
	counters_add_stock_probes(pipeline->counts, STOCK_RESUMED, 1);
	cursor->use->outrun++;
}

/* Makes the scan's next entry the one candidate, unless it was seen. */
static void
index_scan_step(RankedCursor *cursor)
{
	IndexScanDesc scan = cursor->scan;
	ItemPointer tid = index_getnext_tid(scan, ForwardScanDirection);
	Match *match = cursor->further_matches;

	cursor->next = cursor->end = 0;
	if (tid == NULL)
	{
		cursor->source = NEXT_NOTHING;
		cursor->bound = INFINITY;
		return;
	}
	cursor->scan_distance = !cursor->rechecks ? 0
							: scan->xs_orderbynulls[0]
								? INFINITY
								: distance_value(&cursor->exact, scan->xs_orderbyvals[0]);
	cursor->bound = cursor->scan_distance;
	*match = (Match){NULL, ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid),
					 scan->xs_recheck ? HIT_RECHECK : 0};
	cursor->end = row_seen(cursor, match->block, match->offset) == NULL;
}

static pg_noinline void
candidates_refill(RankedCursor *cursor)
{
	if (cursor->source == IN_INDEX)
	{
		index_scan_step(cursor);
		return;
	}
	if (cursor->matches == cursor->sink->matches)
	{
		cursor->use->resumed++;
		cursor->pipeline->counts->of[COUNT_RESUMED]++;
		pipeline_prime(cursor->pipeline, cursor->batch, cursor->probe, cursor->tuple->context);
	}
	candidates_remember(cursor);
	(cursor->source == NEXT_DFS ? further_candidates_take : index_scan_start)(cursor);
}

/* No row still to come is nearer than this. */
static inline double
frontier(const RankedCursor *cursor)
{
	return cursor->next < cursor->end ? Min(cursor->distances[cursor->next], cursor->bound)
									  : cursor->bound;
}

static inline Waiting *
nearest_waiting(const RankedCursor *cursor)
{
	return (Waiting *) cursor->waiting->ph_root;
}

/* Is no other row nearer?  If one may be, this row is made to wait. */
static inline bool
is_due_or_waits(RankedCursor *cursor, const Waiting *row)
{
	if (row->distance <= frontier(cursor) &&
		(nearest_waiting(cursor) == NULL || row->distance <= nearest_waiting(cursor)->distance))
		return true;
	pairingheap_add(
		cursor->waiting,
		memcpy(MemoryContextAlloc(cursor->waiting_memory, sizeof(Waiting)), row, sizeof(Waiting)));
	return false;
}

/* Makes a row the scan tuple, unless it proves invisible or fails its recheck. */
static inline bool
row_take(RankedCursor *cursor, Waiting *row)
{
	uint16 flags = row->match.flags;

	row->match.flags &= ~HIT_RECHECK;
	return scan_tuple_load(cursor->tuple, &row->match) &&
		   scan_tuple_passes_recheck(cursor->tuple, flags);
}

/* Finds the scan tuple's exact distance, and returns whether it is the next row. */
static inline bool
row_settle(RankedCursor *cursor, Waiting *row)
{
	bool null = false;

	row->match.flags &= ~MATCH_BOUNDED;
	if (cursor->rechecks)
		TIMED(cursor->tuple->clock, TIME_EXACT,
			  row->distance = distances_exact(&cursor->exact, row->bounds, &null));
	if (null)
	{
		row->distance = INFINITY;
		row->match.flags |= MATCH_NO_DISTANCE;
	}
	/*
	 * Nearer rows may then have been passed over.  PostgreSQL's bounds are no lower than ours,
	 * so its scan fails here too.
	 */
	if (row->distance < row->least)
		elog(ERROR, "index returned tuples in wrong order");
	return is_due_or_waits(cursor, row);
}

/* Lets a candidate wait by the gauge's bounds, unless it may be the next row. */
static bool
bounded_take(RankedCursor *cursor, Waiting *row, uint32 place)
{
	bool unmeasured;

	row->bounds =
		cursor->matches == cursor->sink->matches ? cursor->batch->bounds[place] : UNMEASURED;
	unmeasured = row->bounds.least < 0;
	if (unmeasured && !row_take(cursor, row))
		return false;
	if (unmeasured)
		row->bounds = distances_bound(&cursor->exact);
	row->distance = Max(row->distance, row->bounds.least);
	row->match.flags |= MATCH_BOUNDED;
	return is_due_or_waits(cursor, row) && (unmeasured || row_take(cursor, row));
}

/* Takes the next candidate.  Returns true if its row is now the scan tuple, and is the next one. */
static bool
candidate_take(RankedCursor *cursor, Waiting *row)
{
	uint32 place = cursor->next++;

	row->match = cursor->matches[place];
	row->distance = cursor->distances[place];
	/* PostgreSQL's own bounds are sometimes too high by a rounding, which harms nothing. */
	row->least = row->distance * (cursor->source == IN_INDEX ? BOUND_ROUNDING : 1);
	row->bounds = UNBOUNDED;
	cursor->use->taken++;
	return !(row->match.flags & MATCH_HIDDEN) &&
		   (cursor->exact.outer != NULL ? bounded_take(cursor, row, place)
										: row_take(cursor, row)) &&
		   row_settle(cursor, row);
}

static bool
waiting_take(RankedCursor *cursor, Waiting *row)
{
	Waiting *nearest = (Waiting *) pairingheap_remove_first(cursor->waiting);

	*row = *nearest;
	pfree(nearest);
	return row_take(cursor, row) &&
		   (!(row->match.flags & MATCH_BOUNDED) || row_settle(cursor, row));
}

TupleTableSlot *
ranked_cursor_next(RankedCursor *cursor)
{
	for (;;)
	{
		Waiting row;
		bool due = false;

		CHECK_FOR_INTERRUPTS();
		if (nearest_waiting(cursor) != NULL &&
			!(nearest_waiting(cursor)->distance > frontier(cursor)))
			due = waiting_take(cursor, &row);
		else if (cursor->next < cursor->end)
			due = candidate_take(cursor, &row);
		else if (cursor->source == NEXT_NOTHING)
			return slot_empty(cursor->tuple->slot);
		else
			TIMED(cursor->tuple->clock, TIME_TRAVERSAL, candidates_refill(cursor));
		if (!due || !scan_tuple_passes_filter(cursor->tuple, row.match.flags))
			continue;
		if (cursor->rechecks)
			distances_project(&cursor->exact, row.distance, row.match.flags & MATCH_NO_DISTANCE);
		return cursor->projection != NULL ? ExecProject(cursor->projection) : cursor->tuple->slot;
	}
}

void
ranked_cursor_end(RankedCursor *cursor)
{
	if (cursor->scan != NULL)
		index_endscan(cursor->scan);
}
