#include "postgres.h"

#include "columns/deform.h"
#include "compat.h"
#include "kernels/prefetch.h"

#define CACHE_LINE 64

/* How an attribute is stored. */
typedef struct Field
{
	int16 length;     /* as attlen */
	uint16 alignment; /* in bytes */
} Field;

struct Deformer
{
	int column; /* from 0 */
	bool by_value;

	/* In a tuple without NULLs, the leading attributes of fixed length, and where they end. */
	int fixed_count;
	Size fixed_bytes;

	/* The column's value in tuples that are older than it. */
	Datum missing;
	bool missing_is_null;

	Field fields[FLEXIBLE_ARRAY_MEMBER];
};

const Deformer *
deformer_create(TupleDesc descriptor, AttrNumber column)
{
	Deformer *deformer = palloc0(sizeof(Deformer) + column * sizeof(Field));

	Assert(column > 0 && column <= descriptor->natts);
	deformer->column = column - 1;
	deformer->by_value = TupleDescAttr(descriptor, column - 1)->attbyval;
	deformer->missing = getmissingattr(descriptor, column, &deformer->missing_is_null);
	for (int i = 0; i < column; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		Field field = {attribute->attlen, (uint16) att_align_nominal(1, attribute->attalign)};

		deformer->fields[i] = field;
		if (i == deformer->fixed_count && i < deformer->column && field.length > 0)
		{
			deformer->fixed_count++;
			deformer->fixed_bytes =
				TYPEALIGN(field.alignment, deformer->fixed_bytes) + field.length;
		}
	}
	return deformer;
}

/* A value with a short header is not aligned.  Padding is zeroes, which no such header is. */
static pg_attribute_always_inline Size
field_start(Field field, const char *data, Size offset)
{
	return field.length == -1 && VARATT_NOT_PAD_BYTE(data + offset)
			   ? offset
			   : TYPEALIGN(field.alignment, offset);
}

static pg_attribute_always_inline Size
field_bytes(Field field, const char *value)
{
	return field.length > 0     ? (Size) field.length
		   : field.length == -1 ? VARSIZE_ANY(value)
								: strlen(value) + 1;
}

/* Returns where a tuple that has the column stores it, or NULL for a NULL. */
static pg_attribute_always_inline const char *
value_find(const Deformer *deformer, Field field, HeapTupleHeader tuple)
{
	const char *data = (const char *) tuple + tuple->t_hoff;
	bool has_nulls = (tuple->t_infomask & HEAP_HASNULL) != 0;
	Size offset = has_nulls ? 0 : deformer->fixed_bytes;

	if (has_nulls && att_isnull(deformer->column, tuple->t_bits))
		return NULL;
	for (int i = has_nulls ? 0 : deformer->fixed_count; i < deformer->column; i++)
		if (!has_nulls || !att_isnull(i, tuple->t_bits))
		{
			offset = field_start(deformer->fields[i], data, offset);
			offset += field_bytes(deformer->fields[i], data + offset);
		}
	return data + field_start(field, data, offset);
}

/* Reads one value.  With `room`, it is copied there, and that is moved on. */
static pg_attribute_always_inline void
value_read(const Deformer *deformer, Field field, bool by_value, HeapTupleHeader tuple,
		   Datum *value, bool *null, char **room)
{
	const char *stored;

	if (unlikely((int) HeapTupleHeaderGetNatts(tuple) <= deformer->column))
	{
		*value = deformer->missing;
		*null = deformer->missing_is_null;
		return;
	}
	stored = value_find(deformer, field, tuple);
	*null = stored == NULL;
	if (stored == NULL)
		*value = 0;
	else if (by_value || room == NULL)
		*value = fetch_att(stored, by_value, field.length);
	else
	{
		Size bytes = field_bytes(field, stored);

		*value = PointerGetDatum(memcpy(*room, stored, bytes));
		*room += MAXALIGN(bytes);
	}
}

static pg_attribute_always_inline char *
lines_read(const Deformer *deformer, Field field, bool by_value, Page page, Page next,
		   const OffsetNumber *lines, uint32 count, Datum *restrict values, bool *restrict nulls,
		   char *room)
{
	/* The next page's tuples are likely to lie where this one's do. */
	for (Size at = 0; at <= count * sizeof(ItemIdData) + SizeOfPageHeaderData; at += CACHE_LINE)
		PREFETCH((char *) next + at);
	for (uint32 i = 0; i < count; i++)
	{
		ItemId item = PageGetItemId(page, lines[i]);

		PREFETCH((char *) next + ItemIdGetOffset(item) + SizeofHeapTupleHeader);
		if (unlikely(!ItemIdIsNormal(item)))
			elog(ERROR, "a row that the snapshot sees has left line %u of its page", lines[i]);
		value_read(deformer, field, by_value, (HeapTupleHeader) PageGetItem(page, item), &values[i],
				   &nulls[i], &room);
	}
	return room;
}

/* The commonest lengths get loops of their own. */
char *
deform_page(const Deformer *deformer, Page page, Page next, const OffsetNumber *lines, uint32 count,
			Datum *values, bool *nulls, char *room)
{
	Field field = deformer->fields[deformer->column];

#define LINES_READ(length, by_value)                                                               \
	lines_read(deformer, (Field){length, field.alignment}, by_value, page, next, lines, count,     \
			   values, nulls, room)
	if (deformer->by_value)
		return field.length == 4   ? LINES_READ(4, true)
			   : field.length == 8 ? LINES_READ(8, true)
								   : LINES_READ(field.length, true);
	return field.length == -1   ? LINES_READ(-1, false)
		   : field.length == 16 ? LINES_READ(16, false)
								: LINES_READ(field.length, false);
}

void
deform_copies(const Deformer *deformer, const MinimalTuple *tuples, uint32 count, Datum *values,
			  bool *nulls)
{
	for (uint32 i = 0; i < count; i++)
		value_read(deformer, deformer->fields[deformer->column], deformer->by_value,
				   (HeapTupleHeader) ((char *) tuples[i] - MINIMAL_TUPLE_OFFSET), &values[i],
				   &nulls[i], NULL);
}
