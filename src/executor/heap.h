/* Reading the heap rows of many hits, a page at a time. */
#ifndef GG_HEAP_H
#define GG_HEAP_H

#include "access/htup_details.h"
#include "access/tableam.h"

#include "executor/rows.h"
#include "kernels/tree.h"

typedef struct HeapReader
{
	Relation heap;
	Snapshot snapshot;
	bool direct; /* it is an ordinary heap, whose pages can be read here */
	TupleTableSlot *page_slot;
	TupleTableSlot *row_slot;
	IndexFetchTableData *fetch;
	Buffer next_buffer; /* pinned for the next call */

	/* What each line of the page being read led to. */
	uint32 page_serial;
	uint32 line_serials[MaxHeapTuplesPerPage + 1];
	Row *line_rows[MaxHeapTuplesPerPage + 1];
} HeapReader;

extern HeapReader *heap_reader_create(Relation heap, EState *estate);
extern void heap_reader_end(HeapReader *reader);

/*
 * Copies the visible rows of hits that share a heap page into `store`, each once, under one lock.
 * rows[i] is that of hits[item_value(items[i])], or NULL.  `next` is the page that the next call
 * will read, or InvalidBlockNumber.  Only for a direct reader.
 */
extern void heap_read_page(HeapReader *reader, const GgHit *hits, const uint64 *items, uint32 count,
						   BlockNumber next, RowStore *store, Row **rows);

/* One row by the table's access method: NULL if none is visible.  It lasts until the next call. */
extern TupleTableSlot *heap_read_row(HeapReader *reader, BlockNumber block, OffsetNumber offset);

#endif
