/*
 * The directory of a run's all-visible pages, which sessions share in the image cache.
 *
 * Why it is right under writes.  If a page is all-visible at any moment after a snapshot was taken,
 * the snapshot sees exactly the tuples that the page then has.  They keep their line numbers and
 * their values while the snapshot is registered: pruning moves tuples only within the page, and
 * makes a redirect only of a line whose tuple is dead to all.  So a scan that has shown a directory
 * to be true at one such moment may read columns by it at any later time, TOAST values too, and
 * gets the same image as any other scan would.
 *
 * A page is listed while it is locked, and only if its bit in the visibility map is still set.  A
 * later scan finds the same pages' bits set, and then goes one of two ways.
 *
 * - By the heap.  Each page, when locked, has the LSN that the directory lists.  Every change to a
 *   page's rows gives it a new LSN.
 * - By the map.  The map page has the directory's *stamp*: the LSN that it had before the pages
 *   were last listed or compared.  A change to a page's rows clears its bit before it commits, and
 *   setting a bit gives the map page a new LSN.  So those bits have been set all along.  A stamp
 *   once true stays true, and any scan may write one.
 *
 * Locking and freezing rows leave the bit set and the values alone.  They move the heap page's LSN,
 * which at worst costs a new directory.  The other cases:
 *
 * - A serializable scan goes by the heap.  A writer looks for predicate locks and then clears the
 *   bit, all with the heap page locked, so a scan that read only the map could pass in between.
 *   No tuple on an all-visible page can be in conflict with it.
 * - Unlogged and temporary tables have no LSNs, and catalogs are updated in place with their bits
 *   set.  They share nothing.
 * - Nor does a table share in the transaction that wrote its pg_class row.  Only there can it skip
 *   WAL, be loaded by COPY FREEZE, or be truncated in place.  Afterwards its pages may all have LSN
 *   0, but each change is then logged, and no page gets that LSN again.
 * - TRUNCATE and rewrites make a new file.  A file's number can be used again, so a run's name also
 *   has the xmin of the pg_class row, as an index page's does (tree/cache.h).
 * - Adding a column writes that row too.  So the name settles the value that older tuples have for
 *   the column, even if an addition was rolled back and its number given out again.  A dropped
 *   column keeps its number and layout.  A type can change with no new row, and is in the name of
 *   the column's image.
 * - VACUUM cuts off empty pages only under an exclusive lock, and clears or cuts off their bits.
 *   When the pages return they have new LSNs, and so has the map once their bits are set.
 * - On a standby, replay clears a bit before it changes the page, and gives both the heap page and
 *   the map page their records' LSNs.  It sets a bit, or prunes a tuple, only when the snapshots
 *   that would notice are gone.  After promotion LSNs go on rising.
 * - A crash can lose WAL, whose LSNs are then given out again.  But it also empties the cache.
 */
#ifndef GG_SHARED_RUN_H
#define GG_SHARED_RUN_H

#include "columns/heap_pages.h"
#include "columns/holder.h"
#include "common/counters.h"
#include "table/visibility_map.h"

/* It has no padding. */
typedef struct RunName
{
	Oid tablespace, database, file;
	TransactionId class_xmin;
	uint32 run;
} RunName;

/* Some pages of a run, laid out as in the visibility map. */
typedef struct PageSet
{
	uint8 bits[RUN_PAGES / MAP_BLOCKS_A_BYTE];
} PageSet;

typedef struct SharedRun
{
	const Directory *directory;
	const PageSet *pages; /* those that it lists */
	uint64 id;            /* of its image, or 0 if the cache did not take that */
} SharedRun;

/* Names a table's first run.  Returns false if the table shares nothing. */
extern bool run_name_of(Relation table, RunName *name);

/*
 * Finds or makes the directory of those of a run's first `page_count` pages that are all-visible,
 * and leaves it with the holder.  Returns false if the map has none.  The caller has a snapshot.
 */
extern bool shared_run_get(const HeapPages *heap, const RunName *name, uint32 page_count,
						   ImageHolder *holder, ScanCounters *counts, SharedRun *run);

/* `place` counts from the run's first page. */
static inline uint8
page_set_bit(uint32 place)
{
	return (uint8) (VISIBILITYMAP_ALL_VISIBLE << place % MAP_BLOCKS_A_BYTE * BITS_PER_HEAPBLOCK);
}

static inline bool
page_set_has(const PageSet *pages, uint32 place)
{
	return (pages->bits[place / MAP_BLOCKS_A_BYTE] & page_set_bit(place)) != 0;
}

#endif
