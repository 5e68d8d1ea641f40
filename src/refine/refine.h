/*
 * A scan's exact test, where the kernels can make it: that of one condition of its filter, or of a
 * built-in operator.  Where the keys stand for points it is made during the search; otherwise, and
 * for what the keys left open, on the rows.  What is still open then is left to the function.
 */
#ifndef GG_EXECUTOR_EXACT_H
#define GG_EXECUTOR_EXACT_H

#include "executor/replay.h"
#include "refine/prepared.h"

/* What a probe gives the test. */
typedef struct Operand
{
	union
	{
		struct
		{
			double x, y;
		};
		const GgEdgeIndex *edges;
	};
	double distance; /* a circle's radius; or NO_DISTANCE */
	int32 srid;
	ValueKind kind;
} Operand;

/* A point and a figure, and the hit that they belong to. */
typedef struct Pending
{
	const Row *row;
	double x, y;
	uint32 hit;
	GgVerdict verdict;
} Pending;

struct Exact
{
	const ExactFunction *function;
	int inner;      /* which argument the scan gives */
	int column;     /* its place in a Row; NO_COLUMN if the test is the index's own */
	int32 key_srid; /* or NOT_ON_KEYS */
	ExprState *outer, *distance;

	FigureUser outer_edge_indexes, inner_edge_indexes;
	Operand *operand_space, *operands;
	uint64 rows_seen, points_seen;

	/* The pairs that wait to be tested together. */
	Search *search;
	SearchSpec spec;
	CostClient client;
	ScanCounters counts;
	Pending *pending;
	GgRegion *pairs;
	uint32 *ids;
	uint32 count, room;
};

#define NO_COLUMN (-1)

/* Gives the node its test, if the plan has one that still holds.  Call after clauses_prepare(). */
extern void exact_prepare(Replay *node);

/* For the row that is bound. */
extern bool exact_operand_is_large(Replay *node);

/* Before some probes are made; and for each, with its row bound. */
extern void exact_begin(Replay *node);
extern void exact_probe_make(Replay *node, uint32 probe);

/* Has the bound row's figure room beside those of the probes before it?  The first always has. */
extern bool exact_make_room(Replay *node, bool first);

/* A visible row's side of the test.  A polygon has no figure yet. */
extern void exact_row_read(Replay *node, const Row *row, Operand *inner);
extern void exact_row_edge_index(Replay *node, const Row *row, Operand *inner);

/* Gives the verdict on a hit; or returns false, having put the pair with those that wait. */
extern bool exact_judge(Replay *node, uint32 hit, const Row *row, const Operand *inner,
						GgVerdict *verdict);

static inline bool
exact_is_full(const Exact *exact)
{
	return exact->count == exact->room;
}

/* Gives all that wait their verdicts.  The caller takes them, and sets their count to 0. */
extern void exact_judge_pending(Replay *node);

#endif
