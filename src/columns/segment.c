#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "columns/deform.h"
#include "columns/segment_rows.h"
#include "common/pause.h"

/* With the directory's id as its version, this names a column image.  It has no padding. */
typedef struct ColumnName
{
	uint64 form;
	RunName run;
	int32 column;
	Oid type;
	int32 typmod;
	Oid collation;
	int32 second; /* or 0; the form's id says what its type is */
} ColumnName;

typedef struct HeldColumn
{
	struct HeldColumn *next;
	uint64 form;
	AttrNumber column, second;
	HeldImage image;
} HeldColumn;

typedef struct SegmentRows
{
	TupleDesc descriptor;
	ScanCounters *counts;
	HeldColumn *columns;

	/* A segment of heap pages has these. */
	HeapPages heap;
	const Directory *directory;
	const DirectoryPage *last_page; /* that segment_row() read */
	RunName run;
	uint64 directory_id;

	/* A segment of copies has these. */
	MemoryContext copy_memory;
	MinimalTuple *copies;
	uint32 copy_room;
} SegmentRows;

static Segment *
segment_create(ImageHolder *holder, uint32 count, SegmentRows rows)
{
	Segment *segment = MemoryContextAlloc(holder_memory(holder), sizeof(Segment));

	*segment = (Segment){count, holder, MemoryContextAlloc(holder_memory(holder), sizeof(rows))};
	*segment->rows = rows;
	return segment;
}

Segment *
segment_of_pages(ImageHolder *holder, const HeapPages *heap, const Directory *directory,
				 const RunName *run, uint64 directory_id, ScanCounters *counts)
{
	StaticAssertStmt(RUN_PAGES * MaxHeapTuplesPerPage <= SEGMENT_MOST_ROWS, "a run must fit");
	return segment_create(holder, directory->row_count,
						  (SegmentRows){RelationGetDescr(heap->table), counts, NULL, *heap,
										directory, directory->pages, *run, directory_id});
}

Segment *
segment_of_copies(TupleDesc descriptor, ScanCounters *counts)
{
	ImageHolder *holder = holder_create();
	SegmentRows rows = {descriptor, counts, .copy_room = 64};

	rows.copy_memory =
		GenerationContextCreate(holder_memory(holder), "gpugist copies", 0, 8 * 1024, 64 * 1024);
	rows.copies = MemoryContextAlloc(holder_memory(holder), rows.copy_room * sizeof(MinimalTuple));
	return segment_create(holder, 0, rows);
}

void
segment_append(Segment *segment, TupleTableSlot *slot)
{
	SegmentRows *rows = segment->rows;
	MemoryContext before;

	Assert(rows->directory == NULL && rows->columns == NULL && segment->count < SEGMENT_MOST_ROWS);
	if (segment->count == rows->copy_room)
	{
		rows->copies = repalloc(rows->copies, rows->copy_room * sizeof(MinimalTuple[2]));
		rows->copy_room *= 2;
	}
	before = MemoryContextSwitchTo(rows->copy_memory);
	rows->copies[segment->count] = ExecCopySlotMinimalTuple(slot);
	MemoryContextSwitchTo(before);
	segment->count++;
}

/* Each page is pinned while the one before is read, so that it can be prefetched. */
static void
pages_deform(const SegmentRows *rows, const Deformer *deformer, Datum *values, bool *nulls,
			 char *room)
{
	const Directory *directory = rows->directory;
	const DirectoryPage *last = &directory->pages[directory->page_count - 1];
	Buffer next;

	pause_at(PAUSE_COLUMN);
	next = heap_page_pin(&rows->heap, directory->pages[0].block);
	for (const DirectoryPage *page = directory->pages; page <= last; page++)
	{
		Buffer buffer = next;

		if (page < last)
			next = heap_page_pin(&rows->heap, page[1].block);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		room = deform_page(deformer, BufferGetPage(buffer), BufferGetPage(next),
						   directory_lines(directory, page), page->row_count,
						   values + page->first_row, nulls + page->first_row, room);
		UnlockReleaseBuffer(buffer);
	}
}

/* The arrays are one allocation, which malloc() is likelier to keep for the next column. */
static ColumnValues
column_read(const Segment *segment, AttrNumber column)
{
	const SegmentRows *rows = segment->rows;
	const Deformer *deformer = deformer_create(rows->descriptor, column);
	Form_pg_attribute attribute = TupleDescAttr(rows->descriptor, column - 1);
	Size room_bytes = rows->directory == NULL || attribute->attbyval
						  ? 0
						  : (Size) rows->directory->page_count * BLCKSZ;
	Datum *values = palloc(segment->count * sizeof(Datum) + MAXALIGN(segment->count) + room_bytes);
	bool *nulls = (bool *) (values + segment->count);

	if (rows->directory == NULL)
		deform_copies(deformer, rows->copies, segment->count, values, nulls);
	else
		pages_deform(rows, deformer, values, nulls, (char *) nulls + MAXALIGN(segment->count));
	return (ColumnValues){segment->count, values, nulls, attribute};
}

