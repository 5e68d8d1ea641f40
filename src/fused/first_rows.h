/* What a join learns from the first row of each side, before it reads either. */
#ifndef GG_FIRST_ROWS_H
#define GG_FIRST_ROWS_H

#include "fused/side.h"

/*
 * A nested loop runs neither its inner side nor its conditions until it has an outer row, and this
 * sees to the same.  Returns false if the join has no result, because a side that it needs is
 * empty.
 */
extern bool sides_may_join(Side *sides, uint32 outer_side);

/* Returns the key of a side's first row, which lasts until the side is read. */
extern NullableDatum side_first_key(Side *side);

/* Corrects the planner's guess at whether a child's rows have points. */
extern void probe_side_sample(Side *probe, const Condition *condition);

#endif
