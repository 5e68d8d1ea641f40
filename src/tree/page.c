#include "postgres.h"

#include "access/gist_private.h"
#include "utils/rel.h"

#include "compat.h"
#include "engine/arena.h"
#include "engine/dfs.h"
#include "opclass/families.h"
#include "tree/page.h"

#define MOST_ENTRIES MaxIndexTuplesPerPage
#define MOST_IMAGE_BYTES ((ARENA_CLASSES - 1) * ARENA_GRANULE)

static GgBlock image_space[Max(
	MOST_IMAGE_BYTES / sizeof(GgBlock),
	MOST_ENTRIES *(sizeof(GgBox) + sizeof(GgTarget) + GG_MOST_KEY_BYTES) / sizeof(GgBlock) +
		GG_LANES)];
static GgTarget targets[MOST_ENTRIES];

KeyState
tuple_key(Relation index, IndexTuple tuple, int column, bool leaf, GgKey *key)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(index), column);
	const char *end = (char *) tuple + IndexTupleSize(tuple);
	bool null;
	Datum value = index_getattr(tuple, column + 1, RelationGetDescr(index), &null);
	char *data = attribute->attbyval ? palloc(sizeof(Datum)) : DatumGetPointer(value);

	if (null)
		return KEY_NULL;
	*key = (GgKey){data, attribute->attlen, leaf};
	if (attribute->attbyval)
		store_att_byval(data, value, attribute->attlen);
	else if (attribute->attlen > 0
				 ? data + attribute->attlen > end
				 : data >= end || VARATT_IS_EXTERNAL(data) || data + VARSIZE_ANY(data) > end ||
					   (!VARATT_IS_1B(data) && VARSIZE(data) < VARHDRSZ))
		return KEY_MALFORMED;
	if (attribute->attlen < 0)
	{
		data = (char *) PG_DETOAST_DATUM_PACKED(value);
		*key = (GgKey){VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data), leaf};
	}
	return KEY_SOUND;
}

KeyState
tuple_shape(Relation index, const Layout *layout, IndexTuple tuple, int column, bool leaf,
			GgShape *shape)
{
	const Column *own = &layout->columns[column];
	GgKey key;
	KeyState state = tuple_key(index, tuple, column, leaf, &key);

	if (state != KEY_SOUND || own->opclass == NULL)
		return state;
	shape_clear(shape, own->opclass->family);
	return (own->opclass->family == GG_SETS && !leaf) ||
				   own->opclass->decode(&own->info, key, shape)
			   ? KEY_SOUND
			   : KEY_MALFORMED;
}

static IndexTuple
page_tuple(Page page, uint32 place)
{
	return (IndexTuple) PageGetItem(page, PageGetItemId(page, place + FirstOffsetNumber));
}

static GgTarget
tuple_target(IndexTuple tuple)
{
	return (GgTarget){ItemPointerGetBlockNumberNoCheck(&tuple->t_tid),
					  ItemPointerGetOffsetNumberNoCheck(&tuple->t_tid)};
}

static bool
first_key_is_null(IndexTuple tuple)
{
	return IndexTupleHasNulls(tuple) && att_isnull(0, (bits8 *) tuple + sizeof(IndexTupleData));
}

bool
page_has_null_key(Page page, uint32 lines)
{
	for (uint32 i = 0; i < lines; i++)
		if (first_key_is_null(page_tuple(page, i)))
			return true;
	return false;
}

static bool
plane_image(const Layout *layout, Page page, uint32 lines, PageImage *image)
{
	static GgBox boxes[MOST_ENTRIES];
	static double keys[MOST_ENTRIES * GG_MOST_KEY_BYTES / sizeof(double)];
	const GgOpclass *opclass = layout->plane;
	/* Only leaf keys are ever tested exactly. */
	ImageEntries entries = {0, GistPageIsLeaf(page) ? opclass_kept_key_size(opclass) : 0, boxes,
							targets, (char *) keys};
	GgShape shape;

	for (uint32 i = 0; i < lines; i++)
	{
		IndexTuple tuple = page_tuple(page, i);
		Size offset = IndexInfoFindDataOffset(tuple->t_info);
		GgKey key = {(char *) tuple + offset, opclass->key_size, GistPageIsLeaf(page)};

		if (first_key_is_null(tuple))
			continue;
		shape.flags = 0;
		if (offset + key.size > IndexTupleSize(tuple) ||
			!opclass->decode(&layout->columns[0].info, key, &shape))
			return false;
		boxes[entries.count] = shape.box;
		memcpy((char *) keys + (size_t) entries.count * entries.key_size, key.data,
			   entries.key_size);
		targets[entries.count++] = tuple_target(tuple);
	}
	image_build(image_space, &entries);
	*image = (PageImage){image_space, entries.count,
						 (uint32) image_bytes(entries.count, entries.key_size)};
	return true;
}

