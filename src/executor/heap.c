#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "storage/bufmgr.h"

#include "engine/order.h"
#include "executor/heap.h"

HeapReader *
heap_reader_create(Relation heap, EState *estate)
{
	HeapReader *reader = palloc0(sizeof(HeapReader));

	reader->heap = heap;
	reader->snapshot = estate->es_snapshot;
	reader->direct = heap->rd_tableam == GetHeapamTableAmRoutine();
	reader->page_slot = ExecInitExtraTupleSlot(estate, RelationGetDescr(heap), &TTSOpsHeapTuple);
	reader->row_slot = table_slot_create(heap, &estate->es_tupleTable);
	reader->fetch = table_index_fetch_begin(heap);
	return reader;
}

void
heap_reader_end(HeapReader *reader)
{
	ExecClearTuple(reader->row_slot);
	table_index_fetch_end(reader->fetch);
	if (BufferIsValid(reader->next_buffer))
		ReleaseBuffer(reader->next_buffer);
}

/* Pins `block`, and `next` too, so that its line pointers arrive while this page is read. */
static Buffer
page_pin(HeapReader *reader, BlockNumber block, BlockNumber next)
{
	Buffer buffer = ReleaseAndReadBuffer(reader->next_buffer, reader->heap, block);

	reader->next_buffer = InvalidBuffer;
	if (next != InvalidBlockNumber)
	{
		reader->next_buffer = ReadBuffer(reader->heap, next);
		for (int at = 0; at < 512; at += 64)
			__builtin_prefetch(BufferGetPage(reader->next_buffer) + at);
	}
	return buffer;
}

/* On a page that is visible to all, a line that holds a row needs no more asking. */
static Row *
line_read(HeapReader *reader, Buffer buffer, const GgHit *hit, bool all_visible, RowStore *store)
{
	Page page = BufferGetPage(buffer);
	ItemId line = PageGetItemId(page, hit->offset);
	HeapTupleData tuple;
	ItemPointerData tid;

	ItemPointerSet(&tid, hit->block, hit->offset);
	if (all_visible && ItemIdIsNormal(line))
		tuple = (HeapTupleData){ItemIdGetLength(line), tid, RelationGetRelid(reader->heap),
								(HeapTupleHeader) PageGetItem(page, line)};
	else if (!heap_hot_search_buffer(&tid, reader->heap, buffer, reader->snapshot, &tuple, NULL,
									 true))
		return NULL;
	return rows_add(store, ExecStoreHeapTuple(&tuple, reader->page_slot, false));
}

void
heap_read_page(HeapReader *reader, const GgHit *hits, const uint64 *items, uint32 count,
			   BlockNumber next, RowStore *store, Row **rows)
{
	Buffer buffer = page_pin(reader, item_key(items[0]), next);
	Page page = BufferGetPage(buffer);
	uint32 serial = ++reader->page_serial;
	OffsetNumber last;
	bool all_visible;

	heap_page_prune_opt(reader->heap, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);
	all_visible = PageIsAllVisible(page) && !reader->snapshot->takenDuringRecovery &&
				  !IsolationIsSerializable();

	for (uint32 i = 0; i < count; i++)
	{
		OffsetNumber offset = hits[item_value(items[i])].offset;

		if (offset <= last)
		{
			const char *tuple = (char *) page + ItemIdGetOffset(PageGetItemId(page, offset));

			__builtin_prefetch(tuple + offsetof(HeapTupleHeaderData, t_infomask2));
			__builtin_prefetch(tuple + 64);
		}
	}
	for (uint32 i = 0; i < count; i++)
	{
		const GgHit *hit = &hits[item_value(items[i])];

		rows[i] = NULL;
		if (hit->offset > last)
			continue;
		if (reader->line_serials[hit->offset] != serial)
		{
			reader->line_serials[hit->offset] = serial;
			reader->line_rows[hit->offset] = line_read(reader, buffer, hit, all_visible, store);
		}
		rows[i] = reader->line_rows[hit->offset];
	}
	ExecClearTuple(reader->page_slot);
	UnlockReleaseBuffer(buffer);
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
