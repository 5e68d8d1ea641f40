/*
 * The refinement stage: a scan's exact test, where the kernels can make it.  That is the conditions
 * of its filter on one pair of geometries, or the operator of its index condition.
 *
 * Where the index keys stand in for points, the test is fused into the search, and this stage makes
 * the probes into regions for that.  Otherwise, and for what the keys left open, it judges the
 * pairs by their rows.  What is still doubtful then is left to the SQL function.
 */
#ifndef GG_REFINE_H
#define GG_REFINE_H

#include "common/counters.h"
#include "refine/operands.h"
#include "table/pairs.h"

#define NO_COLUMN (-1)

typedef struct Refiner Refiner;

typedef struct RefinerOptions
{
	const ExactFunction *function; /* that of the first condition */
	int required, forbidden;       /* see RefineSpec */
	bool packs;                    /* it may test any two shapes, and not only points */
	int inner;                     /* which of its first two arguments the scan gives */
	const RowStore *inner_rows;    /* the layout of the pairs' rows */
	int column;                    /* that argument's place in them; NO_COLUMN to test keys only */
	int32 key_srid;                /* of the points that the keys stand in for; or NOT_ON_KEYS */
	ExprState *outer, *distance;   /* the other argument, and the third or NULL */
	ExprContext *context;          /* to evaluate them in; it is reset at will */
	PreparedCache *outer_cache, *inner_cache;
	Size job_bytes;    /* the budget for the pairs of one job */
	Size packed_bytes; /* and for the packed geometries of either side */
	const NameData *index;
	ScanCounters *counts;
} RefinerOptions;

/* Allocates in the current memory context. */
extern Refiner *refiner_create(const RefinerOptions *options);

/* Returns the flags that the search's GgQuery needs.  Reading more operands may add to them. */
extern uint32 refiner_query_flags(const Refiner *refiner);

/* Returns how many pairs refine_pairs() may be given if the outer operands may need jobs, and else
 * 0. */
extern uint32 refiner_job_room(const Refiner *refiner);

/* As outer_operand_is_large(). */
extern bool refiner_operand_is_large(const Refiner *refiner);

/* As outer_operands_read().  `batch` is the number of the outer batch that the probes are from. */
extern Operand *refiner_read_outer(Refiner *refiner, ProbeBatch *probes, uint64 batch,
								   uint64 stamp);

/* Lets go of those operands' polygons, so that other partitions can have their memory. */
extern void refiner_release_outer(Refiner *refiner);

/*
 * Sets the verdicts of the pairs that have rows and are not GG_HIT_DECIDED.  `outer` has each
 * probe's operand.  It is quickest if the pairs with one row come together.
 */
extern void refine_pairs(Refiner *refiner, Operand *outer, const PairBatch *batch);

#endif