/*
 * Writes one column of an entry into `words`, which start as zero.  Returns its GG_ENTRY_* flags.
 */
static uint32
shape_write(const GgShape *shape, GgPart part, uint32 *words)
{
	uint32 flags = (shape->flags & GG_SHAPE_NONE)
					   ? shape->flags
					   : family_methods[part.family]->key_write(shape, part, words);

	return ((flags & GG_SHAPE_NONE) ? GG_ENTRY_NONE(part.column) : 0) |
		   ((flags & GG_SHAPE_SPECIAL) ? GG_ENTRY_SPECIAL(part.column) : 0);
}

static bool
tuple_write(Relation index, const Layout *layout, IndexTuple tuple, bool leaf, uint32 *words)
{
	static GgShape shape;

	for (int i = 0; i < layout->column_count; i++)
	{
		const GgPart *part = layout->columns[i].part;
		const GgPart *signature = layout->columns[i].signature_part;
		KeyState state = tuple_shape(index, layout, tuple, i, leaf, &shape);

		if (state == KEY_MALFORMED)
			return false;
		if (part != NULL)
			words[0] |= state == KEY_NULL ? GG_ENTRY_NONE(part->column)
										  : shape_write(&shape, *part, words + part->row);
		if (signature != NULL && leaf)
			words[0] |= state == KEY_NULL ? GG_ENTRY_NONE(signature->column)
										  : shape_write(&shape, *signature, words + signature->row);
	}
	return true;
}

static bool
wide_image(Relation index, const Layout *layout, Page page, uint32 lines, PageImage *image)
{
	uint32 *words = palloc0((Size) lines * layout->rows * sizeof(uint32));
	Size front = image_device_bytes(lines, layout->rows);
	Size back = GistPageIsLeaf(page) ? MAXALIGN(lines * sizeof(uint16)) : 0;
	char *tuples = (char *) image_space + front;
	uint16 order[MOST_ENTRIES];

	for (uint32 i = 0; i < lines; i++)
	{
		if (!tuple_write(index, layout, page_tuple(page, i), GistPageIsLeaf(page),
						 words + (Size) i * layout->rows))
			return false;
		targets[i] = tuple_target(page_tuple(page, i));
	}
	if (front + back > MOST_IMAGE_BYTES)
		return false;
	wide_image_build(
		image_space,
		&(WideEntries){lines, layout->rows, layout->part_count, layout->parts, words, targets},
		order);
	for (uint32 i = 0; i < lines && GistPageIsLeaf(page); i++)
	{
		IndexTuple tuple = page_tuple(page, order[i]);

		if (front + back + MAXALIGN(IndexTupleSize(tuple)) > MOST_IMAGE_BYTES)
			return false;
		((uint16 *) tuples)[i] = (uint16) back;
		memcpy(tuples + back, tuple, IndexTupleSize(tuple));
		back += MAXALIGN(IndexTupleSize(tuple));
	}
	*image = (PageImage){image_space, lines, (uint32) (front + back)};
	return true;
}

/*
 * Checks that every tuple lies within the page.  It also refuses the "invalid" inner tuples from
 * before PostgreSQL 9.1, which the stock scan follows for every probe.
 */
static bool
lines_are_sound(Page page, uint32 lines)
{
	for (uint32 i = 0; i < lines; i++)
	{
		Size offset = ItemIdGetOffset(PageGetItemId(page, i + FirstOffsetNumber));

		if (offset != MAXALIGN(offset) || offset + sizeof(IndexTupleData) > BLCKSZ ||
			offset + IndexTupleSize(page_tuple(page, i)) > BLCKSZ ||
			(!GistPageIsLeaf(page) && GistTupleIsInvalid(page_tuple(page, i))))
			return false;
	}
	return true;
}

bool
page_image(Relation index, const Layout *layout, Page page, PageImage *image)
{
	uint32 lines = PageGetMaxOffsetNumber(page);
	MemoryContext scratch, before;
	bool sound;

	if (lines > Min(MOST_ENTRIES, GG_WHOLE_NODE) || !lines_are_sound(page, lines))
		return false;
	if (layout->plane != NULL)
		return plane_image(layout, page, lines, image);
	scratch = AllocSetContextCreate(CurrentMemoryContext, "gpugist page", ALLOCSET_DEFAULT_SIZES);
	before = MemoryContextSwitchTo(scratch);
	sound = wide_image(index, layout, page, lines, image);
	MemoryContextSwitchTo(before);
	MemoryContextDelete(scratch);
	return sound;
}
