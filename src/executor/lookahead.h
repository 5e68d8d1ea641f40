/* The look-ahead node, as replay nodes see it. */
#ifndef GG_LOOKAHEAD_H
#define GG_LOOKAHEAD_H

#include "nodes/execnodes.h"

#include "executor/nodes.h"
#include "executor/rows.h"

typedef struct OuterParam
{
	ParamExecData *param;
	int column; /* in a Row */
} OuterParam;

typedef struct LookAhead
{
	CustomScanState css;
	Demand demand;
	bool quiet;
	int param_count;
	OuterParam *params;

	/* Set by the replay node of an inner join: the first row from `from` on that may have a match.
	 */
	uint32 (*skip)(void *replay, uint32 from);
	void *replay;

	RowStore store;
	Row **rows;
	uint32 row_room;
	uint32 next_size; /* of a batch that may not be wanted whole */
	uint64 rows_read; /* since the last rescan */
	bool exhausted;

	uint64 batch; /* counts up */
	bool batched; /* else its one row is for the stock scan */
	bool eager;   /* every row will be wanted */
	uint32 count;
	uint32 next; /* after the row that the join is at */
} LookAhead;

/* Sets the join's parameters to a row's. */
static inline void
lookahead_bind(LookAhead *node, uint32 place)
{
	const Row *row = node->rows[place];

	for (int i = 0; i < node->param_count; i++)
	{
		node->params[i].param->value = row->values[node->params[i].column];
		node->params[i].param->isnull = row_nulls(&node->store, row)[node->params[i].column];
	}
}

#endif
