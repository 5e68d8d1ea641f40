/* The folds of kernels/join.h on the host, where they go a column of a batch at a time. */
#ifndef GG_FOLDS_H
#define GG_FOLDS_H

#include "engine/join_search.h"
#include "fused/aggregates.h"

/* Finds the slots of 1 to JOIN_BATCH pairs.  A side is missing in all of them, or in none. */
extern void pairs_slots(const GgJoin *join, const GgJoinPair *pairs, uint32 count, uint64 *slots);

/* The results of the formulas for a batch.  Each uses the columns after its own as its stack. */
typedef struct FormulaColumns
{
	int64 of[GG_MOST_FORMULAS + GG_FORMULA_DEPTH - 1][JOIN_BATCH];
} FormulaColumns;

/* Computes those for the pairs.  Returns false if any is odd. */
extern bool formulas_run(const GgJoin *join, const GgJoinPair *pairs, uint32 count,
						 FormulaColumns *results);

/* Folds pairs that have no odd value.  `cells` has one for each fold at each place. */
extern void pairs_fold(const GgJoin *join, const GgJoinPair *pairs, const FormulaColumns *formulas,
					   const uint64 *places, uint32 count, FoldCell *cells);

/* Adds a device's table to one that has all slots. */
extern void table_merge(const GgJoin *join, const uint32 *table, FoldCell *cells);

#endif
