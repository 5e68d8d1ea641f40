/* Copies of a few columns of many rows, packed tightly, for the length of a batch. */
#ifndef GG_ROWS_H
#define GG_ROWS_H

#include "executor/tuptable.h"
#include "nodes/execnodes.h"

#include "engine/prefetch.h"

/* The values are followed by their null flags, and then by what they point to. */
typedef struct Row
{
	ItemPointerData tid; /* set by whoever needs it */
	uint16 weight;       /* how large its largest value is once detoasted; 0 for all small ones */
	Datum values[];
} Row;

typedef struct RowColumn
{
	int16 index; /* in the slot */
	int16 length;
	bool by_value;
} RowColumn;

typedef struct RowStore
{
	int column_count;
	RowColumn *columns;
	int deformed; /* how many of a slot's columns must be valid */
	Size head_bytes;

	Size bytes;
	char *next, *end;
	List *chunks; /* kept from batch to batch */
	int chunks_used;
	MemoryContext memory, outsized;
} RowStore;

/* `columns` are rising attribute numbers. */
extern void rows_init(RowStore *store, TupleDesc descriptor, List *columns);
extern void rows_reset(RowStore *store);

/* The place in a Row of one of those. */
extern int rows_column(const RowStore *store, int attribute);

/* Toasted values stay toasted: PostGIS knows a geometry that it has prepared by its pointer. */
extern Row *rows_add(RowStore *store, TupleTableSlot *slot);

/* Likewise.  Only the arrays of the slot `scratch` are used. */
extern Row *rows_add_tuple(RowStore *store, HeapTuple tuple, TupleTableSlot *scratch);

/* Makes every column of a virtual slot NULL, which those that rows lack then stay. */
extern void slot_blank(TupleTableSlot *slot);

/* Points a virtual slot at the store's columns of another slot, without copying their values. */
extern void columns_pass(const RowStore *store, TupleTableSlot *from, TupleTableSlot *to);

/* The row that a table's scan is at, as WHERE CURRENT OF finds it. */
extern ItemPointerData scan_current_row(const ScanState *scan);

static inline const bool *
row_nulls(const RowStore *store, const Row *row)
{
	return (const bool *) &row->values[store->column_count];
}

/* Asks for what row_load() reads, which can lie across two cache lines.  The row may be NULL. */
static inline void
row_prefetch(const RowStore *store, const Row *row)
{
	PREFETCH(row);
	PREFETCH((const void *) ((uintptr_t) row + store->head_bytes - 1));
}

/* Undoes a parent's materializing it. */
static inline void
slot_reclaim(TupleTableSlot *slot)
{
	if (unlikely(TTS_SHOULDFREE(slot)))
	{
		ExecClearTuple(slot);
		slot_blank(slot);
	}
}

/* Shows WHERE CURRENT OF that the scan is at no row.  Returns NULL. */
static inline TupleTableSlot *
slot_empty(TupleTableSlot *slot)
{
	slot_reclaim(slot);
	slot->tts_flags |= TTS_FLAG_EMPTY;
	return NULL;
}

static inline void
slot_filled(TupleTableSlot *slot, ItemPointerData tid)
{
	slot->tts_tid = tid;
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	slot->tts_nvalid = (AttrNumber) slot->tts_tupleDescriptor->natts;
}

static inline void
row_load(const RowStore *store, const Row *row, TupleTableSlot *slot)
{
	const bool *nulls = row_nulls(store, row);

	slot_reclaim(slot);
	for (int i = 0; i < store->column_count; i++)
	{
		slot->tts_values[store->columns[i].index] = row->values[i];
		slot->tts_isnull[store->columns[i].index] = nulls[i];
	}
	slot_filled(slot, row->tid);
}

#endif
