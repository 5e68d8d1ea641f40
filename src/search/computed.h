/*
 * Computed values: the parts of a scan's probes that call a function such as ST_Transform.
 *
 * Each is computed once for an outer row, and kept beside that row's own parameters.  All later
 * stages, and the filter, read it from a parameter too.  So only this stage can fail, and where a
 * row may never be reached it runs as an attempt (common/attempt.h).
 */
#ifndef GG_COMPUTED_H
#define GG_COMPUTED_H

#include "nodes/execnodes.h"

#include "common/memory.h"
#include "table/outer_rows.h"

/* To waste this much computing on each probe would show beside the stock scan's time. */
#define DEAR_SECONDS 2e-6

typedef struct Computations
{
	List
		*values; /* ExprStates; the stock scan has others, so a failure spoils none of its caches */
	List *params; /* the Param for each */
	List *reads;  /* the numbers of the PARAM_EXECs that they read */
	bool may_try; /* any InitPlan among those runs for every row */
} Computations;

typedef struct Computer
{
	Computations what;
	EState *estate;
	ExprContext *context;
	MemoryContext memory;

	double seconds_each; /* for the last rows; 0 before the first */
	uint64 rows_tried, rows_noisy;
	bool has_stopped; /* an attempt has failed, or too many rows raise notices; it must not run
						 again */

	/* These are made with the first rows. */
	RowStore store;
	TupleTableSlot *slot;
	OuterParam *bindings;
	Scratch rows;
} Computer;

typedef struct ComputeOptions
{
	Size bytes; /* the budget for the values */
	bool tries; /* only the first row is sure to be reached */
} ComputeOptions;

/* Returns a computer in the current memory context. */
extern Computer *computer_create(Computations what, EState *estate);

/*
 * Computes the values of the first `count` rows, and makes *outer rows that bind them too, until
 * the next call.  Returns how many it has, at least 1: it stops at its budget, or before a row that
 * fails.  It passes over the rows whose mark is not 0, and gives `refused` to a row that it tried
 * and that raised a notice, or that failed and is the first.
 */
extern uint32 computer_run(Computer *computer, OuterRows *outer, uint32 count, uint8 *marks,
						   uint8 refused, ComputeOptions options);

/* Binds the values of the row that is bound, until the next call.  It sends no notice if `may_try`.
 */
extern void computer_bind(Computer *computer);

#endif
