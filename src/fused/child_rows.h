/* The rows of a side's child plan, each with the side's computed keys after its own columns. */
#ifndef GG_CHILD_ROWS_H
#define GG_CHILD_ROWS_H

#include "nodes/execnodes.h"

#include "fused/spec.h"

typedef struct ChildRows ChildRows;

/* Allocates in the current memory context.  `keys` is the node's FUSED_KEYS. */
extern ChildRows *child_rows_open(PlanState *child, const FusedSpec *spec, uint32 side, List *keys);

extern TupleDesc child_rows_descriptor(const ChildRows *rows);

extern bool child_rows_have_keys(const ChildRows *rows);

/* Is there a next row?  This computes no key. */
extern bool child_rows_remain(ChildRows *rows);

/*
 * With `skips`, the keys are NULL.  Where the other side has no row, PostgreSQL would not compute
 * them, and so not meet their errors.
 */
extern void child_rows_skip_keys(ChildRows *rows, bool skips);

/* These return the next row, or NULL; the first leaves it to be returned again. */
extern TupleTableSlot *child_rows_peek(ChildRows *rows);
extern TupleTableSlot *child_rows_next(ChildRows *rows);

/* Goes back to the first row, and rescans the child when that is asked for. */
extern void child_rows_rewind(ChildRows *rows);

#endif
