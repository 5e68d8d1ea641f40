/*
 * Asking the visibility map about many heap pages, in no order.  PostgreSQL's own call holds one
 * page of the map at a time, and would read another for most of them.
 */
#ifndef GG_VISIBILITY_MAP_H
#define GG_VISIBILITY_MAP_H

#include "access/visibilitymap.h"
#include "storage/bufmgr.h"

/* Each covers 256MB of heap. */
#define MAP_PAGES_HELD 64

#define MAP_BLOCKS_A_BYTE (BITS_PER_BYTE / BITS_PER_HEAPBLOCK)
#define MAP_BLOCKS_A_PAGE ((uint32) (BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * MAP_BLOCKS_A_BYTE)

typedef struct MapPage
{
	uint32 number; /* plus one */
	Buffer buffer;
	const volatile uint8 *bits; /* NULL if the map ends before it */
} MapPage;

typedef struct MapReader
{
	MapPage pages[MAP_PAGES_HELD];
} MapReader;

/* Is the heap page all-visible?  `map` starts zeroed, and keeps pins until map_release(). */
static inline bool
map_all_visible(MapReader *map, Relation heap, BlockNumber block)
{
	uint32 number = block / MAP_BLOCKS_A_PAGE, place = block % MAP_BLOCKS_A_PAGE;
	MapPage *page = &map->pages[number % MAP_PAGES_HELD];

	if (unlikely(page->number != number + 1))
	{
		visibilitymap_get_status(heap, block, &page->buffer);
		page->number = number + 1;
		page->bits = BufferIsValid(page->buffer)
						 ? (const uint8 *) PageGetContents(BufferGetPage(page->buffer))
						 : NULL;
	}
	return page->bits != NULL && (page->bits[place / MAP_BLOCKS_A_BYTE] >>
									  place % MAP_BLOCKS_A_BYTE * BITS_PER_HEAPBLOCK &
								  VISIBILITYMAP_ALL_VISIBLE);
}

static inline void
map_release(MapReader *map)
{
	for (int i = 0; i < MAP_PAGES_HELD; i++)
		if (BufferIsValid(map->pages[i].buffer))
			ReleaseBuffer(map->pages[i].buffer);
}

#endif
