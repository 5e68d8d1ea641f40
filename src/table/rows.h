/* Copies of a few columns of many rows, packed tightly, for the length of a batch. */
#ifndef GG_ROWS_H
#define GG_ROWS_H

#include "executor/tuptable.h"
#include "nodes/execnodes.h"

#include "kernels/prefetch.h"

/* The values are followed by their null flags, and then by what they point to. */
typedef struct Row
{
	ItemPointerData tid; /* set by whoever needs it */
	uint16 size_class;   /* of its largest value, in units of 512 detoasted bytes */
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

	Size bytes; /* that its rows take */
	char *next, *end;
	List *chunks; /* kept from batch to batch */
	int chunks_used;
	MemoryContext memory, outsized;
} RowStore;

/* Sets up an empty store in the current memory context.  `columns` are rising attribute numbers. */
extern void rows_init(RowStore *store, TupleDesc descriptor, List *columns);

/* Forgets every row, and keeps the memory for the next batch. */
extern void rows_reset(RowStore *store);

/* Returns the place in a Row of an attribute that the store keeps. */
extern int rows_column(const RowStore *store, int attribute);

/*
 * Copies the store's columns of a slot.  Toasted values stay toasted, because a function that
 * caches work on a large argument recognizes the value by its TOAST pointer.
 */
extern Row *rows_add(RowStore *store, TupleTableSlot *slot);

/* Does the same for a heap tuple.  The slot `scratch` only lends its arrays. */
extern Row *rows_add_tuple(RowStore *store, HeapTuple tuple, TupleTableSlot *scratch);

/*
 * Copies a row of a store with the same columns.  The one at place `dropped`, if any, becomes NULL.
 */
extern Row *rows_add_copy(RowStore *store, const Row *row, int dropped);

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

/* Makes a virtual slot point to our values again, after a parent node has materialized it. */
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

/* Marks a virtual slot as holding a row, once its values are set. */
static inline void
slot_filled(TupleTableSlot *slot, ItemPointerData tid)
{
	slot->tts_tid = tid;
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	slot->tts_nvalid = (AttrNumber) slot->tts_tupleDescriptor->natts;
}

/* Points a virtual slot at a row's values. */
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
