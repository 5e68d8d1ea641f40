/* The look-ahead node, as replay nodes see it. */
#ifndef GG_LOOKAHEAD_H
#define GG_LOOKAHEAD_H

#include "executor/nodes.h"
#include "table/rows.h"

typedef struct LookAhead
{
	CustomScanState css;
	Demand demand;
	int flags;
	int replay_count;
	int index_pages;
	List *feeds;
	struct FigureCache
		*edge_indexes[2]; /* of outer and of inner polygons, for all its replay nodes */

	ExprState *limit_count, *limit_offset; /* see LOOKAHEAD_LIMIT */
	bool bound_known;
	uint64 bound;            /* the most rows that may be read from its child */
	ScanState *pointed_scan; /* see LOOKAHEAD_POINTED */

	/* Set by a replay node with REPLAY_SKIPS: the first row from `from` on that may have a match.
	 */
	uint32 (*skip)(void *replay, uint32 from);
	void *replay;
	bool asked; /* set by a replay node that would have an idle one read ahead */

	RowStore store;
	Row **rows;
	uint32 row_room;
	uint32 next_size; /* of a batch that may not be wanted whole */
	double rows_expected;
	uint64 rows_read;     /* since the last rescan */
	uint64 rows_returned; /* ever */
	bool exhausted;

	uint64 batch; /* no other has this number */
	bool batched; /* else it holds no rows, and passes each on for the stock scan */
	bool eager;   /* every row will be wanted */
	uint32 count;
	uint32 next; /* after the row that it returned last */
} LookAhead;

typedef struct OuterParam
{
	ParamExecData *param;
	int column; /* in a Row */
} OuterParam;

typedef struct Feed
{
	LookAhead *from;
	ParamExecData *link;
	bool certain, of_join;
	int param_count;
	OuterParam params[FLEXIBLE_ARRAY_MEMBER];
} Feed;

/* Sets the feed's parameters to a row's. */
static inline void
feed_bind(const Feed *feed, uint32 place)
{
	const Row *row = feed->from->rows[place];

	for (int i = 0; i < feed->param_count; i++)
	{
		feed->params[i].param->value = row->values[feed->params[i].column];
		feed->params[i].param->isnull = row_nulls(&feed->from->store, row)[feed->params[i].column];
	}
}

/* Are they those of the row that was returned last? */
extern bool feed_is_current(const Feed *feed);

/* Sets marks[row] to `mark` for each of these rows that has the parameters of an earlier one. */
extern void feed_mark_repeats(const Feed *feed, uint32 first, uint32 end, uint8 *marks, uint8 mark);

/*
 * A feed with no plan behind it, for a replay node to fill with rows of its own.  They have one
 * column, which goes to `element`; or none if that is NULL.
 */
extern Feed *feed_create_private(EState *estate, Demand demand, const Param *element);

/* Empties the batch, and returns how many rows the next may have; 0 if none may be batched. */
extern uint32 batch_begin(LookAhead *node);

/* False once the batch has had its share of memory. */
extern bool batch_add(LookAhead *node, TupleTableSlot *slot);

#endif
