/* The fetch stage: reads the heap rows of many hits, a page at a time. */
#ifndef GG_FETCH_H
#define GG_FETCH_H

#include "access/tableam.h"

#include "kernels/tree.h"
#include "table/pairs.h"

typedef struct HeapReader HeapReader;

/* Which of a page's pairs are sorted so that those with one inner row come together. */
typedef enum RowGrouping
{
	GROUP_NO_ROWS,
	GROUP_LARGE_ROWS,
	GROUP_ALL_ROWS
} RowGrouping;

typedef struct FetchRequest
{
	const GgHit *hits;
	const uint64 *items; /* keyed_item(block, place in `hits`), grouped by block */
	uint32 count;
	RowStore *store;   /* that the rows are copied into */
	Size store_limit;  /* at so many bytes a batch ends; unless it is emptied, no more are read */
	uint32 batch_size; /* the most pairs to return at once */
	RowGrouping grouping;
} FetchRequest;

/* Allocates in the current memory context.  It reads with the query's snapshot. */
extern HeapReader *heap_reader_create(Relation heap, EState *estate);
extern void heap_reader_end(HeapReader *reader);

/* Begins a fetch.  The arrays must last until heap_fetch_next() has returned false. */
extern void heap_fetch_start(HeapReader *reader, const FetchRequest *request);

/*
 * Returns the next pairs, which last until the next call, or false at the end.  Hits whose rows are
 * not visible give none.  The rows of a batch are either all read or all unread.  No row is read
 * from a table of another access method.  A few pages stay pinned between calls, but none stays
 * locked.
 */
extern bool heap_fetch_next(HeapReader *reader, PairBatch *batch);

/* Returns the places of the fetch's hits whose rows are dead to everyone, one for each row. */
extern const List *heap_fetch_dead_hits(const HeapReader *reader);

/* Reads one row by the table's access method; NULL if none is visible.  It lasts until the next. */
extern TupleTableSlot *heap_read_row(HeapReader *reader, BlockNumber block, OffsetNumber offset);

#endif
