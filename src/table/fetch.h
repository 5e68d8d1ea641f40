/* Reading the heap rows of many hits, a page at a time. */
#ifndef GG_HEAP_H
#define GG_HEAP_H

#include "access/tableam.h"

#include "table/rows.h"
#include "kernels/tree.h"

/* More hits on one page are read as if on several, which bounds the wait for a cancel. */
#define MOST_HITS_A_LOCK 8192

typedef struct HeapReader HeapReader;

/* The hits of one page, and for each its visible row or NULL.  Hits of one row share its copy. */
typedef struct PageRows
{
	const uint64 *items;
	Row **rows;
	uint32 count;
	bool *dead_lines; /* by line, for hits without a row: is it dead to everyone? */
} PageRows;

extern HeapReader *heap_reader_create(Relation heap, EState *estate);
extern void heap_reader_end(HeapReader *reader);

/* `items` name the hits to read, and are grouped by heap page. */
extern void heap_reader_start(HeapReader *reader, const GgHit *hits, const uint64 *items,
							  uint32 count);

/* Copies the next page's rows into `store`, under one lock.  False at the end, or for no ordinary
 * heap. */
extern bool heap_read_page(HeapReader *reader, RowStore *store, PageRows *page);

/* Lets go of the pages ahead, and returns how many items were read. */
extern uint32 heap_reader_stop(HeapReader *reader);

/* One row by the table's access method: NULL if none is visible.  It lasts until the next call. */
extern TupleTableSlot *heap_read_row(HeapReader *reader, BlockNumber block, OffsetNumber offset);

#endif
