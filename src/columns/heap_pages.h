/* Reading the pages of a heap for segments. */
#ifndef GG_HEAP_PAGES_H
#define GG_HEAP_PAGES_H

#include "storage/bufmgr.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "columns/directory.h"

enum
{
	RUN_PAGES = (4u << 20) / BLCKSZ
};

static inline uint32
runs_of_pages(BlockNumber page_count)
{
	return (uint32) (((uint64) page_count + RUN_PAGES - 1) / RUN_PAGES);
}

typedef struct HeapPages
{
	Relation table;
	BufferAccessStrategy strategy; /* lasts as long as the process */
} HeapPages;

/* As in a sequential scan, a large table is read through a ring of buffers. */
extern HeapPages heap_pages_of(Relation table, BlockNumber page_count);

/* Pins a page, after a check for interrupts. */
extern Buffer heap_page_pin(const HeapPages *heap, BlockNumber block);

/* Adds all rows of a page that is locked and all-visible. */
extern void heap_page_list_all(Buffer buffer, DirectoryDraft *draft);

/* Adds the rows that a snapshot sees, with the pruning and conflict checks of a sequential scan. */
extern void heap_page_list_seen(const HeapPages *heap, BlockNumber block, Snapshot snapshot,
								DirectoryDraft *draft);

#endif
