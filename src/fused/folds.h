/* The folds of kernels/join.h on the host, where they go a column of a batch at a time. */
#ifndef GG_FOLDS_H
#define GG_FOLDS_H

#include "fused/aggregates.h"

/* Finds the slots of 1 to JOIN_BATCH pairs.  A side is missing in all of them, or in none. */
extern void pairs_slots(const GgJoin *join, const GgJoinPair *pairs, uint32 count, uint64 *slots);

/* Folds those pairs, which have no odd value.  `cells` has one for each fold at each place. */
extern void pairs_fold(const GgJoin *join, const GgJoinPair *pairs, const uint64 *places,
					   uint32 count, FoldCell *cells);

/* Adds a device's table to one that has all slots. */
extern void table_merge(const GgJoin *join, const uint32 *table, FoldCell *cells);

#endif
