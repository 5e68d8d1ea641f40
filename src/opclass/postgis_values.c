/* Points and polygons out of PostGIS's serialized geometry. */
#include "postgres.h"

#include "opclass/exact.h"
#include "opclass/postgis.h"

#define FEWEST_RING_VERTICES 4 /* the first stands twice */

#define TYPMOD_TYPE(typmod) ((typmod) >> 2 & 0x3f)
#define TYPMOD_SRID(typmod) ((typmod) >> 8 & SRID_MASK)
#define SRID_MASK 0x1fffff

int32
typmod_point_srid(int32 typmod)
{
	return typmod >= 0 && TYPMOD_TYPE(typmod) == TYPE_POINT ? TYPMOD_SRID(typmod) : 0;
}

static inline bool
bytes_skip(GgKey *rest, Size bytes)
{
	if (rest->size < bytes)
		return false;
	rest->data += bytes;
	rest->size -= bytes;
	return true;
}

/* Of a value that is neither compressed nor out of line.  Leaves `rest` after the first Shape. */
static inline bool
geometry_open(Datum value, int32 *srid, Size *stride, Shape *shape, GgKey *rest)
{
	const uint8 *head = (const uint8 *) VARDATA_ANY(DatumGetPointer(value));
	uint8 flags;

	if (!serialized_open(value, &flags, rest) || (flags & FLAG_GEODETIC))
		return false;
	*srid = (head[0] << 16 | head[1] << 8 | head[2]) & SRID_MASK;
	*stride = vertex_bytes(flags);
	/* A box has two float4 for each float8 of a vertex. */
	return bytes_skip(rest, (flags & FLAG_BOX) ? *stride : 0) &&
		   key_take(rest, shape, sizeof(*shape)) && shape->count > 0;
}

static void
geometry_outline(Datum value, Outline *outline)
{
	Shape shape;
	GgKey rest;
	Size stride;

	*outline = (Outline){OUTLINE_POLYGON};
	if (VARATT_IS_EXTERNAL(DatumGetPointer(value)) || VARATT_IS_COMPRESSED(DatumGetPointer(value)))
		return;
	if (!geometry_open(value, &outline->srid, &stride, &shape, &rest))
		outline->kind = OUTLINE_OTHER;
	else if (shape.type != TYPE_POLYGON && shape.type != TYPE_MULTIPOLYGON)
		outline->kind = shape.type == TYPE_POINT && key_take(&rest, &outline->x, sizeof(double)) &&
								key_take(&rest, &outline->y, sizeof(double))
							? OUTLINE_POINT
							: OUTLINE_OTHER;
}

bool
point_expand(Datum geometry, double distance, GgBox *box)
{
	Outline point;

	geometry_outline(geometry, &point);
	if (point.kind != OUTLINE_POINT || distance < 0)
		return false;
	*box = round_outward(point.x - distance, point.y - distance, point.x + distance,
						 point.y + distance);
	return box_in_range(*box);
}

/* Counts the rings of one part, and lists them if there is a list.  Each must be closed. */
static bool
part_read(GgKey *rest, Shape part, Polygon *polygon, Ring *rings)
{
	GgKey counts = *rest;

	if (part.type != TYPE_POLYGON || part.count == 0 ||
		!bytes_skip(rest, ((Size) part.count + part.count % 2) * sizeof(uint32)))
		return false;
	for (uint32 i = 0; i < part.count; i++, polygon->ring_count++)
	{
		const char *first = rest->data;
		uint32 count = 0;
		double ends[2][2];

		key_take(&counts, &count, sizeof(count));
		if (count < FEWEST_RING_VERTICES || !bytes_skip(rest, (Size) count * polygon->stride))
			return false;
		memcpy(ends[0], first, sizeof(ends[0]));
		memcpy(ends[1], rest->data - polygon->stride, sizeof(ends[1]));
		if (ends[0][0] != ends[1][0] || ends[0][1] != ends[1][1])
			return false;
		if (rings != NULL)
			rings[polygon->ring_count] = (Ring){first, count - 1, i > 0};
	}
	return true;
}

static bool
parts_read(GgKey rest, Shape whole, Polygon *polygon, Ring *rings)
{
	Shape part;

	polygon->rings = rings;
	polygon->ring_count = 0;
	if (whole.type != TYPE_MULTIPOLYGON)
		return part_read(&rest, whole, polygon, rings);
	for (uint32 i = 0; i < whole.count; i++)
		if (!key_take(&rest, &part, sizeof(part)) || !part_read(&rest, part, polygon, rings))
			return false;
	return true;
}

static bool
geometry_polygon(Datum value, Polygon *polygon, int32 *srid)
{
	Shape shape;
	GgKey rest;
	Size stride;

	if (!geometry_open(PointerGetDatum(PG_DETOAST_DATUM_PACKED(value)), srid, &stride, &shape,
					   &rest))
		return false;
	*polygon = (Polygon){.stride = (uint32) stride};
	return parts_read(rest, shape, polygon, NULL) &&
		   parts_read(rest, shape, polygon, palloc(polygon->ring_count * sizeof(Ring)));
}

const ValueReader geometry_reader = {geometry_outline, geometry_polygon};
