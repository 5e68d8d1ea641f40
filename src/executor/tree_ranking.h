/*
 * Finds a tree scan's nearest rows for one probe, with all that tie with the last.  Candidates are
 * filtered and measured by the query's own expressions, until the rest are certainly farther.
 */
#ifndef GG_TREE_RANKING_H
#define GG_TREE_RANKING_H

#include "executor/tree_pass.h"

typedef struct RankedRow
{
	const Row *row;
	double rank; /* which orders as the distance does, but may be the same for two near ones */
	NullableDatum distance;
	uint32 number;
} RankedRow;

typedef struct Ranking
{
	ScanState *node;
	ExprState *distance;
	Oid type;
	ProjectionInfo *projection; /* which leaves the distance out, for these columns to get it */
	List *distance_columns;

	/* What the next pass should keep, which grows while many probes need more. */
	uint32 keep;
	uint32 opened, resumed;
	double further_seconds; /* spent beyond the passes' own candidates; the caller resets it */

	uint32 *stamps; /* for each row of a whole part, the last probe that measured it */
	uint32 stamp;

	/* The present probe. */
	TreePass *pass;
	uint32 wanted;
	double *least; /* the ranks of the nearest `wanted` so far, rising */
	uint32 least_count;
	RankedRow *rows;
	uint32 count, room, next;
} Ranking;

/* Allocates in the current memory context. */
extern void ranking_init(Ranking *ranking, const TreeScanSpec *spec, ScanState *node);

/* Returns the GgQuery.keep of the next pass, for probes that want so many rows. */
extern uint32 ranking_choose_keep(Ranking *ranking, const TreePass *pass, uint32 wanted);

/* Have so many probes gone to the stock scan that another pass, which keeps more, is due? */
extern bool ranking_wants_more(const Ranking *ranking, const TreePass *pass);

/* Ranks the rows of the probe that is bound.  Returns false if it must go to the stock scan. */
extern bool ranking_open(Ranking *ranking, TreePass *pass, uint32 probe, uint32 wanted);

/* Returns the node's next row, or NULL. */
extern TupleTableSlot *ranking_next(Ranking *ranking);

#endif
