/*
 * Buffered rows of a join's outer side.  Expressions of the inner side read an outer row through
 * PARAM_EXEC parameters, so a stage evaluates one for any row by binding that row first.
 */
#ifndef GG_OUTER_ROWS_H
#define GG_OUTER_ROWS_H

#include "nodes/params.h"

#include "kernels/prefetch.h"
#include "table/rows.h"

typedef struct OuterParam
{
	ParamExecData *param;
	int column; /* in a Row */
} OuterParam;

/* It points into the executor's buffer, and is valid until that takes its next batch. */
typedef struct OuterRows
{
	const RowStore *store;
	Row *const *rows;
	const OuterParam *params;
	int param_count;
} OuterRows;

/* For a pass over `count` rows in their order.  The processor loses track of wide ones. */
static inline void
outer_rows_prefetch(const OuterRows *outer, uint32 place, uint32 count)
{
	const char *ahead = (const char *) outer->rows[Min(place + 16, count - 1)];

	PREFETCH(ahead);
	PREFETCH(ahead + 64);
}

/* Sets the parameters to the values of rows[place]. */
static inline void
outer_row_bind(const OuterRows *outer, uint32 place)
{
	const Row *row = outer->rows[place];
	const bool *nulls = row_nulls(outer->store, row);

	for (const OuterParam *own = outer->params; own < outer->params + outer->param_count; own++)
	{
		own->param->value = row->values[own->column];
		own->param->isnull = nulls[own->column];
	}
}

/*
 * Sets marks[i] to `mark` for each of the first `count` rows whose parameters an earlier one has.
 */
extern void outer_rows_mark_repeats(const OuterRows *outer, uint32 count, uint8 *marks, uint8 mark);

#endif
