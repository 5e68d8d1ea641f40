/*
 * Nearly all the time of a heap fetch goes on cache misses: the buffer table, the buffer's header,
 * the line pointer, the row.  Each needs the one before, so pages move through a pipeline in which
 * every stage prefetches for the next.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "engine/order.h"
#include "engine/prefetch.h"
#include "table/fetch.h"
#include "table/buffer.h"

/* How many pages before it is read a page is listed, is pinned, and has its rows prefetched. */
#define LISTED_AHEAD 5
#define PINNED_AHEAD 2
#define PREFETCHED_AHEAD 1
#define RING 8
#define PREFETCH_HITS 48
#define MOST_HINTS (1 << 16)

typedef struct PageVisit
{
	const uint64 *items;
	uint32 count;
	Buffer buffer;
} PageVisit;

struct HeapReader
{
	Relation heap;
	Snapshot snapshot;
	TupleTableSlot *scratch;
	TupleTableSlot *row_slot;
	IndexFetchTableData *fetch;

	/* By block, the buffer that it was last seen in.  Trying that saves the buffer table. */
	Buffer *hints;
	uint32 hint_mask;

	const GgHit *hits;
	const uint64 *start, *unread, *unlisted, *end;
	PageVisit ring[RING];
	uint64 listed, pinned, prefetched, read; /* pages past each stage */

	/* What each line of the page being read led to. */
	uint64 line_serials[MaxHeapTuplesPerPage + 1];
	bool dead_lines[MaxHeapTuplesPerPage + 1];
	Row *line_rows[MaxHeapTuplesPerPage + 1];
	Row *rows[MOST_HITS_A_LOCK];
};

HeapReader *
heap_reader_create(Relation heap, EState *estate)
{
	HeapReader *reader = palloc(sizeof(HeapReader));
	uint32 hints = pg_nextpower2_32(
		(uint32) Max(Min(heap->rd_rel->relpages, Min(work_mem * 16.0, MOST_HINTS)), 1));

	memset(reader, 0, offsetof(HeapReader, line_rows));
	reader->heap = heap;
	reader->snapshot = estate->es_snapshot;
	reader->scratch = ExecInitExtraTupleSlot(estate, RelationGetDescr(heap), &TTSOpsVirtual);
	reader->row_slot = table_slot_create(heap, &estate->es_tupleTable);
	reader->fetch = table_index_fetch_begin(heap);
	reader->hints = palloc0(hints * sizeof(Buffer));
	reader->hint_mask = hints - 1;
	return reader;
}

void
heap_reader_end(HeapReader *reader)
{
	ExecClearTuple(reader->row_slot);
	table_index_fetch_end(reader->fetch);
}

void
heap_reader_start(HeapReader *reader, const GgHit *hits, const uint64 *items, uint32 count)
{
	reader->hits = hits;
	reader->start = reader->unread = reader->unlisted = items;
	reader->end = reader->heap->rd_tableam == GetHeapamTableAmRoutine() ? items + count : items;
}

uint32
heap_reader_stop(HeapReader *reader)
{
	for (; reader->read < reader->pinned; reader->read++)
		ReleaseBuffer(reader->ring[reader->read % RING].buffer);
	reader->pinned = reader->prefetched = reader->read = reader->listed;
	return (uint32) (reader->unread - reader->start);
}

static inline OffsetNumber
visit_line(const HeapReader *reader, const PageVisit *visit, uint32 i)
{
	return reader->hits[item_value(visit->items[i])].offset;
}

static void
page_list(HeapReader *reader, PageVisit *visit)
{
	const uint64 *item = reader->unlisted;
	BlockNumber block = item_key(*item);
	Buffer hint = reader->hints[block & reader->hint_mask];

	for (; item < reader->end && item_key(*item) == block &&
		   item - reader->unlisted < MOST_HITS_A_LOCK;
		 item++)
		if (item + PREFETCH_HITS < reader->end)
			PREFETCH(&reader->hits[item_value(item[PREFETCH_HITS])]);
	*visit = (PageVisit){reader->unlisted, (uint32) (item - reader->unlisted)};
	reader->unlisted = item;
	buffer_prefetch(hint);
}

static void
page_pin(HeapReader *reader, PageVisit *visit)
{
	BlockNumber block = item_key(visit->items[0]);
	Page page;

	visit->buffer =
		buffer_read_hinted(reader->heap, block, &reader->hints[block & reader->hint_mask]);
	page = BufferGetPage(visit->buffer);
	PREFETCH(page);
	for (uint32 i = 0; i < visit->count; i++)
		PREFETCH(PageGetItemId(page, visit_line(reader, visit, i)));
}

