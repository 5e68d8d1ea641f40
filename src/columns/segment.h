/*
 * A *segment* is a fixed list of rows, numbered from 0, whose columns come as *column images*.
 *
 * Its rows are those of some heap pages that a snapshot sees (heap_segments.h), or copies of rows
 * that a plan has returned.  Only segments of all-visible pages share their images.
 */
#ifndef GG_SEGMENT_H
#define GG_SEGMENT_H

#include "executor/tuptable.h"

#include "columns/holder.h"
#include "common/counters.h"

#define SEGMENT_MOST_ROWS (1u << 18)

/* One column of a segment.  Values are as stored, so they may be short, compressed or toasted. */
typedef struct ColumnValues
{
	uint32 count;
	const Datum *values;
	const bool *nulls;
	Form_pg_attribute attribute;
} ColumnValues;

/* One way to turn a column into an image.  An encoder's own struct may start with this. */
typedef struct ColumnForm
{
	uint64 id; /* equal in all processes for forms that give equal images, and for no others */

	/*
	 * Returns the image, in the current memory context, which is reset afterwards.  No buffer is
	 * locked meanwhile, so it may detoast, and be cancelled.
	 */
	const void *(*encode)(const struct ColumnForm *form, const ColumnValues *column, Size *bytes);
} ColumnForm;

typedef struct Segment
{
	uint32 count;
	ImageHolder *holder; /* of all that belongs to it; others may add to that */
	struct SegmentRows *rows;
} Segment;

/* Starts a segment of copied rows, in the current memory context. */
extern Segment *segment_of_copies(TupleDesc descriptor, ScanCounters *counts);

/* Adds a row to one that has fewer than SEGMENT_MOST_ROWS, before any column is asked for. */
extern void segment_append(Segment *segment, TupleTableSlot *slot);

/* Finds or makes an image of an ordinary column, which lasts as long as the segment. */
extern HeldImage segment_column(Segment *segment, AttrNumber column, const ColumnForm *form);

/* Does the same for a form that encodes two columns, and gets an array of them. */
extern HeldImage segment_columns(Segment *segment, AttrNumber first, AttrNumber second,
								 const ColumnForm *form);

/*
 * Stores a row in a slot: one from table_slot_create() for a heap's segment, and one of minimal
 * tuples for copies.  It is quickest if the rows of one page come together.
 */
extern void segment_row(Segment *segment, uint32 row, TupleTableSlot *slot);

/* No slot may still hold one of its rows. */
extern void segment_free(Segment *segment);

#endif
