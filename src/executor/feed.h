/*
 * The buffer of outer rows, and the feeds through which replay nodes see it.
 *
 * A look-ahead node fills a buffer.  A replay node with no feed in its plan fills one of its own.
 * Everything else writes to a buffer only through the functions here.
 */
#ifndef GG_FEED_H
#define GG_FEED_H

#include "executor/spec.h"
#include "refine/prepared.h"
#include "table/outer_rows.h"

/* Rows that a replay node knows to have no match, so that an inner join need not see them. */
typedef struct EmptyRows
{
	const bool *empty; /* for each row from `first` to `end` */
	uint32 first, end;
	uint64 *skipped; /* counts those that are passed over */
} EmptyRows;

typedef struct OuterBuffer
{
	const LookAheadSpec *spec;
	EState *estate;
	List *feeds;
	List *hash_joins;           /* the states of those of its spec, once they are found */
	PreparedCache *prepared[2]; /* of outer and of inner polygons, for all its replay nodes */

	/* How far the outer side has got. */
	double rows_expected;
	uint64 rows_read;     /* since the last rescan */
	uint64 rows_returned; /* ever */
	bool exhausted;
	bool asked; /* by a replay node, to stop idling */

	/* The batch. */
	uint64 batch; /* a number that no other has; 0 before the first */
	bool batched; /* else it holds no rows, and each goes straight on, for the stock scan */
	bool eager;   /* every row will be wanted */
	bool hopeful; /* they will, or most likely will */
	RowStore store;
	Row **rows;
	uint32 count, room;
	uint32 next; /* the place after the row that was returned last */
	EmptyRows empty_rows;
} OuterBuffer;

typedef struct Feed
{
	OuterBuffer *buffer;
	ParamExecData *link;   /* NULL for a private feed */
	bool certain, of_join; /* see FeedSpec */
	int param_count;
	OuterParam params[FLEXIBLE_ARRAY_MEMBER];
} Feed;

/* In auto mode, a scan that may seldom run is batched while it runs for one row in this many. */
#define SELDOM 8

static inline bool
feed_is_used_often(const Feed *feed, uint64 runs)
{
	return runs * SELDOM >= feed->buffer->rows_returned;
}

/* Sets up a buffer, and the feeds of its spec, for rows of this type. */
extern void buffer_init(OuterBuffer *buffer, const LookAheadSpec *spec, EState *estate,
						TupleDesc descriptor);

/* Empties the buffer for a new batch.  Returns the most rows that it may have; 0 if none. */
extern uint32 buffer_begin_batch(OuterBuffer *buffer);

/* Has the batch, before any row is added, pass one row on instead. */
static inline void
buffer_skip_batch(OuterBuffer *buffer)
{
	buffer->batched = false;
}

/* Copies a row into the batch.  Returns false once that has had its share of memory. */
extern bool buffer_add(OuterBuffer *buffer, TupleTableSlot *slot);

/* Forgets the batch, as the outer side starts again. */
extern void buffer_rescan(OuterBuffer *buffer);

/* Returns a guess at how many rows will follow the batch's first `end`. */
extern double buffer_rows_to_come(const OuterBuffer *buffer, uint32 end);

/* Returns the cache of the outer side's prepared geometries, or of the inner side's. */
extern PreparedCache *buffer_prepared_cache(OuterBuffer *buffer, bool inner);

/* Asks a buffer that idles to read ahead from its next row on. */
static inline void
buffer_ask(OuterBuffer *buffer)
{
	buffer->asked = true;
}

/* Says which rows of the batch may be skipped.  Zeroes take that back, as does the next batch. */
static inline void
buffer_set_empty_rows(OuterBuffer *buffer, EmptyRows rows)
{
	buffer->empty_rows = rows;
}

/* Moves `next` past the rows that may be skipped. */
static inline void
buffer_skip_empty_rows(OuterBuffer *buffer)
{
	const EmptyRows *known = &buffer->empty_rows;
	uint32 row = buffer->next;

	if (row >= known->end)
		return;
	Assert(row >= known->first);
	while (row < known->end && known->empty[row - known->first])
		row++;
	*known->skipped += row - buffer->next;
	buffer->next = row;
}

/* Steps to the batch's next row.  Where rows are skipped, the processor cannot foresee the next. */
static inline Row *
buffer_next_row(OuterBuffer *buffer)
{
	const EmptyRows *known = &buffer->empty_rows;
	uint32 row = buffer->next + 1;

	while (row < known->end && known->empty[row - known->first])
		row++;
	if (row < known->end)
		PREFETCH(buffer->rows[row]);
	return buffer->rows[buffer->next++];
}

/*
 * Makes a feed with a buffer of its own and no plan behind it.  Its rows have one column, which
 * goes to `element`; or none if that is NULL.  *slot gets a slot for them.
 */
extern Feed *feed_create_private(EState *estate, Demand demand, const Param *element,
								 TupleTableSlot **slot);

/* Returns the batch's rows from `first` on. */
static inline OuterRows
feed_rows(const Feed *feed, uint32 first)
{
	return (OuterRows){&feed->buffer->store, feed->buffer->rows + first, feed->params,
					   feed->param_count};
}

/* Sets the feed's parameters to those of the row that was returned last. */
static inline void
feed_bind_current(const Feed *feed)
{
	OuterRows rows = feed_rows(feed, 0);

	Assert(feed->buffer->next > 0);
	outer_row_bind(&rows, feed->buffer->next - 1);
}

/* Do the parameters have those values?  An aggregate may evaluate a sub-plan for an earlier row. */
extern bool feed_is_current(const Feed *feed);

#endif