/* Without the lock a line pointer may be anything, which does a prefetch no harm. */
static void
page_prefetch(const HeapReader *reader, const PageVisit *visit)
{
	Page page = BufferGetPage(visit->buffer);

	for (uint32 i = 0; i < visit->count; i++)
	{
		OffsetNumber line = Min(visit_line(reader, visit, i), MaxHeapTuplesPerPage);
		const char *tuple = (char *) page + ItemIdGetOffset(PageGetItemId(page, line));

		PREFETCH(tuple + offsetof(HeapTupleHeaderData, t_infomask2));
		PREFETCH(tuple + 56);
	}
}

/* On a page that is visible to all, a line that holds a row needs no more asking. */
static Row *
line_read(HeapReader *reader, const PageVisit *visit, OffsetNumber offset, bool all_visible,
		  RowStore *store)
{
	BlockNumber block = item_key(visit->items[0]);
	Page page = BufferGetPage(visit->buffer);
	ItemId line = PageGetItemId(page, offset);
	HeapTupleData tuple;
	Row *row;

	if (all_visible && ItemIdIsNormal(line))
	{
		tuple.t_len = ItemIdGetLength(line);
		tuple.t_data = (HeapTupleHeader) PageGetItem(page, line);
	}
	else
	{
		ItemPointerData tid;

		ItemPointerSet(&tid, block, offset);
		if (!heap_hot_search_buffer(&tid, reader->heap, visit->buffer, reader->snapshot, &tuple,
									&reader->dead_lines[offset], true))
			return NULL;
		offset = ItemPointerGetOffsetNumber(&tid);
	}
	row = rows_add_tuple(store, &tuple, reader->scratch);
	ItemPointerSet(&row->tid, block, offset);
	return row;
}

static void
page_read(HeapReader *reader, const PageVisit *visit, RowStore *store)
{
	Page page = BufferGetPage(visit->buffer);
	OffsetNumber last;
	bool all_visible;

	heap_page_prune_opt(reader->heap, visit->buffer);
	LockBuffer(visit->buffer, BUFFER_LOCK_SHARE);
	last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);
	all_visible = PageIsAllVisible(page) && !reader->snapshot->takenDuringRecovery &&
				  !IsolationIsSerializable();

	for (uint32 i = 0; i < visit->count; i++)
	{
		OffsetNumber line = visit_line(reader, visit, i);

		reader->rows[i] = NULL;
		if (line > last)
		{
			reader->dead_lines[Min(line, MaxHeapTuplesPerPage)] = false;
			continue;
		}
		if (reader->line_serials[line] != reader->read)
		{
			reader->line_serials[line] = reader->read;
			reader->line_rows[line] = line_read(reader, visit, line, all_visible, store);
		}
		reader->rows[i] = reader->line_rows[line];
	}
	UnlockReleaseBuffer(visit->buffer);
}

bool
heap_read_page(HeapReader *reader, RowStore *store, PageRows *page)
{
	const PageVisit *visit = &reader->ring[reader->read % RING];

	while (reader->unlisted < reader->end && reader->listed <= reader->read + LISTED_AHEAD)
		page_list(reader, &reader->ring[reader->listed++ % RING]);
	while (reader->pinned < reader->listed && reader->pinned <= reader->read + PINNED_AHEAD)
		page_pin(reader, &reader->ring[reader->pinned++ % RING]);
	while (reader->prefetched < reader->pinned &&
		   reader->prefetched <= reader->read + PREFETCHED_AHEAD)
		page_prefetch(reader, &reader->ring[reader->prefetched++ % RING]);
	if (reader->read == reader->listed)
		return false;

	reader->read++;
	page_read(reader, visit, store);
	reader->unread += visit->count;
	*page = (PageRows){visit->items, reader->rows, visit->count, reader->dead_lines};
	return true;
}

TupleTableSlot *
heap_read_row(HeapReader *reader, BlockNumber block, OffsetNumber offset)
{
	ItemPointerData tid;
	bool again = false;

	ItemPointerSet(&tid, block, offset);
	return table_index_fetch_tuple(reader->fetch, &tid, reader->snapshot, reader->row_slot, &again,
								   NULL)
			   ? reader->row_slot
			   : NULL;
}
