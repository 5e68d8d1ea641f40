/*
 * The aggregates that a join can fuse.  It returns their *partial* states, as a parallel worker's
 * aggregate would, and PostgreSQL's own node combines and finishes them.  So a group may be
 * returned in several rows, and HAVING, overflow and spilling to disk need no code of ours.
 */
#ifndef GG_AGGREGATES_H
#define GG_AGGREGATES_H

#include "fused/program.h"

/* One fold of one group, on the host.  It starts as zeroes. */
typedef union FoldCell
{
	int64 count;
	int128 sum;
	double float_sum;
	uint32 scales;
	struct
	{
		int64 value;
		bool is_set;
	} extreme;
} FoldCell;

typedef struct Aggregate Aggregate;

/*
 * Adds the folds of a partial aggregate, given its argument and its FILTER on the scan tuple.  The
 * program's first fold counts each group's pairs.  Returns NULL if it cannot be fused.
 */
extern Aggregate *aggregate_compile(Program *program, const Aggref *call, Expr *argument,
									Expr *filter);
extern void aggregates_begin(Program *program);

/* Returns the state of a group, in the current memory context. */
extern NullableDatum aggregate_of_cells(const Aggregate *aggregate, const FoldCell *cells);

/*
 * Returns the state of the one row in the context's scan tuple, in its memory for that tuple.  It
 * runs PostgreSQL's own functions, and so takes odd values.
 */
extern NullableDatum aggregate_of_row(Aggregate *aggregate, PlanState *parent,
									  ExprContext *context);

#endif