static HeldImage
column_make(Segment *segment, AttrNumber column, AttrNumber second, const ColumnForm *form,
			ImageName name)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist column", ALLOCSET_DEFAULT_SIZES);
	MemoryContext before = MemoryContextSwitchTo(scratch);
	ColumnValues values[2] = {column_read(segment, column)};
	Size bytes = 0;
	const void *data;
	HeldImage image;

	values[1] = second == 0 || second == column ? values[0] : column_read(segment, second);
	data = form->encode(form, values, &bytes);
	image = holder_store(segment->holder, name, data, bytes);
	MemoryContextSwitchTo(before);
	MemoryContextDelete(scratch);
	return image;
}

static HeldImage
column_get(Segment *segment, AttrNumber column, AttrNumber second, const ColumnForm *form)
{
	SegmentRows *rows = segment->rows;
	Form_pg_attribute attribute = TupleDescAttr(rows->descriptor, column - 1);
	ColumnName column_name = {form->id,
							  rows->run,
							  column,
							  attribute->atttypid,
							  attribute->atttypmod,
							  attribute->attcollation,
							  second};
	ImageName name = {&column_name, rows->directory_id == 0 ? 0 : sizeof(column_name),
					  rows->directory_id};
	HeldImage image;

	if (holder_find(segment->holder, name, &image))
	{
		rows->counts->of[COUNT_COLUMNS_FOUND]++;
		return image;
	}
	rows->counts->of[COUNT_COLUMNS_MADE]++;
	return column_make(segment, column, second, form, name);
}

HeldImage
segment_columns(Segment *segment, AttrNumber column, AttrNumber second, const ColumnForm *form)
{
	SegmentRows *rows = segment->rows;
	HeldColumn *held;
	HeldImage image;

	Assert(column > 0 && column <= rows->descriptor->natts);
	for (held = rows->columns; held != NULL; held = held->next)
		if (held->column == column && held->second == second && held->form == form->id)
			return held->image;
	image = column_get(segment, column, second, form);
	held = MemoryContextAlloc(holder_memory(segment->holder), sizeof(HeldColumn));
	*held = (HeldColumn){rows->columns, form->id, column, second, image};
	rows->columns = held;
	return image;
}

HeldImage
segment_column(Segment *segment, AttrNumber column, const ColumnForm *form)
{
	return segment_columns(segment, column, 0, form);
}

/*
 * Once a page has been pinned and locked, its tuples stay in place until the pin goes.  Pages that
 * are asked for out of order are likely to be wanted again, so they do not go through the ring.
 */
static Buffer
row_page_pin(const SegmentRows *rows, const DirectoryPage *page)
{
	HeapPages heap = {rows->heap.table, page >= rows->last_page ? rows->heap.strategy : NULL};
	Buffer buffer = heap_page_pin(&heap, page->block);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return buffer;
}

static void
heap_row_store(SegmentRows *rows, uint32 row, TupleTableSlot *slot)
{
	BufferHeapTupleTableSlot *holding = (BufferHeapTupleTableSlot *) slot;
	HeapTuple tuple = &holding->base.tupdata;
	Oid table = RelationGetRelid(rows->heap.table);
	const DirectoryPage *page = row - rows->last_page->first_row < rows->last_page->row_count
									? rows->last_page
									: directory_page_of(rows->directory, row);
	OffsetNumber line = directory_lines(rows->directory, page)[row - page->first_row];
	bool has_page = BufferIsValid(holding->buffer) && slot->tts_tableOid == table &&
					ItemPointerGetBlockNumberNoCheck(&slot->tts_tid) == page->block;
	Buffer buffer = has_page ? holding->buffer : row_page_pin(rows, page);
	ItemId item = PageGetItemId(BufferGetPage(buffer), line);

	if (unlikely(!ItemIdIsNormal(item)))
		elog(ERROR, "a row that the snapshot sees has left line %u of its page", line);
	rows->last_page = page;
	tuple->t_data = (HeapTupleHeader) PageGetItem(BufferGetPage(buffer), item);
	tuple->t_len = ItemIdGetLength(item);
	tuple->t_tableOid = table;
	ItemPointerSet(&tuple->t_self, page->block, line);
	if (has_page)
		ExecStoreBufferHeapTuple(tuple, slot, buffer);
	else
		ExecStorePinnedBufferHeapTuple(tuple, slot, buffer);
}

void
segment_row(Segment *segment, uint32 row, TupleTableSlot *slot)
{
	Assert(row < segment->count);
	Assert(segment->rows->directory == NULL ? TTS_IS_MINIMALTUPLE(slot) : TTS_IS_BUFFERTUPLE(slot));
	if (segment->rows->directory == NULL)
		ExecStoreMinimalTuple(segment->rows->copies[row], slot, false);
	else
		heap_row_store(segment->rows, row, slot);
}

void
segment_free(Segment *segment)
{
	holder_free(segment->holder);
}
