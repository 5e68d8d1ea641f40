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

#include "refine/geodetic.h"
#include "refine/sides.h"

typedef struct Refiner Refiner;

typedef struct RefinerOptions
{
	Predicate predicate;     /* that of the first condition, as seen from the inner argument */
	int required, forbidden; /* see RefineSpec */
	bool packs;              /* it may test any two shapes, and not only points */
	Spheroids *spheroids;    /* NULL in the plane */
	SidesOptions sides;
} RefinerOptions;

/* Allocates in the current memory context. */
extern Refiner *refiner_create(const RefinerOptions *options);

/* Returns the flags that the search's GgQuery needs.  Reading more operands may add to them. */
extern uint32 refiner_query_flags(const Refiner *refiner);

/* Returns how many pairs refine_pairs() may be given; or 0 if the operands need no job. */
extern uint32 refiner_job_room(const Refiner *refiner);

/* Are its pairs likely to be of two shapes, whose test takes far longer than a comparison? */
extern bool refiner_packs_rows(const Refiner *refiner);

/* As outer_operand_bytes(). */
extern Size refiner_operand_bytes(const Refiner *refiner);

/* As outer_operands_read().  `batch` is the number of the outer batch that the probes are from. */
extern Operand *refiner_read_outer(Refiner *refiner, ProbeBatch *probes, uint64 batch,
								   uint64 stamp);

/* Lets go of those operands' polygons, so that other partitions can have their memory. */
extern void refiner_release_outer(Refiner *refiner);

/*
 * Sets the verdicts of the pairs that have rows, and are neither misses nor GG_HIT_DECIDED. `outer`
 * has each probe's operand.  `all_wanted` says that the filter would have run for every pair.  It
 * is quickest if the pairs with one row come together.
 */
extern void refine_pairs(Refiner *refiner, Operand *outer, const PairBatch *batch, bool all_wanted);

#endif
