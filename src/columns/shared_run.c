#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "utils/rel.h"

#include "columns/shared_run.h"
#include "common/pause.h"
#include "compat.h"
#include "table/class_row.h"

/* A run can lie across the border between two pages of the map. */
#define MAP_PARTS 2

#define ALL_VISIBLE_BITS 0x55

/* A run's image is this, and then its directory.  Only the stamps are ever written again. */
typedef struct RunHead
{
	pg_atomic_uint64 stamps[MAP_PARTS];
	PageSet pages;
} RunHead;

/* What the visibility map said of a run. */
typedef struct MapReading
{
	BlockNumber first;
	Buffer buffers[MAP_PARTS]; /* pinned, where the map has the page */
	XLogRecPtr lsns[MAP_PARTS];
	PageSet pages;
} MapReading;

bool
run_name_of(Relation table, RunName *name)
{
	if (!RelationIsPermanent(table) || IsSystemRelation(table))
		return false;
	*name = (RunName){RELATION_FILE(table), class_row_xmin(table)};
	return !TransactionIdIsCurrentTransactionId(name->class_xmin);
}

/* Reads the bits of `count` pages from `place` on, with the LSN of their one page of the map. */
static void
map_part_read(Relation table, MapReading *map, int part, uint32 place, uint32 count)
{
	BlockNumber block = map->first + place;
	uint8 *bits = &map->pages.bits[place / MAP_BLOCKS_A_BYTE];
	uint32 bytes = (count + MAP_BLOCKS_A_BYTE - 1) / MAP_BLOCKS_A_BYTE;
	Buffer *buffer = &map->buffers[part];

	visibilitymap_get_status(table, block, buffer);
	if (!BufferIsValid(*buffer))
		return;
	LockBuffer(*buffer, BUFFER_LOCK_SHARE);
	map->lsns[part] = BufferGetLSNAtomic(*buffer);
	memcpy(bits,
		   PageGetContents(BufferGetPage(*buffer)) + block % MAP_BLOCKS_A_PAGE / MAP_BLOCKS_A_BYTE,
		   bytes);
	LockBuffer(*buffer, BUFFER_LOCK_UNLOCK);
	for (uint32 i = 0; i < bytes; i++)
		bits[i] &= ALL_VISIBLE_BITS;
	if (count % MAP_BLOCKS_A_BYTE != 0)
		bits[bytes - 1] &= page_set_bit(count) - 1;
}

static void
map_read(Relation table, uint32 run, uint32 page_count, MapReading *map)
{
	BlockNumber first = run * RUN_PAGES;
	uint32 before_border = Min(page_count, MAP_BLOCKS_A_PAGE - first % MAP_BLOCKS_A_PAGE);

	*map = (MapReading){first};
	map_part_read(table, map, 0, 0, before_border);
	if (before_border < page_count)
		map_part_read(table, map, 1, before_border, page_count - before_border);
}

/* The page is locked, so its bit is as its last writer left it.  Its part of the map is pinned. */
static bool
page_is_all_visible(Relation table, MapReading *map, Buffer buffer)
{
	BlockNumber block = BufferGetBlockNumber(buffer);
	uint32 part = block / MAP_BLOCKS_A_PAGE - map->first / MAP_BLOCKS_A_PAGE;

	return PageIsAllVisible(BufferGetPage(buffer)) &&
		   VM_ALL_VISIBLE(table, block, &map->buffers[part]);
}

static const Directory *
head_directory(const RunHead *head)
{
	return (const Directory *) (head + 1);
}

static bool
stamps_agree(RunHead *head, const MapReading *map)
{
	for (int part = 0; part < MAP_PARTS; part++)
		if (pg_atomic_read_u64(&head->stamps[part]) != map->lsns[part])
			return false;
	return true;
}

static bool
pages_agree(const HeapPages *heap, const Directory *directory, ScanCounters *counts)
{
	bool agree = true;

	for (uint32 i = 0; agree && i < directory->page_count; i++)
	{
		Buffer buffer = heap_page_pin(heap, directory->pages[i].block);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		agree = BufferGetLSNAtomic(buffer) == directory->pages[i].lsn;
		UnlockReleaseBuffer(buffer);
		counts->of[COUNT_HEAP_PAGES_CHECKED]++;
	}
	return agree;
}

/* Is a cached directory true of the run?  If the heap had to say so, it gets new stamps. */
static bool
head_confirm(const HeapPages *heap, RunHead *head, MapReading *map, ScanCounters *counts)
{
	if (memcmp(&head->pages, &map->pages, sizeof(PageSet)) != 0)
		return false;
	if (stamps_agree(head, map) && !IsolationIsSerializable())
		return true;
	if (!pages_agree(heap, head_directory(head), counts))
		return false;
	pause_at(PAUSE_STAMP);
	for (int part = 0; part < MAP_PARTS; part++)
		pg_atomic_write_u64(&head->stamps[part], map->lsns[part]);
	return true;
}

/* Lists the pages whose bits were set and still are, and stores that in place of any older list. */
static HeldImage
head_make(const HeapPages *heap, ImageName name, MapReading *map, ImageHolder *holder)
{
	DirectoryDraft draft = draft_start(RUN_PAGES);
	PageSet listed = {0};
	Directory *directory;
	RunHead *head;
	HeldImage image;

	for (uint32 place = 0; place < RUN_PAGES; place++)
	{
		Buffer buffer;

		if (!page_set_has(&map->pages, place))
			continue;
		buffer = heap_page_pin(heap, map->first + place);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		if (page_is_all_visible(heap->table, map, buffer))
		{
			heap_page_list_all(buffer, &draft);
			listed.bits[place / MAP_BLOCKS_A_BYTE] |= page_set_bit(place);
		}
		UnlockReleaseBuffer(buffer);
	}
	pause_at(PAUSE_STAMP);

	directory = draft_finish(&draft);
	head = palloc0(sizeof(RunHead) + directory_bytes(directory));
	head->pages = listed;
	for (int part = 0; part < MAP_PARTS; part++)
		pg_atomic_init_u64(&head->stamps[part], map->lsns[part]);
	memcpy(head + 1, directory, directory_bytes(directory));
	image = holder_store(holder, name, head, sizeof(RunHead) + directory_bytes(directory));
	pfree(head);
	pfree(directory);
	return image;
}

bool
shared_run_get(const HeapPages *heap, const RunName *name, uint32 page_count, ImageHolder *holder,
			   ScanCounters *counts, SharedRun *run)
{
	ImageName image_name = {name, sizeof(*name)};
	MapReading map;
	HeldImage image;
	bool has_pages;

	Assert(page_count > 0 && page_count <= RUN_PAGES);
	map_read(heap->table, name->run, page_count, &map);
	pause_at(PAUSE_RUN);
	has_pages = pg_popcount((const char *) map.pages.bits, sizeof(PageSet)) > 0;
	if (has_pages)
	{
		const RunHead *head;

		if (!holder_find(holder, image_name, &image) ||
			!head_confirm(heap, (RunHead *) image.data, &map, counts))
			image = head_make(heap, image_name, &map, holder);
		head = (const RunHead *) image.data;
		*run = (SharedRun){head_directory(head), &head->pages, image.is_shared ? image.id : 0};
	}
	for (int part = 0; part < MAP_PARTS; part++)
		if (BufferIsValid(map.buffers[part]))
			ReleaseBuffer(map.buffers[part]);
	return has_pages;
}
