/*
 * The batched join of a feed's rows with one GiST index.  It decides whether rows are searched for,
 * and cuts them into sub-batches for its pipeline.  It lasts as long as its plan node's state.
 */
#ifndef GG_JOIN_H
#define GG_JOIN_H

#include "executor/pacing.h"
#include "executor/scan_tuple.h"
#include "executor/stock.h"

#define NO_BATCH PG_UINT64_MAX

typedef struct BatchJoin
{
	const JoinSpec *spec;
	ScanState *scan;
	ScanCounters counts;
	ScanTuple tuple;
	StockScan stock;
	StockReason refusal; /* why the last row that went to the stock scan did */
	Pacing pacing;
	uint64 repeats_asked; /* the PROBE_REPEAT rows that the Memoize above had forgotten */

	/* These are made when they are first needed. */
	List *inputs; /* of a tentative scan */
	JoinExpressions *expressions;
	Relation index;
	Pipeline *pipeline;
	bool unsearchable;

	/* The sub-batch that was searched last, and the number of its outer batch or NO_BATCH. */
	uint64 batch;
	SubBatch sub_batch;
	Scratch ids;
} BatchJoin;

/* Sets it up for a plan node whose state has its slots.  `stock` is the scan that it replaces. */
extern void join_init(BatchJoin *join, ScanState *scan, PlanState *stock);
extern void join_end(BatchJoin *join);

/* Notes why the current row is for the stock scan, and returns false. */
static inline bool
join_refuse(BatchJoin *join, StockReason reason)
{
	join->refusal = reason;
	return false;
}

/* Does a probe of this kind go to the stock scan?  If so, it notes why. */
static inline bool
join_refuses_probe(BatchJoin *join, ProbeKind kind)
{
	if (kind != PROBE_STOCK && kind != PROBE_TOO_MANY && kind != PROBE_REPEAT)
		return false;
	join->refusal = kind == PROBE_STOCK    ? STOCK_VALUE
					: kind == PROBE_REPEAT ? STOCK_REPEAT
										   : STOCK_MEMORY;
	return true;
}

/* Will the scan be run for every row of the feed that the query gets to? */
static inline bool
join_is_certain(const BatchJoin *join, const Feed *feed)
{
	return feed->certain && join->spec->certain;
}

/* Is the feed's current row in the sub-batch that was searched last? */
static inline bool
join_has_current_row(const BatchJoin *join, const OuterBuffer *buffer)
{
	return join->batch == buffer->batch &&
		   buffer->next - 1 - join->sub_batch.first_row < join->sub_batch.request.probes.count;
}

/* Does a tentative scan leave the feed's batch, or with NULL its lone probe, unweighed? */
extern bool join_is_presumed_light(BatchJoin *join, const Feed *feed);

/*
 * Searches a sub-batch that starts at the feed's current row, into the sink, if the laws allow it
 * and it pays.  Otherwise it returns false, and the row is for the stock scan.  Either way it
 * leaves the parameters bound to that row.
 */
extern bool join_search(BatchJoin *join, const Feed *feed, Sink *sink);

/*
 * Searches for the first or the next piece of the matches of the feed's current row, which is
 * PROBE_PIECES and so is a sub-batch by itself.  Returns whether more may come.
 */
extern bool join_search_piece(BatchJoin *join, const Feed *feed, Sink *sink, bool first);

/* Forgets what was found for the outer batch, and leaves the rest of that to the stock scan. */
extern void join_give_up_batch(BatchJoin *join, OuterBuffer *buffer, StockReason reason);

#endif
