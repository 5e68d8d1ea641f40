#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "utils/memutils.h"

#include "compat.h"
#include "table/rows.h"

#define FIRST_CHUNK_BYTES 8192
#define CHUNK_DOUBLINGS 5
#define FEW_COLUMNS 3
#define SIZE_CLASS_BYTES 512

void
rows_init(RowStore *store, TupleDesc descriptor, List *columns)
{
	int count = list_length(columns);
	ListCell *cell;

	*store = (RowStore){
		.column_count = count,
		.columns = palloc(count * sizeof(RowColumn)),
		.deformed = count == 0 ? 0 : llast_int(columns),
		.head_bytes = MAXALIGN(sizeof(Row) + count * (sizeof(Datum) + sizeof(bool))),
		.memory = CurrentMemoryContext,
	};
	foreach(cell, columns)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, lfirst_int(cell) - 1);

		store->columns[foreach_current_index(cell)] =
			(RowColumn){(int16) (lfirst_int(cell) - 1), attribute->attlen, attribute->attbyval};
	}
}

int
rows_column(const RowStore *store, int attribute)
{
	int place = 0;

	while (place < store->column_count && store->columns[place].index != attribute - 1)
		place++;
	Assert(place < store->column_count);
	return place;
}

void
rows_reset(RowStore *store)
{
	if (store->outsized != NULL)
		MemoryContextReset(store->outsized);
	store->bytes = 0;
	store->next = store->end = NULL;
	store->chunks_used = 0;
}

static pg_noinline char *
space_extend(RowStore *store, Size bytes)
{
	Size chunk_bytes = (Size) FIRST_CHUNK_BYTES
					   << Min((unsigned) store->chunks_used, CHUNK_DOUBLINGS);
	char *chunk;

	if (bytes > chunk_bytes / 4)
	{
		if (store->outsized == NULL)
			store->outsized = AllocSetContextCreate(store->memory, "gpugist large values",
													ALLOCSET_DEFAULT_SIZES);
		return MemoryContextAlloc(store->outsized, bytes);
	}
	if (store->chunks_used == list_length(store->chunks))
	{
		MemoryContext before = MemoryContextSwitchTo(store->memory);

		store->chunks = lappend(store->chunks, palloc(chunk_bytes));
		MemoryContextSwitchTo(before);
	}
	chunk = list_nth(store->chunks, store->chunks_used++);
	store->next = chunk + MAXALIGN(bytes);
	store->end = chunk + chunk_bytes;
	return chunk;
}

static inline char *
space_take(RowStore *store, Size bytes)
{
	char *space = store->next;

	store->bytes += MAXALIGN(bytes);
	if (unlikely(bytes > (Size) (store->end - space)))
		return space_extend(store, bytes);
	store->next += MAXALIGN(bytes);
	return space;
}

static inline Datum
bytes_copy(RowStore *store, const void *value, Size bytes)
{
	return PointerGetDatum(memcpy(space_take(store, bytes), value, bytes));
}

static Datum
varlena_copy(RowStore *store, Row *row, struct varlena *value)
{
	Size size_class;

	/* Indirect and expanded values point to memory that may be gone before the batch is. */
	if (VARATT_IS_EXTERNAL(value) && !VARATT_IS_EXTERNAL_ONDISK(value))
	{
		struct varlena *flat = detoast_external_attr(value);
		Datum copy = varlena_copy(store, row, flat);

		pfree(flat);
		return copy;
	}
	if (VARATT_IS_EXTERNAL(value) || !VARATT_IS_SHORT(value))
	{
		size_class = toast_raw_datum_size(PointerGetDatum(value)) / SIZE_CLASS_BYTES;
		row->size_class = (uint16) Max(row->size_class, Min(size_class, PG_UINT16_MAX));
	}
	return bytes_copy(store, value, VARSIZE_ANY(value));
}

static inline void
value_copy(RowStore *store, Row *row, int place, Datum value, bool null)
{
	RowColumn column = store->columns[place];

	((bool *) row_nulls(store, row))[place] = null;
	if (column.by_value || null)
		row->values[place] = value;
	else if (column.length == -1)
		row->values[place] = varlena_copy(store, row, (struct varlena *) DatumGetPointer(value));
	else
		row->values[place] = bytes_copy(store, DatumGetPointer(value),
										column.length > 0 ? (Size) column.length
														  : strlen(DatumGetCString(value)) + 1);
}

static inline Row *
row_make(RowStore *store, const Datum *values, const bool *nulls)
{
	Row *row = (Row *) space_take(store, store->head_bytes);

	row->size_class = 0;
	for (int i = 0; i < store->column_count; i++)
		value_copy(store, row, i, values[store->columns[i].index], nulls[store->columns[i].index]);
	return row;
}

Row *
rows_add_copy(RowStore *store, const Row *from, int dropped)
{
	Row *row = (Row *) space_take(store, store->head_bytes);

	*row = (Row){from->tid};
	for (int i = 0; i < store->column_count; i++)
		value_copy(store, row, i, from->values[i], i == dropped || row_nulls(store, from)[i]);
	return row;
}

Row *
rows_add(RowStore *store, TupleTableSlot *slot)
{
	slot_getsomeattrs(slot, store->deformed);
	return row_make(store, slot->tts_values, slot->tts_isnull);
}

Row *
rows_add_tuple(RowStore *store, HeapTuple tuple, TupleTableSlot *scratch)
{
	/* Fetching a column can mean stepping over all before it, which pays only for a few. */
	if (store->column_count > FEW_COLUMNS)
		heap_deform_tuple(tuple, scratch->tts_tupleDescriptor, scratch->tts_values,
						  scratch->tts_isnull);
	else
		for (int i = 0; i < store->column_count; i++)
		{
			int index = store->columns[i].index;

			scratch->tts_values[index] = heap_getattr(
				tuple, index + 1, scratch->tts_tupleDescriptor, &scratch->tts_isnull[index]);
		}
	return row_make(store, scratch->tts_values, scratch->tts_isnull);
}

void
slot_blank(TupleTableSlot *slot)
{
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts * sizeof(bool));
}

void
columns_pass(const RowStore *store, TupleTableSlot *from, TupleTableSlot *to)
{
	slot_reclaim(to);
	slot_getsomeattrs(from, store->deformed);
	for (int i = 0; i < store->column_count; i++)
	{
		int index = store->columns[i].index;

		to->tts_values[index] = from->tts_values[index];
		to->tts_isnull[index] = from->tts_isnull[index];
	}
	slot_filled(to, from->tts_tid);
}

ItemPointerData
scan_current_row(const ScanState *scan)
{
	return IsA(scan, IndexOnlyScanState)
			   ? ((const IndexOnlyScanState *) scan)->ioss_ScanDesc->xs_heaptid
			   : scan->ss_ScanTupleSlot->tts_tid;
}
