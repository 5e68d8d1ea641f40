/*
 * The stock scan: PostgreSQL's own scan that a replay node replaced, and keeps for the probes that
 * it cannot or should not search for.  It is a route too, so its time is measured and learned.
 */
#ifndef GG_STOCK_H
#define GG_STOCK_H

#include "executor/pipeline.h"

typedef struct StockScan
{
	PlanState *plan;

	/* Its slice: the rows of this outer batch, up to `end`, are all its own. */
	uint64 batch;
	uint32 end;
	StockReason reason;
	Event slice;
	uint32 calls;
	bool timed; /* for the current probe */

	double seconds, probes; /* of all its slices that have ended */
} StockScan;

static inline bool
stock_has_current_row(const StockScan *stock, const OuterBuffer *buffer)
{
	return stock->batch == buffer->batch && buffer->next <= stock->end;
}

/* Gives it all that is left of the outer batch. */
static inline void
stock_take_batch(StockScan *stock, const OuterBuffer *buffer, StockReason reason)
{
	stock->reason = reason;
	stock->batch = buffer->batch;
	stock->end = PG_UINT32_MAX;
}

/*
 * Decides whether the feed's current row, and some after it, go to the stock scan rather than to a
 * search with `query`, and if so makes them its slice.  It leaves the parameters bound to any row.
 */
extern bool stock_slice_begin(StockScan *stock, Pipeline *pipeline, const Feed *feed,
							  GgQuery query);

/* Tells the cost model how the last slice went.  `pipeline` is NULL if the scan has none. */
extern void stock_slice_end(StockScan *stock, Pipeline *pipeline);

/* Starts the scan for `probes` probes, which are those of its slice if `in_slice`. */
extern void stock_rescan(StockScan *stock, const Pipeline *pipeline, uint32 probes, bool in_slice);

/* Returns the scan's next row, as ExecProcNode() does. */
extern TupleTableSlot *stock_next(StockScan *stock);

#endif
