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
#include "kernels/prefetch.h"
#include "table/buffer.h"
#include "table/fetch.h"

/* How many pages before it is read a page is listed, is pinned, and has its rows prefetched. */
#define LISTED_AHEAD 5
#define PINNED_AHEAD 2
#define PREFETCHED_AHEAD 1
#define RING 8
#define PREFETCH_HITS 48
#define MOST_HINTS (1 << 16)

/* More hits on one page are read as if on several, which bounds the wait for a cancel. */
#define MOST_HITS_A_LOCK 8192

/* The hits that are read under one lock of a page. */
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

	FetchRequest request;
	const uint64 *unread, *unlisted, *end; /* in request.items */
	PageVisit ring[RING];
	uint64 listed, pinned, prefetched, read; /* pages past each stage */
	CandidatePair *pairs;
	List *dead_hits;

	/* By line of the page being read: the visit that last read it, and the row that it led to. */
	uint64 line_visits[MaxHeapTuplesPerPage + 1];
	Row *line_rows[MaxHeapTuplesPerPage + 1];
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
heap_fetch_start(HeapReader *reader, const FetchRequest *request)
{
	bool is_heap = reader->heap->rd_tableam == GetHeapamTableAmRoutine();

	Assert(reader->read == reader->listed && request->batch_size > 0);
	reader->request = *request;
	reader->request.store_limit = is_heap ? request->store_limit : 0;
	reader->unread = reader->unlisted = request->items;
	reader->end = request->items + request->count;
	reader->pairs = palloc(Min(request->count, request->batch_size) * sizeof(CandidatePair));
	list_free(reader->dead_hits);
	reader->dead_hits = NIL;
}

static inline OffsetNumber
visit_line(const HeapReader *reader, const PageVisit *visit, uint32 i)
{
	return reader->request.hits[item_value(visit->items[i])].offset;
}

static void
page_list(HeapReader *reader, PageVisit *visit)
{
	const uint64 *item = reader->unlisted;
	BlockNumber block = item_key(*item);
	Buffer hint = reader->hints[block & reader->hint_mask];
	const uint64 *end =
		item + Min(reader->end - item, Min(reader->request.batch_size, MOST_HITS_A_LOCK));

	for (; item < end && item_key(*item) == block; item++)
		if (item + PREFETCH_HITS < reader->end)
			PREFETCH(&reader->request.hits[item_value(item[PREFETCH_HITS])]);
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
		ItemIdData item = *PageGetItemId(page, line);
		const char *tuple = (char *) page + ItemIdGetOffset(&item);

		PREFETCH(tuple + offsetof(HeapTupleHeaderData, t_infomask2));
		PREFETCH(tuple + 56);
		if (ItemIdGetLength(&item) > 120 && reader->request.store->column_count > 0)
			for (int at = 120; at <= 248; at += 64)
				PREFETCH(tuple + at);
	}
}

/* Copies the visible version of the row that an index entry points to; NULL if there is none. */
static Row *
line_read(HeapReader *reader, const PageVisit *visit, OffsetNumber offset, bool all_visible,
		  bool *dead)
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
									dead, true))
			return NULL;
		offset = ItemPointerGetOffsetNumber(&tid);
	}
	row = rows_add_tuple(reader->request.store, &tuple, reader->scratch);
	ItemPointerSet(&row->tid, block, offset);
	return row;
}

/* Brings together the pairs that have one line, by a counting sort. */
static void
pairs_group(CandidatePair *pairs, uint32 count)
{
	CandidatePair *copy = memcpy(palloc(count * sizeof(*pairs)), pairs, count * sizeof(*pairs));
	uint16 places[MaxHeapTuplesPerPage + 2] = {0};
	OffsetNumber last = 0;

	for (uint32 i = 0; i < count; i++)
	{
		places[copy[i].line + 1]++;
		last = Max(last, copy[i].line);
	}
	for (OffsetNumber line = FirstOffsetNumber; line <= last; line++)
		places[line] += places[line - 1];
	for (uint32 i = 0; i < count; i++)
		pairs[places[copy[i].line]++] = copy[i];
	pfree(copy);
}

