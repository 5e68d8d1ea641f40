#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/memory.h"
#include "compat.h"
#include "engine/cell_map.h"
#include "fused/forms.h"
#include "fused/shapes.h"
#include "fused/values.h"
#include "refine/packing.h"

/* Rows beyond this many bytes of one image are left to the SQL function. */
#define MOST_IMAGE_BYTES ((Size) 256 << 20)

/* A prepared form is seldom more than so many times the size of its value. */
#define MOST_GROWTH 4

typedef struct ShapesForm
{
	ColumnForm form;
	const ValueReader *reader;
	bool with_maps;
} ShapesForm;

/* An image that grows, and stays aligned. */
typedef struct Draft
{
	MemoryContext memory;
	char *chunk, *data;
	Size bytes, room;
} Draft;

/* Returns room for more bytes at the end. */
static void *
draft_reserve(Draft *draft, Size more)
{
	if (draft->bytes + more > draft->room)
	{
		Size room = Max(2 * draft->room, draft->bytes + more);
		char *chunk = MemoryContextAllocHuge(draft->memory, room + GG_ROW_BYTES);
		char *data = (char *) TYPEALIGN(GG_ROW_BYTES, chunk);

		if (draft->chunk != NULL)
		{
			memcpy(data, draft->data, draft->bytes);
			pfree(draft->chunk);
		}
		*draft = (Draft){draft->memory, chunk, data, draft->bytes, room};
	}
	return draft->data + draft->bytes;
}

/* These add a prepared form, and return its bytes; or 0 if the kernels do not take the shape. */
static Size
packed_add(Draft *draft, const Geometry *geometry)
{
	Size bytes = TYPEALIGN(GG_ROW_BYTES, geometry_bytes(geometry));

	return bytes > 0 && geometry_prepare(draft_reserve(draft, bytes), geometry, false) ? bytes : 0;
}

static Size
map_add(Draft *draft, const Polygon *polygon)
{
	Size index_bytes = edge_index_bytes(polygon), map_bytes;
	GgEdgeIndex *index = batch_array(index_bytes);
	char *map;

	if (index_bytes == 0 || !edge_index_build(index, polygon))
		return 0;
	CHECK_FOR_INTERRUPTS();
	map = draft_reserve(draft, cell_map_bytes(polygon) + index_bytes);
	map_bytes = cell_map_build((GgCellMap *) map, polygon, index);
	memcpy(map + map_bytes, index, index_bytes);
	return map_bytes + index_bytes;
}

/* Returns the row's word. */
static uint32
shape_add(const ShapesForm *form, Draft *draft, Datum value)
{
	ValueSummary summary = {VALUE_OTHER};
	uint32 word = (uint32) (draft->bytes / GG_ROW_BYTES * 2);
	Geometry geometry;
	Size bytes = 0;
	bool may_map;
	int32 srid;
	Ring one;

	form->reader->summarize(value, &summary);
	if (summary.kind < VALUE_POLYGON || !form->reader->geometry(value, &geometry, &one, &srid))
		return 0;
	may_map = form->with_maps && geometry.dimension == GG_AREAS;
	if (!may_map ||
		(geometry.paths.ring_count == 1 && geometry.paths.rings->count <= GG_VERTEX_BLOCK_EDGES))
		bytes = packed_add(draft, &geometry);
	if (bytes == 0 && may_map)
	{
		bytes = map_add(draft, &geometry.paths);
		word += GG_SHAPE_IS_MAP;
	}
	draft->bytes += bytes;
	return bytes > 0 ? word : 0;
}

/* Room that is never touched costs nothing, where to grow would copy it all into new pages. */
static Size
likely_most_bytes(const ColumnValues *column)
{
	Size bytes = 0;

	for (uint32 i = 0; i < column->count; i++)
		bytes += column->nulls[i] ? 0
								  : 2 * sizeof(PackedPoint) +
										MOST_GROWTH * toast_raw_datum_size(column->values[i]);
	return Min(bytes, MOST_IMAGE_BYTES);
}

static const void *
shapes_encode(const ColumnForm *form, const ColumnValues *column, Size *bytes)
{
	MemoryContext row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist shape", ALLOCSET_DEFAULT_SIZES);
	Draft draft = {CurrentMemoryContext};
	Size head_bytes = input_bytes(column->count, true);

	memset(draft_reserve(&draft, head_bytes + likely_most_bytes(column)), 0, head_bytes);
	draft.bytes = head_bytes;
	MemoryContextSwitchTo(row_memory);
	for (uint32 i = 0; i < column->count && draft.bytes < MOST_IMAGE_BYTES; i++)
	{
		uint32 word =
			column->nulls[i] ? 0 : shape_add((const ShapesForm *) form, &draft, column->values[i]);

		((uint32 *) draft.data)[i] = word;
		MemoryContextReset(row_memory);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(draft.memory);
	*bytes = draft.bytes;
	return draft.data;
}

const ColumnForm *
shapes_form(const ValueReader *reader, bool with_maps)
{
	ShapesForm *form = palloc(sizeof(ShapesForm));

	*form = (ShapesForm){{form_id(FORM_SHAPES, with_maps, 0), shapes_encode}, reader, with_maps};
	return &form->form;
}
