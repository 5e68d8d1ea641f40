#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "columns/heap_pages.h"
#include "compat.h"

/*
 * A run is read once for its directory and once for each column, so the ring has room for a whole
 * one.  A ring holds no pins, and so all of a process's scans can use the same.
 */
static BufferAccessStrategy
run_ring(void)
{
	static BufferAccessStrategy ring;

	if (ring == NULL)
	{
		MemoryContext before = MemoryContextSwitchTo(TopMemoryContext);

		ring = READ_RING_OF((int) (RUN_PAGES * BLCKSZ / 1024 * 2));
		MemoryContextSwitchTo(before);
	}
	return ring;
}

HeapPages
heap_pages_of(Relation table, BlockNumber page_count)
{
	bool is_large = !RelationUsesLocalBuffers(table) && page_count > (BlockNumber) NBuffers / 4;

	return (HeapPages){table, is_large ? run_ring() : NULL};
}

Buffer
heap_page_pin(const HeapPages *heap, BlockNumber block)
{
	CHECK_FOR_INTERRUPTS();
	return ReadBufferExtended(heap->table, MAIN_FORKNUM, block, RBM_NORMAL, heap->strategy);
}

/* Writes the numbers of the lines that have a tuple, and returns how many they are. */
static uint32
normal_lines(Page page, OffsetNumber *lines)
{
	OffsetNumber last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);
	uint32 count = 0;

	for (OffsetNumber line = FirstOffsetNumber; line <= last; line++)
		if (ItemIdIsNormal(PageGetItemId(page, line)))
			lines[count++] = line;
	return count;
}

void
heap_page_list_all(Buffer buffer, DirectoryDraft *draft)
{
	OffsetNumber lines[MaxHeapTuplesPerPage];
	uint32 count = normal_lines(BufferGetPage(buffer), lines);

	draft_add(draft, BufferGetBlockNumber(buffer), BufferGetLSNAtomic(buffer), lines, count);
}

/* Keeps the lines whose tuples the snapshot sees, and returns how many they are. */
static uint32
lines_keep_seen(Relation table, Buffer buffer, Snapshot snapshot, OffsetNumber *lines, uint32 count)
{
	Page page = BufferGetPage(buffer);
	BlockNumber block = BufferGetBlockNumber(buffer);
	bool checks_conflicts = CheckForSerializableConflictOutNeeded(table, snapshot);
	HeapTupleData tuple = {.t_tableOid = RelationGetRelid(table)};
	uint32 kept = 0;

	for (uint32 i = 0; i < count; i++)
	{
		ItemId item = PageGetItemId(page, lines[i]);
		bool seen;

		tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
		tuple.t_len = ItemIdGetLength(item);
		ItemPointerSet(&tuple.t_self, block, lines[i]);
		seen = HeapTupleSatisfiesVisibility(&tuple, snapshot, buffer);
		if (checks_conflicts)
			HeapCheckForSerializableConflictOut(seen, table, &tuple, buffer, snapshot);
		lines[kept] = lines[i];
		kept += seen;
	}
	return kept;
}

/* On a standby, a page's own flag can arrive before the snapshots that it is untrue for are gone.
 */
void
heap_page_list_seen(const HeapPages *heap, BlockNumber block, Snapshot snapshot,
					DirectoryDraft *draft)
{
	Buffer buffer = heap_page_pin(heap, block);
	OffsetNumber lines[MaxHeapTuplesPerPage];
	uint32 count;

	heap_page_prune_opt(heap->table, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	count = normal_lines(BufferGetPage(buffer), lines);
	if (!PageIsAllVisible(BufferGetPage(buffer)) || snapshot->takenDuringRecovery)
		count = lines_keep_seen(heap->table, buffer, snapshot, lines, count);
	UnlockReleaseBuffer(buffer);
	draft_add(draft, block, InvalidXLogRecPtr, lines, count);
}