/* Writes the pairs of a page whose rows are visible, and returns their number. */
static uint32
page_read(HeapReader *reader, const PageVisit *visit, CandidatePair *pairs)
{
	Page page = BufferGetPage(visit->buffer);
	CandidatePair *pair = pairs;
	uint32 rows = 0, size_classes = 0;
	OffsetNumber last;
	bool all_visible;

	heap_page_prune_opt(reader->heap, visit->buffer);
	LockBuffer(visit->buffer, BUFFER_LOCK_SHARE);
	last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);
	all_visible = PageIsAllVisible(page) && !reader->snapshot->takenDuringRecovery &&
				  !IsolationIsSerializable();

	for (uint32 i = 0; i < visit->count; i++)
	{
		uint32 place = item_value(visit->items[i]);
		const GgHit *hit = &reader->request.hits[place];
		OffsetNumber line = hit->offset;

		if (line > last)
			continue;
		if (reader->line_visits[line] != reader->read)
		{
			bool dead = false;
			Row *row = line_read(reader, visit, line, all_visible, &dead);

			reader->line_visits[line] = reader->read;
			reader->line_rows[line] = row;
			rows += row != NULL;
			if (row != NULL)
				size_classes |= row->size_class;
			else if (dead)
				reader->dead_hits = lappend_int(reader->dead_hits, (int) place);
		}
		if (reader->line_rows[line] != NULL)
			*pair++ = (CandidatePair){
				reader->line_rows[line], place, hit->probe, hit->entry, line, GG_DOUBTFUL};
	}
	UnlockReleaseBuffer(visit->buffer);
	if (rows > 1 && rows < pair - pairs &&
		reader->request.grouping >= (size_classes != 0 ? GROUP_LARGE_ROWS : GROUP_ALL_ROWS))
		pairs_group(pairs, (uint32) (pair - pairs));
	return (uint32) (pair - pairs);
}

/* Moves the pages ahead through their stages, and returns the one to read next. */
static const PageVisit *
pages_advance(HeapReader *reader)
{
	while (reader->unlisted < reader->end && reader->listed <= reader->read + LISTED_AHEAD)
		page_list(reader, &reader->ring[reader->listed++ % RING]);
	while (reader->pinned < reader->listed && reader->pinned <= reader->read + PINNED_AHEAD)
		page_pin(reader, &reader->ring[reader->pinned++ % RING]);
	while (reader->prefetched < reader->pinned &&
		   reader->prefetched <= reader->read + PREFETCHED_AHEAD)
		page_prefetch(reader, &reader->ring[reader->prefetched++ % RING]);
	Assert(reader->read < reader->pinned);
	return &reader->ring[reader->read % RING];
}

/* Unpins the pages ahead, and fills the batch with pairs whose rows are left unread. */
static void
rows_leave_unread(HeapReader *reader, PairBatch *batch)
{
	for (; reader->read < reader->pinned; reader->read++)
		ReleaseBuffer(reader->ring[reader->read % RING].buffer);
	reader->pinned = reader->prefetched = reader->read = reader->listed;
	reader->request.store_limit = 0;
	while (reader->unread < reader->end && batch->count < reader->request.batch_size)
	{
		uint32 place = item_value(*reader->unread++);
		const GgHit *hit = &reader->request.hits[place];

		batch->pairs[batch->count++] =
			(CandidatePair){NULL, place, hit->probe, hit->entry, hit->offset, GG_DOUBTFUL};
	}
}

bool
heap_fetch_next(HeapReader *reader, PairBatch *batch)
{
	const FetchRequest *request = &reader->request;

	*batch = (PairBatch){reader->pairs, 0};
	while (reader->unread < reader->end && request->store->bytes < request->store_limit)
	{
		const PageVisit *visit = pages_advance(reader);

		if (batch->count + visit->count > request->batch_size)
			return true;
		CHECK_FOR_INTERRUPTS();
		reader->read++;
		reader->unread += visit->count;
		batch->count += page_read(reader, visit, batch->pairs + batch->count);
	}
	if (batch->count == 0)
		rows_leave_unread(reader, batch);
	if (batch->count == 0)
		pfree(reader->pairs);
	return batch->count > 0;
}

const List *
heap_fetch_dead_hits(const HeapReader *reader)
{
	return reader->dead_hits;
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
