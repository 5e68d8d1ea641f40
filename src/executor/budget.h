/* How a look-ahead node shares out work_mem.  Its replay nodes divide their shares evenly. */
#ifndef GG_BUDGET_H
#define GG_BUDGET_H

#include "miscadmin.h"

/* Percentages of it.  The first four make up 100, and the others come on top. */
#define SHARE_OUTER_ROWS 45
#define SHARE_HITS 25
#define SHARE_INNER_ROWS 20
#define SHARE_PRIVATE_IMAGES 10
#define SHARE_NODE_TABLE 50
#define SHARE_WIDE_PROBES 25
#define SHARE_PAIRS 10

/* What a replay node and its search keep for each outer row. */
#define BYTES_PER_PROBE 52

/* What a sink may keep for each hit. */
#define SINK_BYTES_PER_HIT 16

static inline Size
budget(int share, int replay_count)
{
	return (Size) work_mem * 1024 / 100 * share / replay_count;
}

/* A node table takes about so much for each page, and is not counted while it is small. */
#define BYTES_PER_PAGE 84
#define SMALL_TABLE_PAGES 16384

/* Batches make way for the table of a large index, so that memory does not grow with that. */
static inline Size
outer_rows_budget(int index_pages)
{
	Size all = budget(SHARE_OUTER_ROWS, 1);

	return all - Min((Size) Max(index_pages - SMALL_TABLE_PAGES, 0) * BYTES_PER_PAGE, all / 3);
}

#endif
