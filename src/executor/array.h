/*
 * `key op ANY (array)`: the elements are the outer rows.
 *
 * PostgreSQL's bitmap scan stays, and does all of the heap's part.  Its index scan is handed a
 * bitmap that already holds our hits, and an array of just the elements that were not searched for.
 */
#ifndef GG_ARRAY_H
#define GG_ARRAY_H

#include "executor/join.h"

typedef struct ArrayScan
{
	ExprState *value;
	Feed *feed; /* this and its slot are made with the first scan */
	TupleTableSlot *slot;
} ArrayScan;

/* Searches for the array's elements, and leaves the stock scan ready to return all the rows. */
extern void array_search(ArrayScan *scan, BatchJoin *join);

#endif
